"""The one estimator: from blocks of cells and the weights of a contrast to an interval.

docs/evidence/method.md gives the reasons for its design, and tests/driver/test_coverage.py holds it to them.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from jitstats.documents import Bounds

Values = NDArray[np.float64]
Indices = NDArray[np.intp]
Weights = Mapping[str, float]

#: A stratum's variance borrows at most this many degrees of freedom from the other columns and strata.
_BORROWED = 4
#: The variance that a stratum's columns share is drawn towards the typical stratum's by this many.
_TOWARDS_TYPICAL = 2
#: An estimate has at most this many for each that its blocks give.
_FOR_EACH_BLOCK = 2
#: Two means are near each other if they differ by at most this share, or if both are this small.
_NEAR_SHARE, _SMALL = 0.2, 0.035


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
        margin = float(special.stdtrit(self.degrees_of_freedom, (1 + confidence) / 2)) * math.sqrt(self.variance)
        return Interval(self.value, self.value - margin, self.value + margin)

    @property
    def p_value(self) -> float | None:
        """Returns the p value of a two-sided test against zero."""
        if not self.degrees_of_freedom:
            return None
        if not self.variance:
            return float(not self.value)
        return float(2 * special.stdtr(self.degrees_of_freedom, -abs(self.value) / math.sqrt(self.variance)))

    def minus(self, other: "Estimate") -> "Estimate":
        """Returns Welch's difference from an independent estimate."""
        if not (self.degrees_of_freedom and other.degrees_of_freedom):
            return Estimate(self.value - other.value)
        variances, degrees = [self.variance, other.variance], [self.degrees_of_freedom, other.degrees_of_freedom]
        return Estimate(self.value - other.value, sum(variances), _satterthwaite(variances, degrees))


@dataclass(frozen=True)
class Blocks:
    """Cells as arrays, with a row for each cell and a column for each arm or variant."""

    columns: Sequence[str]
    #: Each stratum, such as a subtest, has the same weight however many cells it has.
    strata: Sequence[Hashable]
    #: For each cell, the number of its block and the index of its stratum.
    block: Indices
    stratum: Indices
    #: Logarithms of time over a reference's time in the same cell. A column that the cell lacks is NaN.
    values: Values
    #: Whether only whole blocks count, each as one value. That needs no independence between the cells of a block.
    whole_blocks: bool = False
    #: These columns were measured in the same processes and in the same way, so they pool their variance.
    alike: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        cells: Iterable[tuple[int, Hashable, Mapping[str, float]]],
        columns: Sequence[str],
        strata: Sequence[Hashable],
        whole_blocks: bool = False,
    ) -> Self:
        """Takes each cell's block, stratum and values. Cells of other strata are left out."""
        indices = {name: index for index, name in enumerate(strata)}
        kept = [cell for cell in cells if cell[1] in indices]
        block = np.array([number for number, _, _ in kept], np.intp)
        stratum = np.array([indices[name] for _, name, _ in kept], np.intp)
        values = np.array([[own.get(column, np.nan) for column in columns] for _, _, own in kept], float)
        return cls(columns, strata, block, stratum, values.reshape(len(kept), len(columns)), whole_blocks)

    def where(self, chosen: NDArray[np.bool_]) -> "Blocks":
        """Returns the cells for which `chosen` is true."""
        return replace(self, block=self.block[chosen], stratum=self.stratum[chosen], values=self.values[chosen])

    def having(self, columns: Iterable[str]) -> "Blocks":
        """Returns the cells that have all of those columns."""
        lacking = np.isnan(self.column(dict.fromkeys(columns, 1)))
        return self.where(~lacking) if lacking.any() else self

    def column(self, weights: Weights) -> Values:
        """Returns the weighted sum of columns in each cell."""
        return reduce(add, (weight * self.values[:, self.columns.index(name)] for name, weight in weights.items()))

    def indices(self, strata: Sequence[Hashable] | None) -> Indices | slice:
        return np.array([self.strata.index(name) for name in strata]) if strata else slice(None)

    @cached_property
    def _places(self) -> tuple[Indices, int]:
        """These are each cell's place in a flattened table of blocks and strata, and the size of that table."""
        rows = np.cumsum(np.bincount(self.block) > 0)
        return (rows[self.block] - 1) * len(self.strata) + self.stratum, int(rows.max(initial=0)) * len(self.strata)

    def totals(self, by_cell: Values) -> Values:
        """Adds up one number for each cell, in a table with a row for each block and a column for each stratum."""
        places, size = self._places
        return np.asarray(np.bincount(places, by_cell, size), float).reshape(-1 if size else 0, len(self.strata))

    @cached_property
    def counts(self) -> Values:
        """This is such a table of the numbers of cells."""
        return self.totals(np.ones(len(self.block)))

    @cached_property
    def shared_variances(self) -> tuple[Values, Values]:
        """These are each stratum's variance as all columns together show it, and the degrees of freedom behind that."""
        member, present = np.eye(len(self.strata))[self.stratum], ~np.isnan(self.values)
        values, counts = np.where(present, self.values, 0), member.T @ present
        residuals = (values - _ratio(member.T @ values, counts)[self.stratum]) * present
        # The reference's noise is in every other column. Taking out the cell's mean leaves each column's own.
        deviations = (residuals - (residuals.sum(axis=1) / present.sum(axis=1))[:, None]) * present
        squares, repeats = (deviations**2).sum(axis=1) @ member, np.maximum(counts - 1, 0)
        degrees = repeats.sum(axis=1) - repeats.max(axis=1)
        typical = _ratio(squares, degrees).sum() / max(int(np.count_nonzero(degrees)), 1)
        return (squares + _TOWARDS_TYPICAL * typical) / (degrees + _TOWARDS_TYPICAL), degrees


