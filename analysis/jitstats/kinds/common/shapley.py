"""Each mitigation's Shapley share of the total score loss, from ladders in random order."""

from collections import defaultdict
from itertools import pairwise

import pandas as pd

from jitstats.stats import attribution
from jitstats.stats.estimator import Interval
from jitstats.store.results import Results


def _marginal_costs(results: Results) -> pd.DataFrame:
    """Returns the cost that each mitigation added to its ladder, with a row per whole round."""
    ladders: dict[int, dict[str, frozenset[str]]] = defaultdict(dict)
    for launch in results.launch_rows:
        if launch.verified and launch.round in results.round_costs.index:
            ladders[launch.round][launch.arm] = frozenset(launch.mitigations)
    rows = []
    for number, mitigations in sorted(ladders.items()):
        costs = results.round_costs.reindex(columns=list(mitigations)).loc[number].to_dict()
        arms = sorted(mitigations, key=lambda arm: len(mitigations[arm]))
        added = {}
        for lower, upper in pairwise(arms):
            name = "+".join(mitigations[upper] - mitigations[lower])
            added[name] = costs[upper] - costs[lower]
        rows.append(added)
    return pd.DataFrame(rows, columns=results.manifest.attribution, dtype=float).dropna()


def shares(results: Results) -> dict[str, Interval]:
    """Returns each mitigation's share of the loss, if the study added them in random order."""
    if not results.manifest.attribution:
        return {}
    return attribution.shares(_marginal_costs(results))
