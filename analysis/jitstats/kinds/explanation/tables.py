"""An explanation as sentences and rows of plain text, for the terminal and the page alike."""

from collections import Counter
from collections.abc import Iterable, Sequence

from jitstats.kinds.common.titles import engine_title, selected_guards, source_place, work_title
from jitstats.kinds.costs.sentences import ROUGH
from jitstats.kinds.explanation import loads, ranking
from jitstats.kinds.explanation.document import (
    Document,
    FunctionCost,
    SubtestCost,
    Total,
    WhatIf,
    Won,
)
from jitstats.kinds.explanation.record import CONTROL, FENCE
from jitstats.render.numbers import UNAVAILABLE, plus_minus, tenths
from jitstats.render.numbers import counted as _counted
from jitstats.render.sections import Caution, Detail, Table, as_detail
from jitstats.stats.estimator import Bounds
from jitstats.store import core

REST = {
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
    "counts": "Executed guards",
}
#: A part of the runtime with less of the time gets no row.
_SHOWN_TIME_PCT = 1
VIEWS = {"sequence": "whole sequence", "cmov": "cmov alone"}
_TIERS = {
    "Ion": "Ion's code",
    "IonIC": "Ion's inline caches",
    "Baseline": "Baseline's code",
    "BaselineIC": "Baseline's inline caches",
    "BaselineInterpreter": "Baseline's interpreter",
    "Trampoline": "shared stubs",
    "RegExp": "regular expressions",
    "Wasm": "wasm",
}
_ORDERS = {
    ranking.BY_COST: "by measured cost",
    ranking.BY_GUARDS: "by executed guards, since their times do not tell them apart",
    ranking.BY_ESTIMATE: "by estimated cost, which does not tell them apart",
}
_NOT_TRIED = "–"
_ALL_JIT = Detail(
    "all-jit is the engine with all of its JIT's Spectre mitigations switched on, whatever it ships with. "
    "A guard is the few instructions that one of them adds to a check."
)
_REMOVAL = (
    "Guards were removed from the running code: the cmov alone, as hardware could, or the whole sequence. "
    "That frees no register and no byte of code, so never compiling them in can win more."
)


def subject(document: Document) -> str:
    names = [each["name"] for each in document["subtests"]]
    work = work_title(document["workload"], names, document.get("partial", False))
    engine = engine_title(document["arms"][1]["engine"])
    return f"Where {document['arm']} costs: {work} on {engine}{core.in_a_title(document['core'])}"


def place(function: FunctionCost) -> str:
    return source_place(function["file"], function["line"], function["column"])


def _above_zero(interval: Bounds) -> bool:
    return interval["low"] is not None and interval["low"] > 0


def _tier(name: str) -> str:
    return _TIERS.get(name, name)


def guards(kind: str | None) -> str:
    return "fences" if kind == "lfence" else f"{kind} guards"


def per_1000(rate: float | None) -> str:
    if rate is None:
        return UNAVAILABLE
    if not rate:
        return "0"
    return "<0.01" if rate < 0.005 else f"{rate:.2f}"


def _largest_gain(what_if: Iterable[Won]) -> tuple[Won, Bounds] | None:
    """Returns the removal that wins most, if its interval lies above zero."""
    gains = [
        (each, won)
        for each in what_if
        if (won := each["time_won_pct"] or each.get("compiler_won_pct"))
    ]
    sure = [(each, won) for each, won in gains if each["view"] != FENCE and _above_zero(won)]
    return max(sure, key=lambda gain: gain[1]["estimate"], default=None)


def _where_it_lies(whole: SubtestCost | Total) -> str:
    """Returns the end of the verdict: the class and the tier to work on, by time where that shows them."""
    what_if: Sequence[Won] = whole["what_if"]
    if most := _largest_gain(
        each for each in what_if if each.get("class") and not each.get("tier")
    ):
        kind = most[0].get("class")
        text = f", and removing its {guards(kind)} wins back the most, {plus_minus(most[1])} points"
        if within := _largest_gain(
            each for each in what_if if each.get("class") == kind and each.get("tier")
        ):
            text += f", above all in {_tier(within[0].get('tier') or '')}"
        return text
    if most := _largest_gain(each for each in what_if if each["name"] != CONTROL):
        return f", and removing {selected_guards(most[0]['name'])} wins back {plus_minus(most[1])} points"
    if counted := whole.get("by_tier"):
        share = counted[0]["executed_per_1000"] / sum(each["executed_per_1000"] for each in counted)
        most_run = f"{guards(counted[0]['class'])} in {_tier(counted[0]['tier'])}"
        return f". No class is shown to cause that, but by count, {share:.0%} of its guards are {most_run}"
    return ""


