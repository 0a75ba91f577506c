"""The two gates: --fail-above on a cost, and --fail-above-change on its change."""

import shlex
import sys
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import cast

from jitasm._checks import FENCE
from jitasm.classify import MITIGATIONS
from jitasm.tiers import OPTIMISING, SHARED
from jitcost.cli.requests import Allowing, Judging
from jitcost.core import inputs
from jitcost.core.errors import EXIT_GATE, EXIT_UNSURE, BadInput, JitcostError
from jitstats import _guard_tables, gate, terminal
from jitstats._guards import Guards, allowing
from jitstats.change import verdict
from jitstats.documents import Summary
from jitstats.format import Manifest
from jitstats.guests import require_times
from jitstats.results import Results

OPTION = "--fail-above-change"
_CLASSES = ("all", *MITIGATIONS, "bounds", FENCE)
_TIERS = sorted({"BaselineIC", "Baseline", "IonIC", "RegExp", "WasmBaseline", "Wasm", *OPTIMISING, *SHARED})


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
    verdicts = [each for results in studies for each in gate._judge(results, limits(options, results.manifest))]
    terminal.show([], [words for _, words in verdicts], on=terminal.console(stderr=True))
    for outcome, code in (("fail", EXIT_GATE), ("too wide", EXIT_UNSURE)):
        if any(found == outcome for found, _ in verdicts):
            sys.exit(code)


def allowances(request: Allowing) -> list[tuple[str | None, str | None]]:
    """Returns the class and the tier of each --allow-lost, where None stands for any."""
    found: list[tuple[str | None, str | None]] = []
    for text in request.allow_lost or []:
        name, _, tier = text.partition(":")
        kind = inputs.pick("class of guard", name, _CLASSES)
        found.append((None if kind == "all" else kind, inputs.pick("tier", tier, _TIERS) if tier else None))
    return found


def with_allowances(request: Allowing, guards: Guards) -> Guards:
    return allowing(guards, allowances(request), "--allow-lost says so")


def enforce_guards(guards: Guards) -> None:
    if guards["lost"] or guards["unknown"]:
        sys.exit(EXIT_GATE if guards["lost"] else EXIT_UNSURE)


def enforce_stored_guards(request: Allowing, manifest: Manifest, failure: JitcostError) -> None:
    """A build that has lost a whole mitigation cannot be verified or measured. It is a bad commit all the same."""
    if manifest.guards and (guards := with_allowances(request, cast(Guards, manifest.guards)))["lost"]:
        lines = [f"The workload was not finished: {failure}", f"FAIL: {_guard_tables.alarm(guards)}"]
        terminal.show([_guard_tables.differences(guards)], lines, on=terminal.console(stderr=True))
        sys.exit(EXIT_GATE)


def change_limits(request: Judging, manifest: Manifest, has_before: bool) -> dict[str, float]:
    allowances(request)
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
    if guards := summary.get("guards"):
        summary = {**summary, "guards": with_allowances(request, guards)}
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
