"""Each mitigation's Shapley share of the total score loss, from ladders in random order."""

from collections import defaultdict
from itertools import pairwise

import pandas as pd

from jitstats import intervals
from jitstats.intervals import Interval
from jitstats.results import Results


def marginal_costs(results: Results) -> pd.DataFrame:
    """A row for each whole round: the cost that each mitigation added where that round's ladder had it."""
    ladders: dict[int, dict[str, frozenset[str]]] = defaultdict(dict)
    for launch in results.launch_rows:
        if launch.verified and launch.round in results.round_costs.index:
            ladders[launch.round][launch.arm] = frozenset(launch.mitigations)
    rows = []
    for number, arms in sorted(ladders.items()):
        costs = results.round_costs.reindex(columns=list(arms)).loc[number].to_dict()
        steps = pairwise(sorted(arms, key=lambda arm: len(arms[arm])))
        rows.append({"+".join(arms[upper] - arms[lower]): costs[upper] - costs[lower] for lower, upper in steps})
    return pd.DataFrame(rows, columns=results.manifest.attribution, dtype=float).dropna()


def shares(results: Results) -> dict[str, Interval]:
    """In points of score loss, which add up to the total. A ladder and its reverse make one unit of the interval."""
    costs = marginal_costs(results) if results.manifest.attribution else pd.DataFrame()
    if costs.empty:
        return {}
    pairs = costs.iloc[: len(costs) // 2 * 2].reset_index(drop=True).groupby(lambda row: row // 2).mean()
    total = float(costs.sum(axis=1).mean())

    def points_per_cost(cost: float) -> float:
        return intervals.loss_pct(cost) / cost if cost else 100.0

    scale, slope = (points_per_cost(total), (points_per_cost(total + 1e-4) - points_per_cost(total - 1e-4)) / 2e-4)
    found = {}
    for name in results.manifest.attribution:
        own = float(costs[name].mean())
        influence = scale * pairs[name] + own * slope * pairs.sum(axis=1)
        found[name] = intervals.around(scale * own, influence) if len(pairs) else Interval(scale * own)
    return found
