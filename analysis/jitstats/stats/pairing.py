"""Turns samples into costs: each sample against the baseline that was measured with it."""

import numpy as np
import pandas as pd

from jitstats.stats.values import LEAST_VALUE, MOST_VALUE

#: Samples that agree in these columns were measured together.
TOGETHER = ["round", "group", "replicate", "factors", "subtest"]


def usable(samples: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Returns the samples of one metric, without those that are missing, zero or infinite."""
    chosen = samples[samples["metric"] == metric]
    return chosen[chosen["value"].between(LEAST_VALUE, MOST_VALUE, inclusive="neither")]


def subtest_costs(samples: pd.DataFrame, metric: str, baseline: str) -> pd.DataFrame:
    """Returns the columns round, arm, factors, subtest and cost.

    Replicates are averaged, so they change no weight.
    """
    chosen = usable(samples, metric)
    sign = np.where(chosen["better"] == "lower", 1, -1)
    logs = chosen.assign(cost=np.log(chosen["value"]) * sign)
    of_baseline = logs[logs["arm"] == baseline]
    reference = of_baseline.groupby(TOGETHER)["cost"].mean().rename("reference")
    paired = logs.merge(reference.reset_index(), on=TOGETHER)
    paired["cost"] -= paired["reference"]
    return paired.groupby(["round", "arm", "factors", "subtest"], as_index=False)[["cost"]].mean()


def round_costs(costs: pd.DataFrame, subtests: list[str], levels: int) -> pd.DataFrame:
    """Returns the mean cost over the subtests, with a row for each round and a column for each arm.

    It is NaN unless the round has every subtest at every level of the factors.
    """
    chosen = costs[costs["subtest"].isin(subtests)]
    groups = chosen.groupby(["round", "arm"])["cost"]
    is_whole = groups.count() == len(subtests) * max(chosen["factors"].nunique(), levels)
    return groups.mean()[is_whole].unstack("arm")
