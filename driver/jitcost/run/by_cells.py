"""The scheduler that spends cells where the variance is."""

import math
import random
from collections.abc import Sequence

import numpy as np

from jitcost.protocols.base import Cell
from jitcost.run.scheduler import Clock, Outlook, Scheduler, Slot, last_round
from jitstats.intervals import Values
from jitstats.results import Results
from jitstats.strata import Strata, least_cells

#: A launch holds a cell for each subtest, and at least this many.
_LEAST_IN_LAUNCH = 5
#: For the forecast, until cells tell: the ± of a total that has one cell, for each subtest.
_USUAL_MARGIN_PCT = 7.3


def _strata(results: Results) -> Strata:
    return results.strata or results.strata_of(results.cells)


def _widest(strata: Strata, arms: Sequence[str]) -> tuple[float, str]:
    widths = ((loss.half_width if (loss := strata.score_loss(arm)) else math.inf, arm) for arm in arms)
    return max(widths)


class ByCells(Scheduler):
    @property
    def _in_launch(self) -> int:
        return max(len(self.protocol.sample_names), _LEAST_IN_LAUNCH)

    def _cell_seconds(self, results: Results) -> Values:
        """By subtest. One that has not run yet gets the protocol's guess, scaled by how those of the others held."""
        names = self.protocol.sample_names
        guesses = np.array([self.protocol.cell_seconds(Cell(name), self.arms) for name in names])
        seen = [[cell.seconds for cell in results.cells if cell.subtest == name and cell.seconds] for name in names]
        known, means = np.array(list(map(bool, seen))), np.array([sum(each) / max(len(each), 1) for each in seen])
        prior = 2 * guesses.mean()
        return np.where(known, means, guesses * (means.sum() + prior) / (guesses[known].sum() + prior))

    def _stop(self, strata: Strata, clock: Clock) -> str | None:
        """On width, and never on significance."""
        if strata.enough and _widest(strata, strata.arms)[0] <= self.rule.precision_pct:
            return "precision"
        spent = self.rule.budget_seconds is not None and clock.seconds >= self.rule.budget_seconds
        return "budget" if spent and strata.counts.all() else None

    def next_rounds(self, results: Results) -> list[int]:
        return [last_round(results) + 1 + lane for lane in range(self.lanes)]

    def share_done(self, results: Results, slot: Slot) -> float:
        own = slot.arms[-1], results.manifest.metric
        return (
            sum(row.round == slot.round and (row.arm, row.metric) == own for row in results.verified_rows)
            / self._in_launch
        )

    def next_cell(self, results: Results, clock: Clock, slot: Slot, running: Sequence[Cell] = ()) -> Cell | None:
        """Every subtest gets two cells. Then it is the one that narrows the widest interval most for each second."""
        strata = _strata(results)
        if self.share_done(results, slot) >= 1 or self._stop(strata, clock):
            return None
        counts = strata.counts[:, [strata.arms.index(arm) for arm in slot.arms]].min(axis=1)
        counts = counts + [running.count(Cell(name)) for name in strata.subtests]
        worth = -counts
        if counts.min() >= 2 and (variances := strata.cell_variances(_widest(strata, slot.arms)[1])).any():
            worth = variances / (counts * (counts + 1)) / self._cell_seconds(results)
        order = random.Random(f"{self.seed}/{slot.round}/cells/{slot.group}").sample(range(len(counts)), len(counts))
        return Cell(strata.subtests[max(order, key=worth.__getitem__)])

    def _planned(self, strata: Strata, seconds: Values) -> Values:
        """The cells that each subtest will have had at the end, if the spreads stay as they look now."""
        counts, (width, arm) = strata.counts.min(axis=1), _widest(strata, strata.arms)
        squares = np.full(len(counts), (_USUAL_MARGIN_PCT / len(counts)) ** 2)
        if counts.min() >= 2 and (variances := strata.cell_variances(arm)).any():
            squares = variances * width**2 / (variances / counts).sum()
        best = np.sqrt(squares / seconds)
        plans = np.maximum(np.geomspace(1, 1e6, 600)[:, None] * best / best.max(), np.maximum(counts, 2))
        enough = (squares / plans).sum(axis=1) <= self.rule.precision_pct**2
        found: Values = plans[np.argmax([*(enough & (plans.sum(axis=1) >= least_cells(len(counts))))[:-1], True])]
        return found

    def outlook(self, results: Results, clock: Clock) -> Outlook:
        strata, seconds = _strata(results), self._cell_seconds(results)
        if stop := self._stop(strata, clock):
            return Outlook(stop, 0)
        planned = self._planned(strata, seconds)
        launches = max(math.ceil(planned.sum() / self._in_launch) - len(strata.rounds), 0)
        left = (planned - strata.counts.min(axis=1)) @ seconds + launches * self.protocol.launch_seconds(self.arms)
        budget = (self.rule.budget_seconds or math.inf) - clock.seconds
        return Outlook(None, max(min(float(left) / self.lanes, budget), float(seconds.min())))
