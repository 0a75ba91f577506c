"""Says why a browser's own code ran: for JIT code, the interpreter, layout or the event loop.

The binary has no symbols. So a page does each kind of work alone, and the functions that are on its
stacks then stand for that kind. A sample belongs to the innermost of them on its own stack.
"""

import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing

from jitasm import CaptureError
from jitasm.sampling.attribution import CodeMap
from jitasm.sampling.native import NativeCode
from jitasm.sampling.samplers import ProfilerSample, Sampler
from jitasm.sampling.unwinding import StackSampler, frames
from jitcost.core.paths import PAGE
from jitcost.harness.page import Page, hung

JIT = "called from JIT code"
INTERPRETER = "interpreter"
LAYOUT = "style and layout"
EVENT_LOOP = "event loop"
UNKNOWN = "caller unknown"

#: A function as NativeCode gives it: its file, and its start in that file if that is known.
NativeFunction = tuple[str, int | None]
#: The origin that each of some functions stands for.
Markers = Mapping[NativeFunction, str]

_HERTZ = 2000
#: Each kind of work is sampled for this long.
_MILLISECONDS = 300
#: A function is common, or constant, in a kind of work if it is on this share of its stacks.
_COMMON = 0.03
_CONSTANT = 0.5


def wait_sampling(page: Page, sampler: Sampler | None, timeout: float) -> list[ProfilerSample]:
    """Waits for the answer to the command just sent, and returns the samples until then."""
    if not sampler:
        page.receive(timeout)
        return []
    waited = 0.0
    while True:
        pause = sampler.pause()
        if page.poll(pause):
            return sampler.take()
        waited += pause
        if waited > timeout:
            raise hung("run", timeout)
        sampler.tick()


def _on_stacks(page: Page, sampler: Sampler, kind: str) -> dict[NativeFunction, float]:
    """Returns the share of stacks that each function is on, while the page does that work."""
    sampler.take()
    page.send("work", kind=kind, milliseconds=_MILLISECONDS)
    samples = wait_sampling(page, sampler, page.timeout)
    native = NativeCode(page.pid)
    stacks: Counter[NativeFunction] = Counter()
    for sample in samples:
        for function in {native.function_at(address) for address in frames(native, sample)}:
            if function and function[1] is not None:
                stacks[function] += 1
    return {function: count / len(samples) for function, count in stacks.items()}


def _markers_from(shares: Mapping[str, Mapping[NativeFunction, float]]) -> Markers:
    """Chooses the markers from the shares for each kind of work in driver/page/origins.js."""

    def above(kind: str, least: float) -> set[NativeFunction]:
        return {function for function, share in shares[kind].items() if share > least}

    ever_in_scripts = above("parsing", 0) | above("sorting", 0)
    layout = (above("frames", _COMMON) & above("layouts", _COMMON)) - ever_in_scripts
    event_loop = above("frames", _CONSTANT) - layout
    interpreter = (above("parsing", _CONSTANT) & above("sorting", _CONSTANT)) - event_loop
    if not layout or not event_loop:
        raise CaptureError("jitcost cannot unwind the call stacks of this build.")
    return (
        dict.fromkeys(layout, LAYOUT)
        | dict.fromkeys(event_loop, EVENT_LOOP)
        | dict.fromkeys(interpreter, INTERPRETER)
    )


def find_markers(page: Page) -> Markers:
    """Finds a build's markers, or raises CaptureError if the host or the build forbids it."""
    if platform.machine() != "x86_64":
        raise CaptureError("jitcost can unwind call stacks only on x86-64.")
    page.load([PAGE / "origins.js"])
    try:
        sampler = StackSampler(page.pid, _HERTZ)
    except OSError as error:
        raise CaptureError(
            "recording call stacks needs perf_event_open and 2 MiB of locked memory "
            f"({error.strerror})."
        ) from None
    with closing(sampler):
        kinds: Sequence[str] = page.call("kinds")
        return _markers_from({kind: _on_stacks(page, sampler, kind) for kind in kinds})


def origin_of(sample: ProfilerSample, native: NativeCode, code: CodeMap, markers: Markers) -> str:
    """Returns the origin of the innermost frame that is JIT code or a marker."""
    for address in frames(native, sample):
        if code.at(address):
            return JIT
        function = native.function_at(address)
        if not function:  # Code that lies in no file was generated.
            return JIT
        if function in markers:
            return markers[function]
    return UNKNOWN
