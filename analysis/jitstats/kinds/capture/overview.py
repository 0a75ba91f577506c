"""The main figures of each counted subtest, which `compare` sets side by side."""

from typing import TypedDict

from jitasm.capture.documents import Exact, Gadgets
from jitstats.kinds.capture import gadgets
from jitstats.kinds.capture.document import OTHER, ArmOrFile, Document, barrier, label, richest


class GadgetOverview(TypedDict):
    """The gadget statistics of all classes together, for one window and one kind of table."""

    window: int
    in_flight_mean: float
    in_flight_p99: int
    in_flight_max: int
    loads_per_guard: float
    condition_from_load_pct: float
    condition_missed_l1_pct: float | None
    repeated_pct: float | None
    table_ways: int
    #: The smallest table that hits for 95% of the guards. None if the largest does not.
    table_entries: int | None


class Overview(TypedDict):
    workload: str
    subtest: str
    arm: str
    architecture: str
    #: None for a subtest of several benchmarks, whose iterations differ.
    instructions_per_iteration: float | None
    #: By class of guard, and under "guards", "cmov_load", "cmov_load_adjacent" and "fences".
    per_1000: dict[str, float]
    #: None where no guard was sampled.
    gadgets: GadgetOverview | None


def _of_gadgets(statistics: Gadgets) -> GadgetOverview:
    in_flight, repeated = gadgets.in_usual_window(statistics)
    return {
        "window": in_flight["window"],
        "in_flight_mean": in_flight["mean"],
        "in_flight_p99": in_flight["p99"],
        "in_flight_max": in_flight["max"],
        "loads_per_guard": statistics["loads_per_guard"],
        "condition_from_load_pct": statistics["condition_from_load_pct"],
        "condition_missed_l1_pct": statistics["condition_missed_l1_pct"],
        "repeated_pct": repeated["pct"],
        "table_ways": gadgets.USUAL_WAYS,
        "table_entries": gadgets.entries_needed(statistics, gadgets.USUAL_WAYS),
    }


def _rates(capture: ArmOrFile, exact: Exact) -> dict[str, float]:
    rates = exact["per_1000"]
    by_class = {name: rate for name, rate in rates["classes"].items() if name != OTHER}
    return by_class | {
        "guards": sum(by_class.values()),
        "cmov_load": rates["cmov_load"],
        "cmov_load_adjacent": rates["cmov_load_adjacent"],
        "fences": rates[barrier(capture)],
    }


def _instructions_per_iteration(exact: Exact) -> float | None:
    if len(exact["iterations"]) > 1:
        return None
    return exact["instructions"] / exact["iterations"][0]


def of_capture(document: Document, workload: str) -> list[Overview]:
    """Returns the counted subtests of the arm with the most guards."""
    capture = richest(document)
    if not capture:
        return []
    overviews = []
    for name, subtest in capture["by_subtest"].items():
        exact = subtest["exact"]
        if not exact:
            continue
        statistics = exact.get("gadgets")
        overview = Overview(
            workload=workload,
            subtest=name,
            arm=label(capture),
            architecture=capture["architecture"],
            instructions_per_iteration=_instructions_per_iteration(exact),
            per_1000=_rates(capture, exact),
            gadgets=_of_gadgets(statistics) if statistics else None,
        )
        overviews.append(overview)
    return overviews
