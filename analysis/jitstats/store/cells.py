"""Turns samples into cells, which set each arm against the baseline that was measured with it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from jitstats.stats.estimator import CellTable
from jitstats.stats.values import is_usable
from jitstats.store.format import Manifest, Sample


class Stratum(NamedTuple):
    subtest: str
    #: A level of the factors, such as "cores=2".
    factors: str = ""


class PairedCell(NamedTuple):
    round: int
    stratum: Stratum
    #: log(time / baseline's time) by arm, with 0 for the baseline.
    costs: dict[str, float]
    seconds: float | None


#: A cell's round, stratum and replicate.
_CellKey = tuple[int, Stratum, int]
#: The logarithm of each arm's time, in one group of arms that ran together.
_GroupLogs = dict[str, float]


def factors_of(sample: Sample) -> str:
    """Returns a sample's level of the factors as text, such as "cores=2"."""
    return ",".join(f"{key}={value}" for key, value in sample.factors.items())


def _mean_costs(groups: Iterable[_GroupLogs], baseline: str) -> dict[str, float]:
    """Sets each arm against its own group's baseline, and averages over the groups."""
    by_arm = defaultdict(list)
    for logs in groups:
        if baseline not in logs:
            continue
        for arm, log in logs.items():
            by_arm[arm].append(log - logs[baseline])
    return {arm: sum(costs) / len(costs) for arm, costs in by_arm.items()}


def paired(samples: Iterable[Sample], metric: str, baseline: str) -> list[PairedCell]:
    """Returns the cells in the order of their samples.

    A sample that is missing, zero or infinite is left out. Where the arms ran in groups, the groups
    together make one cell.
    """
    logs: dict[_CellKey, dict[int, _GroupLogs]] = defaultdict(lambda: defaultdict(dict))
    seconds = {}
    for sample in samples:
        if sample.metric != metric or sample.value is None or not is_usable(sample.value):
            continue
        key = sample.round, Stratum(sample.subtest, factors_of(sample)), sample.replicate
        log = math.log(sample.value)
        logs[key][sample.group][sample.arm] = log if sample.better == "lower" else -log
        seconds[key] = sample.cell_seconds
    cells = []
    for key, groups in logs.items():
        number, stratum, _ = key
        if costs := _mean_costs(groups.values(), baseline):
            cells.append(PairedCell(number, stratum, costs, seconds[key]))
    return cells


def cell_table(
    cells: Sequence[PairedCell], manifest: Manifest, subtests: Sequence[str] | None = None
) -> CellTable:
    """Returns the cells with a stratum for each subtest at each level of the factors.

    A stratum that has not run is there too.
    """
    subtests = subtests or manifest.workload.subtests
    levels = sorted({cell.stratum.factors for cell in cells})
    levels += [f"missing {number}" for number in range(len(levels), manifest.levels)]
    table = CellTable.of(
        [(cell.round, cell.stratum, cell.costs) for cell in cells],
        columns=[arm.name for arm in manifest.arms],
        strata=[Stratum(subtest, level) for subtest in subtests for level in levels],
        whole_rounds=manifest.schedule == "rounds",
    )
    return replace(
        table,
        machine_of_round=manifest.machine_of_round,
        has_fixed_machines=manifest.has_fixed_machines,
    )


def strata_of(
    table: CellTable, subtest: str | None = None, factors: str | None = None
) -> list[Stratum]:
    """Returns the strata of one subtest, of one level of the factors, or all."""
    strata = [stratum for stratum in table.strata if isinstance(stratum, Stratum)]
    if subtest is not None:
        strata = [stratum for stratum in strata if stratum.subtest == subtest]
    if factors is not None:
        strata = [stratum for stratum in strata if stratum.factors == factors]
    return strata


def finished(table: CellTable, manifest: Manifest, arms: Sequence[str] = ()) -> int:
    """Counts the rounds that ran to their end, for whichever of those arms, or all, has fewest."""
    if table.whole_rounds:
        needed = [1] * len(table.strata)
    else:
        needed = [int(manifest.replicates.get(stratum.subtest, 0)) for stratum in strata_of(table)]

    def rounds_of(arm: str) -> int:
        is_finished = (table.having([arm]).counts >= needed).all(axis=1)
        return int(is_finished.sum())

    return min(map(rounds_of, arms or table.columns))
