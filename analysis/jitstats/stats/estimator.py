"""The one estimator: from blocks of cells and the weights of a contrast to an interval.

docs/evidence/method.md gives the reasons for its design, and tests/driver/test_coverage.py holds it to them.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, Self, TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

Values = NDArray[np.float64]
Indices = NDArray[np.intp]
Weights = Mapping[str, float]

#: The cells within the blocks add at most this many degrees of freedom to those between them.
_DEGREES_BEYOND_THE_BLOCKS = 2


class Bounds(TypedDict):
    """An interval as a JSON document has it."""

    estimate: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Interval:
    """An estimate with its bounds. Where there are too few cells for bounds, low and high are None."""

    estimate: float
    low: float | None = None
    high: float | None = None

    @property
    def half_width(self) -> float:
        """Returns the longer side."""
        if self.low is None or self.high is None:
            return math.inf
        return max(self.estimate - self.low, self.high - self.estimate)

    def map(self, rising: Callable[[float], float]) -> "Interval":
        if self.low is None or self.high is None:
            return Interval(rising(self.estimate))
        try:
            return Interval(rising(self.estimate), rising(self.low), rising(self.high))
        except OverflowError:  # Values that lie this far apart bound nothing.
            return Interval(rising(self.estimate))

    def as_json(self) -> Bounds:
        return {"estimate": self.estimate, "low": self.low, "high": self.high}

    def contains(self, value: float) -> bool:
        return self.low is None or self.high is None or self.low <= value <= self.high


class Estimate(NamedTuple):
    """A value with the variance of its error. Without degrees of freedom, that variance is unknown."""

    value: float
    variance: float = math.inf
    degrees_of_freedom: float = 0

    def interval(self, confidence: float = 0.95) -> Interval:
        """Returns Student's t interval. Every interval of jitstats is made here."""
        if not self.degrees_of_freedom:
            return Interval(self.value)
        margin = float(special.stdtrit(self.degrees_of_freedom, (1 + confidence) / 2)) * math.sqrt(
            self.variance
        )
        return Interval(self.value, self.value - margin, self.value + margin)

    @property
    def p_value(self) -> float | None:
        """Returns the p value of a two-sided test against zero."""
        if not self.degrees_of_freedom:
            return None
        if not self.variance:
            return float(not self.value)
        return float(
            2 * special.stdtr(self.degrees_of_freedom, -abs(self.value) / math.sqrt(self.variance))
        )

    def minus(self, other: "Estimate") -> "Estimate":
        """Returns Welch's difference from an independent estimate."""
        if not (self.degrees_of_freedom and other.degrees_of_freedom):
            return Estimate(self.value - other.value)
        variances, degrees = (
            [self.variance, other.variance],
            [self.degrees_of_freedom, other.degrees_of_freedom],
        )
        return Estimate(
            self.value - other.value, sum(variances), _satterthwaite(variances, degrees)
        )


