"""Reads the effects that prefs/hardening.toml names from any engine's executable memory."""

import os
import re
import time
from collections.abc import Iterator, Sequence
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
_HOT = 0x1C057606
#: The two constants that the script's foldable functions add up.
_TERMS_IN_JS = (0x1C057909, 0x1C057A0A)
_TERMS_IN_WASM = (0x1C057B0B, 0x1C057C0C)
#: The constants before and after the load in the script's wasm.
_BEFORE_LOAD = (0x1C057707).to_bytes(4, "little")
_AFTER_LOAD = (0x1C057808).to_bytes(4, "little")
_AROUND_LOAD_BYTES = 64
_CALLS = 100_000
#: The optimiser works on another thread, and code is writable while it is being written. So an
#: effect that is wanted gets this long to show.
_PATIENCE_SECONDS = 10
#: The absence of code, or of optimised code, is trusted only after this long. A busy machine gets
#: little done in that time, so the memory also has to be read this many times.
_SECONDS_WITHOUT_CODE = 0.3
_LOOKS_WITHOUT_CODE = 4
_PAUSE_SECONDS = 0.02
#: An entry of /proc/PID/pagemap has one of these bits if its page is in memory or in swap.
_IN_USE = np.uint64(3 << 62)
_PAGEMAP_ENTRY_BYTES = 8
#: In /proc/PID/smaps, this begins the lines of one mapping.
_MAPPING = re.compile(r"([0-9a-f]+)-([0-9a-f]+) ")


class _CodeSpan(NamedTuple):
    address: int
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
                yield _CodeSpan(first, memory.read(first, last - first), "w" in permissions)


def checks_bounds(code: bytes) -> bool | None:
    """Tells whether a branch lies before the wasm load, or returns None if the code lacks it."""
    _, opening, rest = code.partition(_BEFORE_LOAD)
    between, closing, _ = rest[:_AROUND_LOAD_BYTES].partition(_AFTER_LOAD)
    if not (opening and closing):
        return None
    flows = [instruction.flow_control for instruction in Decoder(64, between + closing)]
    return FlowControl.CONDITIONAL_BRANCH in flows


def _holds(code: bytes, constant: int) -> bool:
    """Tells whether code has that constant. V8's baseline compiler may have it only tagged."""
    return any(form.to_bytes(4, "little") in code for form in (constant, constant << 1))


def lacks_optimizer(code: bytes) -> bool | str | None:
    """Tells whether the script's code is all from baseline compilers, which fold no constants.

    Where only one language is optimised, it says which. Without compiled JavaScript it is None.
    """
    optimises_js = _holds(code, sum(_TERMS_IN_JS))
    optimises_wasm = _holds(code, sum(_TERMS_IN_WASM))
    if optimises_js:
        return False if optimises_wasm else "only JavaScript is optimised"
    if optimises_wasm:
        return "only wasm is optimised"
    # JavaScriptCore blinds one constant in 64, so any of the three will do.
    is_compiled = any(_holds(code, constant) for constant in (_HOT, *_TERMS_IN_JS))
    return True if is_compiled else None


def under_protection_keys(smaps: str, addresses: Sequence[int]) -> bool | None:
    """Tells whether each address is under another key than the default, 0, by /proc/PID/smaps.

    It is None if they differ in that, or if one has no key listed, as on a CPU without keys.
    """
    keys: dict[int, int] = {}
    mapping = range(0)
    for line in smaps.splitlines():
        if bounds := _MAPPING.match(line):
            mapping = range(int(bounds[1], 16), int(bounds[2], 16))
        elif line.startswith("ProtectionKey:"):
            key = int(line.removeprefix("ProtectionKey:"))
            keys |= {address: key for address in addresses if address in mapping}
    answers = {key != 0 for key in keys.values()}
    if keys.keys() != set(addresses) or len(answers) != 1:
        return None
    return answers.pop()


def _state(memory: Memory, keys: Sequence[str]) -> State:
    """Returns what the code shows now. The costlier effects are read only if `keys` has them."""
    spans = list(_generated_code(memory))
    hot = [span for span in spans if _holds(span.content, _HOT)]
    answers = [checks_bounds(span.content) for span in spans]
    checks = [answer for answer in answers if answer is not None]
    state: State = {"jitless": not hot, "write_protect": None, "wasm_bounds_checks": None}
    if hot:
        state["write_protect"] = not any(span.is_writable for span in hot)
    if checks:
        state["wasm_bounds_checks"] = all(checks)
    if "no_optimizer" in keys:
        state["no_optimizer"] = lacks_optimizer(b"".join(span.content for span in spans))
    if "protection_keys" in keys:
        smaps = Path(f"/proc/{memory.pid}/smaps").read_text(errors="replace")
        state["protection_keys"] = under_protection_keys(smaps, [span.address for span in hot])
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
        raise CaptureError("jitcost can check this only in x86-64 code.")
    page.load(_CONTENT.scripts)
    began = time.monotonic()
    with Memory(page.pid) as memory:
        looks = 0
        while True:
            page.call("hardening", count=_CALLS)
            if "no_optimizer" in keys:
                page.call("optimizers", count=_CALLS)
            state = _state(memory, keys)
            looks += 1
            waited = time.monotonic() - began
            is_as_wanted = all(state[key] == wanted[key] for key in keys)
            lacks_code = state["jitless"] or state.get("no_optimizer")
            had_its_chance = waited > _SECONDS_WITHOUT_CODE and looks >= _LOOKS_WITHOUT_CODE
            is_believable = had_its_chance or not lacks_code
            if is_believable and (is_as_wanted or waited > _PATIENCE_SECONDS):
                return {key: state[key] for key in keys}
            time.sleep(_PAUSE_SECONDS)
