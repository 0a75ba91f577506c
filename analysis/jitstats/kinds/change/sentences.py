"""A change in words."""

from jitstats.kinds.common.document import CostChange
from jitstats.kinds.costs import tables
from jitstats.kinds.guards import tables as _guard_tables
from jitstats.kinds.guards.summary import GuardedSummary
from jitstats.render.numbers import are_apart, signed
from jitstats.stats.estimator import Bounds

_SAME_BUILD = "Both sides are the same build, with the same settings."


def _is_seen(change: CostChange) -> bool:
    found = change["change_pct"]
    return bool(
        found
        and found["low"] is not None
        and found["high"] is not None
        and found["low"] * found["high"] > 0
    )


def speed(summary: GuardedSummary) -> str:
    found = summary["change"]["baseline_speed_pct"]
    where = (
        "with no mitigation"
        if summary["baseline"] == "none"
        else f'in the arm "{summary["baseline"]}"'
    )
    outcome = f"changed by {signed(found, '%')}" if found else "cannot be compared"
    return f"The build's speed {where} {outcome}."


def is_same_build(summary: GuardedSummary) -> bool:
    before, after = summary["change"]["before"], summary["change"]["after"]
    same_program = before["engine"].get("sha256", "unknown") == after["engine"].get("sha256")
    return same_program and not before["differences"] and not after["differences"]


def answer(summary: GuardedSummary) -> str:
    """Gives the change in cost, after what overrules it: lost guards, or a build that is its own parent."""
    guards = summary.get("guards")
    first = [
        _guard_tables.alarm(guards) if guards else "",
        _SAME_BUILD if is_same_build(summary) else "",
    ]
    return " ".join([*filter(None, first), _of_costs(summary)])


def _is_too_wide(summary: GuardedSummary, arm: str, found: Bounds) -> bool:
    """Tells whether an interval that holds zero is wider than its gate or its study asked for."""
    of_change = [gate for gate in summary.get("gates", []) if gate["of"] == "change"]
    if any(gate["arm"] == arm and gate["outcome"] == "too wide" for gate in of_change):
        return True
    return (found["high"] or 0) - (found["low"] or 0) > 2 * summary["precision_pct"]


def _of_costs(summary: GuardedSummary) -> str:
    """Names the arm that decides the gate, or else the largest change."""
    if summary["withheld"]:
        return tables.answer(summary)
    controls = {arm["name"] for arm in summary["arms"] if arm["control"]}
    changes = [(each, found) for each in summary["cost_change"] if (found := each["change_pct"])]
    if not changes:
        return speed(summary)
    gates = summary.get("gates", [])

    def weight(pair: tuple[CostChange, Bounds]) -> tuple[bool, bool, bool, bool, bool, float]:
        each, found = pair
        outcomes = {gate["outcome"] for gate in gates if gate["arm"] == each["arm"]}
        decides = "fail" in outcomes, bool(outcomes - {"pass"}), bool(outcomes)
        return *decides, each["arm"] not in controls, _is_seen(each), abs(found["estimate"])

    each, found = max(changes, key=weight)
    if summary["change"]["unsound"] or found["low"] is None:
        finding = f"the cost of {each['arm']} differs, for whatever cause"
    elif _is_seen(each):
        finding = f"the cost of {each['arm']} {'rose' if found['estimate'] > 0 else 'fell'}"
    elif _is_too_wide(summary, each["arm"], found):
        finding = f"it is too wide to tell whether the cost of {each['arm']} changed"
    else:
        finding = f"no change was seen in the cost of {each['arm']}"
    opening = "roughly, " if summary["rough"] and "too wide" not in finding else ""
    sentence = f"{opening}{finding}: {signed(found, ' points')}."
    if are_apart(found, process := each.get("process_change_pct")):
        sentence += f" With all threads of the process, the change is {signed(process, ' points')}."
    return sentence[0].upper() + sentence[1:]
