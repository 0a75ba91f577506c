"""The change in absolute score between two sets of values that could not be measured together."""

import math
from typing import TypedDict

import numpy as np
import scipy  # It loads scipy.stats on first use, which most commands never make.

from jitstats.compare.entry import Series
from jitstats.stats.estimator import Bounds, mean, rise_pct


class UnpairedChange(TypedDict):
    unpaired: bool
    score_change_pct: Bounds
    mann_whitney_p: float | None
    n: list[int]


def change(before: Series, after: Series) -> UnpairedChange | None:
    """Returns the change in score by Welch's t interval, with the Mann-Whitney U test beside it.

    Positive is better: for timed work the score is 1 / time. It returns None unless both sides have
    usable values.
    """
    if not before.values or not after.values or min(*before.values, *after.values) <= 0:
        return None
    sign = 1 if after.better == "higher" else -1
    first = sign * np.log(before.values)
    second = sign * np.log(after.values)
    interval = mean(second).minus(mean(first)).interval().map(rise_pct)
    p_value = float(scipy.stats.mannwhitneyu(first, second).pvalue)
    return {
        "unpaired": True,
        "score_change_pct": interval.as_json(),
        "mann_whitney_p": None if math.isnan(p_value) else p_value,
        "n": [len(first), len(second)],
    }
