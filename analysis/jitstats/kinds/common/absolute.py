"""The measured values themselves, as geometric means over rounds with their intervals."""

import math

import numpy as np
import pandas as pd

from jitstats.kinds.common.document import Absolute
from jitstats.stats import intervals, pairing
from jitstats.store.results import Results


def logs(results: Results, arm: str, metric: str) -> pd.DataFrame:
    """A row for each whole round, and a column for each subtest at each level of the factors.

    By cells, only those that all arms ran count, and a round has gaps for the other subtests.
    """
    rows = pairing.usable(results.samples, metric)
    if results.cell_table.whole_rounds:
        counted = rows["round"].isin(results.round_costs.reindex(columns=[arm]).dropna().index)
    else:
        together = rows.groupby(["round", "subtest", "replicate"])["arm"].transform("nunique")
        counted = (together == len(results.manifest.arms)) & bool(results.score_loss(arm))
    rows = rows[(rows["arm"] == arm) & counted]
    names = rows["subtest"].where(
        rows["factors"] == "", rows["subtest"] + " (" + rows["factors"] + ")"
    )
    table: pd.DataFrame = np.log(rows["value"]).groupby([rows["round"], names]).mean().unstack()
    order = {name: place for place, name in enumerate(results.manifest.workload.subtests)}
    places = dict(zip(names, rows["subtest"].map(order).fillna(len(order)), strict=True))
    return table[sorted(table.columns, key=places.__getitem__)]


def describe(results: Results, arm: str, metric: str) -> Absolute | None:
    table = logs(results, arm, metric)
    if table.empty:
        return None
    series = {str(name): table[name].dropna() for name in table.columns}
    for name, members in results.manifest.workload.groups.items():
        if set(members) <= set(table.columns):
            series[name] = table[members].dropna().mean(axis=1)
    found = {
        name: intervals.mean(values).map(math.exp).as_json()
        for name, values in series.items()
        if len(values)
    }
    example = results.samples[results.samples["metric"] == metric].iloc[0]
    return {
        "unit": example["unit"],
        "better": example["better"],
        "total": math.exp(table.mean().mean()),
        "subtests": {name: interval["estimate"] for name, interval in found.items()},
        "intervals": found,
    }
