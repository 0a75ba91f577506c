"""Brings the rows of format 1 up to date as they are read. The files stay as they are."""

from jitstats.format import ArmInfo, Launch, Manifest

_OF_THE_KERNEL = ("ssbd", "stibp", "sandbox")


def _settings(row: ArmInfo | Launch) -> None:
    """A shell's environment variables stood among the prefs."""
    if isinstance(prefs := row.settings.get("prefs"), dict) and "env" not in row.settings:
        variables = [name for name in prefs if name.startswith("JIT_OPTION_")]
        row.settings["env"] = {name: str(prefs.pop(name)).lower() for name in variables}


def _claims(row: ArmInfo | Launch) -> None:
    """Where the kernel did not show a state, that "unknown" stood among the wanted ones."""
    row.wanted = {key: value for key, value in row.wanted.items() if value is not None or key not in _OF_THE_KERNEL}


def manifest(stored: Manifest) -> Manifest:
    if stored.format == 1 and isinstance(cores := stored.study.get("cores"), list):
        stored.levels = len(set(map(str, cores)))
    if "partial" not in stored.model_fields_set and stored.workload.name == "Octane 2":
        stored.partial = sum("Latency" not in name for name in stored.workload.subtests) < 15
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
