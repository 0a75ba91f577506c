"""Counts the guards of a plan's builds, in the probes and in a workload's code."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

from jitasm.capture import executions
from jitasm.classify import checks, sites
from jitasm.classify.changes import ChangedChecks
from jitasm.decode import dataflow, jitdump, ops
from jitasm.decode.tiers import tier_of
from jitcost.core.events import Listener
from jitcost.experiments.capture.code_change import most_mitigated
from jitcost.experiments.guards import probes
from jitcost.experiments.guards.probes import ProbedArm
from jitcost.run import against
from jitcost.run.plan import Plan
from jitstats.kinds.guards import comparing, waiving
from jitstats.kinds.guards.comparing import add_up
from jitstats.kinds.guards.document import Count, Guards, Listings, Shares
from jitstats.store.format import Launch


def compared(arm: str, patched: ProbedArm, parent: ProbedArm) -> Guards:
    """Returns the document of two builds, whose findings have listings."""

    def read(operation: str, tier: str, guard_class: str) -> ChangedChecks:
        before = parent.decoded(operation, tier)
        return ChangedChecks(before, patched.decoded(operation, tier), guard_class)

    return comparing.describe(arm, patched.counts, parent.counts, read)


def of_plan(
    plan: Plan, tell: Listener, keep: Callable[[list[Launch]], None] = lambda _: None
) -> Guards | None:
    """Probes the arm with the most mitigations, in each build.

    Returns None if no arm has a mitigation that shows in machine code.
    """
    arms = most_mitigated(plan.arms)
    if not arms:
        return None
    arm, *parents = arms
    if not parents:
        (probed,) = probes.probe(arms, tell, keep)
        return comparing.describe(arm.name, probed.counts)
    guards = compared(arm.name, *probes.probe([probes.unverified(arm), *parents], tell, keep))
    for name in against.switched_off(plan.study, arm.engine):
        sequence = arm.engine.mitigations[name].sequence
        kind = checks.FENCE if sequence == "lfence" else sequence
        guards = waiving.switched_off(guards, kind or name, f"{name} was switched off")
    return guards


def _exact_counts(jitdump_file: Path) -> executions.Counted | None:
    """Returns the exact counts that lie beside a jitdump, if there are any."""
    file = executions.beside(jitdump_file)
    if not file.exists():
        return None
    weights = executions.read(file)
    if isinstance(weights, executions.Counted) and weights.loads:
        return weights
    return None


def _times_executed(ran: executions.Object, offset: int) -> int:
    """Returns how often the instruction at an offset ran."""
    return sum(times for start, size, times in ran.blocks if start <= offset < start + size)


def _times_into_load(ran: executions.Object, offset: int) -> int:
    """Returns how often the result of the cmov at an offset reached the address of a load."""
    return sum(times for at, _, times, reach in ran.selects if at == offset and reach.load_distance)


class _Tally:
    """Adds up the checks and the loads of a workload's processes."""

    def __init__(self) -> None:
        self._by_tier: dict[str, list[tuple[str, Count]]] = defaultdict(list)
        self._loads = 0
        self._executed_loads = 0

    def add(self, file: Path) -> None:
        counted = _exact_counts(file)
        if counted:
            self._executed_loads += counted.loads or 0
        with jitdump.Reader(file) as reader:
            for number, blob in enumerate(reader):
                ran = counted.objects.get(number, executions.Object()) if counted else None
                self._add_code(blob, reader.architecture, ran)

    def _add_code(
        self, blob: jitdump.Blob, architecture: str, ran: executions.Object | None
    ) -> None:
        code = sites.decode(blob, architecture)
        self._loads += sum(code.op(position).loads for position in range(code.length))
        for check in checks.find_checks(code):
            position, kind, guarded, _ = check
            has_check = kind in checks.WITH_CHECKS
            count = probes.count_of(check)
            count["guarded_loads"] = 0
            if guarded:
                _, load = dataflow.uses(code, position, sites.HORIZON)
                count["guarded_loads"] = 1 if load else 0
            if ran:
                offset = code.offset(position)
                times = _times_executed(ran, offset)
                count["executed_checks"] = times if has_check else None
                count["executed_guarded"] = times if guarded else 0
                count["executed_guarded_loads"] = _times_into_load(ran, offset) if guarded else 0
            self._by_tier[tier_of(blob.name)].append((kind, count))

    def shares(self, name: str) -> Shares:
        return {
            "name": name,
            "tiers": {tier: add_up(counts) for tier, counts in sorted(self._by_tier.items())},
            "loads": self._loads,
            "executed_loads": self._executed_loads or None,
        }


def of_workload(name: str, files: Iterable[Path]) -> Shares:
    """Counts the checks and guards in one arm's jitdumps, with any exact counts beside them."""
    tally = _Tally()
    for file in files:
        tally.add(file)
    return tally.shares(name)


def _code_in_tier(files: Iterable[Path], tier: str) -> list[ops.Code]:
    codes = []
    for file in files:
        with jitdump.Reader(file) as reader:
            blobs = [blob for blob in reader if tier_of(blob.name) == tier]
            codes += [sites.decode(blob, reader.architecture) for blob in blobs]
    return codes


def listings_in_workload(
    name: str, before: Iterable[Path], after: Iterable[Path], tier: str, guard_class: str
) -> Listings:
    """Lists an unguarded check in the patched build's jitdumps, and the likest in the parent's."""
    changed = ChangedChecks(_code_in_tier(before, tier), _code_in_tier(after, tier), guard_class)
    old, new = changed.listings(of_unguarded=True)
    return {"operation": name, "before": old, "after": new}
