"""Reads the effect of the hardening in prefs/hardening.toml from a page's executable memory, whatever its engine."""

import os
import time
from collections.abc import Iterator
from mmap import PAGESIZE
from pathlib import Path
from typing import NamedTuple

import numpy as np
from iced_x86 import Decoder, FlowControl

from jitasm import CaptureError
from jitasm.decode.jitdump import X86_64
from jitasm.live.machine import machine_of
from jitasm.live.memory import Memory, mappings
from jitcost.core.paths import PAGE
from jitcost.engines.base import Instance
from jitcost.harness.page import Content
from jitcost.study.mitigations import HARDENING
from jitstats.store.format import State

_CONTENT = Content([PAGE / "hardening.js"])
#: These constants are in its hot function, and before and after the load in its wasm.
_HOT, _BEFORE_LOAD, _AFTER_LOAD = (
    marker.to_bytes(4, "little") for marker in (0x1C057606, 0x1C057707, 0x1C057808)
)
#: With compressed pointers, V8's baseline compiler has the first only as a tagged integer.
_HOT_TAGGED = (0x1C057606 << 1).to_bytes(4, "little")
_AROUND_LOAD_BYTES = 64
_CALLS = 100_000
#: The optimiser works on another thread, and code is writable while it is being written. So an effect that is wanted
#: gets some time to show. That no code is made can be believed only after some time.
_PATIENCE_SECONDS, _SECONDS_WITHOUT_CODE, _PAUSE_SECONDS = 10, 0.3, 0.02
#: An entry of /proc/PID/pagemap has one of these bits if its page is in memory or in swap.
_IN_USE = np.uint64(3 << 62)


class _Code(NamedTuple):
    content: bytes
    is_writable: bool


def _used_spans(pid: int, start: int, end: int) -> list[list[int]]:
    """V8 reserves hundreds of megabytes for code, and the kernel may show them as one mapping with their neighbours."""
    with Path(f"/proc/{pid}/pagemap").open("rb") as pagemap:
        entries = os.pread(pagemap.fileno(), 8 * (end - start) // PAGESIZE, 8 * start // PAGESIZE)
    is_used = np.frombuffer(entries, np.uint64) & _IN_USE > 0
    edges = np.flatnonzero(np.diff(is_used, prepend=False, append=False))
    return [[start + PAGESIZE * page for page in span] for span in edges.reshape(-1, 2).tolist()]


def _generated_code(memory: Memory) -> Iterator[_Code]:
    for start, end, permissions, file, _ in mappings(memory.pid):
        if "x" in permissions and not file:
            for first, last in _used_spans(memory.pid, start, end):
                yield _Code(memory.read(first, last - first), "w" in permissions)


def checks_bounds(code: bytes) -> bool | None:
    """Tells whether a branch lies before the wasm load. It returns None if that load is not in this code."""
    _, found, rest = code.partition(_BEFORE_LOAD)
    between, ended, _ = rest[:_AROUND_LOAD_BYTES].partition(_AFTER_LOAD)
    if not (found and ended):
        return None
    return any(
        each.flow_control == FlowControl.CONDITIONAL_BRANCH for each in Decoder(64, between + ended)
    )


def _state(memory: Memory) -> State:
    code = list(_generated_code(memory))
    hot = [each for each in code if _HOT in each.content or _HOT_TAGGED in each.content]
    checks = [found for each in code if (found := checks_bounds(each.content)) is not None]
    return {
        "jitless": not hot,
        "write_protect": not any(each.is_writable for each in hot) if hot else None,
        "wasm_bounds_checks": all(checks) if checks else None,
    }


def observe(instance: Instance, wanted: State) -> State:
    """Returns the effects that `wanted` asks about, as a page of their own shows them. Raises CaptureError."""
    if not (keys := [entry.observed for entry in HARDENING.values() if entry.observed in wanted]):
        return {}
    page = instance.open(_CONTENT)
    if machine_of(page.pid).architecture != X86_64:
        raise CaptureError("its effect is read only from x86-64 code.")
    page.load(_CONTENT.scripts)
    began = time.monotonic()
    with Memory(page.pid) as memory:
        while True:
            page.call("hardening", count=_CALLS)
            state, waited = _state(memory), time.monotonic() - began
            is_as_wanted = all(state[key] == wanted[key] for key in keys)
            if waited > _PATIENCE_SECONDS or (
                is_as_wanted and (waited > _SECONDS_WITHOUT_CODE or not state["jitless"])
            ):
                return {key: state[key] for key in keys}
            time.sleep(_PAUSE_SECONDS)
