"""The measured values themselves, as geometric means over rounds with their intervals."""

import math

import numpy as np
import pandas as pd

from jitstats.kinds.common.document import Absolute
from jitstats.stats import intervals, pairing
from jitstats.store.results import Results


def _counted_samples(results: Results, arm: str, metric: str) -> pd.DataFrame:
    """Returns an arm's samples from its whole rounds, or from the cells that all arms ran."""
    rows = pairing.usable(results.samples, metric)
    if results.cell_table.whole_rounds:
        whole_rounds = results.round_costs.reindex(columns=[arm]).dropna().index
        is_counted = rows["round"].isin(whole_rounds)
    elif results.score_loss(arm):
        arms_in_cell = rows.groupby(["round", "subtest", "replicate"])["arm"].transform("nunique")
        is_counted = arms_in_cell == len(results.manifest.arms)
    else:
        return rows.iloc[:0]
    return rows[(rows["arm"] == arm) & is_counted]


def logs(results: Results, arm: str, metric: str) -> pd.DataFrame:
    """Returns the logarithms of an arm's values, with a row for each round that counts.

    It has a column for each subtest at each level of the factors, in the workload's order. By
    cells, a round has gaps for the subtests that not all arms ran in it.
    """
    rows = _counted_samples(results, arm, metric)
    with_factors = rows["subtest"] + " (" + rows["factors"] + ")"
    names = rows["subtest"].where(rows["factors"] == "", with_factors)
    table: pd.DataFrame = np.log(rows["value"]).groupby([rows["round"], names]).mean().unstack()
    subtest_of = dict(zip(names, rows["subtest"], strict=True))
    order = {name: place for place, name in enumerate(results.manifest.workload.subtests)}
    return table[sorted(table.columns, key=lambda name: order.get(subtest_of[name], len(order)))]


def describe(results: Results, arm: str, metric: str) -> Absolute | None:
    """Returns an arm's values of one metric, for each subtest and each named group of them."""
    table = logs(results, arm, metric)
    if table.empty:
        return None
    series = {str(name): table[name].dropna() for name in table.columns}
    for name, members in results.manifest.workload.groups.items():
        if set(members) <= set(table.columns):
            series[name] = table[members].dropna().mean(axis=1)
    means = {}
    for name, values in series.items():
        if len(values):
            means[name] = intervals.mean(values).map(math.exp).as_json()
    example = next(sample for sample in results.verified_rows if sample.metric == metric)
    return {
        "unit": example.unit,
        "better": example.better,
        "total": math.exp(table.mean().mean()),
        "subtests": {name: interval["estimate"] for name, interval in means.items()},
        "intervals": means,
    }
