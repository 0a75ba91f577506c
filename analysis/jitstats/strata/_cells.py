"""Samples as cells: each arm against the baseline that was measured with it."""

import math
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from jitstats.format import LEAST_VALUE, MOST_VALUE, Sample


class CellCosts(NamedTuple):
    round: int
    subtest: str
    #: log(time / baseline's time) by arm, with 0 for the baseline.
    costs: dict[str, float]
    seconds: float | None = None


def cell_costs(samples: Iterable[Sample], metric: str, baseline: str) -> list[CellCosts]:
    """In the order of the samples. One that is missing, zero or infinite is left out."""
    together: dict[tuple[int, str, int, int], dict[str, float]] = defaultdict(dict)
    seconds = {}
    for row in samples:
        if row.metric == metric and row.value is not None and LEAST_VALUE < row.value < MOST_VALUE:
            key = row.round, row.subtest, row.group, row.replicate
            together[key][row.arm] = math.log(row.value) * (1 if row.better == "lower" else -1)
            seconds[key] = row.cell_seconds
    return [
        CellCosts(*key[:2], {arm: log - logs[baseline] for arm, log in logs.items()}, seconds[key])
        for key, logs in together.items()
        if baseline in logs
    ]
