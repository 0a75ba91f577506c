"""How the guards in a workload's machine code changed from one build to another."""

from jitstats.kinds.common.document import Summary
from jitstats.render.numbers import rounded
from jitstats.render.sections import Table, as_detail
from jitstats.store.format import CodeChange, Executed


def code_change(summary: Summary) -> CodeChange | None:
    stored = summary["change"]["code"]
    return CodeChange.model_validate(stored) if stored else None


def _side_by_side(before: dict[str, int], after: dict[str, int]) -> list[tuple[str, int, int]]:
    """Returns each class of guard with its count in both builds."""
    return [(name, before.get(name, 0), after.get(name, 0)) for name in before | after]


def moved_counts(before: dict[str, int], after: dict[str, int]) -> str:
    """Names the classes whose counts differ, such as "index guards 12 → 9"."""
    counts = sorted(_side_by_side(before, after))
    moved = [f"{name} guards {old:,} → {new:,}" for name, old, new in counts if old != new]
    return ", ".join(moved)


def _by_class(code: CodeChange) -> Table:
    counts = sorted(_side_by_side(code.before or {}, code.after or {}))
    rows = [[name, f"{old:,}", f"{new:,}", f"{new - old:+,}"] for name, old, new in counts]
    title = f"Guards of {code.arm} in the {code.compared} functions that both builds optimised"
    return Table(title, ["class", "before", "after", "change"], rows)


def _by_function(code: CodeChange) -> Table:
    rows = []
    for function in code.functions:
        place = f"{function.file}:{function.line}"
        rows.append([function.name, place, moved_counts(function.before, function.after)])
    header = ["function", "location", "guards before → after"]
    return Table("Functions whose guards changed most", header, rows, range(0))


def _executed(code: CodeChange) -> Table:
    before = code.executed_before or {}
    after = code.executed_after or {}
    nothing = Executed(instructions=0)
    rows = []
    for tier in sorted(before | after, key=lambda name: name == "all"):
        earlier = before.get(tier, nothing)
        later = after.get(tier, nothing)
        counts = [("instructions", earlier.instructions, later.instructions)]
        counts += _side_by_side(earlier.classes, later.classes)
        for name, old, new in counts:
            if old or new:
                share = 100 * (new - old) / before["all"].instructions
                rows.append([tier, name, f"{old:,}", f"{new:,}", f"{rounded(share, 2):+.2f}"])
    title = f"Instructions and guards that {code.arm} executed for equal work (counts, not times)"
    header = ["tier", "counted", "before", "after", "change, % of all instructions"]
    return Table(title, header, rows, range(2, 5))


def code_tables(summary: Summary) -> list[Table]:
    """Returns the tables of the change in the code, if that was compared."""
    code = code_change(summary)
    if not code:
        return []
    return [_executed(code), as_detail(_by_class(code)), as_detail(_by_function(code))]
