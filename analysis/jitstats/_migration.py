"""Brings the manifests and rows of formats 1 to 3 up to date as they are read. The files stay as they are.

Their warnings, which were sentences, are in _stored_warnings.py.
"""

from itertools import pairwise, takewhile
from typing import cast

from jitstats import _guards, _stored_warnings
from jitstats.format import ArmInfo, Facts, Launch, Limits, Manifest
from jitstats.warnings import listed

_OF_THE_KERNEL = ("ssbd", "stibp", "sandbox")


def _settings(row: ArmInfo | Launch) -> None:
    """A shell's environment variables stood among the prefs."""
    if isinstance(prefs := row.settings.get("prefs"), dict) and "env" not in row.settings:
        variables = [name for name in prefs if name.startswith("JIT_OPTION_")]
        row.settings["env"] = {name: str(prefs.pop(name)).lower() for name in variables}


def _claims(row: ArmInfo | Launch) -> None:
    """Where the kernel did not show a state, that "unknown" stood among the wanted ones."""
    row.wanted = {key: value for key, value in row.wanted.items() if value is not None or key not in _OF_THE_KERNEL}


def _values(words: list[str], option: str) -> list[str]:
    apart = [value for name, value in pairwise(words) if name == option]
    return apart + [word.removeprefix(f"{option}=") for word in words if word.startswith(f"{option}=")]


def _percentages(stored: Manifest, values: list[str]) -> dict[str, float]:
    names = {arm.name.casefold(): arm.name for arm in stored.own_arms[1:]}
    found = {}
    for value in values:
        arm, _, limit = value.rpartition("=")
        try:
            found[names[arm.strip().casefold()]] = float(limit.strip("±+/-% ").replace(",", "."))
        except (KeyError, ValueError):
            raise ValueError(f"its command has the limit {value}, which no study of it could have") from None
    return found


def _limits(stored: Manifest) -> Limits:
    """The limits of a gate stood only in the command, where the words after "--" are the user's own."""
    words = list(takewhile(lambda word: word != "--", stored.command))
    return Limits(
        cost=_percentages(stored, _values(words, "--fail-above")),
        change=_percentages(stored, _values(words, "--fail-above-change")),
        allow_lost=_values(words, "--allow-lost"),
        decide="--decide" in words,
    )


def _guards_of(stored: Facts) -> Facts:
    """A probe that the parent had not reached was passed over, and a build did not say that it lacks asm.js."""
    guards = cast(_guards.Guards, stored)
    for build in filter(None, (guards, guards["parent"])):
        unreached = [name for name, tiers in build["operations"].items() if not any(tiers.values())]
        build["absent"] = [name for name in unreached if name.startswith("asm.js")]
    if guards["parent"]:
        guards["unknown"] = _guards.unknown(guards["parent"], guards)
    guards["warning_details"] = listed(map(_stored_warnings.notice, guards["warnings"]))["warning_details"]
    return cast(Facts, _guards.with_warnings(guards, []))


def manifest(stored: Manifest) -> Manifest:
    if stored.format == 1 and isinstance(cores := stored.study.get("cores"), list):
        stored.levels = len(set(map(str, cores)))
    if "partial" not in stored.model_fields_set and stored.workload.name == "Octane 2":
        stored.partial = sum("Latency" not in name for name in stored.workload.subtests) < 15
    if stored.format < 4:
        stored.limits = _limits(stored)
        stored.guards = stored.guards and _guards_of(stored.guards)
    for arm in stored.arms:
        _settings(arm)
        _claims(arm)
    return stored


def launch(row: Launch, of: Manifest) -> Launch:
    """Round 0 meant the canary, or a capture."""
    if row.round == 0 and "purpose" not in row.model_fields_set:
        row.purpose = "capture" if of.kind == "capture" else "canary"
    _settings(row)
    _claims(row)
    return row
