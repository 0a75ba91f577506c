"""The guards of a plan's builds: those of the probes, and their share of the checks in a workload's code."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from jitasm.capture import executions
from jitasm.classify import checks, sites
from jitasm.decode import dataflow, jitdump
from jitasm.decode.tiers import tier_of
from jitcost.core.events import Listener
from jitcost.experiments.guards import probes
from jitcost.run import against
from jitcost.run.plan import Plan
from jitstats.kinds.guards import comparing
from jitstats.kinds.guards.comparing import add_up
from jitstats.kinds.guards.document import Count, Guards, Shares


def of_plan(plan: Plan, tell: Listener) -> Guards | None:
    """Probes the arm with the most mitigations, in each build. It returns None if no arm has one in machine code."""
    arm, *parents = max(
        against.with_parents(plan.arms),
        key=lambda both: sum(len(each.sequences()) for each in both),
    )
    if not any(each.sequences() for each in (arm, *parents)):
        return None
    arms = [probes.unverified(arm), *parents] if parents else [arm]
    document = comparing.describe(arm.name, *probes.probe(arms, tell))
    entries = arm.engine.mitigations
    for name in against.switched_off(plan.study, arm.engine):
        kind = checks.FENCE if entries[name].sequence == "lfence" else entries[name].sequence
        document = comparing.allowing(document, [(kind or name, None)], f"{name} was switched off")
    return document


class _Tally:
    """Adds up the checks and the loads of a workload's processes."""

    def __init__(self) -> None:
        self._counts: dict[str, list[tuple[str, Count]]] = defaultdict(list)
        self._loads = self._executed_loads = 0

    def add(self, file: Path) -> None:
        weights = (
            executions.read(executions.beside(file)) if executions.beside(file).exists() else None
        )
        counted = weights if isinstance(weights, executions.Counted) and weights.loads else None
        self._executed_loads += counted.loads or 0 if counted else 0
        with jitdump.Reader(file) as reader:
            for number, blob in enumerate(reader):
                ran = counted.objects.get(number, executions.Object()) if counted else None
                self._add_code(blob, reader.architecture, ran)

    def _add_code(
        self, blob: jitdump.Blob, architecture: str, ran: executions.Object | None
    ) -> None:
        code = sites.decode(blob, architecture)
        self._loads += sum(code.op(position).loads for position in range(code.length))
        for position, kind, guarded in checks.find_checks(code):
            is_check, offset = kind in checks.WITH_CHECKS, code.offset(position)
            count: Count = {"checks": 1 if is_check else None, "guarded": int(guarded)}
            count["guarded_loads"] = int(
                guarded and bool(dataflow.uses(code, position, sites.HORIZON)[1])
            )
            if ran:
                times = sum(
                    times for start, size, times in ran.blocks if start <= offset < start + size
                )
                count["executed_checks"] = times if is_check else None
                count["executed_guarded"] = times if guarded else 0
                reaching = (
                    times
                    for at, _, times, reach in ran.selects
                    if at == offset and reach.load_distance
                )
                count["executed_guarded_loads"] = sum(reaching) if guarded else 0
            self._counts[tier_of(blob.name)].append((kind, count))

    def shares(self, name: str) -> Shares:
        tiers = {tier: add_up(counts) for tier, counts in sorted(self._counts.items())}
        return {
            "name": name,
            "tiers": tiers,
            "loads": self._loads,
            "executed_loads": self._executed_loads or None,
        }


def of_workload(name: str, files: Iterable[Path]) -> Shares:
    """Takes the jitdumps of one arm, with any exact counts beside them."""
    tally = _Tally()
    for file in files:
        tally.add(file)
    return tally.shares(name)
