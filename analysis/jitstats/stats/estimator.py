"""The one estimator: from rounds of cells and the weights of a contrast to an interval.

docs/evidence/method.md gives the reasons for its design, and tests/driver/test_coverage.py holds
it to them.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special
from typing_extensions import TypedDict

Values = NDArray[np.float64]
Indices = NDArray[np.intp]
#: A contrast: the weight of each column in a sum.
Weights = Mapping[str, float]

#: Fewer rounds give no interval: two can agree by chance, and show almost nothing of the spread.
FEWEST_ROUNDS = 3
#: The cells within the rounds add at most this many degrees of freedom to those between them.
_DEGREES_BEYOND_THE_ROUNDS = 2


class Bounds(TypedDict):
    """An interval as a JSON document has it."""

    estimate: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Interval:
    """An estimate with its bounds, which are None where there are too few rounds for them."""

    estimate: float
    low: float | None = None
    high: float | None = None

    @property
    def half_width(self) -> float:
        """The distance from the estimate to the further bound."""
        if self.low is None or self.high is None:
            return math.inf
        return max(self.estimate - self.low, self.high - self.estimate)

    def map(self, rising: Callable[[float], float]) -> "Interval":
        """Applies an increasing function to the estimate and to both bounds."""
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
    """A value with the variance of its error, which is unknown without degrees of freedom."""

    value: float
    variance: float = math.inf
    degrees_of_freedom: float = 0

    def interval(self, confidence: float = 0.95) -> Interval:
        """Returns Student's t interval. Every interval of jitstats is made here."""
        if not self.degrees_of_freedom:
            return Interval(self.value)
        quantile = float(special.stdtrit(self.degrees_of_freedom, (1 + confidence) / 2))
        margin = quantile * math.sqrt(self.variance)
        return Interval(self.value, self.value - margin, self.value + margin)

    @property
    def p_value(self) -> float | None:
        """The p value of Student's two-sided t test against zero."""
        if not self.degrees_of_freedom:
            return None
        if not self.variance:
            return 0.0 if self.value else 1.0
        statistic = abs(self.value) / math.sqrt(self.variance)
        return float(2 * special.stdtr(self.degrees_of_freedom, -statistic))

    def minus(self, other: "Estimate") -> "Estimate":
        """Returns Welch's difference from an independent estimate."""
        difference = self.value - other.value
        if not (self.degrees_of_freedom and other.degrees_of_freedom):
            return Estimate(difference)
        variances = [self.variance, other.variance]
        degrees = [self.degrees_of_freedom, other.degrees_of_freedom]
        return Estimate(difference, sum(variances), _satterthwaite(variances, degrees))


