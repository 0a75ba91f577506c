"""For an arm with SSBD: the samples that each load causes, and what a trace says of the stores before it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache

from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import function_of
from jitasm.decode.tiers import tier_of
from jitasm.execution.loads import Load, loads_in
from jitasm.execution.stores import StoreModel
from jitasm.execution.stream import mark
from jitasm.naming.scripts import Layout
from jitasm.sampling.attribution import CodeMap
from jitasm.sampling.samplers import Sample
from jitcost.arms import cell
from jitcost.arms.arm import Arm
from jitcost.arms.cell import Part
from jitcost.arms.session import Session
from jitcost.core.paths import HARNESS
from jitcost.core.readings import Reading
from jitcost.experiments.capture.valgrind import UnderValgrind, Valgrind
from jitcost.experiments.explain.places import key_of
from jitcost.harness.page import Content
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.workloads.base import Workload
from jitstats.kinds.explanation import record
from jitstats.kinds.explanation import stored as _stored
from jitstats.kinds.explanation.stored import explanation_of
from jitstats.store.writing import Store

#: The trace of a subtest is this many bursts of so many instructions, spread evenly over whole iterations.
_BURSTS, _BURST = 100, 5000


def wanted(baseline: Arm, arm: Arm) -> bool:
    return bool(arm.wanted.get("ssbd")) and not baseline.wanted.get("ssbd")


def _owner(blob: Blob) -> str | None:
    """Returns the key of the function whose own code it is. Inline caches differ too much between processes."""
    function = function_of(blob.name)
    if not function or function.file.startswith(HARNESS) or tier_of(blob.name).endswith("IC"):
        return None
    return key_of(function)


def _keyed(blob: Blob) -> dict[str, Load]:
    return {f"{tier_of(blob.name)} {_owner(blob)} {load.key}": load for load in loads_in(blob)}


def sampled(
    processes: Sequence[tuple[CodeMap, Iterable[Sample]]], stored: dict[str, record.Load]
) -> dict[str, tuple[int, int]]:
    """Returns the samples in the first process and in the others, of each load that all have. It adds to `stored`."""
    keyed = cache(_keyed)
    hits = [Counter(sample.address for sample in samples) for _, samples in processes]
    met = {
        place.blob.name
        for (code, _), own in zip(processes, hits, strict=True)
        for address in own
        if (place := code.at(address)) and _owner(place.blob)
    }
    counts: list[Counter[str]] = []
    described = {}
    for (code, _), own in zip(processes, hits, strict=True):
        counts.append(Counter())
        for blob in (blob for blob in code.blobs() if blob.name in met):
            for key, load in keyed(blob).items():
                counts[-1][key] += sum(own[blob.address + offset] for offset in load.sampled_at)
                described[key] = blob, load
    found = {}
    for key, (blob, load) in described.items():
        if all(key in each for each in counts) and any(each[key] for each in counts):
            found[key] = counts[0][key], sum(each[key] for each in counts[1:])
            stored.setdefault(
                key, record.Load(function=str(_owner(blob)), offset=load.offset, text=load.text)
            )
    return found


class _Modelling(UnderValgrind[None]):
    """Replays bursts of one page's instructions on an ideal core."""

    def open(self, session: Session, content: Content, task: str) -> None:
        super().open(session, content, task)
        self.page = self.pages[session]
        self.model = StoreModel(self.page.blocks)

    def read(self, part: Part) -> None:
        bursts = max(_BURSTS // part.count, 1)
        recording = mark(bursts * _BURST, _BURST, max(self.warm.instructions // bursts - _BURST, 0))
        self.in_all(
            lambda page: page.run(part.index, self.warm.iterations, recording, self.model.add)
        )


class Tracing(Protocol):
    """Each cell attaches what a trace says of the stores before the loads of one subtest."""

    shares_memory, purpose = True, "capture"

    def __init__(
        self, workload: Workload, store: Store, valgrind: Valgrind, layout: Layout | None
    ) -> None:
        super().__init__(workload)
        self._store, self._valgrind, self._layout = store, valgrind, layout
        measured = {row.subtest for row in store.results.verified_rows}
        self.metric, self.sample_names = (
            "traced_instructions",
            [name for name in workload.subtests if name in measured],
        )

    def to_launch(self, arms: Sequence[Arm]) -> list[Arm]:
        return [self._valgrind.prepared(arm.capturing()) for arm in arms]

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        return 20 * self.workload.cell_seconds(cell.subtest)

    def measure(self, which: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        (session,), content = sessions, self.workload.content([which.subtest])
        with ExitStack() as resources:
            instrument = _Modelling(self._valgrind, {session: self._layout}, 0, resources)
            cell.run(instrument, sessions, content, which.subtest)
        with session.naming_failures():
            model, owners = instrument.model, instrument.page.owners(content.scripts)
        before = _stored.subtest_of(explanation_of(self._store.results), which.subtest)
        subtest, by_place = before.model_copy(deep=True), model.by_place(owners)
        for number in {number for number, _ in by_place if _owner(owners.blobs[number])}:
            for key, load in _keyed(owners.blobs[number]).items():
                if key in subtest.loads and (figures := by_place.get((number, load.offset))):
                    subtest.loads[key].stores = record.Stores(**asdict(figures))
        subtest.traced = record.Traced(
            instructions=model.instructions,
            cycles=model.cycles,
            cycles_with_ssbd=model.cycles_with_ssbd,
            stores=record.Stores(**asdict(model.total())),
        )
        readings = [Reading(self.metric, "count", model.instructions)]
        return [
            Measurement(
                session, which.subtest, readings, [], files=_stored.attachment(before, subtest)
            )
        ]
