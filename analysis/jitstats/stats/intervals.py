"""Intervals and tests from one value for each round.

A cost is log(time / baseline's time), so a positive cost is slower.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from jitstats.stats import estimator
from jitstats.stats.estimator import Bounds, Interval, Values

#: The share of false findings that a family of tests may have.
SIGNIFICANCE = 0.05
#: A control that lies beyond the precision even at this confidence is not off by chance.
BEYOND_CHANCE = 0.999


def as_json(interval: Interval | None) -> Bounds | None:
    return interval.as_json() if interval else None


def ends(interval: Bounds | None) -> tuple[float, float] | None:
    """Returns the low and the high bound of a document's interval, if it has them."""
    if not interval or interval["low"] is None or interval["high"] is None:
        return None
    return interval["low"], interval["high"]


def lacks_bounds(intervals: Iterable[Bounds | None]) -> bool:
    """Tells whether any of these has an estimate and no bounds."""
    return any(interval and not ends(interval) for interval in intervals)


def excludes_zero(interval: Bounds | None) -> bool:
    """Tells whether a document's interval has bounds, and both lie on one side of zero."""
    both = ends(interval)
    return both is not None and (both[0] > 0 or both[1] < 0)


def lies_beyond(interval: Interval | None, margin: float) -> bool:
    """Tells whether a whole interval is further than `margin` from zero."""
    if not interval or abs(interval.estimate) <= margin:
        return False
    return not (interval.contains(margin) or interval.contains(-margin))


def mean(values: ArrayLike, confidence: float = 0.95) -> Interval:
    """Returns Student's t interval of the mean of independent values."""
    return estimator.mean(values).interval(confidence)


def score_loss(costs: ArrayLike, confidence: float = 0.95) -> Interval:
    """Returns 1 - score / baseline's score, in percent."""
    return mean(costs, confidence).map(estimator.loss_pct)


def overhead(costs: ArrayLike) -> Interval:
    """Returns time / baseline's time - 1 in percent, or the same of anything else that is spent."""
    return mean(costs).map(estimator.rise_pct)


def around(estimate: float, influence: ArrayLike) -> Interval:
    """Returns the interval of a smooth function of means, by the delta method.

    `influence` is each round's linear effect on that function.
    """
    return estimator.mean(influence)._replace(value=estimate).interval()


def p_value(costs: ArrayLike) -> float | None:
    """Returns the p value of Student's two-sided t test for a mean of zero."""
    return estimator.mean(costs).p_value if np.size(costs) else None


def holm(p_values: ArrayLike) -> Values:
    """Adjusts p values by Holm's step-down method, which bounds the chance of any false finding."""
    raw = np.asarray(p_values, dtype=float)
    order = np.argsort(raw)
    tests_left = np.arange(len(raw), 0, -1)
    adjusted = np.empty_like(raw)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(raw[order] * tests_left))
    return adjusted