@dataclass(frozen=True)
class CellTable:
    """Cells as arrays, with a row for each cell and a column for each arm or variant."""

    columns: Sequence[str]
    #: Each stratum, such as a subtest, has the same weight however many cells it has.
    strata: Sequence[Hashable]
    #: For each cell, the number of its round and the index of its stratum.
    round: Indices
    stratum: Indices
    #: Logarithms of time over a reference's time in the same cell, or NaN where it lacks a column.
    values: Values
    #: Whether only whole rounds count, each as one value. A round's cells may then be dependent.
    whole_rounds: bool = False
    #: In a pool of runs, the number of the machine that ran each round.
    machine_of_round: Mapping[int, int] | None = None
    #: Whether a pool's estimates are of just its machines, and not of all that are like them.
    has_fixed_machines: bool = False
    #: The rounds that an interval by cells needs. Only one that is never shown may have fewer.
    fewest_rounds: int = FEWEST_ROUNDS

    @classmethod
    def of(
        cls,
        cells: Iterable[tuple[int, Hashable, Mapping[str, float]]],
        columns: Sequence[str],
        strata: Sequence[Hashable],
        whole_rounds: bool = False,
    ) -> Self:
        """Makes a table from each cell's round, stratum and values, without other strata."""
        index_of = {stratum: index for index, stratum in enumerate(strata)}
        numbers = []
        indices = []
        rows = []
        for number, stratum, values in cells:
            if stratum in index_of:
                numbers.append(number)
                indices.append(index_of[stratum])
                rows.append([values.get(column, np.nan) for column in columns])
        return cls(
            columns,
            strata,
            round=np.array(numbers, np.intp),
            stratum=np.array(indices, np.intp),
            values=np.array(rows, float).reshape(len(rows), len(columns)),
            whole_rounds=whole_rounds,
        )

    def where(self, chosen: NDArray[np.bool_]) -> "CellTable":
        """Returns the cells for which `chosen` is true."""
        return replace(
            self, round=self.round[chosen], stratum=self.stratum[chosen], values=self.values[chosen]
        )

    @cached_property
    def by_machine(self) -> list["CellTable"]:
        """Each machine's cells. It is empty unless they are of a pool of several."""
        if not self.machine_of_round:
            return []
        machines = np.array([self.machine_of_round[number] for number in self.round.tolist()])
        unpooled = replace(self, machine_of_round=None)
        tables = [unpooled.where(machines == machine) for machine in np.unique(machines)]
        return tables if len(tables) > 1 else []

    @cached_property
    def _columns_with_gaps(self) -> set[str]:
        has_gaps = np.isnan(self.values).any(axis=0)
        return {self.columns[index] for index in np.flatnonzero(has_gaps).tolist()}

    def having(self, columns: Iterable[str]) -> "CellTable":
        """Returns the cells that have all of those columns."""
        with_gaps = self._columns_with_gaps.intersection(columns)
        if not with_gaps:
            return self
        return self.where(~np.isnan(self.column(dict.fromkeys(with_gaps, 1))))

    def column(self, weights: Weights) -> Values:
        """Returns the weighted sum of columns in each cell."""
        first, *others = [
            weight * self.values[:, self.columns.index(name)] for name, weight in weights.items()
        ]
        return sum(others, start=first)

    def indices(self, strata: Sequence[Hashable] | None) -> Indices | slice:
        """Returns what selects those strata, or all, among the columns of `totals` and `counts`."""
        if not strata:
            return slice(None)
        return np.array([self.strata.index(name) for name in strata])

    @cached_property
    def _places(self) -> tuple[Indices, int]:
        """Each cell's place in a flattened table of rounds and strata, and that table's rows."""
        rounds_up_to = (np.bincount(self.round) > 0).cumsum()
        rows = rounds_up_to[self.round] - 1
        return rows * len(self.strata) + self.stratum, int(rounds_up_to.max(initial=0))

    def totals(self, by_cell: Values) -> Values:
        """Adds up a number for each cell, with a row for each round and a column per stratum."""
        places, rounds = self._places
        sums = np.bincount(places, by_cell, rounds * len(self.strata))
        return np.asarray(sums, float).reshape(rounds, len(self.strata))

    @cached_property
    def counts(self) -> Values:
        """The numbers of cells, with a row for each round and a column for each stratum."""
        return self.totals(np.ones(len(self.round)))

    @cached_property
    def sizes(self) -> Values:
        """The number of cells in each stratum."""
        return np.asarray(self.counts.sum(axis=0))


def _ratio(above: Values, below: Values) -> Values:
    """Divides, and gives 0 where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)


def _satterthwaite(variances: Sequence[float], degrees: Sequence[float]) -> float:
    """Returns the Welch-Satterthwaite degrees of freedom of a sum of independent variances."""
    terms = zip(variances, degrees, strict=True)
    spread = sum([variance**2 / freedom for variance, freedom in terms if freedom])
    return sum(variances) ** 2 / spread if spread else sum(degrees)


def mean(values: ArrayLike, fewest: int = FEWEST_ROUNDS) -> Estimate:
    """Estimates the mean of independent values, such as one for each round.

    With less than the `fewest` values, its error is unknown.
    """
    data = np.asarray(values, float)
    if len(data) < fewest:
        return Estimate(float(data.mean()))
    return Estimate(float(data.mean()), float(data.var(ddof=1)) / len(data), len(data) - 1)


def mean_of_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Returns the mean of independent estimates: a fixed-effects model with equal weights."""
    value = float(np.mean([each.value for each in estimates]))
    degrees = [each.degrees_of_freedom for each in estimates]
    if not all(degrees):
        return Estimate(value)
    variances = [each.variance / len(estimates) ** 2 for each in estimates]
    return Estimate(value, sum(variances), _satterthwaite(variances, degrees))


