"""A change as rows of plain text. A summary that has none gives none."""

from jitstats.kinds.change import sentences
from jitstats.kinds.common.titles import build_name, subject
from jitstats.kinds.guards import tables as _guard_tables
from jitstats.kinds.guards.summary import GuardedSummary
from jitstats.render.numbers import plus_minus, signed
from jitstats.render.sections import Caution, Table, as_detail
from jitstats.store.format import CodeChange, Executed


def costs(summary: GuardedSummary) -> Table:
    header, rows = ["arm", "loss before, %", "loss after, %", "change, points (95% interval)"], []
    with_process = any(each.get("process_change_pct") for each in summary["cost_change"])
    for each in summary["cost_change"]:
        row = [
            each["arm"],
            plus_minus(each["before"]),
            plus_minus(each["after"]),
            signed(each["change_pct"]),
        ]
        rows.append([*row, signed(each.get("process_change_pct"))] if with_process else row)
    title = f"{'ROUGH change' if summary['rough'] else 'Change'} in cost: {subject(summary)}"
    return Table(title, [*header, "with all threads"] if with_process else header, rows)


def _by_subtest(summary: GuardedSummary) -> Table:
    changes, names = summary["cost_change"], summary["workload"]["subtests"]
    rows = [[name, *(plus_minus(each["subtests"][name]) for each in changes)] for name in names]
    title = (
        "Change in cost by subtest, points (± is the 95% interval; not corrected for their number)"
    )
    return Table(
        title,
        ["subtest", *(each["arm"] for each in changes)],
        rows if changes and names[1:] else [],
    )


def _moved(before: dict[str, int], after: dict[str, int]) -> str:
    counts = {kind: (before.get(kind, 0), after.get(kind, 0)) for kind in sorted(before | after)}
    return ", ".join(
        f"{kind} {old:,} → {new:,}" for kind, (old, new) in counts.items() if old != new
    )


def _code(summary: GuardedSummary) -> CodeChange | None:
    return CodeChange.model_validate(found) if (found := summary["change"]["code"]) else None


def _code_tables(code: CodeChange) -> list[Table]:
    before, after = code.before or {}, code.after or {}
    counts = {kind: (before.get(kind, 0), after.get(kind, 0)) for kind in sorted(before | after)}
    classes = [
        [kind, f"{old:,}", f"{new:,}", f"{new - old:+,}"] for kind, (old, new) in counts.items()
    ]
    functions = [
        [each.name, f"{each.file}:{each.line}", _moved(each.before, each.after)]
        for each in code.functions
    ]
    title = f"Guards of {code.arm} in the {code.compared} functions that both builds optimised"
    return [
        Table(title, ["class", "before", "after", "change"], classes),
        Table(
            "The functions where they changed most",
            ["function", "at", "guards"],
            functions,
            range(0),
        ),
    ]


def code_sentence(summary: GuardedSummary) -> list[str]:
    if not (code := _code(summary)):
        return []
    if code.unavailable:
        return [f"The change in the code is unavailable: {code.unavailable}"]
    moved = _moved(code.before or {}, code.after or {}) or "no count changed"
    most = "".join(
        f"; most in {each.name} ({each.file}:{each.line})" for each in code.functions[:1]
    )
    functions = "function" if code.compared == 1 else "functions"
    return [
        f"Guards of {code.arm} in {code.compared} optimised {functions}, without inline caches: {moved}{most}."
    ]


def answers(summary: GuardedSummary) -> list[str]:
    answer, speed = sentences.answer(summary), sentences.speed(summary)
    return [answer] if speed in answer else [answer, speed]


def guards_sentence(summary: GuardedSummary) -> list[str]:
    """The verdict itself names what was lost."""
    if not (guards := summary.get("guards")):
        return ["The guards were not compared."]
    return [] if _guard_tables.alarm(guards) else [_guard_tables.answer(guards)]


def _executed(code: CodeChange) -> Table:
    before, after, rows = code.executed_before or {}, code.executed_after or {}, []
    for tier in sorted(before | after, key=lambda name: name == "all"):
        old, new = (side.get(tier, Executed(instructions=0)) for side in (before, after))
        counts = {"instructions": (old.instructions, new.instructions)}
        counts |= {
            kind: (old.classes.get(kind, 0), new.classes.get(kind, 0))
            for kind in old.classes | new.classes
        }
        for name, (earlier, later) in counts.items():
            if earlier or later:
                share = 100 * (later - earlier) / before["all"].instructions
                rows.append(
                    [tier, name, f"{earlier:,}", f"{later:,}", f"{round(share, 2) + 0.0:+.2f}"]
                )
    title = f"Executed by {code.arm} for equal work. This is a count, and not a cost"
    return Table(
        title,
        ["tier", "counted", "before", "after", "change, % of all instructions"],
        rows,
        range(2, 5),
    )


def tables(summary: GuardedSummary) -> list[Table]:
    if "change" not in summary:
        return []
    found, guards = [costs(summary), as_detail(_by_subtest(summary))], summary.get("guards")
    if guards:
        found.insert(0 if guards["lost"] else 1, _guard_tables.differences(guards))
    if code := _code(summary):
        found += [_executed(code), *map(as_detail, _code_tables(code))]
    return [table for table in found if table.rows]


def remarks(summary: GuardedSummary) -> list[str]:
    if not (change := summary.get("change")):
        return []
    how = "Both were measured at the same moments."
    if change["stored"]:
        how = f"Before is {change['stored']}: the interval allows for the usual drift of a shared host since then."
    names = f"Before: {build_name(change['before'])}. After: {build_name(change['after'])}."
    guards = summary.get("guards")
    cautions = map(Caution, [*change["unsound"], *(guards["warnings"] if guards else ())])
    of_code = [*guards_sentence(summary), *code_sentence(summary)]
    return [f"{names} {how}", *of_code, *cautions, *answers(summary)]
