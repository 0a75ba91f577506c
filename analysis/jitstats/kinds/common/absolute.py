"""The measured values themselves, as geometric means over rounds with their intervals."""

import math
from collections import defaultdict
from statistics import fmean

import numpy as np
import pandas as pd

from jitstats.kinds.common.document import Absolute
from jitstats.stats import estimator
from jitstats.stats.estimator import Estimate
from jitstats.stats.values import is_usable
from jitstats.store.cells import factors_of
from jitstats.store.format import Sample
from jitstats.store.results import Results


def _of_whole_rounds(results: Results, arm: str, samples: list[Sample]) -> list[Sample]:
    table = results.cell_table.having([arm])
    is_whole = table.counts.all(axis=1)
    whole_rounds = set(np.unique(table.round)[is_whole].tolist())
    return [sample for sample in samples if sample.round in whole_rounds]


def _of_cells_with_all_arms(results: Results, samples: list[Sample]) -> list[Sample]:
    by_cell = defaultdict(list)
    for sample in samples:
        by_cell[sample.round, sample.subtest, sample.replicate].append(sample)
    kept = []
    for cell in by_cell.values():
        if len({sample.arm for sample in cell}) == len(results.manifest.arms):
            kept += cell
    return kept


def _counted_samples(results: Results, arm: str, metric: str) -> list[Sample]:
    """Returns an arm's samples from its whole rounds, or from the cells that all arms ran."""
    if not results.score_loss(arm):
        return []
    samples = [sample for sample in results.verified_rows if sample.metric == metric]
    usable = [sample for sample in samples if sample.value and is_usable(sample.value)]
    if results.cell_table.whole_rounds:
        counted = _of_whole_rounds(results, arm, usable)
    else:
        counted = _of_cells_with_all_arms(results, usable)
    return [sample for sample in counted if sample.arm == arm]


def _column_name(sample: Sample) -> str:
    return f"{sample.subtest} ({factors_of(sample)})" if sample.factors else sample.subtest


def logs(results: Results, arm: str, metric: str) -> pd.DataFrame:
    """Returns the logarithms of an arm's values, with a row for each round that counts.

    It has a column for each subtest at each level of the factors, in the workload's order. By
    cells, a round has gaps for the subtests that not all arms ran in it.
    """
    samples = _counted_samples(results, arm, metric)
    if not samples:
        return pd.DataFrame()
    subtest_of = {_column_name(sample): sample.subtest for sample in samples}
    rounds = pd.Index([sample.round for sample in samples], name="round")
    names = pd.Index([_column_name(sample) for sample in samples])
    values = np.array([sample.value for sample in samples], float)
    table = pd.Series(np.log(values)).groupby([rounds, names]).mean().unstack()
    order = {name: place for place, name in enumerate(results.manifest.workload.subtests)}
    return table[sorted(table.columns, key=lambda name: order.get(subtest_of[name], len(order)))]


def _mean(results: Results, by_round: "pd.Series[float]") -> Estimate:
    """Estimates the mean of one value for each round, in a pool with the machine as a level."""
    machine_of_round = results.manifest.machine_of_round
    if not machine_of_round:
        return estimator.mean(by_round)
    by_machine = by_round.groupby(by_round.index.map(machine_of_round))
    return estimator.pooled([estimator.mean(values) for _, values in by_machine])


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
            means[name] = _mean(results, values).interval().map(math.exp).as_json()
    example = next(sample for sample in results.verified_rows if sample.metric == metric)
    return {
        "unit": example.unit,
        "better": example.better,
        "total": math.exp(fmean(_mean(results, table[name].dropna()).value for name in table)),
        "subtests": {name: interval["estimate"] for name, interval in means.items()},
        "intervals": means,
    }