def pooled(of_machines: Sequence[Estimate]) -> Estimate:
    """Estimates the mean over like machines, from an estimate on each of a few.

    It is a random-effects model with equal weights and the Hartung-Knapp interval, which is then
    Student's t on the machines' estimates. Those can agree by chance, so the interval is never
    narrower than that of the fixed-effects model.
    """
    fixed = mean_of_estimates(of_machines)
    hartung_knapp = mean([each.value for each in of_machines], fewest=2)
    return max(fixed, hartung_knapp, key=lambda candidate: candidate.interval().half_width)


def _round_means(cells: CellTable, weights: Weights, chosen: Indices | slice) -> Values:
    """Returns the contrast in each round that has all the chosen strata."""
    counts = cells.counts[:, chosen]
    sums = cells.totals(cells.column(weights))[:, chosen]
    is_whole = counts.all(axis=1)
    return np.asarray(_ratio(sums, counts)[is_whole].mean(axis=1))


def point(
    table: CellTable, weights: Weights, strata: Sequence[Hashable] | None = None
) -> float | None:
    """Returns a weighted sum of columns, as the mean over those strata or over all.

    Only cells that have all the columns count. It returns None if a stratum has no such cell.
    """
    if table.by_machine:
        of_pool = estimate(table, weights, strata)
        return of_pool.value if of_pool else None
    cells = table.having(weights)
    chosen = table.indices(strata)
    if cells.whole_rounds:
        means = _round_means(cells, weights, chosen)
        return float(means.mean()) if len(means) else None
    sizes = cells.sizes[chosen]
    if not sizes.all():
        return None
    sums = cells.totals(cells.column(weights)).sum(axis=0)[chosen]
    return float((sums / sizes).sum()) / len(sizes)


def _within_strata(
    cells: CellTable, residuals: Values, chosen: Indices | slice
) -> tuple[float, float]:
    """Returns the variance of a stratified mean of independent cells, with its degrees of freedom.

    Each stratum has its own sample variance.
    """
    sizes = cells.sizes[chosen]
    degrees = sizes - 1
    squares = cells.totals(residuals**2).sum(axis=0)[chosen]
    variances = (squares / degrees / sizes / len(sizes) ** 2).tolist()
    return sum(variances), _satterthwaite(variances, degrees.tolist())


def _between_rounds(
    cells: CellTable, residuals: Values, chosen: Indices | slice
) -> tuple[float, float]:
    """Returns the variance of a stratified mean, with its degrees of freedom, by whole rounds.

    The method is Bell and McCaffrey's CR2 cluster-robust variance, with the rounds as clusters.
    It does not assume that the cells of a round are independent.
    """
    counts = cells.counts[:, chosen]
    sizes = cells.sizes[chosen]
    adjusted = _ratio(cells.totals(residuals)[:, chosen], np.sqrt(sizes * (sizes - counts)))
    influence = adjusted.sum(axis=1) / len(sizes)
    rounds = int(np.count_nonzero(counts.sum(axis=1)))
    return float(influence @ influence), rounds - 1


def _of_pool(
    table: CellTable, weights: Weights, strata: Sequence[Hashable] | None
) -> Estimate | None:
    of_machines = []
    for cells in table.by_machine:
        of_machine = estimate(cells, weights, strata)
        if not of_machine:
            return None
        of_machines.append(of_machine)
    return mean_of_estimates(of_machines) if table.has_fixed_machines else pooled(of_machines)


