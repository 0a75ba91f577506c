"""Reads the gate's options into limits, and ends a command with its verdict."""

import sys
from collections.abc import Sequence

from jitasm.classify.checks import FENCE
from jitasm.classify.rules import MITIGATIONS
from jitasm.decode.tiers import OPTIMISING, SHARED
from jitcost.cli.options import Allowing, Gating, Judging, Request
from jitcost.core import inputs
from jitcost.core.errors import EXIT_GATE, BadInput
from jitcost.study import waivers
from jitstats.gate import Verdict
from jitstats.kinds.common.emulation import require_times
from jitstats.render import terminal
from jitstats.render.terminal import on_terminal
from jitstats.store.format import Limits, Manifest

_CLASSES = ("all", *MITIGATIONS, FENCE)
_TIERS = sorted(
    {"BaselineIC", "Baseline", "IonIC", "RegExp", "WasmBaseline", "Wasm", *OPTIMISING, *SHARED}
)


def _gated_arm(name: str, manifest: Manifest) -> str:
    """Returns the measured arm that `name` spells. The baseline has no cost to limit."""
    for skipped in manifest.skipped:
        if inputs.find(name, [skipped.name]):
            raise BadInput(
                f"{skipped.name} was skipped, so it cannot be given a limit. {skipped.reason}"
            )
    return inputs.pick("arm", name, [arm.name for arm in manifest.own_arms[1:]])


def _percentages(option: str, values: Sequence[str] | None, manifest: Manifest) -> dict[str, float]:
    """Reads the values of an option that takes ARM=PCT."""
    limits = {}
    for text in values or []:
        require_times(manifest, option)
        name, equals, limit = text.rpartition("=")
        if not equals:
            raise BadInput(f'{option} takes ARM=PCT, such as all-jit=10%, and was given "{text}".')
        arm = _gated_arm(name, manifest)
        try:
            limits[arm] = inputs.percent(limit)
        except ValueError as error:
            raise BadInput(f"{option}: {error}.") from None
    return limits


def allowances(request: Allowing) -> Limits:
    """Returns the waivers, and each --allow-lost as the documents spell its class and tier."""
    allowed = []
    for text in request.allow_lost or []:
        name, _, tier = text.partition(":")
        allowance = inputs.pick("class of guard", name, _CLASSES)
        if tier:
            allowance += ":" + inputs.pick("tier", tier, _TIERS)
        allowed.append(allowance)
    waived = waivers.load(request.waivers) if request.waivers else None
    return Limits(allow_lost=allowed, waivers=waived)


def asked(request: Request, manifest: Manifest, *, has_before: bool) -> Limits:
    """Returns the limits that the options state. A change needs a parent or a baseline before."""
    limits = allowances(request) if isinstance(request, Allowing) else Limits()
    if isinstance(request, Gating):
        limits.cost = _percentages("--fail-above", request.fail_above, manifest)
    if isinstance(request, Judging):
        if request.fail_above_change and not has_before:
            raise BadInput(
                "--fail-above-change needs an earlier result to compare with. "
                "Use matrix --against BUILD, or report --baseline DIR."
            )
        limits.change = _percentages("--fail-above-change", request.fail_above_change, manifest)
        limits.decide = request.decide
        if limits.decide and not (limits.change or manifest.limits.change):
            raise BadInput(
                "--decide needs --fail-above-change. Add that option, or leave out --decide."
            )
    return limits


def is_gated(request: Request) -> bool:
    """Tells whether the options themselves state a limit."""
    has_cost_limit = isinstance(request, Gating) and request.fail_above
    has_change_limit = isinstance(request, Judging) and request.fail_above_change
    return bool(has_cost_limit or has_change_limit)


def say(sentences: Sequence[str], *, on_stderr: bool) -> None:
    """Prints a verdict, as the last line. It goes to stderr where stdout holds a document."""
    on_terminal(sentences, terminal.console(stderr=on_stderr))


def enforce(verdicts: Sequence[Verdict]) -> None:
    """Exits unless all have passed. One failure fails."""
    codes = [verdict["exit_code"] for verdict in verdicts if verdict["exit_code"]]
    if codes:
        sys.exit(EXIT_GATE if EXIT_GATE in codes else codes[0])


def end_with(verdict: Verdict, *, on_stderr: bool) -> None:
    """Prints the verdict, and exits with its code unless it is a pass."""
    say([verdict["sentence"]], on_stderr=on_stderr)
    enforce([verdict])