def verdict(document: Document, subtest: SubtestCost) -> str:
    cost = f"costs {'roughly ' if subtest['rough'] else ''}{plus_minus(subtest['cost_pct'])}%"
    caveat = " Too few rounds ran to rely on that." if subtest["rough"] else ""
    name = subtest["name"] + core.in_a_title(document["core"])
    return f"{name}: {document['arm']} {cost}{_where_it_lies(subtest)}.{caveat}"


def introduction(document: Document) -> list[str]:
    """Tells a reader who was only sent the page what was measured, and whether removing guards explains all of it."""
    lines: list[str] = []
    if document["arm"] == "all-jit":
        lines.append(_ALL_JIT)
    for subtest in document["subtests"] if not document["total"] else ():
        for each in subtest["what_if"]:
            if each["name"] == "all" and (left := each["not_won_pct"]) and _above_zero(left):
                lines.append(
                    f"{plus_minus(left)} points of the cost remain with every guard removed from the running code. "
                    "To see which class they belong to, add --compiler."
                )
    return lines


def total_verdict(document: Document) -> list[str]:
    if not (total := document["total"]):
        return []
    cost = f"{document['arm']} costs {plus_minus(total['cost_pct'])}%"
    return [
        f"Over {len(document['subtests'])} subtests{core.in_a_title(document['core'])}, {cost}{_where_it_lies(total)}."
    ]


def advice(subtest: SubtestCost) -> list[str]:
    """Says whether one function is worth the work, or the cost is spread over many."""
    if not (top := next(iter(subtest["functions"]), None)):
        return []
    named = f"{top['name']} ({place(top)})"
    tried = (
        each
        for each in subtest["what_if"]
        if each["name"] == f"function:{top['name']}" and each["cells"]
    )
    won = "".join(
        f" Removing its guards wins {plus_minus(each['time_won_pct'])}." for each in tried
    )
    if top.get("ranked_by") == ranking.BY_COST:
        return [f"Start with {named}, which pays {plus_minus(top['cost_pct'])} points.{won}"]
    own = sum((top.get("executed_per_1000") or {}).values())
    if not own:
        return ["No function is shown to pay more than the others."]
    share = own / sum(each["executed_per_1000"] for each in subtest.get("by_tier") or ())
    return [
        f"No function is shown to pay more than the others. {named} executes the most guards, {share:.0%}.{won}"
    ]


def _classes(function: FunctionCost) -> str:
    if function["classes"] is None:
        return "not read"
    return ", ".join(f"{count} {kind}" for kind, count in function["classes"].items()) or "none"


def _runtime_rows(subtest: SubtestCost) -> list[list[str]]:
    rows = []
    for each in subtest.get("runtime", []):
        if each["time_pct"] >= _SHOWN_TIME_PCT:
            name = f"  of that: {each['origin']}" if each["origin"] else "  of that"
            rows.append(
                [name, each["library"], plus_minus(each["cost_pct"]), tenths(each["time_pct"]), ""]
            )
    return rows


def _order(shown: Sequence[FunctionCost]) -> str:
    """Says what put these functions in their order."""
    counts = Counter(each.get("ranked_by", ranking.BY_ESTIMATE) for each in shown)
    if len(counts) < 2:
        return "".join(f", ordered {_ORDERS[basis]}" for basis in counts)
    (first, count), (rest, _) = counts.items()
    return f", the first {count if count > 1 else 'one'} {_ORDERS[first]} and the others {_ORDERS[rest]}"


