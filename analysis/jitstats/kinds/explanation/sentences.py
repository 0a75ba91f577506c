"""An explanation's title, verdicts, advice and remarks, for the terminal and the page alike."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from jitstats.kinds.common.titles import engine_title, selected_guards, work_title
from jitstats.kinds.costs.sentences import ROUGH
from jitstats.kinds.explanation import loads, names, ranking
from jitstats.kinds.explanation.document import (
    ExplanationDocument,
    FunctionCost,
    Saving,
    SubtestCost,
    SubtestOrTotal,
    TierRate,
)
from jitstats.kinds.explanation.record import CONTROL, FENCE
from jitstats.render.numbers import WHY_NO_INTERVAL, counted, plus_minus, tenths
from jitstats.render.sections import Caution, Detail
from jitstats.stats.estimator import Bounds
from jitstats.stats.intervals import lacks_bounds
from jitstats.store import core

#: The names of what can be unavailable, by their keys in the manifest.
_LACKING = {
    "names": "Function names",
    "samples": "Cost by function",
    "origins": "Callers of the runtime",
    "what_if": "What-if experiments",
    "trace": "The trace",
    "counts": "Executed guards",
}
_ALL_JIT = Detail(
    "all-jit means that every Spectre mitigation in the JIT is switched on, regardless of the "
    "engine's defaults. A guard is the few instructions that a mitigation adds after a check."
)
_UNITS = "± is the 95% interval. One point is 1% of the run time with the mitigations on."
_INLINING = Detail(
    "A function's time includes its inline caches and any functions that were inlined into it."
)
_WASM_FUNCTIONS = (
    "Wasm functions are identified by index, so functions from different modules can share a row."
)
_REMOVAL = (
    'Guards were patched out in two ways. "cmov only" removes the cmov, as if the CPU ran it for '
    'free. "whole sequence" also removes the instructions that prepare it. Patching frees no '
    "registers and does not shrink the code, so a compiler that never emits the guards can save "
    "more."
)
_MORE_OPTIONS = Detail(
    "To measure the saving when a class of guard is never emitted, add --compiler. "
    "To try other designs, use --what-if."
)
_NONE_STANDS_OUT = "No single function clearly costs more than the others."


class _Gain(NamedTuple):
    what_if: Saving
    points: Bounds


def subject(document: ExplanationDocument) -> str:
    """Returns the title of the report."""
    subtests = [subtest["name"] for subtest in document["subtests"]]
    work = work_title(document["workload"], subtests, document["partial"])
    engine = engine_title(document["arms"][1]["engine"])
    return f"Cost of {document['arm']} in {work} on {engine}{core.in_a_title(document['core'])}"


def _is_above_zero(interval: Bounds) -> bool:
    return interval["low"] is not None and interval["low"] > 0


def _largest_gain(what_ifs: Iterable[Saving]) -> _Gain | None:
    """Returns the removal that saves most, of those whose interval lies above zero."""
    gains = []
    for what_if in what_ifs:
        points = what_if["time_won_pct"] or what_if["compiler_won_pct"]
        if points and what_if["view"] != FENCE and _is_above_zero(points):
            gains.append(_Gain(what_if, points))
    return max(gains, key=lambda gain: gain.points["estimate"], default=None)


def _best_class_clause(what_ifs: Sequence[Saving]) -> str:
    """Names the class whose removal saves most, and its best tier, if any class surely saves."""
    of_classes = [what_if for what_if in what_ifs if what_if["class"] and not what_if["tier"]]
    best = _largest_gain(of_classes)
    if not best:
        return ""
    guard_class = best.what_if["class"]
    points = plus_minus(best.points)
    guards = names.guards(guard_class)
    clause = f". Removing the {guards} saves {points} points"
    of_class = [what_if for what_if in what_ifs if what_if["class"] == guard_class]
    best_tier = _largest_gain(what_if for what_if in of_class if what_if["tier"])
    if best_tier:
        clause += f", above all in {names.tier(best_tier.what_if['tier'] or '')}"
    if len([what_if for what_if in of_classes if what_if["time_won_pct"]]) > 1:
        clause += ". No other class of guard that was tried saves as much"
    return clause


def _most_executed_clause(rates: Sequence[TierRate], any_was_timed: bool) -> str:
    most = rates[0]
    share = most["executed_per_1000"] / sum(rate["executed_per_1000"] for rate in rates)
    which = f"{names.guards(most['class'])} in {names.tier(most['tier'])}"
    fact = f"{share:.0%} of the executed guards are {which}"
    if not any_was_timed:
        return f". {fact}"
    return f". No class of guard clearly accounts for this cost, but {fact}"


def _where_it_lies(work: SubtestOrTotal) -> str:
    """Returns the end of a verdict: what to work on, by time if that shows it, or else by count."""
    what_ifs: Sequence[Saving] = work["what_if"]
    if clause := _best_class_clause(what_ifs):
        return clause
    removals = [what_if for what_if in what_ifs if what_if["name"] != CONTROL]
    best = _largest_gain(removals)
    if best:
        removed = selected_guards(best.what_if["name"])
        return f". Removing {removed} saves {plus_minus(best.points)} points"
    if work["by_tier"]:
        any_was_timed = any(what_if["time_won_pct"] for what_if in removals)
        return _most_executed_clause(work["by_tier"], any_was_timed)
    return ""


def verdict(document: ExplanationDocument, subtest: SubtestCost) -> str:
    name = subtest["name"] + core.in_a_title(document["core"])
    cost = f"{plus_minus(subtest['cost_pct'])}%{_where_it_lies(subtest)}"
    if subtest["rough"]:
        cost = f"roughly {cost}. Too few rounds ran for a reliable result"
    return f"{name}: {document['arm']} costs {cost}."


def total_verdict(document: ExplanationDocument) -> str | None:
    total = document["total"]
    if not total:
        return None
    work = f"{len(document['subtests'])} subtests{core.in_a_title(document['core'])}"
    cost = f"{plus_minus(total['cost_pct'])}%{_where_it_lies(total)}"
    return f"Over {work}, {document['arm']} costs {cost}."


def introduction(document: ExplanationDocument) -> list[str]:
    """Says what was measured, and whether removing guards explains all of its cost.

    It is for a reader who was only sent the page.
    """
    lines: list[str] = []
    if document["arm"] == "all-jit":
        lines.append(_ALL_JIT)
    if document["total"]:
        return lines
    for subtest in document["subtests"]:
        for what_if in subtest["what_if"]:
            left = what_if["not_won_pct"]
            if what_if["name"] == "all" and left and _is_above_zero(left):
                lines.append(
                    f"With all guards removed, the code is still {plus_minus(left)} points slower "
                    "than with no mitigations. To see which mitigation causes that, add --compiler."
                )
    return lines


def executed_rate(function: FunctionCost) -> float:
    """Returns a function's guards of all classes, per 1,000 instructions of its subtest."""
    return sum((function["executed_per_1000"] or {}).values())


