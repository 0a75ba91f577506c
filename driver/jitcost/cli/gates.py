"""The two gates: --fail-above on a cost, and --fail-above-change on its change."""

import shlex
import sys
from collections.abc import Sequence
from itertools import pairwise, takewhile

from jitcost.cli.requests import Judging
from jitcost.core import inputs
from jitcost.core.errors import EXIT_GATE, EXIT_UNSURE, BadInput
from jitstats import gate, terminal
from jitstats.change import verdict
from jitstats.documents import Summary
from jitstats.format import Manifest
from jitstats.guests import require_times
from jitstats.results import Results

OPTION = "--fail-above-change"


def limits(options: Sequence[str], manifest: Manifest, option: str = "--fail-above") -> dict[str, float]:
    found = {}
    if options:
        require_times(manifest, option)
    for text in options:
        arm, equals, limit = text.rpartition("=")
        if not equals:
            raise BadInput(f'{option} takes ARM=PCT, such as all-jit=10%, and was given "{text}".')
        if skipped := next((each for each in manifest.skipped if inputs.find(arm, [each.name])), None):
            raise BadInput(f"{skipped.name} was skipped, so it cannot be gated. {skipped.reason}")
        try:
            found[inputs.pick("arm", arm, [each.name for each in manifest.own_arms[1:]])] = inputs.percent(limit)
        except ValueError as error:
            raise BadInput(f"{option}: {error}.") from None
    return found


def enforce_costs(options: Sequence[str], studies: Sequence[Results]) -> None:
    if tripped := [line for each in studies for line in gate.tripped(each, limits(options, each.manifest))]:
        terminal.show([], [f"Gate tripped: {line}" for line in tripped], on=terminal.console(stderr=True))
        sys.exit(EXIT_GATE)
    arms = [option.rpartition("=")[0] for option in options]
    held = [f"Gate held: the interval of {arm} is not wholly above its limit." for arm in arms]
    terminal.show([], held, on=terminal.console(stderr=True))


def change_limits(request: Judging, manifest: Manifest, has_before: bool) -> dict[str, float]:
    if request.decide and not request.fail_above_change:
        raise BadInput(f"--decide goes with {OPTION}.")
    if request.fail_above_change and not has_before:
        raise BadInput(f"{OPTION} needs something to change from: matrix --against BUILD, or report --baseline DIR.")
    return limits(request.fail_above_change or [], manifest, OPTION)


def gate_words(manifest: Manifest) -> list[str]:
    """Returns the gate as the command that began a study gave it."""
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
    if not (decisive := verdict.overall(summary)):
        return 0
    return {"pass": 0, "fail": EXIT_GATE}.get(decisive["by_estimate"] or decisive["outcome"], EXIT_UNSURE)


def enforce_change(request: Judging, summary: Summary) -> None:
    if request.json:
        terminal.show([], verdict.gate_lines(summary), on=terminal.console(stderr=True))
    if code := exit_code(summary):
        sys.exit(code)
