"""When a study ends: on the width of its intervals, and never on significance."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from jitstats.stats.estimator import Interval

#: Where only whole rounds count, this many are needed. With fewer, stopping on width no longer covers 95%.
MIN_ROUNDS = 10


def least_rounds(attribution: bool) -> int:
    """In an attribution, two rounds make one unit."""
    return MIN_ROUNDS * (2 if attribution else 1)


def least_rounds_by_cells(replicates: Mapping[str, float], least_cells: int) -> int:
    """Returns the rounds that give each subtest so many cells, and that show what a round's cells share."""
    return max(MIN_ROUNDS_BY_CELLS, math.ceil(least_cells / min(replicates.values())))


def _widest(losses: Sequence[Interval]) -> float:
    return max((loss.half_width for loss in losses), default=0.0)


@dataclass(frozen=True)
class StoppingRule:
    precision_pct: float
    budget_seconds: float | None = None
    #: Run exactly this many, whatever the precision.
    rounds: int | None = None
    least: int = MIN_ROUNDS

    def decide(self, rounds: int, losses: Sequence[Interval]) -> str | None:
        """Returns why to stop now, or None to go on. The runner keeps to the budget."""
        if self.rounds is not None:
            return "rounds" if rounds >= self.rounds else None
        if rounds >= self.least and _widest(losses) <= self.precision_pct:
            return "precision"
        return None


#: With fewer blocks, what the cells of one block share cannot be seen, and stopping on width no longer covers.
MIN_ROUNDS_BY_CELLS = 3
