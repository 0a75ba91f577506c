"""Turns what an arm asks into Firefox prefs, and refuses those that this build would ignore."""

import json
from collections.abc import Mapping

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.engines.base import ArmRequest, Configuration, Settings
from jitcost.engines.jit_options import COLLECTOR, GC, JitOption, Pin
from jitcost.study.model import PrefValue
from jitstats.store.format import State

#: A pref's key in a wanted or observed state.
KEY = "pref:"
#: The prefs of the JavaScript engine begin like this.
OF_THE_ENGINE = "javascript.options."
_MOST_FAULTS = 10
_TYPES = {
    bool: "a boolean: true or false, without quotes",
    int: "a whole number",
    str: "a string, in quotes",
}


def names_in_build(mitigation: JitOption, defaults: Mapping[str, PrefValue]) -> list[str]:
    """Returns the prefs that switch the mitigation in a build with those defaults."""
    for prefs in mitigation.prefs:
        if all(name in defaults for name in prefs.names):
            return prefs.names
    return []


def _no_such_pref(name: str, defaults: Mapping[str, PrefValue]) -> str:
    return f"this Firefox has no pref {name}. {inputs.suggestion(name, defaults)}"


def check_exist(prefs: Mapping[str, PrefValue], defaults: Mapping[str, PrefValue]) -> None:
    """Refuses a misspelt pref, which Firefox would create, and a wrong type, which it would drop.

    Many prefs that it reads have no default, so only those of the JavaScript engine have to exist.
    """
    faults = []
    for name, value in prefs.items():
        if name not in defaults and name.startswith(OF_THE_ENGINE):
            faults.append(_no_such_pref(name, defaults))
        elif name in defaults and type(value) is not type(defaults[name]):
            expected = _TYPES[type(defaults[name])]
            faults.append(f"{name} must be {expected}. It was given {json.dumps(value)}.")
        elif isinstance(value, int) and not -(2**31) <= value < 2**31:
            faults.append(f"{name} must fit in 32 bits. It was given {value}.")
        if len(faults) == _MOST_FAULTS:
            break
    if faults:
        raise BadInput("\n".join(faults))


def _pins(given: Mapping[str, PrefValue], defaults: Mapping[str, PrefValue]) -> dict[str, Pin]:
    """Returns the garbage collector's pins that this build has, and that the user leaves alone.

    The nursery's bounds depend on each other, so a user who sets one keeps both.
    """
    pins = {pref: pin for pref, pin in COLLECTOR.items() if pref in defaults and pref not in given}
    if any(".nursery." in pref for pref in given):
        return {pref: pin for pref, pin in pins.items() if ".nursery." not in pref}
    return pins


def _needs(mitigation: JitOption, defaults: Mapping[str, PrefValue]) -> dict[str, PrefValue]:
    """Returns the other prefs that the mitigation needs in this build to take effect."""
    return {pref: value for pref, value in mitigation.needs.items() if pref in defaults}


def _as_shipped(
    mitigation: JitOption, prefs: Mapping[str, PrefValue], defaults: Mapping[str, PrefValue]
) -> bool:
    """Tells whether the mitigation is on where only `prefs` are set."""
    state = {**defaults, **prefs}
    has_needs = all(state[pref] == value for pref, value in _needs(mitigation, defaults).items())
    return has_needs and all(state[pref] for pref in names_in_build(mitigation, defaults))


def _states(
    asked: ArmRequest, mitigations: Mapping[str, JitOption], defaults: Mapping[str, PrefValue]
) -> dict[str, bool]:
    """Returns whether each mitigation is to be on. A stock arm omits those that need no pref."""
    states = {}
    for name, mitigation in mitigations.items():
        switches = names_in_build(mitigation, defaults)
        stated = {pref: asked.own.prefs[pref] for pref in switches if pref in asked.own.prefs}
        if name in asked.mitigations and not all(stated.values()):
            raise BadInput(
                f"arm {asked.arm} asks for {name}, but also sets {', '.join(stated)} to false. "
                "Remove one of the two."
            )
        if stated or name in asked.mitigations or not asked.stock:
            states[name] = name in asked.mitigations or any(stated.values())
    if asked.stock and asked.mitigations & mitigations.keys():
        # What lets one mitigation take effect would switch the others on too, so they are pinned.
        for name, mitigation in mitigations.items():
            states.setdefault(name, _as_shipped(mitigation, asked.own.prefs, defaults))
    return states