def _ratio(above: Values, below: Values) -> Values:
    """Divides, and gives 0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def _satterthwaite(variances: Sequence[float], degrees: Sequence[float]) -> float:
    """Returns the degrees of freedom of a sum of independent variances."""
    spread = sum(variance**2 / own for variance, own in zip(variances, degrees, strict=True) if own)
    return sum(variances) ** 2 / spread if spread else sum(degrees)


def _pooled_variances(cells: Blocks, squares: Values, degrees: Values) -> tuple[Values, Values]:
    """Returns the pooled variance of a contrast in one cell of each stratum, and each stratum's degrees of freedom.

    A few cells say little about a variance, and a stratum whose cells happen to agree would claim too much. This is
    the variance that all columns share there, scaled to fit the contrast's own `squares` over all strata.
    """
    (shared, shared_degrees), in_all = cells.shared_variances, degrees.sum()
    scale = _ratio(squares, shared).sum() / in_all
    borrowed = np.minimum(np.minimum(in_all, shared_degrees + _TOWARDS_TYPICAL) - degrees, _BORROWED * (shared > 0))
    return scale * shared, degrees + np.maximum(borrowed, 0)


def _variances_among_alike(cells: Blocks, column: str, weight: float) -> tuple[Values, Values]:
    """Returns the same for one of the columns that are alike, which borrows from those whose means are near its own.

    A large effect varies more between processes than a small one, so the variance of all would be too small for it.
    """
    means, squares, degrees = [], [], []
    for name in dict.fromkeys([column, *cells.alike]):
        if len((own := cells.having([name])).block):
            values, sizes = own.column({name: 1}), own.counts.sum(axis=0)
            means.append(_ratio(own.totals(values).sum(axis=0), sizes))
            squares.append(own.totals((values - means[-1][own.stratum]) ** 2).sum(axis=0))
            degrees.append(np.maximum(sizes - 1, 0))
    effects = np.maximum(np.abs(means), _SMALL)
    is_near = np.abs(effects - effects[0]) <= _NEAR_SHARE * effects[0]
    all_degrees = (is_near * degrees).sum(axis=0)
    pooled = _ratio((is_near * squares).sum(axis=0), all_degrees)
    # They share the noise of their reference, so the others' degrees of freedom count half.
    borrowed = np.minimum((all_degrees - degrees[0]) / 2, _BORROWED)
    return weight**2 * _ratio(squares[0] + borrowed * pooled, degrees[0] + borrowed), degrees[0] + borrowed


def mean(values: ArrayLike) -> Estimate:
    """Estimates the mean of independent values, such as one for each block."""
    data = np.asarray(values, float)
    if len(data) < 2:
        return Estimate(float(data.mean()))
    return Estimate(float(data.mean()), float(data.var(ddof=1)) / len(data), len(data) - 1)


def _block_means(cells: Blocks, weights: Weights, chosen: Indices | slice) -> Values:
    """Returns the contrast in each block that has all the chosen strata."""
    counts, sums = cells.counts[:, chosen], cells.totals(cells.column(weights))[:, chosen]
    return np.asarray(_ratio(sums, counts)[counts.all(axis=1)].mean(axis=1))


def point(blocks: Blocks, weights: Weights, strata: Sequence[Hashable] | None = None) -> float | None:
    """Returns a weighted sum of columns, as the mean over those strata or over all.

    Only cells that have all the columns count. It returns None if one of the strata has no such cell.
    """
    cells, chosen = blocks.having(weights), blocks.indices(strata)
    if cells.whole_blocks:
        by_block = _block_means(cells, weights, chosen)
        return float(by_block.mean()) if len(by_block) else None
    sizes, sums = cells.counts.sum(axis=0)[chosen], cells.totals(cells.column(weights)).sum(axis=0)[chosen]
    return float((sums / sizes).sum()) / len(sizes) if sizes.all() else None


def estimate(blocks: Blocks, weights: Weights, strata: Sequence[Hashable] | None = None) -> Estimate | None:
    """Returns that point with its error: the largest of the strata's own variance, the pooled one and the blocks'."""
    cells, chosen = blocks.having(weights), blocks.indices(strata)
    if cells.whole_blocks:
        by_block = _block_means(cells, weights, chosen)
        return mean(by_block) if len(by_block) else None
    contrast, counts, sizes = cells.column(weights), cells.counts, cells.counts.sum(axis=0)
    if not (fewest := sizes[chosen].min()):
        return None
    means, count = _ratio(cells.totals(contrast).sum(axis=0), sizes), len(sizes[chosen])
    value = float(means[chosen].sum()) / count
    if fewest < 2:
        return Estimate(value)

    residuals = contrast - means[cells.stratum]
    squares = cells.totals(residuals**2).sum(axis=0)
    first, *others = weights
    if first in cells.alike and not others:
        pooled, degrees = _variances_among_alike(cells, first, weights[first])
    else:
        pooled, degrees = _pooled_variances(cells, squares, np.maximum(sizes - 1, 0))
    larger = max(_ratio(squares, sizes - 1)[chosen] / sizes[chosen], pooled[chosen] / sizes[chosen], key=np.sum)
    parts = (larger / count**2).tolist()
    within, within_degrees = sum(parts), _satterthwaite(parts, degrees[chosen].tolist())

    # What the cells of a block share does not average out. It shows in how far each block moves the estimate.
    moves = _ratio(cells.totals(residuals), np.sqrt(sizes * (sizes - counts)))[:, chosen].sum(axis=1) / count
    excess, between_degrees = max(float(moves @ moves) - within, 0), int(counts[:, chosen].any(axis=1).sum()) - 1
    # A few blocks lie far from the rest, so their variance is less sure than a normal one: later blocks count half.
    excess_degrees = min(between_degrees, between_degrees / 2 + 1)
    degrees_of_freedom = _satterthwaite([within, excess], [within_degrees, excess_degrees])
    if between_degrees:  # A few blocks can agree by chance, however many cells they have.
        degrees_of_freedom = min(degrees_of_freedom, _FOR_EACH_BLOCK * excess_degrees)
    return Estimate(value, within + excess, degrees_of_freedom)


def by_block(blocks: Blocks, column: str) -> dict[int, float]:
    """Returns a column's mean as each block alone puts it: the mean of all, moved by that block's mean residual."""
    cells = blocks.having([column])
    counts, sums = cells.counts, cells.totals(cells.column({column: 1}))
    means = _ratio(sums.sum(axis=0), counts.sum(axis=0))
    moves = _ratio((_ratio(sums, counts) - means * (counts > 0)).sum(axis=1), np.sign(counts).sum(axis=1))
    return dict(zip(np.unique(cells.block).tolist(), (means.mean() + moves).tolist(), strict=True))


def loss_pct(cost: float) -> float:
    """Turns log(time / baseline's time) into 1 - score / baseline's score, in percent."""
    return -100 * math.expm1(-cost) + 0.0


def loss(
    blocks: Blocks, weights: Weights, strata: Sequence[Hashable] | None = None, confidence: float = 0.95
) -> Interval | None:
    """Returns a contrast as score loss in percent."""
    found = estimate(blocks, weights, strata)
    return found.interval(confidence).map(loss_pct) if found else None


def points_between(
    blocks: Blocks, before: Weights, after: Weights, strata: Sequence[Hashable] | None = None, confidence: float = 0.95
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
    return linear._replace(value=loss_pct(second) - loss_pct(first)).interval(confidence) if linear else None
