"""A study in guests as rows of plain text. Each table is a title, a header, rows, and its numeric columns."""

import math
from collections.abc import Mapping

from jitstats.kinds.common.document import ArmSummary, Counts, Summary
from jitstats.kinds.common.emulation import NO_TIMES

_Table = tuple[str, list[str], list[list[str]], range]
_NUMBERS = range(1, 1000)


def _shown(counts: Counts, name: str, before: Counts | None = None) -> str:
    """That count, or what it adds to the one before."""
    both = [counts, *filter(None, [before])]
    values = [(each["instructions"] or {}).get(name) for each in both]
    if len(known := [value for value in values if value is not None]) < len(both):
        return "unavailable"
    spread = math.ceil(sum(each["instructions_spread"].get(name, 0) for each in both))
    return (
        f"{round(known[0] - known[1]):+,}" if before else f"{known[0]:,.0f}"
    ) + f" ±{spread:,}" * bool(spread)


def _names(counts: Mapping[str, Counts]) -> list[str]:
    return list(
        dict.fromkeys(name for each in counts.values() for name in each["instructions"] or ())
    )


def counted(counts: Mapping[str, Counts]) -> _Table:
    rows = [[name, *(_shown(each, name) for each in counts.values())] for name in _names(counts)]
    title = "Instructions for one operation, counted by the emulator (± is how far the runs differ, where they do)"
    return title, ["operation", *counts], rows, _NUMBERS


def _by_name(summary: Summary) -> dict[str, ArmSummary]:
    return {arm["name"]: arm for arm in summary["arms"]}


def _added(summary: Summary) -> _Table:
    counts, steps = _by_name(summary), {arm["name"]: arm["step_from"] for arm in summary["arms"]}
    pairs = [(counts[name], counts[source]) for name, source in steps.items() if source]
    rows = [
        [name, *(_shown(own, name, before) for own, before in pairs)]
        for name in _names(counts)
        if pairs
    ]
    source = (
        summary["baseline"]
        if set(steps.values()) == {None, summary["baseline"]}
        else "the step before it"
    )
    header = ["operation", *(name for name, step in steps.items() if step)]
    return f"Instructions that each arm adds to {source}", header, rows, _NUMBERS


def _facts(arm: ArmSummary | None) -> dict[str, str]:
    observed = arm["observed"] if arm and arm["verified"] else {}
    files = found if isinstance(found := observed.get("vulnerabilities"), dict) else {}
    own = {key: observed[key] for key in ("kernel", "boot_line") if key in observed} | files
    return {key: str(value) for key, value in own.items()} | (
        {"mitigations": ", ".join(arm["mitigations"]) or "none"} if arm and own else {}
    )


def states(summary: Summary) -> _Table:
    """Of the baseline, whatever another arm changes. Of each other arm, what its step changes."""
    arms = _by_name(summary)
    changes = {
        name: {key: value for key, value in _facts(arm).items() if value != before.get(key)}
        for name, arm in arms.items()
        for before in [_facts(arms.get(arm["step_from"] or ""))]
    }
    first = changes[summary["baseline"]]
    varied = {
        "kernel",
        "boot_line",
        *(key for own in changes.values() if own is not first for key in own),
    }
    rows = []
    for name, own in changes.items():
        lines = [[key, value] for key, value in own.items() if key in varied] or [["", "as before"]]
        seen = "verified" if arms[name]["verified"] else "NOT verified"
        rows += [[name, seen, *lines[0]] if arms[name]["verified"] else [name, seen, "", ""]]
        rows += [["", "", *line] for line in lines[1:]]
    return (
        "What each arm's guests showed from inside",
        ["arm", "launches", "fact", "value"],
        rows,
        range(0),
    )


def emulated(summary: Summary) -> list[_Table]:
    return [states(summary), counted(_by_name(summary)), _added(summary)]


def remarks(summary: Summary) -> list[str]:
    """In place of those on intervals and scores."""
    return [
        NO_TIMES,
        *(f"{arm['name']}: {note}" for arm in summary["arms"] for note in arm["notes"]),
    ]


def answer(summary: Summary) -> str:
    """In place of a cost."""
    counts, last = _by_name(summary), summary["arms"][-1]["name"]
    if not summary["rounds"]:
        return "No round was finished."
    if not (names := _names(counts)):
        return f"The work ran to its end in every arm, and each was verified. {NO_TIMES}"
    first = counts[summary["baseline"]]
    other = f", and {_shown(counts[last], names[0])} under {last}" * (len(counts) > 1)
    return f"{names[0]} takes {_shown(first, names[0])} instructions under {summary['baseline']}{other}. {NO_TIMES}"
