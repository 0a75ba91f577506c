"""The one gate: from the evidence in a document and from limits to pass, fail or cannot tell.

It passes only if each whole 95% interval is within its limit and nothing makes the result unfit.
An unfit result does not fail either, unless it has lost guards or broken tests: those need no
times.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, NotRequired, TypedDict

from jitstats.stats.estimator import FEWEST_ROUNDS, Bounds
from jitstats.stats.intervals import ends
from jitstats.store.format import Damaged, Facts, Limits
from jitstats.warnings import Notice

#: `git bisect run` takes these as good, bad and skip.
EXIT_CODES = {"pass": 0, "fail": 3, "cannot tell": 125}

_LONGER = "measure for longer: use --resume with this limit and a larger --budget or more --rounds"


class Gate(TypedDict):
    """What became of one limit."""

    arm: str
    of: Literal["cost", "change"]
    limit_pct: float
    outcome: Literal["pass", "fail", "too wide", "unsound"]
    #: The outcome by the estimate, where the interval is too wide and --decide asks for one.
    by_estimate: Literal["pass", "fail"] | None
    #: What decided the outcome, where that was not the interval.
    cause: NotRequired[str]


class Verdict(TypedDict):
    """What the gate says, as a JSON document has it."""

    outcome: Literal["pass", "fail", "cannot tell"]
    exit_code: int
    #: None for a pass, and else a few fixed words or the code of a warning.
    cause: str | None
    sentence: str
    #: The fields of the Limits that were held.
    limits: Facts
    gates: list[Gate]


class Finding(NamedTuple):
    """One reason for a verdict."""

    outcome: Literal["pass", "fail", "cannot tell"]
    cause: str | None
    #: The two clauses of the verdict's sentence.
    reason: str
    advice: str = ""


@dataclass(frozen=True)
class Evidence:
    """All that the gate looks at in a document of any kind."""

    #: Whatever overrules the intervals. Without limits on arms, these alone decide.
    findings: Sequence[Finding] = ()
    #: By arm, the intervals of its score loss and of the change in that.
    costs: Mapping[str, Bounds | None] = field(default_factory=dict)
    changes: Mapping[str, Bounds | None] = field(default_factory=dict)
    #: What to do about an interval that is too wide.
    how_to_narrow: str = _LONGER


def findings_of(warnings: Iterable[Notice]) -> list[Finding]:
    """Returns a finding for each warning that makes a result unfit."""
    findings = []
    for notice in warnings:
        if notice.type.fails:
            findings.append(Finding("fail", notice.code, notice.cause, notice.advice))
        elif notice.unfit:
            findings.append(Finding("cannot tell", notice.code, notice.cause, notice.advice))
    return findings


def evidence_of_damage(damage: Damaged) -> Evidence:
    """Returns what is known of a folder that could not be read."""
    return Evidence([Finding("cannot tell", "damaged", damage.cause, damage.advice)])


def _of_interval(gate: Gate, interval: Bounds | None, how_to_narrow: str) -> Finding:
    """Returns what an interval says of one limit."""
    arm = gate["arm"]
    limit = gate["limit_pct"]
    both = ends(interval)
    if not both:
        reason = f"{arm} has no interval, because that needs at least {FEWEST_ROUNDS} rounds"
        if not interval:
            reason = f"{arm} has no figure to compare with the limit"
        return Finding("cannot tell", "no interval", reason, how_to_narrow)
    low, high = both
    if gate["of"] == "cost":
        figure = f"{arm} costs {low:.2f}% to {high:.2f}%"
        named = f"the limit of {limit:g}%"
    else:
        figure = f"the cost of {arm} changed by between {low:+.2f} and {high:+.2f} points"
        named = f"the limit of {limit:g} points"
    if high <= limit:
        return Finding("pass", None, f"{figure}, within {named}")
    if low > limit:
        advice = "run jitcost explain to see which functions have the cost"
        return Finding("fail", "above the limit", f"{figure}, above {named}", advice)
    return Finding("cannot tell", "too wide", f"{figure}, which includes {named}", how_to_narrow)


def _hold(gate: Gate, evidence: Evidence, overruling: Finding | None, decide: bool) -> Finding:
    """Holds one arm to its limit, and writes the outcome into `gate`."""
    if overruling:
        if overruling.outcome == "fail":
            gate["outcome"] = "fail"
        elif overruling.cause != "rough":
            gate["outcome"] = "unsound"
        gate["cause"] = overruling.cause or ""
        return overruling
    intervals = evidence.costs if gate["of"] == "cost" else evidence.changes
    interval = intervals.get(gate["arm"])
    finding = _of_interval(gate, interval, evidence.how_to_narrow)
    if finding.outcome != "cannot tell":
        gate["outcome"] = finding.outcome
    elif decide and gate["of"] == "change" and interval and finding.cause == "too wide":
        estimate = interval["estimate"]
        gate["by_estimate"] = "fail" if estimate > gate["limit_pct"] else "pass"
        advice = f"because of --decide, the exit code follows the estimate of {estimate:+.2f}"
        return finding._replace(advice=advice)
    return finding


def _worst(findings: list[Finding]) -> Finding | None:
    """Returns the first finding with the worst outcome: one failure fails, and a pass needs all."""
    order = ["fail", "cannot tell", "pass"]
    return min(findings, key=lambda finding: order.index(finding.outcome), default=None)


def _exit_code(decisive: Finding, gates: list[Gate]) -> int:
    """Returns the outcome's exit code, unless --decide lets estimates stand in for intervals."""
    decided = {gate["by_estimate"] or gate["outcome"] for gate in gates}
    if decisive.cause == "too wide" and decided <= {"pass", "fail"}:
        return EXIT_CODES["fail" if "fail" in decided else "pass"]
    return EXIT_CODES[decisive.outcome]


def _verdict(findings: list[Finding], limits: Limits, gates: list[Gate]) -> Verdict:
    decisive = _worst(findings)
    assert decisive
    if decisive.outcome == "pass":
        clauses = [", and ".join(finding.reason for finding in findings)]
    else:
        clauses = [decisive.reason, decisive.advice]
    return {
        "outcome": decisive.outcome,
        "exit_code": _exit_code(decisive, gates),
        "cause": decisive.cause,
        "sentence": f"{decisive.outcome.capitalize()}: {'; '.join(filter(None, clauses))}.",
        "limits": limits.model_dump(),
        "gates": gates,
    }


def _gates(limits: Limits) -> list[Gate]:
    """Returns an entry for each limit, none of them decided yet."""
    by_figure: dict[Literal["cost", "change"], dict[str, float]] = {
        "change": limits.change,
        "cost": limits.cost,
    }
    return [
        Gate(arm=arm, of=figure, limit_pct=limit, outcome="too wide", by_estimate=None)
        for figure, by_arm in by_figure.items()
        for arm, limit in by_arm.items()
    ]


def judge(evidence: Evidence, limits: Limits) -> Verdict:
    """Holds the evidence to the limits. It needs at least one finding, or one limit on an arm."""
    gates = _gates(limits)
    if not gates:
        return _verdict(list(evidence.findings), limits, gates)
    overruling = _worst(list(evidence.findings))
    findings = []
    for gate in gates:
        findings.append(_hold(gate, evidence, overruling, limits.decide))
    return _verdict(findings, limits, gates)
