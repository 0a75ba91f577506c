"""Tries, in a page of its own, each thing that `explain` needs of the engine and the host. What fails gets a reason."""

import platform
from collections import Counter
from collections.abc import Collection
from contextlib import closing
from dataclasses import dataclass, field

from jitasm import CaptureError
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import function_of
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
from jitcost.experiments.explain.origins import Markers, find_markers, wait_sampling
from jitcost.harness.page import Content, Page
from jitcost.workloads.base import Workload

HERTZ = 2000
COMPILES_ANEW = (
    "This workload compiles its code anew in each iteration, so no instruction of it lasts."
)

_GARBAGE_OBJECTS, _GARBAGE_ROUNDS = 150_000, 60
_GARBAGE_HERTZ, _GARBAGE_SAMPLES = 8000, 4000


@dataclass
class Abilities:
    #: By "names", "samples", "origins" and "what_if".
    unavailable: dict[str, str] = field(default_factory=dict)
    reads_code: bool = True
    layout: Layout | None = None
    sampler: str | None = None
    #: The engine's own functions that belong to its collector, as NativeCode gives them.
    collector: frozenset[tuple[str, int | None]] = frozenset()
    #: For a page that renders, these are the functions that say why the browser's own code ran.
    markers: Markers | None = None


def sentence(error: Exception) -> str:
    return str(error)[:1].upper() + str(error)[1:]


def _collector(page: Page, sampler: Sampler) -> frozenset[tuple[str, int | None]]:
    """The binary is stripped, so the collector is what runs there while compiled code does nothing but allocate."""
    page.call("allocate", count=_GARBAGE_OBJECTS)
    sampler.take()
    native, seen = NativeCode(page.pid), Counter[tuple[str, int | None]]()
    for _ in range(_GARBAGE_ROUNDS):
        page.send("allocate", count=_GARBAGE_OBJECTS)
        samples = wait_sampling(page, sampler, page.timeout)
        seen.update(filter(None, (native.function_at(sample.address) for sample in samples)))
        if seen.total() >= _GARBAGE_SAMPLES:
            break
    engine = Counter(file for file, _ in seen.elements()).most_common(1)
    # Outside the engine's own file lie memcpy and the like, which everything uses.
    return frozenset(
        key
        for key, count in seen.items()
        if count > 1 and key[0] == engine[0][0] and key[1] is not None
    )


def _try_sampling(session: Session, abilities: Abilities) -> None:
    try:
        with closing(open_sampler(session.page.pid, _GARBAGE_HERTZ)) as sampler:
            abilities.collector = _collector(session.page, sampler)
            abilities.sampler = sampler.method
    except CaptureError as error:
        abilities.unavailable["samples"] = str(error)
        abilities.unavailable.setdefault(
            "what_if", "Without samples, nothing shows that the patched code is what ran."
        )


def _try_stacks(session: Session, abilities: Abilities) -> None:
    try:
        abilities.markers = find_markers(session.page)
    except CaptureError as error:
        abilities.unavailable["origins"] = sentence(error)


def _why_no_patching(session: Session) -> str | None:
    engine, recorder = session.arm.engine, session.instance.recorder(session.page)
    if not isinstance(recorder, FromMemory):
        return f"Harmless replacements are proved only for the sequences of SpiderMonkey, and not of {engine.title}."
    if not session.arm.sequences():
        return f"The arm {session.arm.name} adds no sequences to the code."
    if not (code := recorder.current()):
        return "There is no JIT code."
    try:
        with Memory(session.page.pid, writable=True) as memory:
            memory.write(code[0].address, memory.read(code[0].address, 1))
    except CaptureError as error:
        return sentence(error)
    return None


def _try_code(session: Session, abilities: Abilities) -> None:
    try:
        if platform.machine() != "x86_64":
            raise CaptureError("live code is read only on x86-64.")
        session.page.call("landmarks", count=10_000)
        session.instance.recorder(session.page).current()
    except (CaptureError, BadInput) as error:
        abilities.reads_code = False
        abilities.unavailable |= dict.fromkeys(("names", "what_if"), sentence(error))
        return
    try:
        abilities.layout = naming.find_layout(session)
    except CaptureError as error:
        abilities.unavailable["names"] = sentence(error)
    if reason := _why_no_patching(session):
        abilities.unavailable["what_if"] = reason


def find(baseline: Session, arm: Session, content: Content) -> Abilities:
    """Tries the code in the arm and, at the same time, the sampling in the baseline."""
    of_code, of_samples = Abilities(), Abilities()

    def try_out(session: Session) -> None:
        session.open(naming.CONTENT, "the canary")
        if session is arm:
            _try_code(session, of_code)
        else:
            _try_sampling(session, of_samples)
            if content.renders and of_samples.sampler:
                _try_stacks(session, of_samples)

    at_once([baseline, arm], try_out)
    of_code.unavailable = of_samples.unavailable | of_code.unavailable
    of_code.sampler, of_code.collector, of_code.markers = (
        of_samples.sampler,
        of_samples.collector,
        of_samples.markers,
    )
    if content.compiles_anew:
        of_code.unavailable.setdefault("what_if", COMPILES_ANEW)
    return of_code


class _Callers(naming.CodeReader):
    """It also notes, for each of some functions, those whose optimised code refers to it."""

    def __init__(self, layout: Layout | None, names: Collection[str]) -> None:
        super().__init__(layout)
        self.callers: dict[str, set[str]] = {name: set() for name in names}

    def read(self, part: Part) -> list[Blob]:
        blobs = super().read(part)
        if self._layout:
            with Memory(part.sessions[0].page.pid) as memory:
                for name, known in self.callers.items():
                    found = referrers(memory, self._layout, blobs, name)
                    known.update(each.name for each in found if not each.file.startswith(HARNESS))
        return blobs


def compiled(
    session: Session, workload: Workload, subtest: str, abilities: Abilities, asked: Collection[str]
) -> dict[str, set[str]]:
    """Returns the subtest's functions that have machine code after a warm-up, with the callers of those `asked` for."""
    reader = _Callers(abilities.layout, asked)
    parts = cell.run(reader, [session], workload.content([subtest]), subtest)
    functions = filter(None, (function_of(blob.name) for blobs in parts for blob in blobs))
    names = {function.name for function in functions if not function.file.startswith(HARNESS)}
    return {name: reader.callers.get(name, set()) for name in names}
