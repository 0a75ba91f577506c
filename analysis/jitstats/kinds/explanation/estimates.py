"""From a subtest's cells to its cost, each place's share of that, and the time that variants save.

A cell gives one value of each to the estimator: its processes are fresh, and its stretches are not
independent. Values are logarithms of ratios of time until they are shown.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from scipy import special

from jitstats.kinds.explanation import fitting
from jitstats.kinds.explanation.record import CONTROL, REFERENCE, Subtest
from jitstats.stats import estimator
from jitstats.stats.estimator import FEWEST_ROUNDS, CellTable, Interval
from jitstats.stats.intervals import BEYOND_CHANCE, lies_beyond

_COST = "cost"
#: Each cell of one subtest, as its round and its values by name.
_Cells = Sequence[tuple[int, Mapping[str, float]]]


def _cell_table(by_subtest: Sequence[_Cells]) -> CellTable:
    """Returns a table with a stratum for each subtest. Values are measured from the reference."""
    rows = []
    columns = dict.fromkeys([REFERENCE])
    for stratum, cells in enumerate(by_subtest):
        for round_number, values in cells:
            rows.append((round_number, stratum, {REFERENCE: 0, **values}))
            columns |= dict.fromkeys(values)
    return CellTable.of(rows, list(columns), range(len(by_subtest)))


def _loss(
    by_subtest: Sequence[_Cells], weights: Mapping[str, float], confidence: float = 0.95
) -> Interval | None:
    table = _cell_table(by_subtest)
    if not all(name in table.columns for name in weights):
        return None
    return estimator.loss(table, weights, confidence=confidence)


class Estimates:
    """The estimates of a subtest that has a cell, all in percent of the arm's time."""

    def __init__(self, subtest: Subtest) -> None:
        #: The cells that count for the cost, and those that count for what a variant saves.
        self.cost_cells: list[tuple[int, Mapping[str, float]]] = []
        self.gain_cells: list[tuple[int, Mapping[str, float]]] = []
        #: Every cell, with its cost beside its gains.
        self.cost_and_gain_cells: list[tuple[int, Mapping[str, float]]] = []
        self._ranked_fits: list[tuple[int, fitting.CellFit]] = []
        self.gains_are_withheld = False
        for cell in subtest.cells:
            fit = fitting.of_cell(cell)
            self.gain_cells.append((cell.round, fit.saved))
            self.cost_and_gain_cells.append((cell.round, {_COST: fit.cost, **fit.saved}))
            if not cell.confirms:
                self.cost_cells.append((cell.round, {_COST: fit.cost}))
                self._ranked_fits.append((cell.round, fit))

    def withhold_gains_if_control_is_off(self, precision: float) -> None:
        """Keeps only the control's gain, if that shows that the other gains may be wrong."""
        if not lies_beyond(_loss([self.gain_cells], {CONTROL: 1}, BEYOND_CHANCE), precision):
            return
        self.gains_are_withheld = True
        self.gain_cells = [
            (number, {CONTROL: saved[CONTROL]})
            for number, saved in self.gain_cells
            if CONTROL in saved
        ]
        self.cost_and_gain_cells = self.cost_cells

    def cost(self) -> Interval:
        return cost_over_subtests([self]) or Interval(math.nan)

    def _largest_first(
        self, cells: _Cells, fewest_rounds: int = FEWEST_ROUNDS
    ) -> dict[str, Interval]:
        """Returns the interval of each share that those cells have, in points of the cost."""
        if not cells:
            return {}
        mean_cost = fmean(fit.cost for _, fit in self._ranked_fits)
        # This factor turns the mean cost, which is a logarithm, into its score loss.
        scale = 100 * float(special.exprel(-mean_cost))
        intervals = {}
        for key in sorted({key for _, shares in cells for key in shares}):
            points = [(number, {_COST: scale * shares.get(key, 0)}) for number, shares in cells]
            table = replace(_cell_table([points]), fewest_rounds=fewest_rounds)
            if share := estimator.estimate(table, {_COST: 1}):
                intervals[key] = share.interval()
        return dict(sorted(intervals.items(), key=lambda item: item[1].estimate, reverse=True))

    def shares(self, fewest_rounds: int = FEWEST_ROUNDS) -> dict[str, Interval]:
        """Returns each place's share, the largest first. They need samples, and sum to the cost."""
        cells = [(number, fit.shares) for number, fit in self._ranked_fits if fit.shares]
        return self._largest_first(cells, fewest_rounds)

    def load_shares(self) -> dict[str, Interval]:
        """Returns each load's share, the largest first. It is a part of its function's share."""
        cells = [(number, fit.loads) for number, fit in self._ranked_fits if fit.shares]
        return self._largest_first(cells)

    def runtime_shares(self) -> dict[str, Interval]:
        """Returns the shares that make up the runtime's, from the cells that have them."""
        cells = [(number, fit.runtime) for number, fit in self._ranked_fits if fit.runtime]
        return self._largest_first(cells)

    def gains(self, variant: str) -> list[float]:
        """Returns what a variant saved in each cell that tried it."""
        return [saved[variant] for _, saved in self.gain_cells if variant in saved]

    def saved(self, variant: str) -> Interval | None:
        return saved_over_subtests([self], variant)

    def remaining(self, variant: str) -> Interval | None:
        """Returns the points of the cost that remain with a variant, in the cells that tried it."""
        table = _cell_table([self.cost_and_gain_cells])
        if variant not in table.columns:
            return None
        return estimator.points_between(table, {variant: 1}, {_COST: 1})


def cost_over_subtests(estimates: Sequence[Estimates]) -> Interval | None:
    """Returns the arm's cost, as a geometric mean."""
    return _loss([subtest.cost_cells for subtest in estimates], {_COST: 1})


def saved_over_subtests(
    estimates: Sequence[Estimates], variant: str, void: int = 0
) -> Interval | None:
    """Returns what a variant saves, as a geometric mean.

    `void` more subtests count in the mean, in which nothing runs that the variant would change.
    """
    if not estimates:
        return None
    weight = len(estimates) / (len(estimates) + void)
    return _loss([subtest.gain_cells for subtest in estimates], {variant: weight})


def cost_with(estimates: Sequence[Estimates], variant: str) -> Interval | None:
    """Returns the arm's cost with a variant in force, as a geometric mean."""
    return _loss([subtest.cost_and_gain_cells for subtest in estimates], {_COST: 1, variant: -1})
