"""Counts the guards that the arm executes, under Valgrind, before anything is timed."""

from collections import Counter
from collections.abc import Sequence

from jitasm.capture.executions import Counted, Object
from jitasm.classify import sites
from jitasm.classify.rules import MITIGATIONS
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.decode.record_names import Function, function_of
from jitasm.decode.tiers import tier_of
from jitasm.patching.replacements import LFENCE
from jitasm.patching.selection import Guard, Selection
from jitcost.arms.session import Session
from jitcost.core.paths import HARNESS
from jitcost.core.readings import Reading
from jitcost.experiments.capture import study
from jitcost.experiments.capture.exact import Exact
from jitcost.experiments.capture.native import Found
from jitcost.experiments.capture.valgrind import Valgrind
from jitcost.experiments.explain.places import key_of
from jitcost.protocols.base import Measurement
from jitcost.workloads.base import Workload
from jitstats.kinds.explanation import record
from jitstats.kinds.explanation import stored as _stored
from jitstats.kinds.explanation.stored import explanation_of
from jitstats.store.writing import Store


def _guards_in(blob: Blob, ran: Object) -> Counter[Guard]:
    """Returns the executions of one code object's guards. Their distances are those by which what-if selects."""
    tier, function = tier_of(blob.name), function_of(blob.name)
    if function and function.file.startswith(HARNESS):
        function = None
    found: Counter[Guard] = Counter()
    for _, _, count in ran.fences:
        found[Guard(LFENCE, LFENCE, tier, function, None)] += count
    by_offset = (
        {site.offset: site for site in sites.find_sites(blob, sites.decode(blob, X86_64))}
        if ran.selects
        else {}
    )
    for offset, _, count, _ in ran.selects:
        if (site := by_offset.get(offset)) and site.kind in MITIGATIONS:
            found[Guard(site.kind, site.idiom, tier, function, site.load_distance)] += count
    return found


def add_counts(subtest: record.Subtest, blobs: Sequence[Blob], counted: Counted) -> None:
    guards: Counter[Guard] = Counter()
    instructions: Counter[str] = Counter()
    for number, ran in counted.objects.items():
        guards += _guards_in(blobs[number], ran)
        if (function := function_of(blobs[number].name)) and not function.file.startswith(HARNESS):
            instructions[key_of(function)] += sum(count for _, count in ran.instructions)
            subtest.functions.setdefault(key_of(function), record.Function(**function._asdict()))
    rows = [
        record.Executed.model_validate(
            guard._asdict()
            | {"function": key_of(guard.function) if guard.function else None, "executions": count}
        )
        for guard, count in guards.items()
    ]
    subtest.counts = record.Counts(
        instructions=sum(counted.sizes), by_function=+instructions, guards=rows
    )


def function_in(subtest: record.Subtest, key: str) -> Function:
    stored = subtest.functions[key]
    return Function(stored.name, stored.file, stored.line, stored.column)


def executed(subtest: record.Subtest, selection: Selection) -> int | None:
    """Returns how many of the counted guards a selection takes, or None if the subtest was not counted."""
    if not subtest.counts:
        return None
    total = 0
    for each in subtest.counts.guards:
        function = function_in(subtest, each.function) if each.function else None
        if selection.matches(Guard(each.kind, each.idiom, each.tier, function, each.load_distance)):
            total += each.executions
    return total


class Counting(study.Capturing):
    """Each cell attaches the executed guards of one subtest, in place of its code."""

    def __init__(self, workload: Workload, store: Store, valgrind: Valgrind) -> None:
        super().__init__(
            workload, study.Options(windows=1, exact=True), 0, Exact(valgrind, 1, None)
        )
        self.metric, self.store = "counted_instructions", store

    def _measurement(self, session: Session, subtest: str, found: Found) -> Measurement:
        assert found.counted
        before = _stored.subtest_of(explanation_of(self.store.results), subtest)
        add_counts(after := before.model_copy(deep=True), found.blobs, found.counted)
        readings = [Reading(self.metric, "count", sum(found.counted.sizes))]
        return Measurement(session, subtest, readings, [], files=_stored.attachment(before, after))
