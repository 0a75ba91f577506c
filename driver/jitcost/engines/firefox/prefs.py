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
_OF_THE_ENGINE = "javascript.options."
_TYPES = {
    bool: "a boolean: true or false, without quotes",
    int: "a whole number",
    str: "a string, in quotes",
}


def names_in_build(mitigation: JitOption, defaults: Mapping[str, PrefValue]) -> list[str]:
    return next(
        (
            prefs.names
            for prefs in mitigation.prefs
            if all(name in defaults for name in prefs.names)
        ),
        [],
    )


def check_exist(prefs: Mapping[str, PrefValue], defaults: Mapping[str, PrefValue]) -> None:
    """Firefox creates a misspelt pref, and drops a value of the wrong type, without a word.

    Many prefs that it reads have no default, so only those of the JavaScript engine have to exist.
    """
    faults = []
    for name, value in prefs.items():
        if name not in defaults and name.startswith(_OF_THE_ENGINE):
            faults.append(f"this Firefox has no pref {name}. {inputs.suggestion(name, defaults)}")
        elif name in defaults and type(value) is not type(defaults[name]):
            faults.append(
                f"{name} must be {_TYPES[type(defaults[name])]}. It was given {json.dumps(value)}."
            )
        elif isinstance(value, int) and not -(2**31) <= value < 2**31:
            faults.append(f"{name} must fit in 32 bits. It was given {value}.")
        if len(faults) == 10:
            break
    if faults:
        raise BadInput("\n".join(faults))


def _pins(given: Mapping[str, PrefValue], defaults: Mapping[str, PrefValue]) -> dict[str, Pin]:
    """The nursery's bounds depend on each other, so a user who sets one keeps both."""
    sized = any(".nursery." in pref for pref in given)
    free = (pref for pref in COLLECTOR if pref not in given and not (sized and ".nursery." in pref))
    return {pref: COLLECTOR[pref] for pref in free if pref in defaults}


def _needs(mitigation: JitOption, defaults: Mapping[str, PrefValue]) -> dict[str, PrefValue]:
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
    """Returns whether each mitigation is to be on. A stock arm leaves out those that need no pref."""
    states = {}
    for name, mitigation in mitigations.items():
        switches = names_in_build(mitigation, defaults)
        stated = {pref: asked.own.prefs[pref] for pref in switches if pref in asked.own.prefs}
        if name in asked.mitigations and not all(stated.values()):
            raise BadInput(
                f"arm {asked.arm} asks for {name}, and sets {', '.join(stated)} to false. Remove one."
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
    """Refuses an arm's own pref that undoes its mitigations, or that lets none of them take effect."""
    for pref in needs.keys() & asked.own.prefs.keys():
        setting = f"arm {asked.arm} sets {pref} to {json.dumps(asked.own.prefs[pref])}"
        is_met = asked.own.prefs[pref] == needs[pref]
        if any(states.values()) and not is_met:
            raise BadInput(
                f"{setting}, which switches its mitigations off again. Remove that pref."
            )
        if (
            is_met
            and not (asked.stock or any(states.values()))
            and asked.own.prefs.keys() <= needs.keys()
        ):
            raise BadInput(
                f"{setting}, but has every mitigation off, since it names none. "
                'Add stock = true for those that Firefox ships with, or mitigations = ["all-jit"].'
            )


def configure(
    asked: ArmRequest, mitigations: Mapping[str, JitOption], defaults: Mapping[str, PrefValue]
) -> Configuration:
    check_exist({**asked.common.prefs, **asked.own.prefs}, defaults)
    if unknown := [
        pref for pref in asked.own.prefs if pref not in defaults
    ]:  # It is all that sets that arm apart.
        raise BadInput(
            f"this Firefox has no pref {unknown[0]}. {inputs.suggestion(unknown[0], defaults)}"
        )
    states = _states(asked, mitigations, defaults)
    needs = {
        pref: value
        for each in mitigations.values()
        for pref, value in _needs(each, defaults).items()
    }
    _require_effect(asked, needs, states)
    pinned: dict[str, PrefValue] = {}
    shipped: dict[str, PrefValue] = {}
    wanted: State = {}
    # A stock arm that only sets prefs asks what those do by themselves, so it gets no other.
    if not asked.stock or asked.mitigations & mitigations.keys():
        pinned |= needs
    for name, mitigation in mitigations.items():
        switches = names_in_build(mitigation, defaults)
        if asked.stock:
            shipped |= {pref: defaults[pref] for pref in (*switches, *needs)}
        if name in states:
            pinned |= dict.fromkeys(switches, states[name])
            wanted[mitigation.observed] = states[name]
    own = {**pinned, **asked.own.prefs}
    for pref, value in asked.common.prefs.items():
        if (kept := (shipped | own).get(pref, value)) != value:
            raise BadInput(
                f"{pref}={json.dumps(value)} goes to every arm, and would defeat arm {asked.arm}, which needs it "
                f"to be {json.dumps(kept)}. Leave it out, or give it to one arm in a study file."
            )
    given = {**asked.common.prefs, **own}
    pins = _pins(given, defaults) if asked.pin_collector else {}
    prefs = {pref: pin.value for pref, pin in pins.items()} | given
    wanted |= {GC + pin.parameter: pin.value * pin.scale for pin in pins.values() if pin.parameter}
    # Firefox writes some prefs itself as it starts. Of those that all arms share, only the engine's have to hold.
    held = {
        pref
        for pref in prefs
        if pref in asked.own.prefs
        or pref not in asked.common.prefs
        or pref.startswith(_OF_THE_ENGINE)
    }
    wanted |= {KEY + pref: value for pref, value in prefs.items() if pref in held}
    flags = [*asked.common.flags, *asked.own.flags]
    return Configuration(
        Settings(prefs, flags), wanted, flags, [pref for pref in prefs if pref not in defaults]
    )
