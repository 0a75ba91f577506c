"""What a summary says of emulated guests."""

import statistics
from collections import defaultdict

from jitstats.kinds.common.document import Counts
from jitstats.store.format import COUNTED, SPREAD
from jitstats.store.results import Results


def of_arm(results: Results, arm: str) -> Counts:
    """By subtest, the median over its boots. The spread covers the repeats within each boot too."""
    order = {name: place for place, name in enumerate(results.manifest.workload.subtests)}
    rows = [
        row for row in results.verified_rows if row.arm == arm and row.metric in (COUNTED, SPREAD)
    ]
    values: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows, key=lambda row: (order.get(row.subtest, 0), *row.factors.values())):
        name = row.subtest + "".join(f" ({key}={value})" for key, value in row.factors.items())
        values[row.metric][name] += [row.value] if row.value else []
    counts = {name: statistics.median(own) for name, own in values[COUNTED].items() if own}
    spreads = {
        name: max(abs(each - count) for each in values[COUNTED][name])
        + max(values[SPREAD][name], default=0)
        for name, count in counts.items()
    }
    varying = {name: spread for name, spread in spreads.items() if round(spread)}
    return {"instructions": counts or None, "instructions_spread": varying}
