"""Reads the gate's options into limits, and ends a command with its verdict."""

import sys
from collections.abc import Sequence
from typing import cast

from jitasm.classify.checks import FENCE
from jitasm.classify.rules import MITIGATIONS
from jitasm.decode.tiers import OPTIMISING, SHARED
from jitcost.cli.requests import Allowing, Gating, Judging, Request
from jitcost.core import inputs
from jitcost.core.errors import EXIT_GATE, BadInput
from jitstats.gate import Verdict
from jitstats.kinds.common.emulation import require_times
from jitstats.render import terminal
from jitstats.render.terminal import on_terminal
from jitstats.store.format import Facts, Limits, Manifest
from jitstats.store.writing import Store

_OF_CHANGE = "--fail-above-change"
_CLASSES = ("all", *MITIGATIONS, "bounds", FENCE)
_TIERS = sorted(
    {"BaselineIC", "Baseline", "IonIC", "RegExp", "WasmBaseline", "Wasm", *OPTIMISING, *SHARED}
)


def _percentages(option: str, values: Sequence[str] | None, manifest: Manifest) -> dict[str, float]:
    found = {}
    for text in values or []:
        require_times(manifest, option)
        arm, equals, limit = text.rpartition("=")
        if not equals:
            raise BadInput(f'{option} takes ARM=PCT, such as all-jit=10%, and was given "{text}".')
        if skipped := next(
            (each for each in manifest.skipped if inputs.find(arm, [each.name])), None
        ):
            raise BadInput(f"{skipped.name} was skipped, so it cannot be gated. {skipped.reason}")
        try:
            found[inputs.pick("arm", arm, [each.name for each in manifest.own_arms[1:]])] = (
                inputs.percent(limit)
            )
        except ValueError as error:
            raise BadInput(f"{option}: {error}.") from None
    return found


def allowances(request: Allowing) -> list[str]:
    """Returns each --allow-lost as CLASS or CLASS:TIER, spelt as the documents spell them."""
    found = []
    for text in request.allow_lost or []:
        name, _, tier = text.partition(":")
        kind = inputs.pick("class of guard", name, _CLASSES)
        found.append(f"{kind}:{inputs.pick('tier', tier, _TIERS)}" if tier else kind)
    return found


def asked(request: Request, manifest: Manifest, *, has_before: bool) -> Limits:
    """Returns the limits that the options state."""
    limits = Limits()
    if isinstance(request, Gating):
        limits.cost = _percentages("--fail-above", request.fail_above, manifest)
    if isinstance(request, Allowing):
        limits.allow_lost = allowances(request)
    if isinstance(request, Judging):
        if request.fail_above_change and not has_before:
            raise BadInput(
                f"{_OF_CHANGE} needs something to change from: matrix --against BUILD, or report --baseline DIR."
            )
        limits.change = _percentages(_OF_CHANGE, request.fail_above_change, manifest)
        limits.decide = request.decide
        if limits.decide and not (limits.change or manifest.limits.change):
            raise BadInput(f"--decide goes with {_OF_CHANGE}.")
    return limits


def added_up(stored: Limits, given: Limits) -> Limits:
    """Returns the stored limits, with those that are given on top."""
    return Limits(
        cost=stored.cost | given.cost,
        change=stored.change | given.change,
        allow_lost=list(dict.fromkeys([*stored.allow_lost, *given.allow_lost])),
        decide=stored.decide or given.decide,
    )


def keep(store: Store, verdict: Verdict) -> None:
    store.update(verdict=cast(Facts, verdict))


def say(sentences: Sequence[str], *, on_stderr: bool) -> None:
    """The verdict is the last line. It goes to stderr where stdout holds a document."""
    on_terminal(sentences, terminal.console(stderr=on_stderr))


def is_gated(request: Request) -> bool:
    """Tells whether the options themselves state a limit."""
    has_cost_limit = isinstance(request, Gating) and request.fail_above
    has_change_limit = isinstance(request, Judging) and request.fail_above_change
    return bool(has_cost_limit or has_change_limit)


def enforce(verdicts: Sequence[Verdict]) -> None:
    """Exits unless all have passed. One failure fails."""
    codes = [verdict["exit_code"] for verdict in verdicts if verdict["exit_code"]]
    if codes:
        sys.exit(EXIT_GATE if EXIT_GATE in codes else codes[0])


def end_with(verdict: Verdict, *, on_stderr: bool) -> None:
    say([verdict["sentence"]], on_stderr=on_stderr)
    enforce([verdict])