def _require_effect(
    asked: ArmRequest, needs: Mapping[str, PrefValue], states: Mapping[str, bool]
) -> None:
    """Refuses an arm's own pref that undoes its mitigations, or that has none to act on."""
    has_mitigations = any(states.values())
    sets_only_needs = asked.own.prefs.keys() <= needs.keys()
    for pref in needs.keys() & asked.own.prefs.keys():
        setting = f"arm {asked.arm} sets {pref} to {json.dumps(asked.own.prefs[pref])}"
        is_met = asked.own.prefs[pref] == needs[pref]
        if has_mitigations and not is_met:
            raise BadInput(
                f"{setting}, which switches its mitigations off again. Remove that pref."
            )
        if is_met and sets_only_needs and not (asked.stock or has_mitigations):
            raise BadInput(
                f"{setting}, but lists no mitigations, so all of them are off. "
                'Add stock = true for those that Firefox ships with, or mitigations = ["all-jit"].'
            )


def _require_undefeated(asked: ArmRequest, needed: Mapping[str, PrefValue]) -> None:
    """Refuses a pref of the whole study that differs from what this arm needs."""
    for pref, value in asked.common.prefs.items():
        if needed.get(pref, value) != value:
            raise BadInput(
                f"{pref}={json.dumps(value)} applies to every arm, and conflicts with arm "
                f"{asked.arm}, which needs it to be {json.dumps(needed[pref])}. "
                "Leave it out, or give it to one arm in a study file."
            )


def _has_to_hold(pref: str, asked: ArmRequest) -> bool:
    """Tells whether a launch is verified to have that pref.

    Firefox writes some prefs itself as it starts. So of those that the user gave to all arms, only
    the engine's have to hold.
    """
    is_only_common = pref in asked.common.prefs and pref not in asked.own.prefs
    return pref.startswith(OF_THE_ENGINE) or not is_only_common


def _mitigation_prefs(
    asked: ArmRequest, mitigations: Mapping[str, JitOption], defaults: Mapping[str, PrefValue]
) -> tuple[dict[str, PrefValue], State]:
    """Returns the prefs that set this arm apart, and the state of the mitigations under them."""
    states = _states(asked, mitigations, defaults)
    needs: dict[str, PrefValue] = {}
    for mitigation in mitigations.values():
        needs |= _needs(mitigation, defaults)
    _require_effect(asked, needs, states)

    prefs: dict[str, PrefValue] = {}
    left_as_shipped: dict[str, PrefValue] = {}
    wanted: State = {}
    # A stock arm that only sets prefs asks what those do by themselves, so it gets no other.
    if not asked.stock or asked.mitigations & mitigations.keys():
        prefs |= needs
    for name, mitigation in mitigations.items():
        switches = names_in_build(mitigation, defaults)
        if asked.stock:
            left_as_shipped |= {pref: defaults[pref] for pref in (*switches, *needs)}
        if name in states:
            prefs |= dict.fromkeys(switches, states[name])
            wanted[mitigation.observed] = states[name]
    prefs.update(asked.own.prefs)
    _require_undefeated(asked, left_as_shipped | prefs)
    return prefs, wanted


def configure(
    asked: ArmRequest, mitigations: Mapping[str, JitOption], defaults: Mapping[str, PrefValue]
) -> Configuration:
    """Returns an arm's prefs and flags in a build with those mitigations and defaults."""
    check_exist({**asked.common.prefs, **asked.own.prefs}, defaults)
    for pref in asked.own.prefs:
        if pref not in defaults:  # It is all that sets that arm apart.
            raise BadInput(_no_such_pref(pref, defaults))
    arm_prefs, wanted = _mitigation_prefs(asked, mitigations, defaults)
    given = {**asked.common.prefs, **arm_prefs}
    pins = _pins(given, defaults) if asked.pin_collector else {}
    prefs = {pref: pin.value for pref, pin in pins.items()} | given
    wanted |= {GC + pin.parameter: pin.value * pin.scale for pin in pins.values() if pin.parameter}
    wanted |= {KEY + pref: value for pref, value in prefs.items() if _has_to_hold(pref, asked)}
    flags = [*asked.common.flags, *asked.own.flags]
    unknown = [pref for pref in prefs if pref not in defaults]
    return Configuration(Settings(prefs, flags), wanted, unchecked=flags, unknown_prefs=unknown)
