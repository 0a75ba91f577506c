"""Tells progress how a study stands, and how long it will still take."""

from collections.abc import Callable

from jitcost.core.events import Estimated, Listener, Said
from jitcost.run.blocks import Block, finished_blocks
from jitcost.run.plan import Plan
from jitstats.kinds.common import parents
from jitstats.stats.intervals import as_json
from jitstats.store import scrutiny
from jitstats.store.results import Results

#: To be worth a warning, a forecast needs this much work behind it, and this many times the budget.
_SECONDS_TO_FORECAST = 10
_BEYOND_BUDGET = 1.2


class Forecast:
    def __init__(self, plan: Plan, tell: Listener, seconds: Callable[[], float]) -> None:
        """`seconds` gives the time of this run so far."""
        self._plan = plan
        self._tell = tell
        self._seconds = seconds
        #: The work so far was guessed to take this long. The forecast is scaled by how that held.
        self.guessed_seconds = 0.0
        self._has_warned = False
        self._is_withheld = False

    def _seconds_left(self, results: Results, block: Block, share_done: float) -> float:
        """Forecasts the time until the precision is reached, whatever the budget."""
        done = block.number - 1 + share_done
        blocks = max(block.schedule.blocks_left(done, self._plan.watched(results)), 1 - share_done)
        pace = 1 / self._plan.study.lanes
        if self.guessed_seconds:
            pace = self._seconds() / self.guessed_seconds
        return blocks * block.schedule.block_seconds(len(block.arms)) * pace

    def _warn_of_budget(self, results: Results, seconds_left: float) -> None:
        """Says once, as soon as it shows, that the budget will end the study before the precision does."""
        rule = self._plan.schedule.rule
        if self._has_warned or rule.rounds or not rule.budget_seconds or not seconds_left:
            return
        needed = self._seconds() + seconds_left
        if (
            self.guessed_seconds >= _SECONDS_TO_FORECAST
            and needed > _BEYOND_BUDGET * rule.budget_seconds
        ):
            self._has_warned = True
            self._tell(Said(self._plan.shortfall(needed, is_least=finished_blocks(results) < 2)))

    def _tell_estimates(
        self, results: Results, seconds_left: float, share_done: float | None
    ) -> None:
        self._warn_of_budget(results, seconds_left)
        budget = self._plan.schedule.rule.budget_seconds
        if budget is not None:
            seconds_left = min(seconds_left, max(budget - self._seconds(), 0))
        if share_done is None:  # This goes through all rows, so it is done only between blocks.
            self._is_withheld = any(notice.type.withholds for notice in scrutiny.notices(results))
        has_costs = results.manifest.has_costs and not self._is_withheld
        watched = parents.watched(results) if has_costs else {}
        losses = {name: as_json(interval) for name, interval in watched.items()}
        self._tell(Estimated(results.rounds, losses, seconds_left, share_done))

    def during(self, results: Results, block: Block) -> None:
        share_done = block.share_done(results)
        self._tell_estimates(results, self._seconds_left(results, block, share_done), share_done)

    def before(self, results: Results, block: Block) -> None:
        self._tell_estimates(results, self._seconds_left(results, block, 0), None)

    def at_the_end(self, results: Results) -> None:
        self._tell_estimates(results, 0, None)
