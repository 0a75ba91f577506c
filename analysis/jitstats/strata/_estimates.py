"""The stratified mean of cells, and its error. docs/method.md gives the reasons."""

import math
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np
from scipy import special

from jitstats.intervals import Interval, Values, loss_pct
from jitstats.strata._cells import CellCosts

#: The degrees of freedom that a subtest's own cells borrow from the other arms and subtests.
_BORROWED = 2
#: Those that the effect of a launch gets beside its own. It is cut off at zero, which already errs on the wide side.
_LAUNCH_FREEDOM = 4


def least_launches(arms: int) -> int:
    """With fewer, an effect that the cells of a launch share could not be seen."""
    return 5 if arms == 2 else 3


def least_cells(subtests: int) -> int:
    """With fewer, stopping on width no longer covers 95%."""
    return max(2 * subtests + 5, subtests + 12)


class Estimate(NamedTuple):
    value: float
    variance: float = math.inf
    freedom: float = 0

    def interval(self, confidence: float = 0.95) -> Interval:
        if not self.freedom:
            return Interval(self.value)
        margin = float(special.stdtrit(self.freedom, (1 + confidence) / 2)) * math.sqrt(self.variance)
        return Interval(self.value, self.value - margin, self.value + margin)

    @property
    def p_value(self) -> float | None:
        """Two-sided, against zero."""
        if not self.freedom:
            return None
        if not self.variance:
            return float(not self.value)
        return float(2 * special.stdtr(self.freedom, -abs(self.value) / math.sqrt(self.variance)))


class _Noise(NamedTuple):
    """Of a weighted sum of arms."""

    #: A row for each cell that has them all, with a 1 in the column of its subtest.
    member: Values
    residuals: Values
    #: By subtest.
    variances: Values
    freedom: Values
    #: How many times it holds the variance of one arm.
    size: float


def _ratio(above: Values, below: Values) -> Values:
    """0 where there is nothing to divide by."""
    found: Values = np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > 0)
    return found


