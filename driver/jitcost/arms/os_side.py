"""Resolves the part of an arm that the kernel switches: SSBD, STIBP and a seccomp filter."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field

from jitcost.arms.arm import Unavailable
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.engines.base import Engine
from jitstats.store.format import State
from specctl import control, host, status


@dataclass
class OsSide:
    """Holds what an arm asks of the kernel."""

    #: The wrapper's mode for each feature.
    modes: dict[str, str] = field(default_factory=dict)
    wanted: State = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def _require_switchable(feature: control.Feature, engine: Engine, surveyor: Surveyor) -> None:
    """Raises Unavailable unless arms with and without that feature would really differ."""
    support = surveyor.controls[feature.name]
    if not support.controllable:
        raise Unavailable(support.reason)
    if engine.shipped[feature.name]:
        reason = (
            f"{engine.title}'s sandbox turns {feature.name} on in every arm, so there is no "
            "baseline without it."
        )
        if support.seccomp_implies:
            reason += f" {feature.boot_remedy}"
        raise Unavailable(reason)
    if feature.name == "ssbd" and surveyor.ssbd_is_ignored:
        raise Unavailable(surveyor.ssbd_is_ignored)


def _stibp_notes(branches: host.BranchControl, *, is_asked: bool) -> list[str]:
    """Says what the arm stibp stands for here.

    It is two things, of which a machine may let a task choose only one.
    """
    if is_asked:
        return [branches.label] if branches.label else []
    return [f"under {name}" for name in branches.always_on]


def _ssbd_under_filter() -> bool | None:
    """Returns the SSBD state in which the kernel leaves a child with the wrapper's filter."""
    filtered = host.try_mode(control.SSBD, "seccomp")
    if isinstance(filtered, str):
        raise Unavailable(filtered)
    if not status.has_more_filters(filtered, status.of_thread(os.getpid())):
        raise Unavailable(
            "jitcost is already running under a seccomp filter, and this kernel does not report "
            "the number of filters, so a second one cannot be verified."
        )
    return filtered.ssbd


def _add_filter(side: OsSide) -> None:
    side.modes["ssbd"] = "seccomp"
    has_ssbd = _ssbd_under_filter()
    if not side.wanted["ssbd"]:
        side.wanted["ssbd"] = has_ssbd
        if has_ssbd is not None:
            side.notes.append("the filter turned SSBD on" if has_ssbd else "SSBD stayed off")
    del side.wanted["stibp"]
    side.wanted["seccomp_filter"] = True


def resolve(
    asked: set[str], engine: Engine, surveyor: Surveyor, ssbd_mode: str, varied: Collection[str]
) -> OsSide:
    """Returns the kernel's side of an arm with the `asked` mitigations. Raises Unavailable.

    `varied` are the mitigations that any arm of the study names.
    """
    side = OsSide()
    for feature in control.FEATURES:
        name = feature.name
        if name in asked:
            _require_switchable(feature, engine, surveyor)
            side.modes[name] = "prctl"
            side.wanted[name] = True
        else:
            side.modes[name] = surveyor.off(name)
            # With "off" set, it is on only where it is inherited or the engine's sandbox forces it.
            side.wanted[name] = engine.shipped[name]
    if side.wanted["ssbd"] and "ssbd" not in asked:
        side.notes.append("under SSBD")
    if "stibp" in varied:
        side.notes += _stibp_notes(surveyor.branch_control, is_asked="stibp" in asked)
    if "ssbd" in asked and ssbd_mode == "force":
        side.modes["ssbd"] = "force"
        side.wanted["ssbd_status"] = "thread force mitigated"
    if "seccomp" in asked:
        if "ssbd" in asked:
            raise BadInput(
                "an arm cannot have both ssbd and seccomp, because with seccomp the kernel "
                "decides whether SSBD is on. Put them in separate arms."
            )
        _add_filter(side)
    return side