def advice(subtest: SubtestCost) -> list[str]:
    """Says whether one function is worth the work, or the cost is spread over many."""
    if not subtest["functions"]:
        return []
    top = subtest["functions"][0]
    named = f"{top['name']} ({names.place(top)})"
    saved = ""
    for what_if in subtest["what_if"]:
        if what_if["name"] == f"function:{top['name']}" and what_if["cells"]:
            saved += f" Removing its guards saves {plus_minus(what_if['time_won_pct'])} points."
    if top["ranked_by"] == ranking.BY_COST:
        return [f"Start with {named}, which costs {plus_minus(top['cost_pct'])} points.{saved}"]
    if not executed_rate(top):
        return [_NONE_STANDS_OUT]
    of_all = sum(rate["executed_per_1000"] for rate in subtest["by_tier"] or [])
    share = executed_rate(top) / of_all
    return [f"{_NONE_STANDS_OUT} {named} executes the most guards ({share:.0%}).{saved}"]


def _extent(subtest: SubtestCost) -> str:
    """Says how much was measured, and how much of that could not be named or patched."""
    cells = counted(subtest["cells"], "measurement")
    clauses = [f"{cells} and {subtest['samples']:,} profile samples"]
    if subtest["unnamed_pct"] is not None:
        clauses.append(f"{tenths(subtest['unnamed_pct'])}% of the time in JIT code is unnamed")
    if subtest["unread_pct"] is not None:
        unread = tenths(subtest["unread_pct"])
        clauses.append(f"{unread}% of the time was in code that could not be patched")
        clauses.append(f"timings repeated after recompilation: {subtest['dropped_stretches']}")
    return f"{subtest['name']}: {'; '.join(clauses)}."


def subtest_remarks(document: ExplanationDocument, subtest: SubtestCost) -> list[str]:
    said_for_all = document["unavailable"].values()
    by_reason: dict[str, list[str]] = {}
    for what_if in subtest["what_if"]:
        reason = what_if["unavailable"]
        if reason and reason not in said_for_all:
            by_reason.setdefault(reason, []).append(what_if["name"])
    lines: list[str] = [Detail(_extent(subtest))]
    for reason, lacking in by_reason.items():
        listed = ", ".join(f'"{name}"' for name in lacking)
        what_ifs = "what-if" if len(lacking) == 1 else "what-ifs"
        lines.append(f"{subtest['name']} has no figure for the {what_ifs} {listed}. {reason}")
    return lines


def remarks(document: ExplanationDocument) -> list[str]:
    subtests = document["subtests"]
    functions = [function for subtest in subtests for function in subtest["functions"]]
    what_ifs = [what_if for subtest in subtests for what_if in subtest["what_if"]]
    lines = [_UNITS]
    if any(subtest["rough"] for subtest in subtests):
        lines.append(ROUGH)
    figures = [subtest["cost_pct"] for subtest in subtests]
    if lacks_bounds([*figures, *(what_if["time_won_pct"] for what_if in what_ifs)]):
        lines.append(WHY_NO_INTERVAL)
    if functions:
        lines.append(_INLINING)
    if any(function["name"].startswith("wasm-function[") for function in functions):
        lines.append(_WASM_FUNCTIONS)
    if any(subtest["trace"] for subtest in subtests):
        lines.append(loads.REMARK)
    if any(what_if["cells"] for what_if in what_ifs if what_if["name"] != CONTROL):
        lines.append(_REMOVAL)
        if not any(what_if["compiler_won_pct"] for what_if in what_ifs):
            lines.append(_MORE_OPTIONS)
    lines.append(core.sentence(document["core"]))
    for key, reason in document["unavailable"].items():
        lines.append(f"{_LACKING.get(key, key)}: unavailable. {reason}")
    return [*lines, *document["notes"], *map(Caution, document["warnings"])]