class Strata:
    def __init__(self, cells: Sequence[CellCosts], subtests: Sequence[str], arms: Sequence[str]) -> None:
        """The first arm is the baseline. A cell may lack some arms, as when they are measured in groups."""
        self.subtests, self.arms = list(subtests), list(arms)
        cells = self._cells = [cell for cell in cells if cell.subtest in subtests]
        #: A scheduler asks for the same several times after each cell.
        self._estimates: dict[object, Estimate | None] = {}
        self._noises: dict[object, _Noise] = {}
        self._parts: dict[tuple[bool, ...], Strata] = {}
        costs = np.array([[cell.costs.get(arm, np.nan) for arm in arms] for cell in cells]).reshape(-1, len(arms))
        self._has = np.isfinite(costs).astype(float)
        #: A row for each cell, with a 1 in the column of its subtest, and of its launch.
        self._subtest = np.eye(len(subtests))[[self.subtests.index(cell.subtest) for cell in cells]]
        self.rounds, places = np.unique([cell.round for cell in cells], return_inverse=True)
        self._launch = np.eye(len(self.rounds))[places]
        #: By subtest and arm.
        self.counts: Values = self._subtest.T @ self._has
        self.means = _ratio(self._subtest.T @ np.nan_to_num(costs), self.counts)
        self._residuals = np.nan_to_num(costs - self._subtest @ self.means)
        in_cell = self._has.sum(axis=1, keepdims=True)
        #: Each arm's own deviation, free of the baseline's.
        self._deviations = (self._residuals - _ratio(self._residuals.sum(axis=1, keepdims=True), in_cell)) * self._has
        #: By subtest, with their degrees of freedom.
        self._squares = self._subtest.T @ (self._deviations**2).sum(axis=1)
        self._freedom: Values = np.maximum(self._subtest.T @ (in_cell[:, 0] - 1) - (self.counts[:, 1:] > 0).sum(1), 0)

    @property
    def enough(self) -> bool:
        """Whether its intervals can be trusted."""
        cells = self.counts.sum(axis=0).min()
        return bool(
            self.counts.min() >= 2
            and cells >= least_cells(len(self.subtests))
            and len(self.rounds) >= least_launches(len(self.arms))
        )

    @cached_property
    def _pooled(self) -> Values:
        """Of one arm's log time in one cell, by subtest, pooled across the arms.

        A subtest whose first cells happen to agree would get no more, and so never be found out. It is therefore
        drawn towards the typical subtest.
        """
        own = _ratio(self._squares, self._freedom)
        typical = own[self._freedom > 0].mean() if self._freedom.any() else 0.0
        found: Values = np.maximum(own, (self._squares + _BORROWED * typical) / (self._freedom + _BORROWED))
        return found

    def _with(self, arms: Collection[str]) -> "Strata":
        """Only the cells that one of these arms took part in.

        Otherwise the drift of one noisy arm would go on widening the intervals of those that sit out.
        """
        took_part = tuple(any(arm in cell.costs for arm in arms) for cell in self._cells)
        if all(took_part):
            return self
        if took_part not in self._parts:
            self._parts[took_part] = Strata(list(compress(self._cells, took_part)), self.subtests, self.arms)
        return self._parts[took_part]

    def _noise(self, weights: Mapping[str, float]) -> _Noise:
        if (key := tuple(weights.items())) not in self._noises:
            self._noises[key] = self._fit_noise(weights)
        return self._noises[key]

    def _fit_noise(self, weights: Mapping[str, float]) -> _Noise:
        """Arms are not equally noisy: a large cost moves with the machine's state. So the pooled variances give only
        the proportions between subtests. They are scaled to fit this sum of arms, and blended with its own.
        """
        columns, factors = [self.arms.index(arm) for arm in weights], np.array(list(weights.values()))
        has = self._has[:, columns].all(axis=1)
        member, residuals = self._subtest * has[:, None], self._residuals[:, columns] @ factors * has
        residuals -= member @ _ratio(member.T @ residuals, member.sum(axis=0))
        freedom, squares = np.maximum(member.sum(axis=0) - 1, 0), member.T @ residuals**2
        others = factors[np.array(columns) > 0]
        size = float((others**2).sum() + others.sum() ** 2)
        usual = _ratio(self._squares, self._pooled).sum() / max(self._freedom.sum(), 1)
        scale = _ratio(squares, self._pooled).sum() / max(freedom.sum(), 1) / (usual or 1)
        borrowed = min(_BORROWED, freedom.sum() - freedom.max())
        # The scheduler leaves a subtest, and the study stops, just when it looks quiet. That costs a degree of freedom.
        # Of two arms it costs another, because no third arm can show the scheduler that the subtest is noisy.
        spent = 1 + (len(self.arms) == 2 and borrowed > 0)
        left = np.maximum(freedom + borrowed - spent, freedom + borrowed > 0)
        return _Noise(member, residuals, _ratio(squares + borrowed * scale * self._pooled, left), left, size)

    def cell_variances(self, arm: str) -> Values:
        """Of that arm's cost in one cell, by subtest."""
        return self._with([arm])._noise({arm: 1}).variances

    @cached_property
    def launch_covariance(self) -> float:
        """Between two cells of one launch, for one arm's log time: a moment estimate, which may be below zero."""
        precision = self._has * (self._subtest @ _ratio(np.ones(1), self._pooled))[:, None]
        if not (seen := (precision * self._deviations**2).sum()):
            return 0.0
        precision *= self._freedom.sum() / seen
        # The deviations of a cell's arms add up to zero, which takes a share of their variance.
        kept, excess, scale, alone = 1 - len(self._has) / self._has.sum(), 0.0, 0.0, 0.0
        for has, weights, deviations in zip(self._has.T, precision.T, self._deviations.T, strict=True):
            member = self._subtest * has[:, None]
            centred = self._launch - member @ _ratio(member.T @ self._launch, member.sum(axis=0)[:, None])
            spread = weights[:, None] * centred
            between = centred.T @ spread
            excess += ((spread.T @ deviations) ** 2).sum() / kept - np.trace(between)
            scale, alone = scale + (between**2).sum(), alone + (spread**2).sum()
        return float(excess / (scale - alone)) if scale > (1 + 1e-9) * alone else 0.0

    def estimate(self, weights: Mapping[str, float], subtests: Sequence[str] | None = None) -> Estimate | None:
        """Of a weighted sum of one or two arms' costs, over those subtests or all. None if one lacks an arm."""
        if (key := (*weights.items(), *(subtests or ()))) not in self._estimates:
            self._estimates[key] = self._with(weights)._estimate(weights, subtests)
        return self._estimates[key]

    def _estimate(self, weights: Mapping[str, float], subtests: Sequence[str] | None) -> Estimate | None:
        rows = [self.subtests.index(name) for name in subtests or self.subtests]
        chosen = np.ix_(rows, [self.arms.index(arm) for arm in weights])
        if not self.counts[chosen].all():
            return None
        value, noise = float(self.means[chosen].mean(axis=0) @ list(weights.values())), self._noise(weights)
        alone = [self._noise({arm: factor}) for arm, factor in weights.items()] if len(weights) > 1 else [noise]
        counts = np.array([each.member.sum(axis=0)[rows] for each in alone])
        together, own = noise.member.sum(axis=0)[rows], np.array([each.variances[rows] for each in alone])
        freedom = np.where(together > 1, noise.freedom[rows], np.min([each.freedom[rows] for each in alone], axis=0))
        if not freedom.all():
            return Estimate(value)
        # Two arms covary only in the cells that they share.
        covariance = (noise.variances[rows] - own.sum(axis=0)) * together * (together > 1) / counts.prod(axis=0)
        parts = np.maximum((own / counts).sum(axis=0) + covariance, 0) / len(rows) ** 2
        shares = min(alone, key=lambda each: each.member.sum()).member[:, rows]
        shares = shares @ (1 / shares.sum(axis=0)) / len(rows)
        shared = (
            noise.size * max(self.launch_covariance, 0) * (((shares @ self._launch) ** 2).sum() - (shares**2).sum())
        )
        variance = float(parts.sum() + shared)
        # Satterthwaite's rule, up to the degrees of freedom that the cells really have.
        unsure = (parts**2 / freedom).sum() + shared**2 / (
            max((len(self.rounds) - 1) * (self._has.sum(axis=1).mean() - 1), 1) + _LAUNCH_FREEDOM
        )
        most = max(min(each.member.sum() for each in alone) - len(self.subtests), 1)
        return Estimate(value, variance, float(min(variance**2 / unsure, most) if unsure else most))

    def score_loss(self, arm: str, confidence: float = 0.95) -> Interval | None:
        found = self.estimate({arm: 1})
        return found.interval(confidence).map(loss_pct) if found else None

    def step(self, arm: str, earlier: str) -> Interval | None:
        """The points of score loss that an arm adds to an earlier one, by the delta method."""
        upper, lower = self.estimate({arm: 1}), self.estimate({earlier: 1})
        if not (upper and lower):
            return None
        if earlier == self.arms[0]:
            return self.score_loss(arm)
        slopes = {arm: 100 * math.exp(-upper.value), earlier: -100 * math.exp(-lower.value)}
        found = self.estimate(slopes) or upper
        return found._replace(value=loss_pct(upper.value) - loss_pct(lower.value)).interval()

    def by_round(self, arm: str) -> dict[int, float]:
        """The total as each launch alone puts it: the estimate, moved by that launch's mean residual."""
        column = self.arms.index(arm)
        counts, sums = self._has[:, column] @ self._launch, self._residuals[:, column] @ self._launch
        total = self.means[:, column].mean()
        return {int(at): total + moved / n for at, moved, n in zip(self.rounds, sums, counts, strict=True) if n}
