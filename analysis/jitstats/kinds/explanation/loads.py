"""The part of an explanation that is about SSBD: the costly loads, and the stores before them."""

from jitstats.kinds.explanation.document import EarlierStores, LoadCost, SubtestCost, TraceFigures
from jitstats.kinds.explanation.estimates import Estimates
from jitstats.kinds.explanation.record import Stores, Subtest
from jitstats.render.numbers import UNAVAILABLE, counted, plus_minus, tenths
from jitstats.render.sections import Table

REMARK = (
    'A load is "behind a store" if, judging by dataflow, its address is known before the address '
    "of an earlier store, so SSBD delays it. The two distances are measured from the last such "
    'store. A load "reads a store" if it reads what a recent store wrote. These columns are '
    "unavailable for a load that is not in the trace, or that was compiled differently there."
)


def _earlier_stores(sums: Stores) -> EarlierStores:
    behind = sums.behind_unknown
    return {
        "executions": sums.executions,
        "behind_unknown_store_pct": 100 * behind / sums.executions,
        "instructions_between": sums.instructions_between / behind if behind else None,
        "stores_between": sums.stores_between / behind if behind else None,
        "dependent_pct": 100 * sums.dependent / sums.executions,
    }


def traced_of(subtest: Subtest) -> TraceFigures | None:
    traced = subtest.traced
    if not traced:
        return None
    return {
        **_earlier_stores(traced.stores),
        "method": "valgrind",
        "instructions": traced.instructions,
        "modelled_cost_pct": 100 * (1 - traced.cycles / traced.cycles_with_ssbd),
    }


def loads_of(subtest: Subtest, estimates: Estimates) -> list[LoadCost]:
    """Returns the cost of each load, the largest first."""
    costs: list[LoadCost] = []
    for key, share in estimates.load_shares().items():
        load = subtest.loads.get(key)
        if not load or load.function not in subtest.functions:
            continue
        function = subtest.functions[load.function]
        costs.append(
            {
                "function": function.name,
                "file": function.file,
                "line": function.line,
                "offset": load.offset,
                "text": load.text,
                "cost_pct": share.as_json(),
                "stores": _earlier_stores(load.stores) if load.stores else None,
            }
        )
    return costs


def _tenths_or_blank(value: float | None) -> str:
    return "" if value is None else tenths(value)


def _store_cells(stores: EarlierStores | None) -> list[str]:
    if not stores:
        return [UNAVAILABLE, "", "", ""]
    return [
        tenths(stores["behind_unknown_store_pct"]),
        _tenths_or_blank(stores["instructions_between"]),
        _tenths_or_blank(stores["stores_between"]),
        tenths(stores["dependent_pct"]),
    ]


def table(subtest: SubtestCost, top: int) -> Table:
    """Returns a row for each of the `top` loads that cost most, and one for the others."""
    rows = []
    for load in subtest["loads"][:top]:
        instruction = f"{load['offset']:x}: {load['text']}"
        cost = plus_minus(load["cost_pct"])
        rows.append([load["function"], instruction, cost, *_store_cells(load["stores"])])
    if others := subtest["loads"][top:]:
        cost = tenths(sum(load["cost_pct"]["estimate"] for load in others))
        rows.append([counted(len(others), "other load"), "", cost, "", "", "", ""])
    if subtest["trace"]:
        rows.append(["all loads in the trace", "", "", *_store_cells(subtest["trace"])])
    title = f"{subtest['name']}: cost by load (± is the 95% interval)"
    header = ["function", "load", "cost, points"]
    header += ["behind a store, %", "distance, instructions", "distance, stores"]
    header.append("reads a store, %")
    return Table(title, header, rows, range(2, len(header)))
