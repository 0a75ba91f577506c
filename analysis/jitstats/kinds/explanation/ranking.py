"""Orders a subtest's functions: by measured cost as far as that separates them, and then by executed guards."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from jitstats.kinds.explanation.record import Subtest
from jitstats.stats.estimator import Interval

#: These say what gave a function its place. The last is an estimate whose interval overlaps the next function's.
BY_COST, BY_GUARDS, BY_ESTIMATE = "cost", "executed guards", "estimate"
#: A function that surely costs this many points stands out from the crowd, even where some others do too.
_OUTSTANDING = 1


def executed_by_function(subtest: Subtest) -> dict[str, Counter[str]]:
    """Returns the executed guards of each class, by the key of a function. It is empty without counts."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for guards in subtest.counts.guards if subtest.counts else ():
        if guards.function:
            found[guards.function][guards.kind] += guards.executions
    return found


def ranked(subtest: Subtest, shares: Mapping[str, Interval]) -> dict[str, str]:
    """Returns the functions' keys in order, each with what gave it its place. `shares` has the largest first."""
    keys, found = [key for key in shares if key in subtest.functions], dict[str, str]()
    highs = [math.inf if (high := shares[key].high) is None else high for key in keys]
    for at, key in enumerate(keys):
        rivals = max([0, *highs[at + 1 :]]) if len(found) == at else math.inf
        if (low := shares[key].low) is not None and low > min(rivals, _OUTSTANDING):
            found[key] = BY_COST
    waiting = [key for key in keys if key not in found]
    if not (executed := executed_by_function(subtest)):
        return found | dict.fromkeys(waiting, BY_ESTIMATE)
    totals = {key: own.total() for key, own in executed.items()}
    return found | dict.fromkeys(sorted(waiting, key=lambda key: -totals.get(key, 0)), BY_GUARDS)
