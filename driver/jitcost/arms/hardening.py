"""Reads the effects that prefs/hardening.toml names from any engine's executable memory."""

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
#: The constant in the script's hot function.
_HOT_MARKER = 0x1C057606
_HOT = _HOT_MARKER.to_bytes(4, "little")
#: With compressed pointers, V8's baseline compiler has that constant only as a tagged integer.
_HOT_TAGGED = (_HOT_MARKER << 1).to_bytes(4, "little")
#: The constants before and after the load in the script's wasm.
_BEFORE_LOAD = (0x1C057707).to_bytes(4, "little")
_AFTER_LOAD = (0x1C057808).to_bytes(4, "little")
_AROUND_LOAD_BYTES = 64
_CALLS = 100_000
#: The optimiser works on another thread, and code is writable while it is being written. So an
#: effect that is wanted gets this long to show.
_PATIENCE_SECONDS = 10
#: That no code is made can be believed only after this long.
_SECONDS_WITHOUT_CODE = 0.3
_PAUSE_SECONDS = 0.02
#: An entry of /proc/PID/pagemap has one of these bits if its page is in memory or in swap.
_IN_USE = np.uint64(3 << 62)
_PAGEMAP_ENTRY_BYTES = 8


class _CodeSpan(NamedTuple):
    content: bytes
    is_writable: bool


def _used_spans(pid: int, start: int, end: int) -> list[tuple[int, int]]:
    """Returns the start and end of each run of pages in that mapping that are in use.

    V8 reserves hundreds of megabytes for code, and the kernel may show them as one mapping with
    their neighbours.
    """
    size = _PAGEMAP_ENTRY_BYTES * (end - start) // PAGESIZE
    offset = _PAGEMAP_ENTRY_BYTES * start // PAGESIZE
    with Path(f"/proc/{pid}/pagemap").open("rb") as pagemap:
        entries = os.pread(pagemap.fileno(), size, offset)
    is_used = (np.frombuffer(entries, np.uint64) & _IN_USE) > 0
    edges = np.flatnonzero(np.diff(is_used, prepend=False, append=False))
    runs = edges.reshape(-1, 2).tolist()
    return [(start + PAGESIZE * first, start + PAGESIZE * last) for first, last in runs]


def _generated_code(memory: Memory) -> Iterator[_CodeSpan]:
    for start, end, permissions, file, _ in mappings(memory.pid):
        if "x" in permissions and not file:
            for first, last in _used_spans(memory.pid, start, end):
                yield _CodeSpan(memory.read(first, last - first), "w" in permissions)


def checks_bounds(code: bytes) -> bool | None:
    """Tells whether a branch lies before the wasm load, or returns None if the code lacks it."""
    _, opening, rest = code.partition(_BEFORE_LOAD)
    between, closing, _ = rest[:_AROUND_LOAD_BYTES].partition(_AFTER_LOAD)
    if not (opening and closing):
        return None
    flows = [instruction.flow_control for instruction in Decoder(64, between + closing)]
    return FlowControl.CONDITIONAL_BRANCH in flows


def _state(memory: Memory) -> State:
    spans = list(_generated_code(memory))
    hot = [span for span in spans if _HOT in span.content or _HOT_TAGGED in span.content]
    answers = [checks_bounds(span.content) for span in spans]
    checks = [answer for answer in answers if answer is not None]
    state: State = {"jitless": not hot, "write_protect": None, "wasm_bounds_checks": None}
    if hot:
        state["write_protect"] = not any(span.is_writable for span in hot)
    if checks:
        state["wasm_bounds_checks"] = all(checks)
    return state


def observe(instance: Instance, wanted: State) -> State:
    """Returns the effects that `wanted` asks about, as a page of their own shows them.

    Raises CaptureError.
    """
    keys = [entry.observed for entry in HARDENING.values() if entry.observed in wanted]
    if not keys:
        return {}
    page = instance.open(_CONTENT)
    if machine_of(page.pid).architecture != X86_64:
        raise CaptureError("its effect is read only from x86-64 code.")
    page.load(_CONTENT.scripts)
    began = time.monotonic()
    with Memory(page.pid) as memory:
        while True:
            page.call("hardening", count=_CALLS)
            state = _state(memory)
            waited = time.monotonic() - began
            is_as_wanted = all(state[key] == wanted[key] for key in keys)
            is_believable = waited > _SECONDS_WITHOUT_CODE or not state["jitless"]
            if (is_as_wanted and is_believable) or waited > _PATIENCE_SECONDS:
                return {key: state[key] for key in keys}
            time.sleep(_PAUSE_SECONDS)
