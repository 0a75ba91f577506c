"""The tables and sentences of a study in guests."""

import math
from collections.abc import Mapping

from jitstats.kinds.common.document import ArmSummary, EmulatedCounts, Summary
from jitstats.kinds.common.emulation import NO_TIMES
from jitstats.kinds.common.titles import unverified_label
from jitstats.render.numbers import UNAVAILABLE
from jitstats.render.sections import Table

#: These facts of a guest are shown even where every arm has the same.
_ALWAYS_SHOWN = ("kernel", "boot_line")


def is_emulated(summary: Summary) -> bool:
    return summary.get("accelerator") == "emulated"


def _instructions(counts: EmulatedCounts, operation: str) -> float | None:
    return (counts["instructions"] or {}).get(operation)


def _with_spread(figure: str, operation: str, *behind_it: EmulatedCounts) -> str:
    spreads = [counts["instructions_spread"].get(operation, 0) for counts in behind_it]
    spread = math.ceil(sum(spreads))
    return f"{figure} ±{spread:,}" if spread else figure


def _count(counts: EmulatedCounts, operation: str) -> str:
    instructions = _instructions(counts, operation)
    if instructions is None:
        return UNAVAILABLE
    return _with_spread(f"{instructions:,.0f}", operation, counts)


def _difference(before: EmulatedCounts, after: EmulatedCounts, operation: str) -> str:
    earlier = _instructions(before, operation)
    later = _instructions(after, operation)
    if earlier is None or later is None:
        return UNAVAILABLE
    return _with_spread(f"{round(later - earlier):+,}", operation, after, before)


def _operations(by_arm: Mapping[str, EmulatedCounts]) -> list[str]:
    names: list[str] = []
    for counts in by_arm.values():
        names.extend(counts["instructions"] or {})
    return list(dict.fromkeys(names))


def counts_table(by_arm: Mapping[str, EmulatedCounts]) -> Table:
    """Returns the instructions of each operation in each arm."""
    rows = []
    for operation in _operations(by_arm):
        rows.append([operation, *(_count(counts, operation) for counts in by_arm.values())])
    title = "Instructions per operation, counted by the emulator (± is the variation between runs)"
    return Table(title, ["operation", *by_arm], rows)


def _by_name(summary: Summary) -> dict[str, ArmSummary]:
    return {arm["name"]: arm for arm in summary["arms"]}


def _steps_table(summary: Summary) -> Table:
    arms = _by_name(summary)
    sources = {name: arm["step_from"] for name, arm in arms.items() if arm["step_from"]}
    rows = []
    for operation in _operations(arms):
        added = [_difference(arms[old], arms[new], operation) for new, old in sources.items()]
        if added:
            rows.append([operation, *added])
    all_add_to_baseline = set(sources.values()) == {summary["baseline"]}
    source = summary["baseline"] if all_add_to_baseline else "the previous arm"
    return Table(f"Instructions that each arm adds to {source}", ["operation", *sources], rows)


def _facts(arm: ArmSummary | None) -> dict[str, str]:
    """Returns what an arm's guests showed from inside, if they were verified."""
    if not arm or not arm["verified"]:
        return {}
    observed = arm["observed"]
    facts = {key: str(observed[key]) for key in _ALWAYS_SHOWN if key in observed}
    files = observed.get("vulnerabilities")
    if isinstance(files, dict):
        facts |= {name: str(value) for name, value in files.items()}
    if facts:
        facts["mitigations"] = ", ".join(arm["mitigations"]) or "none"
    return facts


def _changed_facts(arm: ArmSummary, earlier: ArmSummary | None) -> dict[str, str]:
    before = _facts(earlier)
    return {key: value for key, value in _facts(arm).items() if value != before.get(key)}


def states(summary: Summary) -> Table:
    """Returns the facts that each arm's step changes, and their values in the baseline."""
    arms = _by_name(summary)
    changes = {}
    shown = set(_ALWAYS_SHOWN)
    for name, arm in arms.items():
        changes[name] = _changed_facts(arm, arms.get(arm["step_from"] or ""))
        if name != summary["baseline"]:
            shown.update(changes[name])
    rows = []
    for name, facts in changes.items():
        if not arms[name]["verified"]:
            rows.append([name, "NOT verified", "", ""])
            continue
        lines = [[key, value] for key, value in facts.items() if key in shown]
        first, *others = lines or [["", "same as the previous arm"]]
        rows.append([name, "verified", *first])
        rows += [["", "", *line] for line in others]
    header = ["arm", "status", "setting", "value"]
    return Table("State observed inside each arm's guests", header, rows, range(0))


def emulated(summary: Summary) -> list[Table]:
    """Returns the tables of emulated guests, which stand in place of those of costs."""
    return [states(summary), counts_table(_by_name(summary)), _steps_table(summary)]


def remarks(summary: Summary) -> list[str]:
    """Returns the remarks on emulated guests, in place of those on intervals and scores."""
    lines = [NO_TIMES]
    for arm in summary["arms"]:
        lines += [f"{arm['name']}: {note}" for note in arm["notes"]]
    return lines


def answer(summary: Summary) -> str:
    """Gives the count of the first operation, in place of a cost."""
    if not summary["rounds"]:
        return "No round finished."
    arms = _by_name(summary)
    operations = _operations(arms)
    if label := unverified_label(summary["arms"]):
        return f"The workload finished in every arm. {label} {NO_TIMES}"
    if not operations:
        return f"The workload finished in every arm, and every arm was verified. {NO_TIMES}"
    operation = operations[0]
    baseline = summary["baseline"]
    counts = f"{operation} takes {_count(arms[baseline], operation)} instructions under {baseline}"
    if len(arms) > 1:
        last = summary["arms"][-1]
        counts += f", and {_count(last, operation)} under {last['name']}"
    return f"{counts}. {NO_TIMES}"
