"""An explanation as sentences and rows of plain text, for the terminal and the page alike."""

from collections.abc import Iterable

from jitstats._cells import LEAST_BLOCKS
from jitstats.documents import Bounds, Caution
from jitstats.explanation import loads
from jitstats.explanation.document import Document, FunctionCost, SubtestCost, Won
from jitstats.explanation.record import CONTROL
from jitstats.tables import UNAVAILABLE, Table, _place, engine_title, plus_minus, tenths, work_title

__all__ = [
    "place",
    "remarks",
    "subject",
    "subtest_remarks",
    "subtest_tables",
    "total_tables",
    "total_verdict",
    "verdict",
]

_REST = {
    "collector": "the collector",
    "runtime": "the runtime",
    "kernel": "the kernel",
    "regexp": "regular expressions",
    "interpreter": "the interpreter",
    "harness": "jitcost's harness",
    "unnamed": "unnamed JIT code",
}
_LACKING = {
    "names": "Function names",
    "samples": "Shares of the cost",
    "origins": "Why the runtime ran",
    "what_if": "What-if",
    "trace": "The trace",
}
#: A part of the runtime with less of the time gets no row.
_SHOWN_TIME_PCT = 1
_VIEWS = {"cmov": "cmov alone", "sequence": "whole sequence"}


def subject(document: Document) -> str:
    names = [each["name"] for each in document["subtests"]]
    work = work_title(document["workload"], names, document.get("partial", False))
    return f"Where {document['arm']} costs: {work} on {engine_title(document['arms'][1]['engine'])}"


def place(function: FunctionCost) -> str:
    return _place(function["file"], function["line"], function["column"])


def _above_zero(interval: Bounds) -> bool:
    return interval["low"] is not None and interval["low"] > 0


def _removal(what_if: Iterable[Won]) -> str:
    everything = next((each["views"] for each in what_if if each["name"] == "all" and each["time_won_pct"]), None)
    if not everything:
        return ""
    return (
        f" Removing every cmov wins {plus_minus(everything['cmov'])}, "
        f"and every whole sequence {plus_minus(everything['sequence'])}"
    )


def verdict(document: Document, subtest: SubtestCost) -> str:
    text = f"{subtest['name']}: {document['arm']} costs {plus_minus(subtest['cost_pct'])}%."
    if top := next(iter(subtest["functions"]), None):
        named, share = f"{top['name']} ({place(top)})", plus_minus(top["cost_pct"])
        if _above_zero(top["cost_pct"]):
            text += f" {named} pays most, {share} points"
        else:
            text += f" No function is shown to pay most: the first, {named}, has {share} points"
        own = [each for each in subtest["what_if"] if each["name"] == f"function:{top['name']}" and each["cells"]]
        text += f"; removing its sequences wins {plus_minus(own[0]['time_won_pct'])}." if own else "."
    if removal := _removal(subtest["what_if"]):
        left = next(each["not_won_pct"] for each in subtest["what_if"] if each["name"] == "all")
        text += f"{removal}, which leaves {plus_minus(left)} that neither wins back."
    return text


def total_verdict(document: Document) -> list[str]:
    if not (total := document["total"]):
        return []
    text = f"Over {len(document['subtests'])} subtests, {document['arm']} costs {plus_minus(total['cost_pct'])}%."
    return [text + (f"{removal}." if (removal := _removal(total["what_if"])) else "")]


def _classes(function: FunctionCost) -> str:
    if function["classes"] is None:
        return "not read"
    return ", ".join(f"{count} {kind}" for kind, count in function["classes"].items()) or "none"


def _runtime_rows(subtest: SubtestCost) -> list[list[str]]:
    rows = []
    for each in subtest.get("runtime", []):
        if each["time_pct"] >= _SHOWN_TIME_PCT:
            name = f"  of that: {each['origin']}" if each["origin"] else "  of that"
            rows.append([name, each["library"], plus_minus(each["cost_pct"]), tenths(each["time_pct"]), ""])
    return rows


def _functions(document: Document, subtest: SubtestCost) -> Table:
    shown, others = subtest["functions"][: document["top"]], subtest["functions"][document["top"] :]
    rows = [
        [each["name"], place(each), plus_minus(each["cost_pct"]), tenths(each["time_pct"]), _classes(each)]
        for each in shown
    ]
    if others:
        cost, time = sum(each["cost_pct"]["estimate"] for each in others), sum(each["time_pct"] for each in others)
        rows.append([f"{len(others)} more", "", tenths(cost), tenths(time), ""])
    for each in subtest["rest"]:
        rows.append([_REST[each["name"]], "", plus_minus(each["cost_pct"]), tenths(each["time_pct"]), ""])
        if each["name"] == "runtime":
            rows += _runtime_rows(subtest)
    rows += [["in all", "", plus_minus(subtest["cost_pct"]), "100.0", ""]] * bool(rows)
    header = ["function", "where", "cost, points", "time, %", "sequences"]
    return Table(f"{subtest['name']}: cost by function (± is the 95% interval)", header, rows, range(2, 4))


