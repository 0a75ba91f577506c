"""Each mitigation's Shapley share of the total score loss, from ladders in random order."""

from collections import defaultdict
from itertools import pairwise

import pandas as pd

from jitstats.stats import attribution
from jitstats.stats.estimator import Interval
from jitstats.store.results import Results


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
        rows.append(
            {
                "+".join(arms[upper] - arms[lower]): costs[upper] - costs[lower]
                for lower, upper in steps
            }
        )
    return pd.DataFrame(rows, columns=results.manifest.attribution, dtype=float).dropna()


def shares(results: Results) -> dict[str, Interval]:
    """Returns each mitigation's share of the score loss, if the study added them in random order."""
    if not results.manifest.attribution:
        return {}
    return attribution.shares(marginal_costs(results))
