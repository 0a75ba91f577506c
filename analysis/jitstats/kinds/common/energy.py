"""Energy overhead against time overhead, and where the two part ways."""

from jitstats.kinds.common.document import EnergyPoint
from jitstats.stats import intervals, pairing
from jitstats.store.results import Results

_ENERGY = ("package_energy", "platform_energy")


def against_time(results: Results) -> list[EnergyPoint]:
    """One point for each arm and subtest. They diverge if their paired difference is not zero, after correction."""
    manifest, measured = results.manifest, set(results.samples["metric"])
    energy = next((metric for metric in _ENERGY if metric in measured), None)
    if not energy:
        return []
    time = "wall_time" if "wall_time" in measured else manifest.metric
    first, second = (
        pairing.subtest_costs(results.samples, metric, manifest.baseline)
        for metric in (time, energy)
    )
    both = first.merge(
        second, on=["round", "arm", "factors", "subtest"], suffixes=("_time", "_energy")
    )
    by_round = both.groupby(["arm", "subtest", "round"], as_index=False)[
        ["cost_time", "cost_energy"]
    ].mean()
    cells = list(by_round[by_round["arm"] != manifest.baseline].groupby(["arm", "subtest"]))
    p_values = [intervals.p_value(rows["cost_energy"] - rows["cost_time"]) for _, rows in cells]
    corrected = intervals.holm([1 if p is None else p for p in p_values])
    return [
        {
            "arm": str(arm),
            "subtest": str(subtest),
            "time_pct": intervals.overhead(rows["cost_time"]).as_json(),
            "energy_pct": intervals.overhead(rows["cost_energy"]).as_json(),
            "diverges": bool(adjusted < 0.05),
        }
        for ((arm, subtest), rows), adjusted in zip(cells, corrected, strict=True)
    ]
