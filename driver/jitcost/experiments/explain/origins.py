"""Says why a browser's own code ran: for JIT code, for the interpreter, for style and layout, or for the event loop.

The binary has no symbols. So a page does each kind of work alone, and the functions that are on its stacks then
stand for that kind. A sample belongs to the innermost of them on its own stack.
"""

import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing

from jitasm import CaptureError
from jitasm.sampling.attribution import CodeMap
from jitasm.sampling.native import NativeCode
from jitasm.sampling.samplers import Sample, Sampler
from jitasm.sampling.unwinding import StackSampler, frames
from jitcost.core.paths import PAGE
from jitcost.harness.page import Page, hung

JIT, INTERPRETER, LAYOUT, EVENT_LOOP = (
    "called from JIT code",
    "interpreter",
    "style and layout",
    "event loop",
)
UNKNOWN = "caller unknown"

#: This is a function as NativeCode gives it.
_Function = tuple[str, int | None]
Markers = Mapping[_Function, str]

_HERTZ, _MILLISECONDS = 2000, 300
#: A function is common in a kind of work if it is on this share of its stacks, and constant if on that.
_COMMON, _CONSTANT = 0.03, 0.5


def wait_sampling(page: Page, sampler: Sampler | None, timeout: float) -> list[Sample]:
    """Waits for the answer to the command that was just sent, and returns the samples until then."""
    if not sampler:
        page.receive(timeout)
        return []
    waited = 0.0
    while not page.poll(pause := sampler.pause()):
        if (waited := waited + pause) > timeout:
            raise hung("run", timeout)
        sampler.tick()
    return sampler.take()


def _on_stacks(page: Page, sampler: Sampler, kind: str) -> dict[_Function, float]:
    """Returns the share of stacks that each function is on, while the page does that kind of work."""
    sampler.take()
    page.send("work", kind=kind, milliseconds=_MILLISECONDS)
    samples, native = wait_sampling(page, sampler, page.timeout), NativeCode(page.pid)
    seen: Counter[_Function] = Counter()
    for sample in samples:
        functions = {native.function_at(address) for address in frames(native, sample)}
        seen.update(each for each in functions if each and each[1] is not None)
    return {function: count / len(samples) for function, count in seen.items()}


def markers_from(shares: Mapping[str, Mapping[_Function, float]]) -> Markers:
    """Takes the shares for each kind of work in driver/page/origins.js."""

    def above(kind: str, share: float) -> set[_Function]:
        return {function for function, own in shares[kind].items() if own > share}

    layout = (
        (above("frames", _COMMON) & above("layouts", _COMMON))
        - above("parsing", 0)
        - above("sorting", 0)
    )
    event_loop = above("frames", _CONSTANT) - layout
    interpreter = (above("parsing", _CONSTANT) & above("sorting", _CONSTANT)) - event_loop
    if not (layout and event_loop):
        raise CaptureError("this build's stacks cannot be walked.")
    kinds = {LAYOUT: layout, EVENT_LOOP: event_loop, INTERPRETER: interpreter}
    return {function: origin for origin, functions in kinds.items() for function in functions}


def find_markers(page: Page) -> Markers:
    """Raises CaptureError if this host or this build does not allow it."""
    if platform.machine() != "x86_64":
        raise CaptureError("stacks are walked only on x86-64.")
    page.load([PAGE / "origins.js"])
    try:
        sampler = StackSampler(page.pid, _HERTZ)
    except OSError as error:
        raise CaptureError(
            f"stacks need perf_event_open and 2 MiB of locked memory ({error.strerror})."
        ) from None
    with closing(sampler):
        kinds: Sequence[str] = page.call("kinds")
        return markers_from({kind: _on_stacks(page, sampler, kind) for kind in kinds})


def origin_of(sample: Sample, native: NativeCode, code: CodeMap, markers: Markers) -> str:
    for address in frames(native, sample):
        if code.at(address) or not (function := native.function_at(address)):
            return JIT
        if function in markers:
            return markers[function]
    return UNKNOWN
