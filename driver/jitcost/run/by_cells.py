"""The scheduler that spends cells where the variance is."""

import math
import random
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from jitcost.protocols.base import Cell
from jitcost.run.scheduler import Clock, Outlook, Scheduler, Slot
from jitstats.intervals import Values
from jitstats.results import Results
from jitstats.strata import Strata, least_cells, least_launches

_LEAST_IN_LAUNCH = 5
#: For the forecast: the multiple of the error that makes an interval.
_USUAL_QUANTILE = 2.1


class ByCells(Scheduler):
    #: For the forecast: an arm's spread in one cell, until cells tell.
    usual_spread: ClassVar[float] = 0.036

    def strata(self, results: Results) -> Strata:
        return results.strata or results.strata_of(results.cells)

    @property
    def _in_launch(self) -> int:
        return max(3 * len(self.protocol.sample_names) // least_launches(self.arms), _LEAST_IN_LAUNCH)

    def cell_seconds(self, results: Results) -> Values:
        """For one arm, by subtest. One that has not run gets a guess, scaled by how the others' guesses held."""
        names = self.protocol.sample_names
        guesses = np.array([self.protocol.cell_seconds(Cell(name), 1) for name in names])
        timed = [(cell.subtest, cell.seconds / len(cell.costs)) for cell in results.cells if cell.seconds]
        seen = [[seconds for subtest, seconds in timed if subtest == name] for name in names]
        known, means = np.array(list(map(bool, seen))), np.array([sum(each) / max(len(each), 1) for each in seen])
        prior = 2 * guesses.mean()
        return np.where(known, means, guesses * (means.sum() + prior) / (guesses[known].sum() + prior))

    def _too_wide(self, strata: Strata, arms: Sequence[str]) -> list[str]:
        """Until the intervals can be trusted, that is all of them."""
        losses = {arm: strata.score_loss(arm) if strata.enough else None for arm in arms}
        return [arm for arm, loss in losses.items() if not loss or loss.half_width > self.rule.precision_pct]

    def arms_wanted(self, results: Results, arms: Sequence[str]) -> Sequence[str]:
        """An arm that is tight enough sits out. One large cost is often far noisier than the rest."""
        return [arms[0], *self._too_wide(self.strata(results), arms[1:])]

    def _stop(self, strata: Strata, clock: Clock) -> str | None:
        """On width, and never on significance."""
        if strata.enough and not self._too_wide(strata, strata.arms[1:]):
            return "precision"
        spent = self.rule.budget_seconds is not None and clock.seconds >= self.rule.budget_seconds
        return "budget" if spent and strata.counts.all() else None

    def progress(self, results: Results) -> int:
        return sum(len(cell.costs) > (self.arms > 1) for cell in results.cells)

    def next_rounds(self, results: Results) -> list[int]:
        return [results.last_round + 1 + lane for lane in range(self.lanes)]

    def share_done(self, results: Results, slot: Slot) -> float:
        own = slot.round, slot.group, results.manifest.baseline, results.manifest.metric
        return (
            sum((row.round, row.group, row.arm, row.metric) == own for row in results.verified_rows) / self._in_launch
        )

    def next_cell(self, results: Results, clock: Clock, slot: Slot, running: Sequence[Cell] = ()) -> Cell | None:
        """Every subtest gets two cells. Then it is the one that narrows the wide intervals most for each second."""
        strata = self.strata(results)
        wide = self._too_wide(strata, slot.arms[1:] or slot.arms)
        if not wide or self.share_done(results, slot) >= 1 or self._stop(strata, clock):
            return None
        busy = np.array([running.count(Cell(name)) for name in strata.subtests])
        counts = np.array([strata.counts[:, strata.arms.index(arm)] + busy for arm in wide])
        worth = -counts.min(axis=0)
        if counts.min() >= 2 and (variances := np.array(list(map(strata.cell_variances, wide)))).any():
            worth = (variances / (counts * (counts + 1))).sum(axis=0) / self.cell_seconds(results)
        order = random.Random(f"{self.seed}/{slot.round}/cells/{slot.group}").sample(range(len(worth)), len(worth))
        return Cell(strata.subtests[max(order, key=worth.__getitem__)])

    def _planned(self, strata: Strata, arm: str, seconds: Values) -> Values:
        """The cells of each subtest that the arm still needs, if its spreads stay as they look now."""
        column, subtests = strata.arms.index(arm), len(strata.subtests)
        counts, least = strata.counts[:, column], least_cells(subtests)
        # From two cells for each subtest on, what they show takes over from the usual spread.
        trust = min(max(counts.sum() / (2 * subtests) - 1, 0) * 2, 1) * (counts.min() >= 2)
        seen = strata.cell_variances(arm) * math.exp(-2 * strata.means[:, column].mean())
        seen *= counts / (counts + 0.7)  # What is added for having few cells fades as they come.
        squares = (trust * seen + (1 - trust) * self.usual_spread**2 + 1e-12) * (100 * _USUAL_QUANTILE / subtests) ** 2
        best = np.sqrt(squares / seconds)
        plans = np.maximum(np.geomspace(1, 1e6, 600)[:, None] * best / best.max(), np.maximum(counts, 2))
        enough = ((squares / plans).sum(axis=1) <= self.rule.precision_pct**2) & (plans.sum(axis=1) >= least)
        found: Values = plans[np.argmax([*enough[:-1], True])] - counts
        return found

    def outlook(self, results: Results, clock: Clock) -> Outlook:
        strata, seconds = self.strata(results), self.cell_seconds(results)
        if stop := self._stop(strata, clock):
            return Outlook(stop, 0)
        needs = [self._planned(strata, arm, seconds) for arm in self._too_wide(strata, strata.arms[1:] or strata.arms)]
        cells = np.sum(needs, axis=0) + np.max(needs, axis=0) * (self.arms > 1)
        left = float(cells @ seconds + cells.sum() / self._in_launch * self.protocol.launch_seconds(1)) / self.lanes
        budget = (self.rule.budget_seconds or math.inf) - clock.seconds
        return Outlook(None, max(min(left, budget), self.arms * float(seconds.min())))
