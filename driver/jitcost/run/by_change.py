"""The scheduler for two builds: it spends cells where the variance of the change is."""

import math
from collections.abc import Sequence

from jitcost.protocols.base import Cell
from jitcost.run.by_cells import ByCells
from jitcost.run.scheduler import Clock, Slot
from jitstats.change import paired
from jitstats.intervals import Values
from jitstats.results import Results
from jitstats.strata import Strata


def _own(results: Results, arms: Sequence[str]) -> list[str]:
    return [arm for arm in arms if arm in results.manifest.parents]


class ByChange(ByCells):
    """To the scheduler that it builds on, an arm and its twin are one arm."""

    usual_spread = math.sqrt(2) * ByCells.usual_spread

    def strata(self, results: Results) -> Strata:
        return paired.scatter(results)

    def cell_seconds(self, results: Results) -> Values:
        return 2 * super().cell_seconds(results)

    def arms_wanted(self, results: Results, arms: Sequence[str]) -> Sequence[str]:
        wanted = super().arms_wanted(results, _own(results, arms))
        return [*wanted, *(results.manifest.parents[arm] for arm in wanted)]

    def next_cell(self, results: Results, clock: Clock, slot: Slot, running: Sequence[Cell] = ()) -> Cell | None:
        return super().next_cell(results, clock, slot._replace(arms=_own(results, slot.arms)), running)
