"""--fail-above-change, for `matrix` and `report`."""

import shlex
import sys
from itertools import pairwise, takewhile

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


def gate_words(manifest: Manifest) -> list[str]:
    """Those of the command that began a study."""
    words = list(takewhile(lambda word: word != "--", manifest.command))
    return [word for before, word in pairwise(words) if word.startswith((OPTION, "--decide")) or before == OPTION]


def require_gate(request: Judging, stored: Manifest) -> None:
    """Without it, a resumed study would exit 0, as if it had passed."""
    if (words := gate_words(stored)) and not request.fail_above_change:
        raise BadInput(f"this study has a gate. Give it again: {shlex.join(words)}")


def judged(request: Judging, summary: Summary, manifest: Manifest) -> Summary:
    if not (found := change_limits(request, manifest, "change" in summary)):
        return summary
    if lacking := found.keys() - {each["arm"] for each in summary["cost_change"]}:
        raise BadInput(f"the baseline's study has no arm {lacking.pop()}, so its change cannot be gated.")
    return {**summary, "gates": verdict.judge(summary, found, request.decide)}


def exit_code(summary: Summary) -> int:
    gate = verdict.overall(summary)
    return {"pass": 0, "fail": EXIT_GATE}.get(gate["by_estimate"] or gate["outcome"] if gate else "pass", EXIT_UNSURE)


def enforce(request: Judging, summary: Summary) -> None:
    if request.json:
        terminal.show([], verdict.gate_lines(summary), on=terminal.console(stderr=True))
    if code := exit_code(summary):
        sys.exit(code)