def _views(each: Won) -> list[str]:
    if each["name"] == CONTROL:
        return [plus_minus(each["time_won_pct"])] * len(_VIEWS)
    return [plus_minus(each["views"][view]) for view in _VIEWS]


def _what_if(subtest: SubtestCost) -> Table:
    rows = []
    for each in (each for each in subtest["what_if"] if each["cells"]):
        counts = [f"{count:,}" for count in (each["sites"], each["left_alone"], each["fences"])]
        not_won = plus_minus(each["not_won_pct"]) if each["not_won_pct"] else ""
        rows.append([each["name"], *counts, *_views(each), not_won])
    header = ["removed", "sites", "left alone", "fences", *_VIEWS.values(), "cost not won back"]
    return Table(f"{subtest['name']}: time won, in percent of the arm's time", header, rows)


def subtest_tables(document: Document, subtest: SubtestCost) -> list[Table]:
    by_load = loads.table(subtest["name"], subtest["loads"], subtest["trace"], document["top"])
    return [table for table in (_functions(document, subtest), by_load, _what_if(subtest)) if table.rows]


def total_tables(document: Document) -> list[Table]:
    """One for each view, with a row for each subtest."""
    if not (total := document["total"]):
        return []
    names = [each["name"] for each in total["what_if"]]
    lines: list[tuple[str, Bounds | None, Iterable[Won]]] = [
        *((each["name"], each["cost_pct"], each["what_if"]) for each in document["subtests"]),
        ("geometric mean", total["cost_pct"], total["what_if"]),
    ]
    found = []
    for column, view in enumerate(_VIEWS.values()):
        rows = []
        for name, cost, what_if in lines:
            won = {each["name"]: _views(each)[column] for each in what_if}
            rows.append([name, plus_minus(cost), *(won.get(each, UNAVAILABLE) for each in names)])
        found.append(Table(f"Cost, and time won by removing the {view}, in percent", ["subtest", "cost", *names], rows))
    tried = any(each["cells"] for subtest in document["subtests"] for each in subtest["what_if"])
    return found if tried else [Table("Cost, in percent", ["subtest", "cost"], [row[:2] for row in found[0].rows])]


def subtest_remarks(document: Document, subtest: SubtestCost) -> list[str]:
    cells = "1 cell" if subtest["cells"] == 1 else f"{subtest['cells']} cells"
    text = f"{subtest['name']}: {cells} and {subtest['samples']:,} samples"
    if subtest["unnamed_pct"] is not None:
        text += f"; {tenths(subtest['unnamed_pct'])}% of the time in JIT code is unnamed"
    if subtest["unread_pct"] is not None:
        text += (
            f"; {tenths(subtest['unread_pct'])}% of the time lay in code that was not read for patching; "
            f"stretches dropped because their code changed: {subtest['dropped_stretches']}"
        )
    lacking: dict[str, list[str]] = {}
    for each in subtest["what_if"]:
        if each["unavailable"] and each["unavailable"] not in document["unavailable"].values():
            lacking.setdefault(each["unavailable"], []).append(each["name"])
    if subtest.get("rough"):
        text += f". This is rough: an interval needs {LEAST_BLOCKS} rounds to be trusted"
    return [f"{text}.", *(f"  Unavailable: {', '.join(names)}. {reason}" for reason, names in lacking.items())]


def remarks(document: Document) -> list[str]:
    lines = []
    if any(subtest["functions"] for subtest in document["subtests"]):
        lines.append("A function that was inlined counts in its caller. Its inline caches count in it.")
    names = [each["name"] for subtest in document["subtests"] for each in subtest["functions"]]
    if any(name.startswith("wasm-function[") for name in names):
        lines.append("A wasm function is known by its index. Where several modules ran, they share its row.")
    if any(subtest["trace"] for subtest in document["subtests"]):
        lines.append(loads.REMARK)
    if any(each["cells"] for subtest in document["subtests"] for each in subtest["what_if"]):
        lines.append(
            "The cmov alone is what hardware could remove, and the whole sequence what a compiler could. "
            "Neither gives back a register or the bytes of code."
        )
    lines += [f"{_LACKING.get(what, what)}: unavailable. {reason}" for what, reason in document["unavailable"].items()]
    return [*lines, *document["notes"], *map(Caution, document["warnings"])]