def _functions(document: Document, subtest: SubtestCost) -> Table:
    shown, others = subtest["functions"][: document["top"]], subtest["functions"][document["top"] :]
    rows = [
        [
            each["name"],
            place(each),
            plus_minus(each["cost_pct"]),
            tenths(each["time_pct"]),
            _classes(each),
        ]
        for each in shown
    ]
    if others:
        cost, time = (
            sum(each["cost_pct"]["estimate"] for each in others),
            sum(each["time_pct"] for each in others),
        )
        rows.append([f"{len(others)} more", "", tenths(cost), tenths(time), ""])
    for each in subtest["rest"]:
        rows.append(
            [REST[each["name"]], "", plus_minus(each["cost_pct"]), tenths(each["time_pct"]), ""]
        )
        if each["name"] == "runtime":
            rows += _runtime_rows(subtest)
    if rows:
        rows.append(["in all", "", plus_minus(subtest["cost_pct"]), "100.0", ""])
    header = ["function", "where", "cost, points", "time, %", "guards in its code"]
    if rows and (counted := subtest.get("by_tier")):
        rates = [
            sum((each.get("executed_per_1000") or {}).values()) for each in subtest["functions"]
        ]
        executed = list(
            map(per_1000, rates[: len(shown)] + ([sum(rates[len(shown) :])] if others else []))
        )
        executed += [""] * (len(rows) - len(executed) - 1)
        executed.append(per_1000(sum(each["executed_per_1000"] for each in counted)))
        for row, cell in zip(
            [header, *rows], ["guards/1,000 instructions", *executed], strict=True
        ):
            row.insert(-1, cell)
    return Table(
        f"{subtest['name']}: functions{_order(shown)}", header, rows, range(2, len(header) - 1)
    )


def _guarded_lines(document: Document, subtest: SubtestCost) -> Table:
    rows = [
        [
            each["name"],
            f"{line['file']}:{line['line']}",
            line["callee"] or "",
            line["class"],
            str(line["sites"]),
        ]
        for each in subtest["functions"][: document["top"]]
        for line in each.get("guarded_lines") or ()
    ]
    header = ["function", "line", "inlined from", "class", "sites"]
    return Table(f"{subtest['name']}: guards by line of source", header, rows, range(4, 5))


def _figure(interval: Bounds | None) -> str:
    return plus_minus(interval) if interval else _NOT_TRIED


def _views(each: Won) -> list[str]:
    if each["name"] == CONTROL:
        return [_figure(each["time_won_pct"])] * len(VIEWS)
    return [_figure(each["views"][view]) for view in VIEWS]


def _removed(each: Won) -> str:
    return "control (nothing)" if each["name"] == CONTROL else selected_guards(each["name"])


def _time_won(title: str, cost: Bounds | None, what_if: Sequence[Won]) -> Table:
    """The compiler's figure for all classes together is the cost itself."""
    shown = [each for each in what_if if each["view"] != FENCE]
    shown = [
        each
        for each in shown
        if any(each["views"].values()) or each["time_won_pct"] or each.get("compiler_won_pct")
    ]
    columns = {
        "removed": list(map(_removed, shown)),
        **{name: [_views(each)[at] for each in shown] for at, name in enumerate(VIEWS.values())},
        "never compiled in": [
            _figure(cost if each["name"] == "all" else each.get("compiler_won_pct"))
            for each in shown
        ],
    }
    if all(each["name"] == CONTROL for each in shown):
        return Table(title, [], [])
    if any(each.get("executed_per_1000") for each in shown):
        rates = [each.get("executed_per_1000") for each in shown]
        columns["guards/1,000 instructions"] = [
            "" if rate is None else per_1000(rate) for rate in rates
        ]
    rows = list(map(list, zip(*columns.values(), strict=True)))
    return Table(f"{title}: time won by removing guards, in points", list(columns), rows)


def _fences(title: str, cost: Bounds | None, what_if: Sequence[Won]) -> Table:
    rows = [
        [
            each["name"],
            plus_minus(cost),
            plus_minus(each.get("cost_with_fences_pct")),
            plus_minus(each["time_won_pct"]),
        ]
        for each in what_if
        if each["view"] == FENCE and each["time_won_pct"]
    ]
    header = ["replaced", "cost as it is", "cost with fences", "time won"]
    return Table(f"{title}: an lfence in place of each sequence, in percent", header, rows)


def _executed(title: str, whole: SubtestCost | Total) -> Table:
    rates = {
        (each["tier"], each["class"]): each["executed_per_1000"]
        for each in whole.get("by_tier") or ()
    }
    tiers, kinds = (list(dict.fromkeys(key[at] for key in rates)) for at in (0, 1))
    rows = [
        [_tier(tier), *(per_1000(rates.get((tier, kind), 0)) for kind in kinds)] for tier in tiers
    ]
    return Table(
        f"{title}: guards run per 1,000 instructions. These are counts, and not times",
        ["in", *kinds],
        rows,
    )


