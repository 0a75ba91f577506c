"""The gate on a change, and the change in words."""

from collections.abc import Mapping

from jitstats.documents import Bounds, Build, CostChange, Gate, Summary
from jitstats.tables import _are_apart, engine_title

__all__ = ["answer", "build_name", "gate_lines", "judge", "overall", "signed", "speed"]

_WORDS = {
    "fail": "FAIL: the whole interval of {arm} is above the limit of {limit_pct:g} points.",
    "unsound": "CANNOT TELL: {arm} is not held to its limit, because the comparison is unsound.",
    "too wide": "TOO WIDE TO TELL: the interval of {arm} is not on one side of the limit of {limit_pct:g} points.",
    "pass": "PASS: the whole interval of {arm} is within the limit of {limit_pct:g} points.",
}


def judge(summary: Summary, limits: Mapping[str, float], decide: bool = False) -> list[Gate]:
    """A gate passes or fails only on its whole interval."""
    changes, gates = {each["arm"]: each["change_pct"] for each in summary["cost_change"]}, []
    for arm, limit in limits.items():
        gate, found = Gate(arm=arm, limit_pct=limit, outcome="too wide", by_estimate=None), changes[arm]
        if summary["change"]["unsound"]:
            gate["outcome"] = "unsound"
        elif found and found["low"] is not None and found["high"] is not None:
            gate["outcome"] = "fail" if found["low"] > limit else "pass" if found["high"] <= limit else "too wide"
        if decide and found and gate["outcome"] == "too wide":
            gate["by_estimate"] = "fail" if found["estimate"] > limit else "pass"
        gates.append(gate)
    return gates


def overall(summary: Summary) -> Gate | None:
    """The gate that decides: one failure fails, and a pass needs them all."""

    def rank(gate: Gate) -> list[int]:
        return [list(_WORDS).index(each) for each in (gate["by_estimate"] or gate["outcome"], gate["outcome"])]

    return min(summary.get("gates", []), key=rank, default=None)


def gate_lines(summary: Summary) -> list[str]:
    return [
        _WORDS[gate["outcome"]].format(**gate)
        + f" By its estimate, it is a {gate['by_estimate']}." * bool(gate["by_estimate"])
        for gate in summary.get("gates", [])
    ]


def signed(interval: Bounds | None, unit: str = "") -> str:
    if not interval:
        return "unavailable"
    estimate, low, high = (
        value is not None and f"{value + 0.0:+.1f}"
        for value in (interval["estimate"], interval["low"], interval["high"])
    )
    return f"{estimate}{unit} ({f'{low} to {high}' if low else 'no interval yet'})"


def _is_seen(change: CostChange) -> bool:
    found = change["change_pct"]
    return bool(found and found["low"] is not None and found["high"] is not None and found["low"] * found["high"] > 0)


def speed(summary: Summary) -> str:
    found = summary["change"]["baseline_speed_pct"]
    outcome = f"changed by {signed(found, '%')}" if found else "cannot be compared"
    return f"The speed of {summary['baseline']} {outcome}."


def answer(summary: Summary) -> str:
    """In one sentence: the arm that decides the gate, or else the largest change."""
    controls = {arm["name"] for arm in summary["arms"] if arm["control"]}
    changes = [(each, found) for each in summary["cost_change"] if (found := each["change_pct"])]
    if not changes:
        return speed(summary)
    gate = overall(summary)

    def weight(pair: tuple[CostChange, Bounds]) -> tuple[bool, bool, bool, float]:
        each, found = pair
        decides = bool(gate and gate["arm"] == each["arm"])
        return decides, each["arm"] not in controls, _is_seen(each), abs(found["estimate"])

    each, found = max(changes, key=weight)
    if summary["change"]["unsound"] or found["low"] is None:
        finding = f"the cost of {each['arm']} differs, for whatever cause"
    elif _is_seen(each):
        finding = f"the cost of {each['arm']} {'rose' if found['estimate'] > 0 else 'fell'}"
    else:
        finding = f"no change was seen in the cost of {each['arm']}"
    sentence = f"{'roughly, ' * summary['rough']}{finding}: {signed(found, ' points')}."
    if _are_apart(found, process := each.get("process_change_pct")):
        sentence += f" With all threads of the process, the change is {signed(process, ' points')}."
    return sentence[0].upper() + sentence[1:]


def build_name(build: Build) -> str:
    engine, differences = build["engine"], build["differences"]
    shown = [*differences[:3], *[f"and {len(differences) - 3} more settings"] * (len(differences) > 3)]
    return ", ".join([f"{engine_title(engine)} ({engine.get('sha256', 'unknown')[:12]})", *shown])
