"""A capture's exact counts, as tables."""

from collections.abc import Mapping, Sequence

from jitasm.capture.documents import Exact, ExactFunction, ExactRates
from jitstats.kinds.capture.document import ArmOrFile, barrier, label
from jitstats.kinds.common.titles import source_place
from jitstats.render.numbers import tenths
from jitstats.render.sections import Table

_SHOWN_FUNCTIONS = 10
#: A smaller rate would be rounded to 0.00.
_SMALLEST_RATE = 0.005


def rate_text(per_1000: float) -> str:
    """Writes an exact rate so that only what never ran reads as 0."""
    if not per_1000:
        return "0"
    if per_1000 < _SMALLEST_RATE:
        return "<0.01"
    return f"{per_1000:.2f}"


def _rate_cells(counts: Sequence[int], instructions: int) -> list[str]:
    return [rate_text(1000 * count / instructions) for count in counts]


def _rates(
    capture: ArmOrFile, by: str, parts: Mapping[str, ExactRates], classes: Sequence[str]
) -> Table:
    rows = []
    for name, part in parts.items():
        counts = part["counts"]
        shown = [counts["classes"][guard_class] for guard_class in classes]
        shown.append(sum(counts["classes"].values()))
        shown += [counts["cmov_load"], counts["cmov_load_adjacent"], counts[barrier(capture)]]
        rows.append([name, f"{part['instructions']:,}", *_rate_cells(shown, part["instructions"])])
    header = [by, "instructions", *classes, "total", "cmov+load", "adjacent load", barrier(capture)]
    title = f"{label(capture)}: executions per 1,000 instructions, by {by} (exact counts)"
    return Table(title, header, rows)


def _executed_sequences(function: ExactFunction) -> int:
    return sum(function["classes"].values())


def _functions(title: str, exact: Exact, classes: Sequence[str]) -> Table:
    functions = sorted(exact["functions"], key=_executed_sequences, reverse=True)
    rows = []
    for function in functions[:_SHOWN_FUNCTIONS]:
        if not function["classes"]:
            continue
        place = source_place(function["file"], function["line"], function["column"])
        share = tenths(100 * function["instructions"] / exact["instructions"])
        counts = [function["cmov_load"]]
        counts += [function["classes"].get(guard_class, 0) for guard_class in classes]
        rows.append([function["name"], place, share, *(f"{count:,}" for count in counts)])
    header = ["function", "location", "instructions, %", "cmov+load", *classes]
    title = f"{title}: functions that execute the most guards and other cmovs"
    return Table(title, header, rows, range(2, len(header)))


def _pairs(title: str, parts: Mapping[str, ExactRates], classes: Sequence[str]) -> Table:
    """Returns the cmovs that feed a load. Only this table's classes add up to the headline."""
    rows = []
    for name, part in parts.items():
        by_class = part["cmov_load_by_class"]
        if not by_class:
            continue
        counts = [by_class.get(guard_class, 0) for guard_class in classes]
        counts.append(part["counts"]["cmov_load"])
        rows.append([name, *_rate_cells(counts, part["instructions"])])
    title = f"{title}: executed cmov+load pairs per 1,000 instructions, by class"
    return Table(title, ["subtest", *classes, "total"], rows)


def tables(capture: ArmOrFile, exact: Exact, classes: Sequence[str]) -> list[Table]:
    """Returns the tables of one capture's exact counts, the most important first."""
    title = label(capture)
    subtests = capture["by_subtest"]
    by_subtest = {name: part["exact"] for name, part in subtests.items() if part["exact"]}
    if len(by_subtest) > 1:
        by_subtest["all"] = exact
    return [
        _pairs(title, by_subtest, classes),
        _rates(capture, "subtest", by_subtest, classes),
        _rates(capture, "tier", exact["by_tier"], classes),
        _functions(title, exact, classes),
    ]
