"""Counts the guards that the arm executes, under Valgrind, before anything is timed."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from jitasm.capture.executions import Counted, Object
from jitasm.classify import sites
from jitasm.classify.rules import MITIGATIONS
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.decode.tiers import tier_of
from jitasm.patching.replacements import LFENCE
from jitasm.patching.selection import Guard, Selection
from jitcost.arms.session import Session
from jitcost.core.readings import Reading
from jitcost.experiments.capture import study
from jitcost.experiments.capture.exact import ExactCounting
from jitcost.experiments.capture.native import PageCapture
from jitcost.experiments.capture.valgrind import Valgrind
from jitcost.experiments.explain.abilities import workload_function
from jitcost.experiments.explain.places import function_from, key_of, register
from jitcost.experiments.explain.time_limit import in_time
from jitcost.protocols.base import Measurement, PlannedCell
from jitcost.workloads.base import Workload
from jitstats.kinds.explanation import record, stored
from jitstats.store.writing import Store


def _guards_in(blob: Blob, ran: Object) -> Counter[Guard]:
    """Returns the executions of one code object's guards.

    Their distances to a load are the static ones, by which what-if selects.
    """
    tier = tier_of(blob.name)
    function = workload_function(blob)
    executions: Counter[Guard] = Counter()
    for _, _, count in ran.fences:
        executions[Guard(LFENCE, LFENCE, tier, function, None)] += count
    if not ran.selects:
        return executions
    by_offset = {site.offset: site for site in sites.find_sites(blob, sites.decode(blob, X86_64))}
    for offset, _, count, _ in ran.selects:
        site = by_offset.get(offset)
        if site and site.kind in MITIGATIONS:
            executions[Guard(site.kind, site.idiom, tier, function, site.load_distance)] += count
    return executions


def _row(guard: Guard, executions: int) -> record.ExecutedSites:
    function = key_of(guard.function) if guard.function else None
    fields = guard._asdict() | {"function": function, "executions": executions}
    return record.ExecutedSites.model_validate(fields)


def _add_counts(subtest: record.Subtest, blobs: Sequence[Blob], counted: Counted) -> None:
    """Gives a subtest its executed guards, and the instructions of each function."""
    guards: Counter[Guard] = Counter()
    instructions: Counter[str] = Counter()
    for number, ran in counted.objects.items():
        blob = blobs[number]
        guards += _guards_in(blob, ran)
        if function := workload_function(blob):
            key = register(function, subtest.functions)
            instructions[key] += sum(count for _, count in ran.instructions)
    subtest.counts = record.ExecutedCounts(
        instructions=sum(counted.sizes),
        by_function={key: count for key, count in instructions.items() if count},
        guards=[_row(guard, executions) for guard, executions in guards.items()],
    )


def executed(subtest: record.Subtest, selection: Selection) -> int | None:
    """Returns how many executed guards a selection takes, or None if nothing was counted."""
    if not subtest.counts:
        return None
    total = 0
    for row in subtest.counts.guards:
        function = function_from(subtest.functions[row.function]) if row.function else None
        if selection.matches(Guard(row.kind, row.idiom, row.tier, function, row.load_distance)):
            total += row.executions
    return total


class CountingGuards(study.Capturing):
    """Attaches the executed guards of one subtest to each cell, in place of its code."""

    def __init__(
        self,
        workload: Workload,
        store: Store,
        valgrind: Valgrind,
        seconds_left: Callable[[], float],
    ) -> None:
        options = study.CaptureOptions(windows=1, exact=True)
        super().__init__(workload, options, seed=0, exact=ExactCounting(valgrind, windows=1))
        self.metric = "counted_instructions"
        self.store = store
        self._seconds_left = seconds_left

    def measure(self, cell: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        """Counts one subtest, or raises OutOfTime."""
        return in_time(partial(super().measure, cell, sessions), self._seconds_left)

    def _measurement(self, session: Session, subtest: str, capture: PageCapture) -> Measurement:
        assert capture.counted
        before = stored.subtest_of(stored.explanation_of(self.store.results), subtest)
        after = before.model_copy(deep=True)
        _add_counts(after, capture.blobs, capture.counted)
        readings = [Reading(self.metric, "count", sum(capture.counted.sizes))]
        return Measurement(session, subtest, readings, [], files=stored.attachment(before, after))
