"""Intervals from one value for each round. A cost is log(time / baseline's time), so a positive cost is slower."""

import math

import numpy as np
from numpy.typing import ArrayLike

from jitstats.stats import estimator
from jitstats.stats.estimator import Bounds, Interval, Values, loss_pct


def as_json(interval: Interval | None) -> Bounds | None:
    return interval.as_json() if interval else None


def mean(values: ArrayLike, confidence: float = 0.95) -> Interval:
    return estimator.mean(values).interval(confidence)


def score_loss(costs: ArrayLike, confidence: float = 0.95) -> Interval:
    """Returns 1 - score / baseline's score, in percent."""
    return mean(costs, confidence).map(loss_pct)


def overhead(costs: ArrayLike) -> Interval:
    """Returns time / baseline's time - 1, in percent, and likewise for anything else that is used up."""
    return mean(costs).map(lambda cost: 100 * math.expm1(cost))


def around(estimate: float, influence: ArrayLike) -> Interval:
    """This is the delta method: `influence` is each round's linear effect on a smooth function of the means."""
    return estimator.mean(influence)._replace(value=estimate).interval()


def p_value(costs: ArrayLike) -> float | None:
    """Tests a mean of zero, on both sides."""
    return estimator.mean(costs).p_value if np.size(costs) else None


def holm(p_values: ArrayLike) -> Values:
    """Adjusts p values so that the chance of any false finding in the family stays at the level tested."""
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)))
    return adjusted
