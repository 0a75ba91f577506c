"""V8's flags, for Node and Chromium: which exist, which an arm needs, and their real values."""

import re
from collections.abc import Iterable, Mapping, Sequence

from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.engines.base import ArmRequest, Settings, Switch
from jitcost.study.mitigations import Flagged, Hardening, catalogue, data
from jitstats.store.format import State

Value = bool | str
#: A flag's key in a wanted or observed state.
KEY = "v8:"
NO_SWITCH = (
    "This V8 has no Spectre V1 JIT switch: --untrusted-code-mitigations was removed in V8 9.5."
)

_FLAG = re.compile(r"--?(no[-_]?)?([a-z][\w-]*)(?:=(.*))?", re.S)
_HELP = re.compile(r"^  --([\w-]+) .*\n\s+type: (\w+)\s+default: ?(.*)$", re.M)


def parse(flag: str, known: Mapping[str, Value] | None = None) -> tuple[str, Value]:
    """Returns a flag's name and value.

    A name that itself begins with "no" is told from a negation by `known`.
    """
    written_name, equals, written_value = flag.partition("=")
    match = _FLAG.fullmatch(written_name.replace("_", "-") + equals + written_value)
    if not match:
        return flag, True
    negation, name, value = match.groups()
    if negation:
        is_part_of_name = negation + name in known if known else negation == "no"
        if is_part_of_name:
            name = negation + name
            negation = ""
    if value is None:
        return name, not negation
    return name, value.strip('"')


def is_known(flag: str, known: Mapping[str, Value]) -> bool:
    name, _ = parse(flag, known)
    return name in known


def printed_values(lines: Iterable[str]) -> dict[str, Value]:
    """Returns each flag's value, from the output of --print-flag-values."""
    return dict(parse(line) for line in lines if _FLAG.fullmatch(line) and line.startswith("--"))


def help_values(text: str) -> dict[str, Value]:
    """Returns each flag's value, from an older V8's help, whose "default" is the one in force."""
    values: dict[str, Value] = {}
    for name, kind, value in _HELP.findall(text):
        if kind == "bool":
            values[name] = value == "true"
        else:
            values[name] = value
    return values


def _flag_of(mitigation: Flagged) -> str:
    """Returns the name of the flag that switches that mitigation."""
    name, _ = parse(mitigation.on[0])
    return name


def mitigations_in(known: Mapping[str, Value]) -> dict[str, Flagged]:
    """Returns the mitigations that a V8 with those flags has."""
    mitigations = catalogue("v8", Flagged)
    return {name: entry for name, entry in mitigations.items() if _flag_of(entry) in known}


def switch(hardening: Hardening, known: Mapping[str, Value], prefix: str = "") -> Switch | None:
    """Returns the settings for that hardening, unless this V8 lacks them.

    `prefix` is what the embedder needs before a flag of V8's.
    """
    for flags in (hardening.v8, hardening.older_v8):
        if flags and all(is_known(flag, known) for flag in flags.on):
            on = [prefix + flag for flag in flags.on]
            off = [prefix + flag for flag in flags.off]
            return Switch(Settings(flags=on), Settings(flags=off), flags.removes_wasm)
    return None


def _checked(flag: str, known: Mapping[str, Value]) -> tuple[str, Value]:
    """Returns a flag's name and value. Raises BadInput if V8 would ignore it."""
    name, value = parse(flag, known)
    if name not in known:
        nearest = inputs.suggestion(f"--{name}", [f"--{other}" for other in known])
        raise BadInput(f"this V8 has no flag {flag}. {nearest}")
    is_boolean = isinstance(known[name], bool)
    if isinstance(value, bool) != is_boolean:
        form = f"--{name} or --no-{name}" if is_boolean else f"--{name}=VALUE"
        raise BadInput(f"V8 would ignore {flag}. Write {form}.")
    return name, value


def _pins(given: Mapping[str, Value], known: Mapping[str, Value]) -> list[str]:
    """Returns the garbage collector's flags that this V8 has, and that the user leaves alone.

    The young generation's bounds depend on each other, so a user who sets one keeps both.
    """
    free = known.keys() - given.keys()
    if any("semi-space" in name for name in given):
        free = {name for name in free if "semi-space" not in name}
    return [flag for flag in data("v8")["collector"] if parse(flag)[0] in free]


def configure(
    asked: ArmRequest, given: Sequence[str], known: Mapping[str, Value]
) -> tuple[list[str], State]:
    """Returns the arm's V8 flags, and the state that they should lead to.

    `given` are the user's V8 flags.
    """
    values: dict[str, Value] = {}
    for flag in given:
        name, value = _checked(flag, known)
        if values.setdefault(name, value) != value:
            raise BadInput(f"arm {asked.arm} is given two values for V8's --{name}. Keep one.")
    pins = _pins(values, known) if asked.pin_collector else []
    pinned_values = dict(map(parse, pins))
    wanted: State = {KEY + name: value for name, value in (pinned_values | values).items()}
    flags = [*pins, *given]
    mitigations = mitigations_in(known)
    for name, is_on in asked.pinned(mitigations).items():
        entry = mitigations[name]
        if values.get(_flag_of(entry), is_on) != is_on:
            raise BadInput(
                f"jitcost sets V8's {entry.on[0]} for each arm, and your value conflicts with arm "
                f"{asked.arm}. Remove the flag, and choose the mitigations with --arms."
            )
        flags += entry.on if is_on else entry.off
        wanted[entry.observed] = is_on
    return flags, wanted


def _as_written(effective: Value | None, written: Value) -> Value | None:
    """Returns the effective value. An equal number is given as it was written, not as V8 prints."""
    try:
        return written if float(str(effective)) == float(str(written)) else effective
    except ValueError:
        return effective


def state(flags: Sequence[str], effective: Mapping[str, Value]) -> State:
    """Returns the state of those flags, of the optimiser and of the mitigations."""
    observed: State = {}
    for flag in flags:
        name, written = parse(flag, effective)
        observed[KEY + name] = _as_written(effective.get(name), written)
    if effective:
        has_turbofan = all(effective.get(name, True) for name in ("opt", "turbofan"))
        optimises = has_turbofan and not effective.get("jitless")
        observed["tier:Turbofan"] = optimises
        observed["jit"] = optimises  # V8's mitigations are in that tier alone.
    for mitigation in mitigations_in(effective).values():
        observed[mitigation.observed] = effective[_flag_of(mitigation)]
    return observed


def look_up(keys: Sequence[str], effective: Mapping[str, Value]) -> State:
    return {key: effective.get(key.removeprefix(KEY)) for key in keys if key.startswith(KEY)}


def explain(wanted: State, observed: State) -> list[str]:
    """Returns a sentence for each of V8's flags that does not have its wanted value."""
    return [
        (
            f"V8 overrode --{key.removeprefix(KEY)}, because another flag or the embedding "
            "program sets it."
        )
        for key, value in wanted.items()
        if key.startswith(KEY) and observed.get(key) != value
    ]
