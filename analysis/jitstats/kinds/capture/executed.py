"""A capture's exact counts and its trace, as rows of plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

from jitstats.kinds.common.titles import source_place
from jitstats.render.numbers import tenths
from jitstats.render.sections import Caution, Detail, Table
from jitstats.warnings import captures

_Document = Mapping[str, Any]
_FUNCTIONS = 10


def _rate(count: int, instructions: int) -> str:
    rate = 1000 * count / instructions
    return "0" if not count else f"{rate:.2f}" if rate >= 0.005 else "<0.01"


def _rates(title: str, by: str, parts: Mapping[str, _Document], classes: Sequence[str]) -> Table:
    rows = []
    for name, part in parts.items():
        own = part["counts"]
        counts = [*map(own["classes"].get, classes), sum(own["classes"].values())]
        counts += [own["cmov_load"], own["cmov_load_adjacent"], own["lfence"]]
        rows.append(
            [
                name,
                f"{part['instructions']:,}",
                *(_rate(count, part["instructions"]) for count in counts),
            ]
        )
    header = [
        by,
        "instructions",
        *classes,
        "sum",
        "of that, then a load",
        "a load at once",
        "lfence",
    ]
    return Table(
        f"{title}: executions per 1,000 instructions, counted exactly, by {by}", header, rows
    )


def _functions(title: str, exact: _Document, classes: Sequence[str]) -> Table:
    most = sorted(exact["functions"], key=lambda each: -sum(each["classes"].values()))[:_FUNCTIONS]
    rows = []
    for each in (each for each in most if each["classes"]):
        share = tenths(100 * each["instructions"] / exact["instructions"])
        counts = [each["cmov_load"], *(each["classes"].get(kind, 0) for kind in classes)]
        place = source_place(each["file"], each["line"], each.get("column", 0))
        rows.append([each["name"], place, share, *(f"{count:,}" for count in counts)])
    header = ["function", "where", "instructions, %", "then a load", *classes]
    return Table(
        f"{title}: the functions that execute the most sequences",
        header,
        rows,
        range(2, len(header)),
    )


def _pairs(title: str, parts: Mapping[str, _Document], classes: Sequence[str]) -> Table:
    """Unlike the table of all executions, its classes add up to the headline."""
    rows = []
    for name, part in parts.items():
        if by_class := part.get("cmov_load_by_class"):
            counts = [*(by_class.get(kind, 0) for kind in classes), part["counts"]["cmov_load"]]
            rows.append([name, *(_rate(count, part["instructions"]) for count in counts)])
    return Table(
        f"{title}: cmov, then a dependent load, per 1,000 instructions",
        ["subtest", *classes, "sum"],
        rows,
    )


def tables(title: str, capture: _Document, classes: Sequence[str]) -> list[Table]:
    exact = capture["exact"]
    by_subtest = {name: part["exact"] for name, part in capture["by_subtest"].items()}
    if len(by_subtest) > 1:
        by_subtest["all"] = exact
    return [
        _pairs(title, by_subtest, classes),
        _rates(title, "subtest", by_subtest, classes),
        _rates(title, "tier", exact["by_tier"], classes),
        _functions(title, exact, classes),
    ]


def remarks(exact: _Document) -> list[str]:
    counted = Detail(
        f"  Valgrind counted all {exact['instructions']:,} instructions of {sum(exact['iterations']):,} warm "
        f"iterations; {exact['native_instructions'] / exact['instructions']:.0%} of them were the engine's own C++."
    )
    if (same := exact["same_tier_pct"]) is None:
        return [counted, Caution(captures.TIERS_UNCHECKED())]
    return [
        counted,
        Detail(
            f"  At least {int(10 * same) / 10}% ran in the tier that they have in a native run."
        ),
    ]


def trace_remarks(trace: _Document | None) -> list[str]:
    if not trace:
        return []
    lines = [
        f"Trace of {trace['arm']}: {trace['file']}, {trace['instructions']:,} instructions in {trace['bytes']:,} "
        f"bytes, for ChampSim. {trace['map']} says what lies at its addresses."
    ]
    if differences := trace.get("differences"):
        lines.append(Caution(captures.UNLIKE_TRACE(differences="; ".join(differences))))
    return lines
