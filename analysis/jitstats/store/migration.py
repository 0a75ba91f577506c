"""Brings the manifests and rows of formats 1 to 3 up to date as they are read. The files stay as they are.

Their warnings, which were sentences, are in _stored_warnings.py.
"""

from itertools import pairwise, takewhile
from pathlib import Path

from jitstats.store.format import (
    MANIFEST,
    SIMULATION,
    SINGLE_FILE,
    ArmInfo,
    FolderKind,
    Launch,
    Limits,
    Manifest,
)

_OF_THE_KERNEL = ("ssbd", "stibp", "sandbox")


def _settings(row: ArmInfo | Launch) -> None:
    """A shell's environment variables stood among the prefs."""
    if isinstance(prefs := row.settings.get("prefs"), dict) and "env" not in row.settings:
        variables = [name for name in prefs if name.startswith("JIT_OPTION_")]
        row.settings["env"] = {name: str(prefs.pop(name)).lower() for name in variables}


def _claims(row: ArmInfo | Launch) -> None:
    """Where the kernel did not show a state, that "unknown" stood among the wanted ones."""
    row.wanted = {
        key: value
        for key, value in row.wanted.items()
        if value is not None or key not in _OF_THE_KERNEL
    }


def _values(words: list[str], option: str) -> list[str]:
    apart = [value for name, value in pairwise(words) if name == option]
    return apart + [
        word.removeprefix(f"{option}=") for word in words if word.startswith(f"{option}=")
    ]


def _percentages(stored: Manifest, values: list[str]) -> dict[str, float]:
    names = {arm.name.casefold(): arm.name for arm in stored.own_arms[1:]}
    found = {}
    for value in values:
        arm, _, limit = value.rpartition("=")
        try:
            found[names[arm.strip().casefold()]] = float(limit.strip("±+/-% ").replace(",", "."))
        except (KeyError, ValueError):
            raise ValueError(
                f"its command has the limit {value}, which no study of it could have"
            ) from None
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


def _kind(stored: Manifest) -> FolderKind:
    """Works out the kind of a folder whose manifest does not name it."""
    if stored.protocol == "explain":
        return "explanation"
    if stored.protocol != "capture":
        return "change" if stored.parents else "costs"
    if SIMULATION in stored.files or "simulation" in stored.options:
        return "simulation"
    return "guards" if stored.guards else "capture"


def manifest(stored: Manifest) -> Manifest:
    if "kind" not in stored.model_fields_set:
        stored.kind = _kind(stored)
    if stored.format == 1 and isinstance(cores := stored.study.get("cores"), list):
        stored.levels = len(set(map(str, cores)))
    if "partial" not in stored.model_fields_set and stored.workload.name == "Octane 2":
        stored.partial = sum("Latency" not in name for name in stored.workload.subtests) < 15
    if stored.format < 4:
        stored.limits = _limits(stored)
    for arm in stored.arms:
        _settings(arm)
        _claims(arm)
    return stored


def launch(row: Launch, of: Manifest) -> Launch:
    """Round 0 meant the canary, or a capture."""
    if row.round == 0 and "purpose" not in row.model_fields_set:
        row.purpose = "capture" if of.holds_only_code else "canary"
    _settings(row)
    _claims(row)
    return row


def is_single_file(folder: Path) -> bool:
    """Tells the folders of format 2, in which one file held a whole explanation."""
    return (folder / SINGLE_FILE).is_file() and not (folder / MANIFEST).exists()
