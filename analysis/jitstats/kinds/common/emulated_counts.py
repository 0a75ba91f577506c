"""What a summary says of emulated guests."""

import statistics
from collections import defaultdict

from jitstats.kinds.common.document import EmulatedCounts
from jitstats.store.format import COUNTED, SPREAD, Sample
from jitstats.store.results import Results


def _operation(sample: Sample) -> str:
    levels = [f" ({key}={value})" for key, value in sample.factors.items()]
    return sample.subtest + "".join(levels)


def _values(results: Results, arm: str, metric: str) -> dict[str, list[float]]:
    """Returns the value of each boot by operation, in the workload's order."""
    order = {name: place for place, name in enumerate(results.manifest.workload.subtests)}
    samples = [row for row in results.verified_rows if row.arm == arm and row.metric == metric]
    samples.sort(key=lambda sample: (order.get(sample.subtest, 0), *sample.factors.values()))
    values = defaultdict(list)
    for sample in samples:
        if sample.value:
            values[_operation(sample)].append(sample.value)
    return values


def of_arm(results: Results, arm: str) -> EmulatedCounts:
    """Returns each operation's median count over an arm's boots.

    The spread covers the repeats within each boot too.
    """
    within_boots = _values(results, arm, SPREAD)
    medians = {}
    spreads = {}
    for name, counts in _values(results, arm, COUNTED).items():
        median = statistics.median(counts)
        medians[name] = median
        between_boots = max(abs(count - median) for count in counts)
        spread = between_boots + max(within_boots.get(name, []), default=0)
        if round(spread):
            spreads[name] = spread
    return {"instructions": medians or None, "instructions_spread": spreads}
