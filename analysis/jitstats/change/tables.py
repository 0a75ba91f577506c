"""A change as rows of plain text. A summary that has none gives none."""

from jitstats.change import verdict
from jitstats.documents import Caution, Summary
from jitstats.format import CodeChange
from jitstats.tables import Table, plus_minus, subject

__all__ = ["code_sentence", "costs", "remarks", "tables"]


def costs(summary: Summary) -> Table:
    header, rows = ["arm", "loss before, %", "loss after, %", "change, points (95% interval)"], []
    with_process = any(each.get("process_change_pct") for each in summary["cost_change"])
    for each in summary["cost_change"]:
        row = [each["arm"], plus_minus(each["before"]), plus_minus(each["after"]), verdict.signed(each["change_pct"])]
        rows.append([*row, verdict.signed(each.get("process_change_pct"))] if with_process else row)
    title = f"{'ROUGH change' if summary['rough'] else 'Change'} in cost: {subject(summary)}"
    return Table(title, [*header, "whole process"] if with_process else header, rows)


def _by_subtest(summary: Summary) -> Table:
    changes, names = summary["cost_change"], summary["workload"]["subtests"]
    rows = [[name, *(plus_minus(each["subtests"][name]) for each in changes)] for name in names]
    title = "Change in cost by subtest, points (± is the 95% interval; not corrected for their number)"
    return Table(title, ["subtest", *(each["arm"] for each in changes)], rows if changes and names[1:] else [])


def _moved(before: dict[str, int], after: dict[str, int]) -> str:
    counts = {kind: (before.get(kind, 0), after.get(kind, 0)) for kind in sorted(before | after)}
    return ", ".join(f"{kind} {old:,} → {new:,}" for kind, (old, new) in counts.items() if old != new)


def _code(summary: Summary) -> CodeChange | None:
    return CodeChange.model_validate(found) if (found := summary["change"]["code"]) else None


def _code_tables(code: CodeChange) -> list[Table]:
    before, after = code.before or {}, code.after or {}
    counts = {kind: (before.get(kind, 0), after.get(kind, 0)) for kind in sorted(before | after)}
    classes = [[kind, f"{old:,}", f"{new:,}", f"{new - old:+,}"] for kind, (old, new) in counts.items()]
    functions = [[each.name, f"{each.file}:{each.line}", _moved(each.before, each.after)] for each in code.functions]
    title = f"Sequences of {code.arm} in the {code.compared} functions that both builds optimised"
    return [
        Table(title, ["class", "before", "after", "change"], classes),
        Table("The functions where they changed most", ["function", "at", "sequences"], functions, range(0)),
    ]


def code_sentence(summary: Summary) -> list[str]:
    if not (code := _code(summary)):
        return []
    if code.unavailable:
        return [f"The change in the code is unavailable: {code.unavailable}"]
    moved = _moved(code.before or {}, code.after or {}) or "no count changed"
    most = "".join(f"; most in {each.name} ({each.file}:{each.line})" for each in code.functions[:1])
    functions = "function" if code.compared == 1 else "functions"
    return [f"Sequences of {code.arm} in {code.compared} optimised {functions}: {moved}{most}."]


def tables(summary: Summary) -> list[Table]:
    if "change" not in summary:
        return []
    code = _code(summary)
    return [each for each in (costs(summary), _by_subtest(summary), *(_code_tables(code) if code else ())) if each.rows]


def remarks(summary: Summary) -> list[str]:
    if not (change := summary.get("change")):
        return []
    how = "Both ran in the same cells."
    if change["stored"]:
        how = f"Before is {change['stored']}: whatever drifted since then is in the change, and not in its interval."
    names = f"Before: {verdict.build_name(change['before'])}. After: {verdict.build_name(change['after'])}."
    answers = dict.fromkeys([verdict.answer(summary), verdict.speed(summary)])
    cautions = map(Caution, change["unsound"])
    return [f"{names} {how}", *code_sentence(summary), *cautions, *answers, *verdict.gate_lines(summary)]
