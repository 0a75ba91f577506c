"""Explains the cost of SSBD: the samples of each load, and the stores before it in a trace."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict
from functools import cache, partial

from jitasm.decode.jitdump import Blob
from jitasm.decode.tiers import tier_of
from jitasm.execution.loads import Load, loads_in
from jitasm.execution.owners import Owners
from jitasm.execution.stores import StoreModel
from jitasm.execution.stream import mark
from jitasm.naming.scripts import Layout
from jitasm.sampling.attribution import CodeMap
from jitasm.sampling.samplers import ProfilerSample
from jitcost.arms import cell
from jitcost.arms.arm import Arm
from jitcost.arms.cell import Part
from jitcost.arms.session import Session
from jitcost.core.readings import Reading
from jitcost.experiments.capture.instrumented import UnderTool
from jitcost.experiments.capture.valgrind import Valgrind
from jitcost.experiments.explain.abilities import workload_function
from jitcost.experiments.explain.places import key_of
from jitcost.experiments.explain.time_limit import in_time
from jitcost.harness.page import Content
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.workloads.base import Workload
from jitstats.kinds.explanation import record
from jitstats.kinds.explanation.stored import attachment, explanation_of, subtest_of
from jitstats.store.writing import Store

#: The trace of a subtest is this many bursts, spread evenly over whole iterations.
_BURSTS = 100
_BURST_INSTRUCTIONS = 5000


def adds_ssbd(baseline: Arm, arm: Arm) -> bool:
    return bool(arm.wanted.get("ssbd")) and not baseline.wanted.get("ssbd")


def _owner(blob: Blob) -> str | None:
    """Returns the key of the function whose own code this is.

    Inline caches get None, since they differ too much between processes.
    """
    function = workload_function(blob)
    if not function or tier_of(blob.name).endswith("IC"):
        return None
    return key_of(function)


def _loads_by_key(blob: Blob) -> dict[str, Load]:
    """Returns a code object's loads, by keys that are the same in every process."""
    return {f"{tier_of(blob.name)} {_owner(blob)} {load.key}": load for load in loads_in(blob)}


def _sampled_names(code: CodeMap, addresses: Iterable[int]) -> set[str]:
    """Returns the names of the functions' own code objects that hold any of those addresses."""
    places = [code.at(address) for address in addresses]
    return {place.blob.name for place in places if place and _owner(place.blob)}


def sampled(
    processes: Sequence[tuple[CodeMap, Iterable[ProfilerSample]]],
    stored: dict[str, record.ProfiledLoad],
) -> dict[str, tuple[int, int]]:
    """Returns each load's samples in the first process and in the others, and adds it to `stored`.

    A load counts only if every process has it, and some process has a sample of it.
    """
    profiles = []
    names: set[str] = set()
    for code, samples in processes:
        hits = Counter(sample.address for sample in samples)
        profiles.append((code, hits))
        names |= _sampled_names(code, hits)

    loads_by_key = cache(_loads_by_key)
    by_process = []
    examples = {}
    for code, hits in profiles:
        counts: Counter[str] = Counter()
        for blob in code.blobs():
            if blob.name not in names:
                continue
            for key, load in loads_by_key(blob).items():
                counts[key] += sum(hits[blob.address + offset] for offset in load.sampled_at)
                examples[key] = blob, load
        by_process.append(counts)

    totals = {}
    for key, (blob, load) in examples.items():
        first, *others = (counts[key] for counts in by_process)
        is_everywhere = all(key in counts for counts in by_process)
        if is_everywhere and (first or any(others)):
            totals[key] = first, sum(others)
            described = record.ProfiledLoad(
                function=str(_owner(blob)), offset=load.offset, text=load.text
            )
            stored.setdefault(key, described)
    return totals


class _StoreReplay(UnderTool[None]):
    """Replays bursts of one page's instructions on an ideal core."""

    def open(self, session: Session, content: Content, task: str) -> None:
        super().open(session, content, task)
        self.page = self.pages[session]
        self.model = StoreModel(self.page.blocks)

    def read(self, part: Part) -> None:
        bursts = max(_BURSTS // part.count, 1)
        gap = max(self.warm.instructions // bursts - _BURST_INSTRUCTIONS, 0)
        recording = mark(bursts * _BURST_INSTRUCTIONS, _BURST_INSTRUCTIONS, gap)
        iterations = self.warm.iterations
        self.in_all(lambda page: page.run(part.index, iterations, recording, self.model.add))


def _add_stores(subtest: record.Subtest, model: StoreModel, owners: Owners) -> None:
    """Gives a subtest, and each of its sampled loads, what the model says of earlier stores."""
    by_place = model.by_place(owners)
    for number in {number for number, _ in by_place}:
        blob = owners.blobs[number]
        if not _owner(blob):
            continue
        for key, load in _loads_by_key(blob).items():
            figures = by_place.get((number, load.offset))
            if figures and key in subtest.loads:
                subtest.loads[key].stores = record.Stores(**asdict(figures))
    subtest.traced = record.Traced(
        instructions=model.instructions,
        cycles=model.cycles,
        cycles_with_ssbd=model.cycles_with_ssbd,
        stores=record.Stores(**asdict(model.total())),
    )


class TracingStores(Protocol):
    """Attaches to each cell what a trace says of the stores before the loads of one subtest."""

    shares_memory = True
    purpose = "capture"

    def __init__(
        self,
        workload: Workload,
        store: Store,
        valgrind: Valgrind,
        layout: Layout | None,
        seconds_left: Callable[[], float],
    ) -> None:
        super().__init__(workload)
        self._store = store
        self._valgrind = valgrind
        self._layout = layout
        self._seconds_left = seconds_left
        self.metric = "traced_instructions"
        measured = {row.subtest for row in store.results.verified_rows}
        self.sample_names = [name for name in workload.subtests if name in measured]

    def to_launch(self, arms: Sequence[Arm]) -> list[Arm]:
        return [self._valgrind.prepared(arm.capturing()) for arm in arms]

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        return Valgrind.slowdown * self.workload.cell_seconds(cell.subtest)

    def measure(self, planned: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        """Traces one subtest, or raises OutOfTime."""
        [session] = sessions
        return in_time(partial(self._trace, session, planned.subtest), self._seconds_left)

    def _trace(self, session: Session, name: str) -> list[Measurement]:
        content = self.workload.content([name])
        with ExitStack() as resources:
            layouts = {session: self._layout}
            replay = _StoreReplay(self._valgrind, layouts, horizon=0, resources=resources)
            cell.run(replay, [session], content, name)
        with session.naming_failures():
            owners = replay.page.owners(content.scripts)
        before = subtest_of(explanation_of(self._store.results), name)
        after = before.model_copy(deep=True)
        _add_stores(after, replay.model, owners)
        readings = [Reading(self.metric, "count", replay.model.instructions)]
        return [Measurement(session, name, readings, [], files=attachment(before, after))]
