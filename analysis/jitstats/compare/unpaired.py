"""The change in absolute score between two sets of values that could not be measured together."""

import math
from typing import TypedDict

import numpy as np
import scipy  # It loads scipy.stats on first use, which most commands never make.

from jitstats.compare.entry import Series
from jitstats.stats.estimator import Bounds, Interval, Values, mean


class Change(TypedDict):
    unpaired: bool
    score_change_pct: Bounds
    mann_whitney_p: float | None
    n: list[int]


def welch(before: Values, after: Values) -> Interval:
    """Returns the interval of the difference of the means, with unequal variances."""
    return mean(after).minus(mean(before)).interval()


def change(before: Series, after: Series) -> Change | None:
    """Positive is better: for timed work the score is 1/time. None without usable values on both sides."""
    if not (before.values and after.values and min(*before.values, *after.values) > 0):
        return None
    sign = 1 if after.better == "higher" else -1
    first, second = (sign * np.log(series.values) for series in (before, after))
    interval = welch(first, second).map(lambda gain: 100 * math.expm1(gain))
    p_value = float(scipy.stats.mannwhitneyu(first, second).pvalue)
    return {
        "unpaired": True,
        "score_change_pct": interval.as_json(),
        "mann_whitney_p": None if math.isnan(p_value) else p_value,
        "n": [len(first), len(second)],
    }
