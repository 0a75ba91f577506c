"""The part of an explanation that is about SSBD: the loads that pay, and the stores that lie before them."""

from typing import TypedDict

from jitstats.kinds.explanation import record
from jitstats.kinds.explanation.estimates import Estimates
from jitstats.render.numbers import UNAVAILABLE, plus_minus, tenths
from jitstats.render.sections import Table
from jitstats.stats.estimator import Bounds

REMARK = (
    'A load is "behind" if, as far as dataflow can tell, its address is known before that of an earlier store. '
    '"instructions" and "stores" lie between the last such store and the load. It "depends" if it reads what a recent '
    "store wrote. These are unavailable for a load that the trace did not meet, or that was compiled otherwise there."
)


class Stores(TypedDict):
    #: In the trace.
    executions: int
    behind_unknown_store_pct: float
    #: Means over the executions behind such a store.
    instructions_between: float | None
    stores_between: float | None
    dependent_pct: float


class LoadCost(TypedDict):
    function: str
    file: str
    line: int
    offset: int
    text: str
    cost_pct: Bounds
    #: None if the trace did not meet it.
    stores: Stores | None


class Traced(Stores):
    method: str
    instructions: int
    #: The score loss of the ideal core, if its loads wait for the addresses of all earlier stores.
    modelled_cost_pct: float


def _stores(sums: record.Stores) -> Stores:
    behind = sums.behind_unknown
    return {
        "executions": sums.executions,
        "behind_unknown_store_pct": 100 * behind / sums.executions,
        "instructions_between": sums.instructions_between / behind if behind else None,
        "stores_between": sums.stores_between / behind if behind else None,
        "dependent_pct": 100 * sums.dependent / sums.executions,
    }


def traced_of(subtest: record.Subtest) -> Traced | None:
    if not (traced := subtest.traced):
        return None
    return {
        **_stores(traced.stores),
        "method": "valgrind",
        "instructions": traced.instructions,
        "modelled_cost_pct": 100 * (1 - traced.cycles / traced.cycles_with_ssbd),
    }


def loads_of(subtest: record.Subtest, estimates: Estimates) -> list[LoadCost]:
    """The one that pays most comes first."""
    return [
        {
            "function": function.name,
            "file": function.file,
            "line": function.line,
            "offset": load.offset,
            "text": load.text,
            "cost_pct": share.as_json(),
            "stores": _stores(load.stores) if load.stores else None,
        }
        for key, share in estimates.load_shares().items()
        if (load := subtest.loads.get(key)) and (function := subtest.functions.get(load.function))
    ]


def _cells(stores: Stores | None) -> list[str]:
    if not stores:
        return [UNAVAILABLE, "", "", ""]
    between = (
        "" if mean is None else tenths(mean)
        for mean in (stores["instructions_between"], stores["stores_between"])
    )
    return [tenths(stores["behind_unknown_store_pct"]), *between, tenths(stores["dependent_pct"])]


def table(name: str, loads: list[LoadCost], traced: Traced | None, top: int) -> Table:
    rows = [
        [
            each["function"],
            f"{each['offset']:x}: {each['text']}",
            plus_minus(each["cost_pct"]),
            *_cells(each["stores"]),
        ]
        for each in loads[:top]
    ]
    if others := loads[top:]:
        rows.append(
            [
                f"{len(others)} more",
                "",
                tenths(sum(each["cost_pct"]["estimate"] for each in others)),
                *[""] * 4,
            ]
        )
    rows += [["every load of the trace", "", "", *_cells(traced)]] * bool(traced)
    header = [
        "function",
        "load",
        "cost, points",
        "behind, %",
        "instructions",
        "stores",
        "depends, %",
    ]
    return Table(f"{name}: cost by load (± is the 95% interval)", header, rows, range(2, 7))
