"""V8's flags, for Node and Chromium: which exist, which an arm needs, and what values they really have."""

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
NO_SWITCH = "This V8 has no Spectre V1 JIT switch: --untrusted-code-mitigations left V8 in 9.5."

_FLAG = re.compile(r"--?(no[-_]?)?([a-z][\w-]*)(?:=(.*))?", re.S)
_HELP = re.compile(r"^  --([\w-]+) .*\n\s+type: (\w+)\s+default: ?(.*)$", re.M)


def parse(flag: str, known: Mapping[str, Value] | None = None) -> tuple[str, Value]:
    """Its name and value. A name that itself begins with "no" is told from a negation by `known`."""
    if not (match := _FLAG.fullmatch(flag.replace("_", "-", flag.partition("=")[0].count("_")))):
        return flag, True
    negation, name, value = match.groups()
    if negation and (negation + name in (known or ()) or (not known and negation == "no")):
        negation, name = "", negation + name
    return name, not negation if value is None else value.strip('"')


def printed_values(lines: Iterable[str]) -> dict[str, Value]:
    """From --print-flag-values."""
    return dict(parse(line) for line in lines if _FLAG.fullmatch(line) and line.startswith("--"))


def help_values(text: str) -> dict[str, Value]:
    """From the help of an older V8, whose "default" is the value in force."""
    return {
        name: value == "true" if kind == "bool" else value
        for name, kind, value in _HELP.findall(text)
    }


def mitigations_in(known: Mapping[str, Value]) -> dict[str, Flagged]:
    return {
        name: entry
        for name, entry in catalogue("v8", Flagged).items()
        if parse(entry.on[0])[0] in known
    }


def switch(hardening: Hardening, known: Mapping[str, Value], prefix: str = "") -> Switch | None:
    """`prefix` is what the embedder needs before a flag of V8's."""
    if not all(parse(flag, known)[0] in known for flag in hardening.v8.on):
        return None
    on, off = ([prefix + flag for flag in flags] for flags in (hardening.v8.on, hardening.v8.off))
    return Switch(Settings(flags=on), Settings(flags=off), hardening.v8.removes_wasm)


def _checked(flag: str, known: Mapping[str, Value]) -> tuple[str, Value]:
    name, value = parse(flag, known)
    if name not in known:
        nearest = inputs.suggestion(f"--{name}", [f"--{each}" for each in known])
        raise BadInput(f"this V8 has no flag {flag}. {nearest}")
    if isinstance(value, bool) != isinstance(known[name], bool):
        form = f"--{name} or --no-{name}" if isinstance(known[name], bool) else f"--{name}=VALUE"
        raise BadInput(f"V8 would ignore {flag}. Write {form}.")
    return name, value


def _pins(given: Mapping[str, Value], known: Mapping[str, Value]) -> list[str]:
    """The young generation's bounds depend on each other, so a user who sets one keeps both."""
    sized = any("semi-space" in name for name in given)
    names = {flag: parse(flag)[0] for flag in data("v8")["collector"]}
    free = {name for name in known if name not in given and not (sized and "semi-space" in name)}
    return [flag for flag, name in names.items() if name in free]


def configure(
    asked: ArmRequest, given: Sequence[str], known: Mapping[str, Value]
) -> tuple[list[str], State]:
    """The arm's V8 flags, and the state that they should lead to. `given` are the user's V8 flags."""
    values: dict[str, Value] = {}
    for name, value in (_checked(flag, known) for flag in given):
        if values.setdefault(name, value) != value:
            raise BadInput(f"arm {asked.arm} is given two values for V8's --{name}. Keep one.")
    pins = _pins(values, known) if asked.pin_collector else []
    wanted: State = {KEY + name: value for name, value in [*map(parse, pins), *values.items()]}
    flags = [*pins, *given]
    mitigations = mitigations_in(known)
    for name, on in asked.pinned(mitigations).items():
        entry = mitigations[name]
        if values.get(parse(entry.on[0])[0], on) != on:
            raise BadInput(
                f"V8's {entry.on[0]} belongs to the arms, and would defeat {asked.arm}. Use --arms."
            )
        flags += entry.on if on else entry.off
        wanted[entry.observed] = on
    return flags, wanted


def _as_written(effective: Value | None, written: Value) -> Value | None:
    """V8 prints numbers in a form of its own."""
    try:
        return written if float(str(effective)) == float(str(written)) else effective
    except ValueError:
        return effective


def state(flags: Sequence[str], effective: Mapping[str, Value]) -> State:
    given = dict(parse(flag, effective) for flag in flags)
    found: State = {
        KEY + name: _as_written(effective.get(name), value) for name, value in given.items()
    }
    if effective:
        optimises = not effective.get("jitless") and all(
            effective.get(name, True) for name in ("opt", "turbofan")
        )
        found |= {
            "tier:Turbofan": optimises,
            "jit": optimises,
        }  # V8's mitigations are in that tier alone.
    return found | {
        entry.observed: effective[parse(entry.on[0])[0]]
        for entry in mitigations_in(effective).values()
    }


def look_up(keys: Sequence[str], effective: Mapping[str, Value]) -> State:
    return {key: effective.get(key.removeprefix(KEY)) for key in keys if key.startswith(KEY)}


def explain(wanted: State, observed: State) -> list[str]:
    differing = [
        key for key, value in wanted.items() if key.startswith(KEY) and observed.get(key) != value
    ]
    return [
        f"V8 overrode --{key.removeprefix(KEY)}: another flag or the embedder implies it."
        for key in differing
    ]
