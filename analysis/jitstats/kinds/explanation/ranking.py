"""Orders a subtest's functions: by cost as far as that separates them, then by executed guards."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from jitstats.kinds.explanation.record import Subtest
from jitstats.stats.estimator import Interval

#: What gave a function its rank.
BY_COST = "cost"
BY_GUARDS = "executed guards"
#: An estimate whose interval overlaps that of the next function.
BY_ESTIMATE = "estimate"
#: A function that surely costs this many points stands out, even where some others do too.
_OUTSTANDING_POINTS = 1


def executed_by_function(subtest: Subtest) -> dict[str, Counter[str]]:
    """Returns the executed guards of each class, by a function's key. It needs counts."""
    executed: dict[str, Counter[str]] = defaultdict(Counter)
    if subtest.counts:
        for guards in subtest.counts.guards:
            if guards.function:
                executed[guards.function][guards.kind] += guards.executions
    return executed


def _separated_by_cost(keys: Sequence[str], shares: Mapping[str, Interval]) -> list[str]:
    """Returns the functions that stand out, or that lead with an interval above all later ones."""
    intervals = [shares[key] for key in keys]
    highs = [math.inf if interval.high is None else interval.high for interval in intervals]
    separated: list[str] = []
    for rank, key in enumerate(keys):
        threshold: float = _OUTSTANDING_POINTS
        is_leading = len(separated) == rank
        if is_leading:
            highest_rival = max([0, *highs[rank + 1 :]])
            threshold = min(threshold, highest_rival)
        low = shares[key].low
        if low is not None and low > threshold:
            separated.append(key)
    return separated


def ranked(subtest: Subtest, shares: Mapping[str, Interval]) -> dict[str, str]:
    """Returns the functions' keys in order, each with what gave it its rank.

    `shares` has the largest first.
    """
    keys = [key for key in shares if key in subtest.functions]
    by_cost = dict.fromkeys(_separated_by_cost(keys, shares), BY_COST)
    others = [key for key in keys if key not in by_cost]
    executed = executed_by_function(subtest)
    if not executed:
        return by_cost | dict.fromkeys(others, BY_ESTIMATE)
    others.sort(key=lambda key: executed[key].total(), reverse=True)
    return by_cost | dict.fromkeys(others, BY_GUARDS)
