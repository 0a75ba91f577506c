"""A change in words: the answer, and the remarks under the tables."""

from dataclasses import replace

from jitstats import gate
from jitstats.kinds.change.code import code_change, moved_counts
from jitstats.kinds.common.document import CostChange
from jitstats.kinds.common.judging import evidence_of
from jitstats.kinds.common.titles import build_name
from jitstats.kinds.costs import sentences as cost_sentences
from jitstats.kinds.guards import sentences as guard_sentences
from jitstats.kinds.guards.summary import GuardedSummary
from jitstats.render.numbers import are_apart, signed
from jitstats.render.sections import Caution
from jitstats.render.text import with_capital
from jitstats.stats.estimator import Bounds
from jitstats.stats.intervals import ends, excludes_zero
from jitstats.store.format import Limits

#: The causes of a verdict that is about the guards, and not about the cost.
_OF_GUARDS = ("lost guards", "unknown guards")
_COUNTS_VARY = (
    "Such counts also differ a little between two runs of one build, because inlining varies."
)


def _speed(summary: GuardedSummary) -> str:
    baseline = summary["baseline"]
    where = "with no mitigations" if baseline == "none" else f'in the arm "{baseline}"'
    speed = summary["change"]["baseline_speed_pct"]
    outcome = f"changed by {signed(speed, '%')}" if speed else "cannot be compared"
    return f"The build's speed {where} {outcome}."


def is_same_build(summary: GuardedSummary) -> bool:
    """Tells whether both sides are the same program, with the same settings."""
    before = summary["change"]["before"]
    after = summary["change"]["after"]
    same_program = before["engine"].get("sha256", "unknown") == after["engine"].get("sha256")
    return same_program and not before["differences"] and not after["differences"]


def _without_guards(summary: GuardedSummary) -> gate.Evidence:
    evidence = evidence_of(summary)
    findings = [finding for finding in evidence.findings if finding.cause not in _OF_GUARDS]
    return replace(evidence, findings=findings)


def _overruled_limit(summary: GuardedSummary, arm: str) -> float | None:
    """Returns the limit that an arm's change would pass, if the verdict is about the guards."""
    for held in summary.get("gates", []):
        is_overruled = held.get("cause") in _OF_GUARDS
        is_its_limit = held["of"] == "change" and held["arm"] == arm
        if not (is_overruled and is_its_limit):
            continue
        limit = held["limit_pct"]
        by_cost_alone = gate.judge(_without_guards(summary), Limits(change={arm: limit}))
        if by_cost_alone["outcome"] == "pass":
            return limit
    return None


def _is_too_wide(summary: GuardedSummary, arm: str, points: Bounds) -> bool:
    """Tells whether an interval that holds zero is wider than its gate or its study asked for."""
    of_change = [held for held in summary.get("gates", []) if held["of"] == "change"]
    if any(held["arm"] == arm and held["outcome"] == "too wide" for held in of_change):
        return True
    if _overruled_limit(summary, arm) is not None:
        return False
    low, high = ends(points) or (0, 0)
    return high - low > 2 * summary["precision_pct"]


def _importance(summary: GuardedSummary, arm: str, points: Bounds) -> tuple[float, ...]:
    """Returns a key by which the change that matters most sorts last."""
    outcomes = {held["outcome"] for held in summary.get("gates", []) if held["arm"] == arm}
    fails = "fail" in outcomes
    does_not_pass = bool(outcomes - {"pass"})
    is_gated = bool(outcomes)
    is_control = any(other["control"] for other in summary["arms"] if other["name"] == arm)
    size = abs(points["estimate"])
    return fails, does_not_pass, is_gated, not is_control, excludes_zero(points), size