@dataclass(frozen=True)
class CellTable:
    """Cells as arrays, with a row for each cell and a column for each arm or variant."""

    columns: Sequence[str]
    #: Each stratum, such as a subtest, has the same weight however many cells it has.
    strata: Sequence[Hashable]
    #: For each cell, the number of its block and the index of its stratum.
    round: Indices
    stratum: Indices
    #: Logarithms of time over a reference's time in the same cell. A column that the cell lacks is NaN.
    values: Values
    #: Whether only whole blocks count, each as one value. That needs no independence between the cells of a block.
    whole_rounds: bool = False

    @classmethod
    def of(
        cls,
        cells: Iterable[tuple[int, Hashable, Mapping[str, float]]],
        columns: Sequence[str],
        strata: Sequence[Hashable],
        whole_rounds: bool = False,
    ) -> Self:
        """Takes each cell's block, stratum and values. Cells of other strata are left out."""
        indices = {name: index for index, name in enumerate(strata)}
        kept = [cell for cell in cells if cell[1] in indices]
        block = np.array([number for number, _, _ in kept], np.intp)
        stratum = np.array([indices[name] for _, name, _ in kept], np.intp)
        values = np.array(
            [[own.get(column, np.nan) for column in columns] for _, _, own in kept], float
        )
        return cls(
            columns, strata, block, stratum, values.reshape(len(kept), len(columns)), whole_rounds
        )

    def where(self, chosen: NDArray[np.bool_]) -> "CellTable":
        """Returns the cells for which `chosen` is true."""
        return replace(
            self, round=self.round[chosen], stratum=self.stratum[chosen], values=self.values[chosen]
        )

    def having(self, columns: Iterable[str]) -> "CellTable":
        """Returns the cells that have all of those columns."""
        lacking = np.isnan(self.column(dict.fromkeys(columns, 1)))
        return self.where(~lacking) if lacking.any() else self

    def column(self, weights: Weights) -> Values:
        """Returns the weighted sum of columns in each cell."""
        return reduce(
            add,
            (weight * self.values[:, self.columns.index(name)] for name, weight in weights.items()),
        )

    def indices(self, strata: Sequence[Hashable] | None) -> Indices | slice:
        return np.array([self.strata.index(name) for name in strata]) if strata else slice(None)

    @cached_property
    def _places(self) -> tuple[Indices, int]:
        """These are each cell's place in a flattened table of blocks and strata, and the size of that table."""
        rows = np.cumsum(np.bincount(self.round) > 0)
        return (rows[self.round] - 1) * len(self.strata) + self.stratum, int(
            rows.max(initial=0)
        ) * len(self.strata)

    def totals(self, by_cell: Values) -> Values:
        """Adds up one number for each cell, in a table with a row for each block and a column for each stratum."""
        places, size = self._places
        return np.asarray(np.bincount(places, by_cell, size), float).reshape(
            -1 if size else 0, len(self.strata)
        )

    @cached_property
    def counts(self) -> Values:
        """This is such a table of the numbers of cells."""
        return self.totals(np.ones(len(self.round)))


