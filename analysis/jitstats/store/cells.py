"""Turns samples into cells, in which each arm is set against the baseline that was measured with it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jitstats.stats.estimator import CellTable
from jitstats.stats.values import LEAST_VALUE, MOST_VALUE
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


def factors_of(sample: Sample) -> str:
    return ",".join(f"{key}={value}" for key, value in sample.factors.items())


def paired(samples: Iterable[Sample], metric: str, baseline: str) -> list[PairedCell]:
    """Returns the cells in the order of their samples. A sample that is missing, zero or infinite is left out.

    Where the arms ran in groups, each is set against its own group's baseline, and the groups then make one cell.
    """
    logs: dict[tuple[int, Stratum, int], dict[int, dict[str, float]]] = defaultdict(
        lambda: defaultdict(dict)
    )
    seconds = {}
    for row in samples:
        if row.metric == metric and row.value is not None and LEAST_VALUE < row.value < MOST_VALUE:
            key = row.round, Stratum(row.subtest, factors_of(row)), row.replicate
            logs[key][row.group][row.arm] = math.log(row.value) * (
                1 if row.better == "lower" else -1
            )
            seconds[key] = row.cell_seconds
    cells = []
    for key, groups in logs.items():
        costs = defaultdict(list)
        for group in (group for group in groups.values() if baseline in group):
            for arm, log in group.items():
                costs[arm].append(log - group[baseline])
        if costs:
            cells.append(
                PairedCell(
                    *key[:2], {arm: sum(own) / len(own) for arm, own in costs.items()}, seconds[key]
                )
            )
    return cells


def blocks(
    cells: Sequence[PairedCell], manifest: Manifest, subtests: Sequence[str] | None = None
) -> CellTable:
    """Returns those cells with a stratum for each subtest at each level of the factors, even one that has not run."""
    levels = sorted({cell.stratum.factors for cell in cells})
    levels += [f"missing {number}" for number in range(len(levels), manifest.levels)]
    strata = [
        Stratum(name, level) for name in subtests or manifest.workload.subtests for level in levels
    ]
    arms = [arm.name for arm in manifest.arms]
    return CellTable.of(
        (cell[:3] for cell in cells), arms, strata, whole_rounds=manifest.schedule == "rounds"
    )


def strata_of(
    found: CellTable, subtest: str | None = None, factors: str | None = None
) -> list[Stratum]:
    """Returns the strata of one subtest, of one level of the factors, or all."""
    strata = [each for each in found.strata if isinstance(each, Stratum)]
    return [
        each
        for each in strata
        if subtest in (None, each.subtest) and factors in (None, each.factors)
    ]


def finished(found: CellTable, manifest: Manifest, arms: Sequence[str] = ()) -> int:
    """Counts the blocks that ran to their end, for the one of those arms, or of all, that has the fewest."""
    planned = [int(manifest.replicates.get(each.subtest, 0)) for each in strata_of(found)]
    counts = [found.having([arm]).counts for arm in arms or found.columns]
    return min(
        int((own >= (1 if found.whole_rounds else planned)).all(axis=1).sum()) for own in counts
    )
