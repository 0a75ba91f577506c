"""Brings the rows of format 1 up to date as they are read. The files stay as they are."""

from jitstats.format import ArmInfo, Launch, Manifest


def _settings(row: ArmInfo | Launch) -> None:
    """A shell's environment variables stood among the prefs."""
    if isinstance(prefs := row.settings.get("prefs"), dict) and "env" not in row.settings:
        variables = [name for name in prefs if name.startswith("JIT_OPTION_")]
        row.settings["env"] = {name: str(prefs.pop(name)).lower() for name in variables}


def manifest(stored: Manifest) -> Manifest:
    if stored.format == 1 and isinstance(cores := stored.study.get("cores"), list):
        stored.levels = len(set(map(str, cores)))
    for arm in stored.arms:
        _settings(arm)
    return stored


def launch(row: Launch, protocol: str) -> Launch:
    """Round 0 meant the canary, or a capture."""
    if row.round == 0 and "purpose" not in row.model_fields_set:
        row.purpose = "capture" if protocol == "capture" else "canary"
    _settings(row)
    return row