def estimate(
    table: CellTable, weights: Weights, strata: Sequence[Hashable] | None = None
) -> Estimate | None:
    """Returns a contrast's mean with its error, which comes only from the columns of the contrast.

    The variance has two components, as in a random-effects model by the method of moments: that
    within the strata, and whatever the variance between rounds has beyond it. In a pool, the
    machine is a level above those.
    """
    if table.by_machine:
        return _of_pool(table, weights, strata)
    cells = table.having(weights)
    chosen = table.indices(strata)
    if cells.whole_rounds:
        round_means = _round_means(cells, weights, chosen)
        return mean(round_means) if len(round_means) else None
    sizes = cells.sizes[chosen]
    fewest = sizes.min()
    if not fewest:
        return None
    contrast = cells.column(weights)
    means = _ratio(cells.totals(contrast).sum(axis=0), cells.sizes)
    value = float(means[chosen].sum()) / len(sizes)
    rounds = np.count_nonzero(cells.counts[:, chosen].sum(axis=1))
    if fewest < 2 or rounds < cells.fewest_rounds:
        return Estimate(value)

    residuals = contrast - means[cells.stratum]
    within, within_degrees = _within_strata(cells, residuals, chosen)
    between, between_degrees = _between_rounds(cells, residuals, chosen)
    excess = max(between - within, 0)
    degrees = _satterthwaite([within, excess], [within_degrees, between_degrees])
    if between_degrees:  # A few rounds can agree by chance, however many cells they have.
        degrees = min(degrees, between_degrees + _DEGREES_BEYOND_THE_ROUNDS)
    return Estimate(value, within + excess, degrees)


def by_round(table: CellTable, column: str) -> dict[int, float]:
    """Returns a column's mean as each round alone puts it, by the number of the round.

    That is the mean of all rounds, moved by the round's mean residual.
    """
    cells = table.having([column])
    sums = cells.totals(cells.column({column: 1}))
    means = _ratio(sums.sum(axis=0), cells.sizes)
    was_run = cells.counts > 0
    residuals = np.where(was_run, _ratio(sums, cells.counts) - means, 0)
    moves = _ratio(residuals.sum(axis=1), was_run.sum(axis=1))
    numbers = np.unique(cells.round).tolist()
    return dict(zip(numbers, (means.mean() + moves).tolist(), strict=True))


def loss_pct(cost: float) -> float:
    """Turns log(time / baseline's time) into 1 - score / baseline's score, in percent."""
    return -100 * math.expm1(-cost) + 0.0  # The sum turns -0.0 into 0.0.


def rise_pct(log_ratio: float) -> float:
    """Turns log(value / reference) into value / reference - 1, in percent."""
    return 100 * math.expm1(log_ratio)


def loss(
    table: CellTable,
    weights: Weights,
    strata: Sequence[Hashable] | None = None,
    confidence: float = 0.95,
) -> Interval | None:
    """Returns a contrast as score loss in percent."""
    cost = estimate(table, weights, strata)
    return cost.interval(confidence).map(loss_pct) if cost else None


def points_between(
    table: CellTable,
    before: Weights,
    after: Weights,
    strata: Sequence[Hashable] | None = None,
    confidence: float = 0.95,
) -> Interval | None:
    """Returns the points of score loss from one contrast to another, in the cells that have both.

    A step, a change between builds and the cost that is not won back are all such differences.
    The interval is by the delta method.
    """
    shared = table.having([*before, *after])
    starts_at_baseline = not shared.column(before).any()
    if starts_at_baseline:
        return loss(shared, after, strata, confidence)
    cost_before = point(shared, before, strata)
    cost_after = point(shared, after, strata)
    if cost_before is None or cost_after is None:
        return None
    slopes = dict.fromkeys([*before, *after], 0.0)
    for column, weight in before.items():
        slopes[column] -= weight * 100 * math.exp(-cost_before)
    for column, weight in after.items():
        slopes[column] += weight * 100 * math.exp(-cost_after)
    linear = estimate(shared, slopes, strata)
    if not linear:
        return None
    points = loss_pct(cost_after) - loss_pct(cost_before)
    return linear._replace(value=points).interval(confidence)
