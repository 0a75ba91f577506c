"""--fail-above-change, for `matrix` and `report`."""

import sys

from jitcost.cli.requests.groups import Judging
from jitcost.cli.showing import limits
from jitcost.core.errors import EXIT_GATE, EXIT_UNSURE, BadInput
from jitstats import terminal
from jitstats.change import verdict
from jitstats.documents import Summary
from jitstats.format import Manifest

OPTION = "--fail-above-change"


def change_limits(request: Judging, manifest: Manifest, has_before: bool) -> dict[str, float]:
    if request.decide and not request.fail_above_change:
        raise BadInput(f"--decide goes with {OPTION}.")
    if request.fail_above_change and not has_before:
        raise BadInput(f"{OPTION} needs something to change from: matrix --against BUILD, or report --baseline DIR.")
    return limits(request.fail_above_change or [], manifest, OPTION)


def judged(request: Judging, summary: Summary, manifest: Manifest) -> Summary:
    if not (found := change_limits(request, manifest, "change" in summary)):
        return summary
    if lacking := found.keys() - {each["arm"] for each in summary["cost_change"]}:
        raise BadInput(f"the baseline's study has no arm {lacking.pop()}, so its change cannot be gated.")
    return {**summary, "gates": verdict.judge(summary, found)}


def exit_code(summary: Summary, decide: bool) -> int:
    outcome = gate["outcome"] if (gate := verdict.overall(summary)) else "pass"
    if outcome == "too wide" and decide:
        estimates = {each["arm"]: found["estimate"] for each in summary["cost_change"] if (found := each["change_pct"])}
        if all(gate["arm"] in estimates for gate in summary["gates"]):
            return EXIT_GATE * any(estimates[gate["arm"]] > gate["limit_pct"] for gate in summary["gates"])
    return {"pass": 0, "fail": EXIT_GATE}.get(outcome, EXIT_UNSURE)


def enforce(request: Judging, summary: Summary) -> None:
    if request.json:
        terminal.show([], verdict.gate_lines(summary), on=terminal.console(stderr=True))
    if code := exit_code(summary, request.decide):
        sys.exit(code)
