"""Brings the manifests and rows of formats 1 to 3 up to date as they are read.

The files stay as they are. old_warnings.py reads their warnings, which were sentences.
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

_STATES_OF_THE_KERNEL = ("ssbd", "stibp", "sandbox")
_FIRST_FORMAT_WITH_LIMITS = 4
#: Octane has this many subtests, without its two scores of latency.
_OCTANE_SUBTESTS = 15


def _move_variables_out_of_prefs(row: ArmInfo | Launch) -> None:
    """Gives a shell's environment variables their own key. They stood among the prefs."""
    prefs = row.settings.get("prefs")
    if isinstance(prefs, dict) and "env" not in row.settings:
        variables = [name for name in prefs if name.startswith("JIT_OPTION_")]
        row.settings["env"] = {name: str(prefs.pop(name)).lower() for name in variables}


def _drop_unknown_claims(row: ArmInfo | Launch) -> None:
    """Removes the states that the kernel did not show. They stood among the wanted ones."""
    for key in _STATES_OF_THE_KERNEL:
        if key in row.wanted and row.wanted[key] is None:
            del row.wanted[key]


def _values_of(option: str, words: list[str]) -> list[str]:
    """Returns the values that a command gives an option, as OPTION VALUE or as OPTION=VALUE."""
    prefix = f"{option}="
    apart = [value for name, value in pairwise(words) if name == option]
    joined = [word.removeprefix(prefix) for word in words if word.startswith(prefix)]
    return apart + joined


def _limits_by_arm(stored: Manifest, values: list[str]) -> dict[str, float]:
    """Reads values of the form ARM=PERCENT."""
    names = {arm.name.casefold(): arm.name for arm in stored.own_arms[1:]}
    limits = {}
    for value in values:
        arm, _, limit = value.rpartition("=")
        try:
            limits[names[arm.strip().casefold()]] = float(limit.strip("±+/-% ").replace(",", "."))
        except (KeyError, ValueError):
            problem = f"its command has the limit {value}, which no study of it could have"
            raise ValueError(problem) from None
    return limits


def _limits(stored: Manifest) -> Limits:
    """Reads a gate's limits from the command, in which the words after "--" are the user's own."""
    words = list(takewhile(lambda word: word != "--", stored.command))
    return Limits(
        cost=_limits_by_arm(stored, _values_of("--fail-above", words)),
        change=_limits_by_arm(stored, _values_of("--fail-above-change", words)),
        allow_lost=_values_of("--allow-lost", words),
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
    """Fills in what an earlier format's manifest lacks, and returns it."""
    if "kind" not in stored.model_fields_set:
        stored.kind = _kind(stored)
    cores = stored.study.get("cores")
    if stored.format == 1 and isinstance(cores, list):
        stored.levels = len(set(map(str, cores)))
    if "partial" not in stored.model_fields_set and stored.workload.name == "Octane 2":
        subtests = [name for name in stored.workload.subtests if "Latency" not in name]
        stored.partial = len(subtests) < _OCTANE_SUBTESTS
    if stored.format < _FIRST_FORMAT_WITH_LIMITS:
        stored.limits = _limits(stored)
    for arm in stored.arms:
        _move_variables_out_of_prefs(arm)
        _drop_unknown_claims(arm)
    return stored


def launch(row: Launch, study: Manifest) -> Launch:
    """Fills in what an earlier format's launch lacks, and returns it."""
    if row.round == 0 and "purpose" not in row.model_fields_set:
        # Round 0 meant the canary, or a capture.
        row.purpose = "capture" if study.holds_only_code else "canary"
    _move_variables_out_of_prefs(row)
    _drop_unknown_claims(row)
    return row


def is_single_file(folder: Path) -> bool:
    """Tells the folders of format 2, in which one file held a whole explanation."""
    return (folder / SINGLE_FILE).is_file() and not (folder / MANIFEST).exists()
