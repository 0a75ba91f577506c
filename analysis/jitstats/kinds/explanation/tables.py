"""An explanation as rows of plain text, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from jitstats.kinds.capture.executed import rate_text
from jitstats.kinds.common.titles import selected_guards
from jitstats.kinds.explanation import loads, names, ranking
from jitstats.kinds.explanation.document import (
    ExplanationDocument,
    FunctionCost,
    Saving,
    SubtestCost,
    SubtestOrTotal,
)
from jitstats.kinds.explanation.record import CONTROL, FENCE
from jitstats.kinds.explanation.sentences import executed_rate
from jitstats.render.numbers import counted, plus_minus, tenths
from jitstats.render.sections import Table, as_detail
from jitstats.stats.estimator import Bounds

#: A part of the runtime with less of the time gets no row.
_LEAST_SHOWN_TIME_PCT = 1
_ORDERS = {
    ranking.BY_COST: "by measured cost",
    ranking.BY_GUARDS: "by executed guards, because their costs are too close to rank",
    ranking.BY_ESTIMATE: "by estimated cost (the differences may be noise)",
}
_NOT_TRIED = "–"
_RATE_HEADING = "guards per 1,000 instructions"


class _PlaceRow(NamedTuple):
    """The cells of one row in the table of functions."""

    name: str
    where: str
    cost: str
    time: str
    rate: str = ""
    classes: str = ""


def _classes(function: FunctionCost) -> str:
    if function["classes"] is None:
        return "not read"
    return ", ".join(f"{count} {name}" for name, count in function["classes"].items()) or "none"


def _function_row(function: FunctionCost) -> _PlaceRow:
    return _PlaceRow(
        name=function["name"],
        where=names.place(function),
        cost=plus_minus(function["cost_pct"]),
        time=tenths(function["time_pct"]),
        rate=rate_text(executed_rate(function)),
        classes=_classes(function),
    )


def _row_of_others(functions: Sequence[FunctionCost]) -> _PlaceRow:
    cost = sum(function["cost_pct"]["estimate"] for function in functions)
    time = sum(function["time_pct"] for function in functions)
    rate = sum(executed_rate(function) for function in functions)
    name = counted(len(functions), "other function")
    return _PlaceRow(name, "", tenths(cost), tenths(time), rate_text(rate))


def _runtime_rows(subtest: SubtestCost) -> list[_PlaceRow]:
    rows = []
    for share in subtest["runtime"]:
        if share["time_pct"] >= _LEAST_SHOWN_TIME_PCT:
            name = f"  runtime: {share['origin'] or share['library']}"
            cost = plus_minus(share["cost_pct"])
            rows.append(_PlaceRow(name, share["library"], cost, tenths(share["time_pct"])))
    return rows


def _place_rows(subtest: SubtestCost, top: int) -> list[_PlaceRow]:
    rows = [_function_row(function) for function in subtest["functions"][:top]]
    if others := subtest["functions"][top:]:
        rows.append(_row_of_others(others))
    for share in subtest["rest"]:
        name = names.REST[share["name"]]
        rows.append(_PlaceRow(name, "", plus_minus(share["cost_pct"]), tenths(share["time_pct"])))
        if share["name"] == "runtime":
            rows += _runtime_rows(subtest)
    if rows:
        cost = plus_minus(subtest["cost_pct"])
        of_all = sum(rate["executed_per_1000"] for rate in subtest["by_tier"] or [])
        rows.append(_PlaceRow("total", "", cost, "100.0", rate_text(of_all)))
    return rows


def _order_clause(shown: Sequence[FunctionCost]) -> str:
    """Says what put these functions in their order."""
    counts = Counter(function["ranked_by"] for function in shown)
    orders = [_ORDERS[ranked_by] for ranked_by in counts]
    if not orders:
        return ""
    if len(orders) == 1:
        return f", ordered {orders[0]}"
    leaders = counts[ranking.BY_COST]
    if leaders == 1:
        return f". The first clearly costs most. The rest are ordered {orders[1]}"
    return f". The first {leaders} are ordered {orders[0]}. The rest are ordered {orders[1]}"


def _functions(subtest: SubtestCost, top: int) -> Table:
    def cells(row: _PlaceRow) -> list[str]:
        if subtest["by_tier"]:
            return list(row)
        return [row.name, row.where, row.cost, row.time, row.classes]

    header = cells(
        _PlaceRow(
            "function", "location", "cost, points", "time, %", _RATE_HEADING, "guards in its code"
        )
    )
    rows = [cells(row) for row in _place_rows(subtest, top)]
    title = f"{subtest['name']}: cost by function{_order_clause(subtest['functions'][:top])}"
    return Table(title, header, rows, range(2, len(header) - 1))


def _guarded_lines(subtest: SubtestCost, top: int) -> Table:
    rows = []
    for function in subtest["functions"][:top]:
        for line in function["guarded_lines"] or []:
            place = f"{line['file']}:{line['line']}"
            callee = line["callee"] or ""
            rows.append([function["name"], place, callee, line["class"], str(line["sites"])])
    header = ["function", "line", "inlined from", "class", "sites"]
    return Table(f"{subtest['name']}: guards by source line", header, rows, range(4, 5))


def _figure(interval: Bounds | None) -> str:
    return plus_minus(interval) if interval else _NOT_TRIED


def _is_measured_removal(what_if: Saving) -> bool:
    if what_if["view"] == FENCE:
        return False
    figures = [*what_if["views"].values(), what_if["time_won_pct"], what_if["compiler_won_pct"]]
    return any(figures)


def _removed_guards(what_if: Saving) -> str:
    if not what_if["class"]:
        return selected_guards(what_if["name"])
    guards = names.guards(what_if["class"])
    return f"{guards} in {names.tier(what_if['tier'])}" if what_if["tier"] else guards


def _removal_row(what_if: Saving, cost: Bounds | None) -> list[str]:
    if what_if["name"] == CONTROL:
        removed = "nothing (control)"
        views = [what_if["time_won_pct"] for _ in names.VIEWS]
    else:
        removed = _removed_guards(what_if)
        views = [what_if["views"][view] for view in names.VIEWS]
    # A compiler that leaves out all classes saves the whole cost.
    by_compiler = cost if what_if["name"] == "all" else what_if["compiler_won_pct"]
    return [removed, *map(_figure, views), _figure(by_compiler)]


def _time_saved(title: str, work: SubtestOrTotal) -> Table:
    shown = [what_if for what_if in work["what_if"] if _is_measured_removal(what_if)]
    if all(what_if["name"] == CONTROL for what_if in shown):
        return Table(title, [], [])
    header = ["guards removed", *names.VIEWS.values(), "never emitted"]
    rows = [_removal_row(what_if, work["cost_pct"]) for what_if in shown]
    rates = [what_if["executed_per_1000"] for what_if in shown]
    if any(rates):
        header.append(_RATE_HEADING)
        for row, rate in zip(rows, rates, strict=True):
            row.append("" if rate is None else rate_text(rate))
    subject = "time saved by removing guards, in points (a dash means not measured)"
    return Table(f"{title}: {subject}", header, rows)


def _fences(title: str, work: SubtestOrTotal) -> Table:
    rows = []
    for what_if in work["what_if"]:
        if what_if["view"] == FENCE and what_if["time_won_pct"]:
            figures = [work["cost_pct"], what_if["cost_with_fences_pct"], what_if["time_won_pct"]]
            rows.append([what_if["name"], *map(plus_minus, figures)])
    header = ["guards replaced", "cost with guards", "cost with fences", "time saved"]
    return Table(f"{title}: replacing each guard with an lfence, in percent", header, rows)


def _executed(title: str, work: SubtestOrTotal) -> Table:
    rates = {}
    for rate in work["by_tier"] or []:
        rates[rate["tier"], rate["class"]] = rate["executed_per_1000"]
    tiers = dict.fromkeys(tier for tier, _ in rates)
    classes = dict.fromkeys(guard_class for _, guard_class in rates)
    rows = []
    for tier in tiers:
        cells = [rate_text(rates.get((tier, guard_class), 0)) for guard_class in classes]
        rows.append([names.tier(tier), *cells])
    title = f"{title}: guards executed per 1,000 instructions (counts, not times)"
    return Table(title, ["tier", *classes], rows)


def patched_sites(subtest: SubtestCost) -> Table:
    rows = []
    for what_if in subtest["what_if"]:
        if not what_if["cells"] or what_if["name"] == CONTROL:
            continue
        counts = [what_if["sites"], what_if["incomplete"], what_if["left_alone"], what_if["fences"]]
        row = [what_if["name"], *(f"{count:,}" for count in counts)]
        row += [_figure(what_if["not_won_pct"]), str(what_if["cells"])]
        rows.append(row)
    header = ["what-if", "sites patched", "partly patched", "not patchable", "fences"]
    header += ["remaining cost, points", "measurements"]
    return Table(f"{subtest['name']}: sites patched per process", header, rows)


def _of_guards(title: str, work: SubtestOrTotal) -> list[Table]:
    return [_time_saved(title, work), _fences(title, work), as_detail(_executed(title, work))]


def subtest_tables(document: ExplanationDocument, subtest: SubtestCost) -> list[Table]:
    top = document["top"]
    shown = [
        _functions(subtest, top),
        as_detail(_guarded_lines(subtest, top)),
        loads.table(subtest, top),
        *_of_guards(subtest["name"], subtest),
    ]
    return [table for table in shown if table.rows]


def _cost_and_gains(work: SubtestOrTotal, tried: Sequence[str]) -> list[str]:
    saved = {what_if["name"]: what_if["time_won_pct"] for what_if in work["what_if"]}
    return [plus_minus(work["cost_pct"]), *(_figure(saved.get(name)) for name in tried)]


def total_tables(document: ExplanationDocument) -> list[Table]:
    """Returns the tables of the mean over all subtests, and one with a row for each subtest."""
    total = document["total"]
    if not total:
        return []
    tried = [what_if["name"] for what_if in total["what_if"] if what_if["time_won_pct"]]
    rows = [[subtest["name"], *_cost_and_gains(subtest, tried)] for subtest in document["subtests"]]
    rows.append(["geometric mean", *_cost_and_gains(total, tried)])
    title = "Cost and time saved by subtest, in points" if tried else "Cost by subtest, in percent"
    header = ["subtest", "cost", *(f"saved: {name}" for name in tried)]
    shown = [*_of_guards("All subtests", total), Table(title, header, rows)]
    return [table for table in shown if table.rows]