def _finding(summary: GuardedSummary, arm: str, points: Bounds) -> str:
    if summary["change"]["unsound"]:
        finding = f"the difference in the cost of {arm} may not be due to the build"
    elif not ends(points):
        return f"it is not known whether the cost of {arm} changed"
    elif excludes_zero(points):
        direction = "rose" if points["estimate"] > 0 else "fell"
        finding = f"the cost of {arm} {direction}"
    elif _is_too_wide(summary, arm, points):
        return f"the interval is too wide to tell whether the cost of {arm} changed"
    else:
        finding = f"the cost of {arm} did not change significantly"
    return f"in this rough result, {finding}" if summary["rough"] else finding


def _of_costs(summary: GuardedSummary) -> str:
    """Names the arm that decides the gate, or else the largest change."""
    if summary["withheld"]:
        return cost_sentences.answer(summary)
    known: list[tuple[CostChange, Bounds]] = []
    for change in summary["cost_change"]:
        if change["change_pct"]:
            known.append((change, change["change_pct"]))
    if not known:
        return _speed(summary)
    change, points = max(known, key=lambda pair: _importance(summary, pair[0]["arm"], pair[1]))
    finding = with_capital(_finding(summary, change["arm"], points))
    sentence = f"{finding}: {signed(points, ' points')}."
    limit = _overruled_limit(summary, change["arm"])
    if limit is not None:
        sentence += f" That interval is within the limit of {limit:g} points."
    process = change.get("process_change_pct")
    if are_apart(points, process):
        sentence += f" Counting all threads, the change is {signed(process, ' points')}."
    return sentence


def answer(summary: GuardedSummary) -> str:
    """Gives the change in cost, after what overrules it: lost guards, or the same build twice."""
    sentences = []
    if guards := summary.get("guards"):
        sentences.append(guard_sentences.alarm(guards))
    if is_same_build(summary):
        sentences.append("Before and after are the same build, with the same settings.")
    sentences.append(_of_costs(summary))
    return " ".join(filter(None, sentences))


def answer_and_speed(summary: GuardedSummary) -> list[str]:
    """Returns the answer, and the change in the build's speed unless the answer has that."""
    main = answer(summary)
    speed = _speed(summary)
    return [main] if speed in main else [main, speed]


def _of_probes(summary: GuardedSummary) -> list[str]:
    guards = summary.get("guards")
    if not guards:
        return ["The guards were not compared."]
    if guard_sentences.alarm(guards):  # The answer itself names what was lost.
        return guard_sentences.harmless(guards)
    return [" ".join([guard_sentences.answer(guards), *guard_sentences.harmless(guards)])]


def _of_functions(summary: GuardedSummary) -> list[str]:
    code = code_change(summary)
    if not code:
        return []
    if code.unavailable:
        return [f"The machine code was not compared:  {code.unavailable}"]
    noun = "function" if code.compared == 1 else "functions"
    where = f"the workload's own code ({code.compared} optimised {noun}, without inline caches)"
    moved = moved_counts(code.before or {}, code.after or {})
    if not moved:
        return [f"In {where}, {code.arm} has as many guards as before."]
    return [f"In {where}, the counts of {code.arm} changed: {moved}. {_COUNTS_VARY}"]


def of_code(summary: GuardedSummary) -> list[str]:
    """Says what became of the guards: in the probes, and in the workload's own functions."""
    return [*_of_probes(summary), *_of_functions(summary)]


def remarks(summary: GuardedSummary) -> list[str]:
    """Returns the sentences that belong under the tables, with the answer among the last."""
    change = summary["change"]
    builds = f"Before: {build_name(change['before'])}. After: {build_name(change['after'])}."
    if change["stored"]:
        how = (
            f"The earlier results are from {change['stored']}, "
            "so the interval includes the typical drift of a shared host between two studies."
        )
    else:
        how = "Both builds were measured together."
    cautions = [Caution(warning) for warning in change["unsound"]]
    if guards := summary.get("guards"):
        cautions += guard_sentences.cautions(guards)
    return [f"{builds} {how}", *of_code(summary), *cautions, *answer_and_speed(summary)]
