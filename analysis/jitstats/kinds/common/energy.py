"""Energy overhead against time overhead, and where the two part ways."""

import pandas as pd

from jitstats.kinds.common.document import EnergyPoint
from jitstats.stats import intervals, pairing
from jitstats.store.results import Results

#: The first of these that was measured stands for energy.
_ENERGY_METRICS = ("package_energy", "platform_energy")


def _costs_by_round(results: Results, time: str, energy: str) -> pd.DataFrame:
    """Returns the columns arm, subtest, round, cost_time and cost_energy, without the baseline."""
    baseline = results.manifest.baseline
    of_time = pairing.subtest_costs(results.samples, time, baseline)
    of_energy = pairing.subtest_costs(results.samples, energy, baseline)
    keys = ["round", "arm", "factors", "subtest"]
    both = of_time.merge(of_energy, on=keys, suffixes=("_time", "_energy"))
    if machine_of_round := results.manifest.machine_of_round:  # A pool's units are its machines.
        both["round"] = both["round"].map(machine_of_round)
    rounds = both[both["arm"] != baseline].groupby(["arm", "subtest", "round"], as_index=False)
    return rounds[["cost_time", "cost_energy"]].mean()


def _p_value_of_divergence(costs: pd.DataFrame) -> float:
    p_value = intervals.p_value(costs["cost_energy"] - costs["cost_time"])
    return 1 if p_value is None else p_value


def against_time(results: Results) -> list[EnergyPoint]:
    """Returns one point for each arm and subtest.

    Energy and time diverge where a paired t test, with Holm's correction, tells them apart.
    """
    measured = set(results.samples["metric"])
    energy = next((metric for metric in _ENERGY_METRICS if metric in measured), None)
    if not energy:
        return []
    time = "wall_time" if "wall_time" in measured else results.manifest.metric
    groups = list(_costs_by_round(results, time, energy).groupby(["arm", "subtest"]))
    p_values = intervals.holm([_p_value_of_divergence(costs) for _, costs in groups])
    points = []
    for ((arm, subtest), costs), p_value in zip(groups, p_values, strict=True):
        point = EnergyPoint(
            arm=str(arm),
            subtest=str(subtest),
            time_pct=intervals.overhead(costs["cost_time"]).as_json(),
            energy_pct=intervals.overhead(costs["cost_energy"]).as_json(),
            diverges=bool(p_value < intervals.SIGNIFICANCE),
        )
        points.append(point)
    return points
