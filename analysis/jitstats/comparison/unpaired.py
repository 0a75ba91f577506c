"""The change in absolute score between two sets of values that could not be measured together."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
from scipy import special, stats

from jitstats.comparison.entry import Series
from jitstats.intervals import Interval, Values


def welch(before: Values, after: Values) -> Interval:
    """Of the difference of the means, with unequal variances."""
    difference = float(after.mean() - before.mean())
    if min(len(before), len(after)) < 2:
        return Interval(difference)
    shares = [float(side.var(ddof=1)) / len(side) for side in (before, after)]
    if not sum(shares):
        return Interval(difference, difference, difference)
    freedom = sum(shares) ** 2 / (shares[0] ** 2 / (len(before) - 1) + shares[1] ** 2 / (len(after) - 1))
    margin = float(special.stdtrit(freedom, 0.975)) * math.sqrt(sum(shares))
    return Interval(difference, difference - margin, difference + margin)


def change(before: Series, after: Series) -> dict[str, Any] | None:
    """Positive is better: for timed work the score is 1/time. None without usable values on both sides."""
    if not (before.values and after.values and min(*before.values, *after.values) > 0):
        return None
    sign = 1 if after.better == "higher" else -1
    first, second = (sign * np.log(series.values) for series in (before, after))
    interval = welch(first, second).map(lambda gain: 100 * math.expm1(gain))
    p_value = float(stats.mannwhitneyu(first, second).pvalue)
    return {
        "unpaired": True,
        "score_change_pct": asdict(interval),
        "mann_whitney_p": None if math.isnan(p_value) else p_value,
        "n": [len(first), len(second)],
    }
