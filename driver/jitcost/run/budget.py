"""The time that one run of a study has. A resumed study has a fresh budget."""

import math
from collections.abc import Callable

from jitcost.run.plan import Plan
from jitstats.store.writing import Store


class Budget:
    """Says when time is up. It never ends a study that has no result yet."""

    def __init__(self, plan: Plan, store: Store, clock: Callable[[], float]) -> None:
        self._plan = plan
        self._store = store
        self._now = clock
        self._started = clock()
        #: Whether this run has measured a cell of a round that counts.
        self.has_measured = False
        #: Whether time was up when a cell last gave up waiting for the core.
        self.is_waited_out = False
        #: These three stay 0 unless the budget is strict.
        self._planning_seconds = 0.0
        self._longest_launch = 0.0
        self._longest_cell = 0.0

    def note_planning(self, seconds: float) -> None:
        """Takes the time that the command spent before this run, without any set-up."""
        if self._plan.has_strict_budget:
            self._planning_seconds = max(seconds, 0)

    def note_launch(self, seconds: float) -> None:
        """Takes the time of a round's launch."""
        if self._plan.has_strict_budget:
            self._longest_launch = max(self._longest_launch, seconds)

    def note_cell(self, seconds: float) -> None:
        """Takes the time of a round's cell, without its waits for the core."""
        self.has_measured = True
        if self._plan.has_strict_budget:
            self._longest_cell = max(self._longest_cell, seconds)

    def seconds_used(self) -> float:
        """Returns the time of this run so far."""
        return self._now() - self._started

    def _when_spent(self, share: float) -> float:
        whole = self._plan.schedule.rule.budget_seconds or math.inf
        return self._started - self._planning_seconds + share * whole

    def seconds_until(self, share: float) -> float:
        """Returns the time until that share of the budget is spent. Without one it is infinite."""
        return self._when_spent(share) - self._now()

    @property
    def end(self) -> float:
        """When no more work of a round may begin, by the clock. It is infinite without a budget."""
        last_work = self._longest_launch + self._longest_cell
        return self._when_spent(self._plan.share_for_rounds) - last_work

    def is_half_used(self) -> bool:
        """Tells whether less time is left than has been used."""
        return self.end - self._now() < self.seconds_used()

    def has_result(self) -> bool:
        """Tells whether the study would have something to show if it ended now."""
        results = self._store.results
        if results.manifest.times_arms:
            return bool(results.rounds)
        # Each of its cells is a result by itself.
        return self.has_measured and any(row.round for row in results.verified_rows)

    def ends_the_study(self) -> bool:
        """Tells whether no further round may begin."""
        return self._now() >= self.end and self.has_result()

    def ends_the_round(self) -> bool:
        """Tells whether no further cell may begin.

        A round that counts only as a whole is finished, unless it is waiting for the core.
        """
        if not self.ends_the_study():
            return False
        results = self._store.results
        if results.manifest.times_arms and results.cell_table.whole_rounds:
            return self.is_waited_out
        return True
