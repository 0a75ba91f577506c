"""Tries, in a page of its own, each thing that `explain` needs of the engine and the host. What fails gets a reason."""

import platform
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field

from jitasm import CaptureError
from jitasm.naming import Layout
from jitasm.process import Memory
from jitasm.sampling import NativeCode, Sample, Sampler, open_sampler
from jitcost.arms import naming
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput
from jitcost.engines.recorders import FromMemory
from jitcost.harness.page import Page, hung

HERTZ = 2000

_LITTER, _LITTER_ROUNDS = 150_000, 60
_LITTER_HERTZ, _LITTER_SAMPLES = 8000, 4000


@dataclass
class Abilities:
    #: By "names", "samples" and "what_if".
    unavailable: dict[str, str] = field(default_factory=dict)
    reads_code: bool = True
    layout: Layout | None = None
    sampler: str | None = None
    #: The engine's own functions that belong to its collector, as NativeCode gives them.
    collector: frozenset[tuple[str, int | None]] = frozenset()


def wait_sampling(page: Page, sampler: Sampler | None, timeout: float) -> list[Sample]:
    """For the answer to the command that was just sent."""
    if not sampler:
        page.receive(timeout)
        return []
    waited = 0.0
    while not page.poll(pause := sampler.pause()):
        if (waited := waited + pause) > timeout:
            raise hung("run", timeout)
        sampler.tick()
    return sampler.take()


def sentence(error: Exception) -> str:
    return str(error)[:1].upper() + str(error)[1:]


def _collector(page: Page, sampler: Sampler) -> frozenset[tuple[str, int | None]]:
    """The binary is stripped, so the collector is what runs there while compiled code does nothing but allocate."""
    page.call("litter", count=_LITTER)
    sampler.take()
    native, seen = NativeCode(page.pid), Counter[tuple[str, int | None]]()
    for _ in range(_LITTER_ROUNDS):
        page.send("litter", count=_LITTER)
        samples = wait_sampling(page, sampler, page.timeout)
        seen.update(filter(None, (native.function_at(sample.address) for sample in samples)))
        if seen.total() >= _LITTER_SAMPLES:
            break
    engine = Counter(file for file, _ in seen.elements()).most_common(1)
    # Outside the engine's own file lie memcpy and the like, which everything uses.
    return frozenset(key for key, count in seen.items() if count > 1 and key[0] == engine[0][0] and key[1] is not None)


def try_sampling(session: Session, abilities: Abilities) -> None:
    try:
        with closing(open_sampler(session.page.pid, _LITTER_HERTZ)) as sampler:
            abilities.collector = _collector(session.page, sampler)
            abilities.sampler = sampler.method
    except CaptureError as error:
        abilities.unavailable["samples"] = str(error)
        abilities.unavailable.setdefault("what_if", "Without samples, nothing shows that the patched code is what ran.")


def _why_no_patching(session: Session) -> str | None:
    engine, recorder = session.arm.engine, session.instance.recorder(session.page)
    if not isinstance(recorder, FromMemory):
        return f"Harmless replacements are proved only for the sequences of SpiderMonkey, and not of {engine.title}."
    if not any(engine.mitigations[name].sequence for name in session.arm.mitigations & engine.mitigations.keys()):
        return f"The arm {session.arm.name} adds no sequences to the code."
    if not (code := recorder.current()):
        return "There is no JIT code."
    try:
        with Memory(session.page.pid, writable=True) as memory:
            memory.write(code[0].address, memory.read(code[0].address, 1))
    except CaptureError as error:
        return sentence(error)
    return None


def try_code(session: Session, abilities: Abilities) -> None:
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