def sites(title: str, what_if: Sequence[WhatIf]) -> Table:
    rows = []
    for each in (each for each in what_if if each["cells"] and each["name"] != CONTROL):
        counts = [
            f"{count:,}"
            for count in (each["sites"], each["incomplete"], each["left_alone"], each["fences"])
        ]
        rows.append([each["name"], *counts, _figure(each["not_won_pct"]), str(each["cells"])])
    header = [
        "what-if",
        "sites patched",
        "of them only in part",
        "not patchable",
        "fences",
        "cost with them removed",
        "measurements",
    ]
    return Table(f"{title}: what was patched in one process", header, rows)


def _of_guards(title: str, whole: SubtestCost | Total) -> list[Table]:
    cost, what_if = whole["cost_pct"], whole["what_if"]
    return [
        _time_won(title, cost, what_if),
        _fences(title, cost, what_if),
        as_detail(_executed(title, whole)),
    ]


def subtest_tables(document: Document, subtest: SubtestCost) -> list[Table]:
    by_load = loads.table(subtest["name"], subtest["loads"], subtest["trace"], document["top"])
    found = [_functions(document, subtest), as_detail(_guarded_lines(document, subtest)), by_load]
    return [table for table in (*found, *_of_guards(subtest["name"], subtest)) if table.rows]


def total_tables(document: Document) -> list[Table]:
    """Returns those of the mean over all subtests, and one with a row for each subtest."""
    if not (total := document["total"]):
        return []
    names = [each["name"] for each in total["what_if"] if each["time_won_pct"]]
    rows = []
    wholes: list[tuple[str, SubtestCost | Total]] = [
        (each["name"], each) for each in document["subtests"]
    ]
    for name, whole in [*wholes, ("geometric mean", total)]:
        won = {each["name"]: _figure(each["time_won_pct"]) for each in whole["what_if"]}
        rows.append(
            [name, plus_minus(whole["cost_pct"]), *(won.get(each, _NOT_TRIED) for each in names)]
        )
    title = "Cost and time won by subtest, in percent" if names else "Cost by subtest, in percent"
    header = ["subtest", "cost", *(f"won: {name}" for name in names)]
    found = [*_of_guards("All subtests", total), Table(title, header, rows)]
    return [table for table in found if table.rows]


def subtest_remarks(document: Document, subtest: SubtestCost) -> list[str]:
    text = f"{subtest['name']}: {_counted(subtest['cells'], 'measurement')} and {subtest['samples']:,} profile samples"
    if subtest["unnamed_pct"] is not None:
        text += f"; {tenths(subtest['unnamed_pct'])}% of the time in JIT code is unnamed"
    if subtest["unread_pct"] is not None:
        text += (
            f"; {tenths(subtest['unread_pct'])}% of the time lay in code that was not read for patching; "
            f"timings repeated because the code changed: {subtest['dropped_stretches']}"
        )
    lacking: dict[str, list[str]] = {}
    for each in subtest["what_if"]:
        if each["unavailable"] and each["unavailable"] not in document["unavailable"].values():
            lacking.setdefault(each["unavailable"], []).append(each["name"])
    lines = [Detail(f"{text}.")]
    return [
        *lines,
        *(
            f"{subtest['name']}: no figure for {', '.join(names)}. {why}"
            for why, names in lacking.items()
        ),
    ]


def remarks(document: Document) -> list[str]:
    subtests = document["subtests"]
    lines = ["± is the 95% interval. A point is one percent of the time with the mitigations on."]
    if any(subtest.get("rough") for subtest in subtests):
        lines.append(ROUGH)
    if any(subtest["functions"] for subtest in subtests):
        lines.append(
            Detail(
                "A function that was inlined counts in its caller. Its inline caches count in it."
            )
        )
    if any(
        each["name"].startswith("wasm-function[")
        for subtest in subtests
        for each in subtest["functions"]
    ):
        lines.append(
            "A wasm function is known by its index. Where several modules ran, they share its row."
        )
    if any(subtest["trace"] for subtest in subtests):
        lines.append(loads.REMARK)
    if any(each["cells"] for subtest in subtests for each in subtest["what_if"]):
        lines.append(_REMOVAL)
        if not any(
            each.get("compiler_won_pct") for subtest in subtests for each in subtest["what_if"]
        ):
            lines.append(
                Detail(
                    "To measure that for each class, add --compiler. To try other designs, see --what-if."
                )
            )
    lines.append(core.sentence(document["core"]))
    lines += [
        f"{_LACKING.get(what, what)}: unavailable. {reason}"
        for what, reason in document["unavailable"].items()
    ]
    return [*lines, *document["notes"], *map(Caution, document["warnings"])]
