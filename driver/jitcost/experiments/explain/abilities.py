"""Tries, in a page of its own, each thing that `explain` needs of the engine and the host.

What fails gets a reason.
"""

import platform
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, field, replace

from jitasm import CaptureError
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of
from jitasm.live.memory import Memory
from jitasm.naming.scripts import Layout, referrers
from jitasm.sampling.native import NativeCode
from jitasm.sampling.samplers import Sampler, open_sampler
from jitcost.arms import cell, naming
from jitcost.arms.cell import Part
from jitcost.arms.session import Session, at_once
from jitcost.core.errors import BadInput
from jitcost.core.paths import HARNESS
from jitcost.engines.recorders import FromMemory
from jitcost.experiments.explain.origins import Markers, NativeFunction, find_markers, wait_sampling
from jitcost.harness.page import Content, Page
from jitcost.workloads.base import Workload

COMPILES_ANEW = (
    "This workload compiles its code again in each iteration, so no machine code lasts long "
    "enough to be examined."
)

#: To find the garbage collector, a page allocates batches of objects until it has enough samples.
_GARBAGE_OBJECTS = 150_000
_MOST_GARBAGE_BATCHES = 60
_GARBAGE_HERTZ = 8000
_GARBAGE_SAMPLES = 4000
#: So many calls get the canary's functions compiled.
_LANDMARK_CALLS = 10_000


@dataclass
class Abilities:
    """What `explain` can do with one engine on this host."""

    #: The reasons for what it cannot, by "names", "samples", "origins" and "what_if".
    unavailable: dict[str, str] = field(default_factory=dict)
    reads_code: bool = True
    layout: Layout | None = None
    sampler: str | None = None
    #: The engine's own functions that belong to its garbage collector.
    collector: frozenset[NativeFunction] = frozenset()
    #: For a page that renders, the functions that say why the browser's own code ran.
    markers: Markers | None = None


def sentence(error: Exception) -> str:
    """Returns an error's message with a capital first letter."""
    message = str(error)
    return message[:1].upper() + message[1:]


def workload_function(blob: Blob) -> Function | None:
    """Returns the function that some code belongs to, unless it has none or it is the harness's."""
    function = function_of(blob.name)
    if function and not function.file.startswith(HARNESS):
        return function
    return None


def _garbage_collector(page: Page, sampler: Sampler) -> frozenset[NativeFunction]:
    """Returns the engine's functions that run while compiled code does nothing but allocate.

    The binary is stripped, so the garbage collector cannot be found by name.
    """
    page.call("allocate", count=_GARBAGE_OBJECTS)
    sampler.take()
    native = NativeCode(page.pid)
    hits: Counter[NativeFunction] = Counter()
    for _ in range(_MOST_GARBAGE_BATCHES):
        page.send("allocate", count=_GARBAGE_OBJECTS)
        for sample in wait_sampling(page, sampler, page.timeout):
            if function := native.function_at(sample.address):
                hits[function] += 1
        if hits.total() >= _GARBAGE_SAMPLES:
            break
    if not hits:
        return frozenset()
    # Outside the engine's own file lie memcpy and the like, which everything uses.
    [(engine_file, _)] = Counter(file for file, _ in hits.elements()).most_common(1)
    return frozenset(
        (file, start)
        for (file, start), count in hits.items()
        if count > 1 and file == engine_file and start is not None
    )


def _try_sampling(session: Session, abilities: Abilities) -> None:
    try:
        with closing(open_sampler(session.page.pid, _GARBAGE_HERTZ)) as sampler:
            abilities.collector = _garbage_collector(session.page, sampler)
            abilities.sampler = sampler.method
    except CaptureError as error:
        abilities.unavailable["samples"] = str(error)
        abilities.unavailable.setdefault(
            "what_if", "Without profiler samples, jitcost cannot confirm that the patched code ran."
        )


def _try_stacks(session: Session, abilities: Abilities) -> None:
    try:
        abilities.markers = find_markers(session.page)
    except CaptureError as error:
        abilities.unavailable["origins"] = sentence(error)


def _why_no_patching(session: Session) -> str | None:
    """Tries to write to the page's code, and returns the reason if what-if cannot be done."""
    recorder = session.instance.recorder(session.page)
    if not isinstance(recorder, FromMemory):
        return (
            "jitcost can safely remove guards only from SpiderMonkey's code, not from that of "
            f"{session.arm.engine.title}."
        )
    if not session.arm.sequences():
        return f"The arm {session.arm.name} adds no guards to the machine code."
    code = recorder.current()
    if not code:
        return "There is no JIT code."
    address = code[0].address
    try:
        with Memory(session.page.pid, writable=True) as memory:
            memory.write(address, memory.read(address, 1))
    except CaptureError as error:
        return sentence(error)
    return None


def _try_code(session: Session, abilities: Abilities) -> None:
    try:
        if platform.machine() != "x86_64":
            raise CaptureError("jitcost can read the code of a running engine only on x86-64.")
        session.page.call("landmarks", count=_LANDMARK_CALLS)
        session.instance.recorder(session.page).current()
    except (CaptureError, BadInput) as error:
        abilities.reads_code = False
        abilities.unavailable["names"] = sentence(error)
        abilities.unavailable["what_if"] = sentence(error)
        return
    try:
        abilities.layout = naming.find_layout(session)
    except CaptureError as error:
        abilities.unavailable["names"] = sentence(error)
    if reason := _why_no_patching(session):
        abilities.unavailable["what_if"] = reason


def find(baseline: Session, arm: Session, content: Content) -> Abilities:
    """Tries the code in the arm and, at the same time, the sampling in the baseline."""
    of_code = Abilities()
    of_samples = Abilities()

    def try_out(session: Session) -> None:
        session.open(naming.CONTENT, "the canary")
        if session is arm:
            _try_code(session, of_code)
            return
        _try_sampling(session, of_samples)
        if content.renders and of_samples.sampler:
            _try_stacks(session, of_samples)

    at_once([baseline, arm], try_out)
    unavailable = of_samples.unavailable | of_code.unavailable
    if content.compiles_anew:
        unavailable.setdefault("what_if", COMPILES_ANEW)
    return replace(
        of_samples, unavailable=unavailable, reads_code=of_code.reads_code, layout=of_code.layout
    )


class _CallerReader(naming.CodeReader):
    """Reads a page's code, and notes whose optimised code refers to each of some functions."""

    def __init__(self, layout: Layout | None, names: Collection[str]) -> None:
        super().__init__(layout)
        self.callers: dict[str, set[str]] = {name: set() for name in names}

    def read(self, part: Part) -> list[Blob]:
        blobs = super().read(part)
        if not self._layout:
            return blobs
        with Memory(part.sessions[0].page.pid) as memory:
            for name, callers in self.callers.items():
                for caller in referrers(memory, self._layout, blobs, name):
                    if not caller.file.startswith(HARNESS):
                        callers.add(caller.name)
        return blobs


def compiled(
    session: Session, workload: Workload, subtest: str, abilities: Abilities, asked: Collection[str]
) -> dict[str, set[str]]:
    """Returns the subtest's functions that have machine code after a warm-up.

    Each that was `asked` for comes with its callers.
    """
    reader = _CallerReader(abilities.layout, asked)
    callers = {}
    for blobs in cell.run(reader, [session], workload.content([subtest]), subtest):
        for blob in blobs:
            if function := workload_function(blob):
                callers[function.name] = reader.callers.get(function.name, set())
    return callers
