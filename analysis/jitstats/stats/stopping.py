"""When a study ends: on the width of its intervals, and never on significance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jitstats.stats.estimator import Interval

#: The rounds needed where only whole rounds count. With fewer, stopping on width covers under 95%.
MIN_ROUNDS = 10
#: The rounds needed where single cells count. With fewer, what the cells of one round share cannot
#: be seen, and stopping on width covers under 95%.
MIN_ROUNDS_BY_CELLS = 3


def least_rounds(attribution: bool) -> int:
    """Returns the whole rounds that a study needs. In an attribution, two rounds make one unit."""
    return 2 * MIN_ROUNDS if attribution else MIN_ROUNDS


def least_rounds_by_cells(replicates: Mapping[str, float], least_cells: int) -> int:
    """Returns the rounds that give each subtest so many cells, and at least MIN_ROUNDS_BY_CELLS."""
    return max(MIN_ROUNDS_BY_CELLS, math.ceil(least_cells / min(replicates.values())))


@dataclass(frozen=True)
class StoppingRule:
    precision_pct: float
    budget_seconds: float | None = None
    #: Run exactly this many, whatever the precision.
    rounds: int | None = None
    #: The rounds that it takes before a width is believed.
    least: int = MIN_ROUNDS

    def decide(self, rounds: int, losses: Sequence[Interval]) -> str | None:
        """Returns why to stop now, or None to go on. The runner keeps to the budget."""
        if self.rounds is not None:
            return "rounds" if rounds >= self.rounds else None
        if rounds < self.least:
            return None
        widest = max((loss.half_width for loss in losses), default=0.0)
        return "precision" if widest <= self.precision_pct else None
