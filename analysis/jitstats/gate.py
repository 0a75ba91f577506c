"""The one gate: from a document and limits to pass, fail or cannot tell.

It passes only if each whole 95% interval is within its limit and nothing makes the result unfit.
An unfit result does not fail either, unless it has lost guards or broken tests, which need no times.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple, cast

from jitstats import _guard_tables, _guards
from jitstats._guards import Guards
from jitstats.documents import Bounds, Gate, Summary, Verdict
from jitstats.format import Damaged, Limits
from jitstats.warnings import Listed, Notice, listed, of_document

#: `git bisect run` takes these as good, bad and skip.
EXIT_CODES = {"pass": 0, "fail": 3, "cannot tell": 125}

_LONGER = "measure for longer, with --resume, this limit, and a larger --budget or more --rounds"


class _Finding(NamedTuple):
    outcome: Literal["pass", "fail", "cannot tell"]
    cause: str | None
    #: These are the two clauses of the verdict's sentence.
    reason: str
    advice: str = ""


def _of_guards(guards: Guards, limits: Limits) -> Iterator[_Finding]:
    guards = _guards.as_allowed(guards, limits.allow_lost)
    if guards["lost"]:
        first = guards["lost"][0]
        advice = f"put them back, or if that is meant, say so with --allow-lost {first['class']}:{first['tier']}"
        yield _Finding("fail", "lost guards", _guard_tables.losses(guards), advice)
    if guards["unknown"]:
        advice = "compare two builds that have the same tiers switched on"
        yield _Finding("cannot tell", "unknown guards", _guard_tables.unreached(guards), advice)


def _of_warnings(document: Listed) -> Iterator[_Finding]:
    for notice in of_document(document):
        if notice.unfit:
            yield _Finding("fail" if notice.kind.fails else "cannot tell", notice.code, notice.cause, notice.advice)


def _of_study(summary: Summary, limits: Limits) -> Iterator[_Finding]:
    """Yields whatever overrules the intervals."""
    if "guards" in summary:
        yield from _of_guards(summary["guards"], limits)
    yield from _of_warnings(summary)
    if reason := summary["unavailable"].get("guards"):
        unread = f"the guards could not be read ({reason.removesuffix('.')})"
        yield _Finding("cannot tell", "unknown guards", unread, "run it where they can, which doctor shows")
    if summary["stopped"] in ("interrupt", "failed"):
        yield _Finding("cannot tell", "unfinished", "the study did not run to its end", "go on with --resume")
    if summary["rough"]:
        reason = "too few rounds ran for the intervals to be trusted"
        advice = f"run at least {summary['rounds_needed']} rounds, or leave out --rounds and --quick"
        if summary["stopped"] == "budget":
            advice = "go on with --resume, or give a larger --budget"
        yield _Finding("cannot tell", "rough", reason, advice)


def _interval(summary: Summary, gate: Gate) -> Bounds | None:
    if gate["of"] == "cost":
        return next(arm["score_loss_pct"] for arm in summary["arms"] if arm["name"] == gate["arm"])
    return next(each["change_pct"] for each in summary["cost_change"] if each["arm"] == gate["arm"])


def _of_interval(gate: Gate, interval: Bounds | None) -> _Finding:
    arm = gate["arm"]
    limit = gate["limit_pct"]
    if not interval or interval["low"] is None or interval["high"] is None:
        return _Finding("cannot tell", "no interval", f"{arm} has no interval", _LONGER)
    low = interval["low"]
    high = interval["high"]
    if gate["of"] == "cost":
        figure = f"{arm} loses {low:.2f}% to {high:.2f}%"
        named = f"the limit of {limit:g}%"
    else:
        figure = f"the cost of {arm} changed by {low:+.2f} to {high:+.2f} points"
        named = f"the limit of {limit:g}"
    if high <= limit:
        return _Finding("pass", None, f"{figure}, within {named}")
    if low > limit:
        return _Finding("fail", "above the limit", f"{figure}, above {named}", "explain shows which functions pay")
    return _Finding("cannot tell", "too wide", f"{figure}, on both sides of {named}", _LONGER)


def _hold(summary: Summary, gate: Gate, overruling: _Finding | None, decide: bool) -> _Finding:
    """Holds one arm to its limit, and writes the outcome into `gate`."""
    if overruling:
        if overruling.outcome == "fail":
            gate["outcome"] = "fail"
        elif overruling.cause != "rough":
            gate["outcome"] = "unsound"
        gate["cause"] = overruling.cause or ""
        return overruling
    interval = _interval(summary, gate)
    finding = _of_interval(gate, interval)
    if finding.outcome != "cannot tell":
        gate["outcome"] = finding.outcome
    elif decide and gate["of"] == "change" and interval and finding.cause == "too wide":
        gate["by_estimate"] = "fail" if interval["estimate"] > gate["limit_pct"] else "pass"
        advice = f"as --decide asks, the exit code follows the estimate, {interval['estimate']:+.2f}"
        return finding._replace(advice=advice)
    return finding


def _worst(findings: list[_Finding]) -> _Finding | None:
    """One failure fails, and a pass needs them all."""
    order = ["fail", "cannot tell", "pass"]
    return min(findings, key=lambda finding: order.index(finding.outcome), default=None)


def _exit_code(decisive: _Finding, gates: list[Gate]) -> int:
    """It is that of the outcome, unless --decide lets estimates stand in for the intervals."""
    decided = {gate["by_estimate"] or gate["outcome"] for gate in gates}
    if decisive.cause == "too wide" and decided <= {"pass", "fail"}:
        return EXIT_CODES["fail" if "fail" in decided else "pass"]
    return EXIT_CODES[decisive.outcome]


def _verdict(findings: list[_Finding], limits: Limits, gates: list[Gate]) -> Verdict:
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
    by_figure: dict[Literal["cost", "change"], dict[str, float]] = {"change": limits.change, "cost": limits.cost}
    return [
        Gate(arm=arm, of=figure, limit_pct=limit, outcome="too wide", by_estimate=None)
        for figure, by_arm in by_figure.items()
        for arm, limit in by_arm.items()
    ]


def judge(document: Summary | Guards | Damaged | Notice, limits: Limits) -> Verdict:
    """Judges a study with at least one limit, the guards of two builds, or what kept a study from being run or read."""
    if isinstance(document, Notice):
        return _verdict(list(_of_warnings(listed([document]))), limits, [])
    if isinstance(document, Damaged):
        return _verdict([_Finding("cannot tell", "damaged", document.cause, document.advice)], limits, [])
    if "operations" in document:
        guards = cast(Guards, document)
        findings = [*_of_guards(guards, limits), *_of_warnings(guards)]
        reason = f"no guard of {guards['arm']} was lost"
        if _guards.as_allowed(guards, limits.allow_lost)["allowed"]:
            reason += ", but for those that are meant to go"
        return _verdict(findings or [_Finding("pass", None, reason)], limits, [])
    overruling = _worst(list(_of_study(document, limits)))
    gates = _gates(limits)
    return _verdict([_hold(document, gate, overruling, limits.decide) for gate in gates], limits, gates)


def judged(summary: Summary, limits: Limits, stored: Verdict | None = None) -> Summary:
    """Returns the summary with its verdict under those limits. A stored verdict is kept as it is."""
    summary = summary.copy()
    if "guards" in summary:
        summary["guards"] = _guards.as_allowed(summary["guards"], limits.allow_lost)
    verdict = stored
    if not verdict and limits.has_arms:
        verdict = judge(summary, limits)
    if verdict:
        summary["verdict"] = verdict
        summary["gates"] = verdict["gates"]
    return summary
