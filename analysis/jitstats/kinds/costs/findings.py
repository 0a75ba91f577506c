"""The titles of a study's plots. Each states what its plot shows in the data."""

from collections.abc import Sequence
from typing import TypeVar

from jitstats.kinds.common.document import ArmLoss, ArmSummary, EnergyPoint, Summary
from jitstats.kinds.common.titles import compared_with, subject
from jitstats.kinds.costs import plain_names
from jitstats.render.drawing import short
from jitstats.render.numbers import tenths
from jitstats.render.text import with_capital
from jitstats.stats.estimator import Bounds
from jitstats.stats.intervals import ends, excludes_zero

_Arm = TypeVar("_Arm", bound=ArmLoss)
#: A name in a title has at most this many characters.
_LONGEST_NAME = 48


def subtitle(summary: Summary) -> str:
    """Says what was measured, and against what."""
    said = f"{subject(summary)}, {compared_with(summary)}"
    if summary["core"]["state"] == "own":  # The subject itself names a shared core.
        said += ", on a core of its own"
    if "change" in summary:
        said = f"After the change: {said}"
    return f"{said}. Rough result: too few rounds" if summary["rough"] else said


def name_of(arm: ArmLoss) -> str:
    return short(plain_names.of_arm(arm), _LONGEST_NAME)


def loss_of(arm: ArmLoss) -> Bounds:
    """Returns the loss of an arm that is known to have one."""
    assert arm["score_loss_pct"]
    return arm["score_loss_pct"]


def costliest(arms: Sequence[_Arm]) -> _Arm:
    """Returns the arm with the largest loss. That is a control only if there is no other arm."""
    return max(arms, key=lambda arm: (not arm["control"], loss_of(arm)["estimate"]))


def effect(name: str, loss: Bounds) -> str:
    """Says in a clause what happens to the score, and claims no more than the interval allows."""
    if not ends(loss):
        return f"the estimated score loss is {tenths(loss['estimate'])}% with {name} (no interval)"
    if not excludes_zero(loss):
        return f"the score does not change significantly with {name}"
    direction = "falls" if loss["estimate"] > 0 else "rises"
    return f"the score {direction} by {tenths(abs(loss['estimate']))}% with {name}"


def _is_a_loss(arm: ArmLoss) -> bool:
    return excludes_zero(loss_of(arm)) and loss_of(arm)["estimate"] > 0


def of_losses(arms: Sequence[ArmLoss]) -> str:
    """Gives the largest loss, after that of the JIT's mitigations if those are part of it."""
    top = costliest(arms)
    below = next((arm for arm in arms if arm["name"] == top["step_from"]), None)
    if below and below["layer"] == "jit" and top["layer"] == "os":
        added = [name for name in top["mitigations"] if name not in below["mitigations"]]
        if added and _is_a_loss(below) and _is_a_loss(top):
            first = with_capital(effect(name_of(below), loss_of(below)))
            names = " and ".join(map(plain_names.of_mitigation, added))
            return f"{first}, and by {tenths(loss_of(top)['estimate'])}% with {names} added"
    return with_capital(effect(name_of(top), loss_of(top)))


def of_subtests(arms: Sequence[ArmSummary]) -> str:
    arm = costliest(arms)
    losses = arm["subtests"]
    significant = [name for name, loss in losses.items() if loss["differs_from_zero"]]
    if not any(map(ends, losses.values())):
        estimates = [loss["estimate"] for loss in losses.values()]
        return f"With {name_of(arm)}, the subtests' estimated losses {span(estimates)}"
    if not significant:
        return f"With {name_of(arm)}, no single subtest changes significantly"
    most = max(significant, key=lambda name: abs(losses[name]["estimate"]))
    change = losses[most]["estimate"]
    verb = "loses" if change > 0 else "gains"
    return (
        f"With {name_of(arm)}, {len(significant)} of {len(losses)} subtests change significantly; "
        f"{short(most)} {verb} {tenths(abs(change))}%"
    )


def span(percentages: Sequence[float]) -> str:
    return f"range from {tenths(min(percentages))}% to {tenths(max(percentages))}%"


def of_energy(points: Sequence[EnergyPoint]) -> str:
    if not any(ends(point["energy_pct"]) for point in points):
        return "Too few rounds ran to tell whether energy overhead differs from time overhead"
    diverging = sum(point["diverges"] for point in points)
    if not diverging:
        return "Energy overhead does not differ significantly from time overhead"
    return f"Energy overhead differs from time overhead in {diverging} of {len(points)} cases"
