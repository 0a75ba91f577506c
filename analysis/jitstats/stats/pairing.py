"""Turns samples into costs: each sample against the baseline that was measured with it."""

import numpy as np
import pandas as pd

from jitstats.stats.values import LEAST_VALUE, MOST_VALUE

_TOGETHER = ["round", "group", "replicate", "factors", "subtest"]


def usable(samples: pd.DataFrame, metric: str) -> pd.DataFrame:
    """The samples of one metric that can enter an estimate: none that is missing, zero or infinite."""
    chosen = samples[samples["metric"] == metric]
    return chosen[chosen["value"].between(LEAST_VALUE, MOST_VALUE, inclusive="neither")]


def subtest_costs(samples: pd.DataFrame, metric: str, baseline: str) -> pd.DataFrame:
    """Columns round, arm, factors, subtest and cost. Replicates are averaged, so they change no weight."""
    chosen = usable(samples, metric)
    logs = chosen.assign(
        cost=np.log(chosen["value"]) * np.where(chosen["better"] == "lower", 1, -1)
    )
    reference = logs[logs["arm"] == baseline].groupby(_TOGETHER)["cost"].mean().rename("reference")
    paired = logs.merge(reference.reset_index(), on=_TOGETHER)
    paired["cost"] -= paired["reference"]
    return paired.groupby(["round", "arm", "factors", "subtest"], as_index=False)[["cost"]].mean()


def round_costs(costs: pd.DataFrame, subtests: list[str], levels: int = 1) -> pd.DataFrame:
    """One row per round and one column per arm: the mean over `subtests`, or NaN unless all of them are there."""
    chosen = costs[costs["subtest"].isin(subtests)]
    groups = chosen.groupby(["round", "arm"])["cost"]
    whole = groups.count() == len(subtests) * max(chosen["factors"].nunique(), levels)
    return groups.mean()[whole].unstack("arm")
