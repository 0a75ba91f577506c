"""Estimates from one value per round. A cost is log(time / baseline's time), so a positive cost is slower."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from jitstats.documents import Bounds

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Interval:
    """After one round there is no interval, and low and high are None."""

    estimate: float
    low: float | None = None
    high: float | None = None

    @property
    def half_width(self) -> float:
        """The longer side."""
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


def as_json(interval: Interval | None) -> Bounds | None:
    return interval.as_json() if interval else None


def _standard_error(values: Values) -> float:
    return float(values.std(ddof=1)) / math.sqrt(len(values))


def mean(values: ArrayLike, confidence: float = 0.95) -> Interval:
    """Student's t interval."""
    data = np.asarray(values, dtype=float)
    centre = float(data.mean())
    if len(data) < 2:
        return Interval(centre)
    margin = float(special.stdtrit(len(data) - 1, (1 + confidence) / 2)) * _standard_error(data)
    return Interval(centre, centre - margin, centre + margin)


def loss_pct(cost: float) -> float:
    return -100 * math.expm1(-cost) + 0.0


def score_loss(costs: ArrayLike, confidence: float = 0.95) -> Interval:
    """1 - score / baseline's score, in percent."""
    return mean(costs, confidence).map(loss_pct)


def overhead(costs: ArrayLike) -> Interval:
    """time / baseline's time - 1, in percent; likewise for anything else that is used up."""
    return mean(costs).map(lambda cost: 100 * math.expm1(cost))


def around(estimate: float, influence: ArrayLike) -> Interval:
    """The delta method: `influence` is each round's linear effect on a smooth function of the means."""
    spread = mean(influence).half_width
    return Interval(estimate) if math.isinf(spread) else Interval(estimate, estimate - spread, estimate + spread)


def step(costs: ArrayLike, earlier_costs: ArrayLike) -> Interval:
    """The points of score loss that an arm adds to an earlier one. Steps add up to the loss."""
    upper, lower = np.asarray(costs, dtype=float), np.asarray(earlier_costs, dtype=float)
    if not lower.any():
        return score_loss(upper)
    influence = 100 * (math.exp(-upper.mean()) * upper - math.exp(-lower.mean()) * lower)
    return around(loss_pct(upper.mean()) - loss_pct(lower.mean()), influence)


def p_value(costs: ArrayLike) -> float | None:
    """Two-sided t test of a zero mean."""
    data = np.asarray(costs, dtype=float)
    if len(data) < 2:
        return None
    if not (error := _standard_error(data)):
        return 0.0 if data.any() else 1.0
    return float(2 * special.stdtr(len(data) - 1, -abs(data.mean()) / error))


def holm(p_values: ArrayLike) -> Values:
    """p values adjusted so that the chance of any false finding in the family stays at the level tested."""
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)))
    return adjusted
