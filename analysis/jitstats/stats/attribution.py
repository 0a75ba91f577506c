"""Shapley shares of a total score loss, from ladders that add the mitigations in random order."""

import pandas as pd

from jitstats.stats import intervals
from jitstats.stats.estimator import Interval, loss_pct

#: The step of the central difference that gives a derivative.
_STEP = 1e-4


def _points_per_cost(cost: float) -> float:
    """Returns the points of score loss for one unit of cost, with its limit at a cost of zero."""
    return loss_pct(cost) / cost if cost else 100.0


def shares(marginal_costs: pd.DataFrame) -> dict[str, Interval]:
    """Returns each mitigation's share in points of score loss. The shares add up to the total.

    `marginal_costs` has a row for each ladder and a column for each mitigation. A ladder and its
    reverse follow each other, and make one unit of the interval, which is by the delta method.
    """
    if marginal_costs.empty:
        return {}
    whole_pairs = len(marginal_costs) // 2
    paired_ladders = marginal_costs.iloc[: 2 * whole_pairs].reset_index(drop=True)
    pairs = paired_ladders.groupby(lambda row: row // 2).mean()
    total = float(marginal_costs.sum(axis=1).mean())
    scale = _points_per_cost(total)
    slope = (_points_per_cost(total + _STEP) - _points_per_cost(total - _STEP)) / (2 * _STEP)
    by_mitigation = {}
    for name in marginal_costs.columns:
        cost = float(marginal_costs[name].mean())
        if pairs.empty:
            by_mitigation[name] = Interval(scale * cost)
        else:
            influence = scale * pairs[name] + cost * slope * pairs.sum(axis=1)
            by_mitigation[name] = intervals.around(scale * cost, influence)
    return by_mitigation