def _ratio(above: Values, below: Values) -> Values:
    """Divides, and gives 0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def _satterthwaite(variances: Sequence[float], degrees: Sequence[float]) -> float:
    """Returns the degrees of freedom of a sum of independent variances."""
    spread = sum(variance**2 / own for variance, own in zip(variances, degrees, strict=True) if own)
    return sum(variances) ** 2 / spread if spread else sum(degrees)


def mean(values: ArrayLike) -> Estimate:
    """Estimates the mean of independent values, such as one for each block."""
    data = np.asarray(values, float)
    if len(data) < 2:
        return Estimate(float(data.mean()))
    return Estimate(float(data.mean()), float(data.var(ddof=1)) / len(data), len(data) - 1)


def _block_means(cells: CellTable, weights: Weights, chosen: Indices | slice) -> Values:
    """Returns the contrast in each block that has all the chosen strata."""
    counts, sums = cells.counts[:, chosen], cells.totals(cells.column(weights))[:, chosen]
    return np.asarray(_ratio(sums, counts)[counts.all(axis=1)].mean(axis=1))


def point(
    blocks: CellTable, weights: Weights, strata: Sequence[Hashable] | None = None
) -> float | None:
    """Returns a weighted sum of columns, as the mean over those strata or over all.

    Only cells that have all the columns count. It returns None if one of the strata has no such cell.
    """
    cells, chosen = blocks.having(weights), blocks.indices(strata)
    if cells.whole_rounds:
        by_block = _block_means(cells, weights, chosen)
        return float(by_block.mean()) if len(by_block) else None
    sizes, sums = (
        cells.counts.sum(axis=0)[chosen],
        cells.totals(cells.column(weights)).sum(axis=0)[chosen],
    )
    return float((sums / sizes).sum()) / len(sizes) if sizes.all() else None


def _within_strata(
    cells: CellTable, residuals: Values, chosen: Indices | slice
) -> tuple[float, float]:
    """Returns the variance of a stratified mean of independent cells, with its degrees of freedom.

    Each stratum has its own sample variance, and the degrees of freedom are Welch and Satterthwaite's.
    """
    sizes = cells.counts.sum(axis=0)[chosen]
    squares = cells.totals(residuals**2).sum(axis=0)[chosen]
    parts = (squares / (sizes - 1) / sizes / len(sizes) ** 2).tolist()
    return sum(parts), _satterthwaite(parts, (sizes - 1).tolist())


def _between_blocks(
    cells: CellTable, residuals: Values, chosen: Indices | slice
) -> tuple[float, float]:
    """Returns the same without assuming that the cells of a block are independent.

    This is Bell and McCaffrey's CR2 cluster-robust variance, with the blocks as clusters.
    """
    counts = cells.counts[:, chosen]
    sizes = counts.sum(axis=0)
    adjusted = _ratio(cells.totals(residuals)[:, chosen], np.sqrt(sizes * (sizes - counts)))
    influence = adjusted.mean(axis=1)
    return float(influence @ influence), int(counts.any(axis=1).sum()) - 1


def estimate(
    blocks: CellTable, weights: Weights, strata: Sequence[Hashable] | None = None
) -> Estimate | None:
    """Returns that point with its error, which comes from no other columns than those of the sum.

    The variance has two components, as in a random-effects model by the method of moments: that
    within the strata, and whatever the variance between blocks has beyond it.
    """
    cells = blocks.having(weights)
    chosen = blocks.indices(strata)
    if cells.whole_rounds:
        by_block = _block_means(cells, weights, chosen)
        return mean(by_block) if len(by_block) else None
    contrast = cells.column(weights)
    sizes = cells.counts.sum(axis=0)
    fewest = sizes[chosen].min()
    if not fewest:
        return None
    means = _ratio(cells.totals(contrast).sum(axis=0), sizes)
    value = float(means[chosen].mean())
    if fewest < 2:
        return Estimate(value)

    residuals = contrast - means[cells.stratum]
    within, within_degrees = _within_strata(cells, residuals, chosen)
    between, between_degrees = _between_blocks(cells, residuals, chosen)
    excess = max(between - within, 0)
    degrees = _satterthwaite([within, excess], [within_degrees, between_degrees])
    if between_degrees:  # A few blocks can agree by chance, however many cells they have.
        degrees = min(degrees, between_degrees + _DEGREES_BEYOND_THE_BLOCKS)
    return Estimate(value, within + excess, degrees)


def by_block(blocks: CellTable, column: str) -> dict[int, float]:
    """Returns a column's mean as each block alone puts it: the mean of all, moved by that block's mean residual."""
    cells = blocks.having([column])
    counts, sums = cells.counts, cells.totals(cells.column({column: 1}))
    means = _ratio(sums.sum(axis=0), counts.sum(axis=0))
    moves = _ratio(
        (_ratio(sums, counts) - means * (counts > 0)).sum(axis=1), np.sign(counts).sum(axis=1)
    )
    return dict(zip(np.unique(cells.round).tolist(), (means.mean() + moves).tolist(), strict=True))


def loss_pct(cost: float) -> float:
    """Turns log(time / baseline's time) into 1 - score / baseline's score, in percent."""
    return -100 * math.expm1(-cost) + 0.0


def loss(
    blocks: CellTable,
    weights: Weights,
    strata: Sequence[Hashable] | None = None,
    confidence: float = 0.95,
) -> Interval | None:
    """Returns a contrast as score loss in percent."""
    found = estimate(blocks, weights, strata)
    return found.interval(confidence).map(loss_pct) if found else None


def points_between(
    blocks: CellTable,
    before: Weights,
    after: Weights,
    strata: Sequence[Hashable] | None = None,
    confidence: float = 0.95,
) -> Interval | None:
    """Returns the points of score loss from one contrast to another, in the cells that have both.

    A step, a change between builds and the cost that is not won back are all of this kind.
    """
    shared = blocks.having([*before, *after])
    if not shared.column(before).any():  # It is the baseline.
        return loss(shared, after, strata, confidence)
    first, second = point(shared, before, strata), point(shared, after, strata)
    if first is None or second is None:
        return None
    slopes = dict.fromkeys([*before, *after], 0.0)  # The delta method.
    for weights, cost, sign in ((before, first, -1), (after, second, 1)):
        for column, weight in weights.items():
            slopes[column] += sign * weight * 100 * math.exp(-cost)
    linear = estimate(shared, slopes, strata)
    return (
        linear._replace(value=loss_pct(second) - loss_pct(first)).interval(confidence)
        if linear
        else None
    )
