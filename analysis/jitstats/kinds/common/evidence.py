"""What lets a reader check a result: the states that were seen, the failures, and the machine."""

from jitstats.kinds.common.document import ArmSummary, Summary
from jitstats.render.numbers import plus_minus, state
from jitstats.render.sections import Table
from jitstats.store.format import flat_machine


def _arms(summary: Summary) -> list[ArmSummary]:
    return [*summary["arms"], *summary.get("parent_arms", [])]


def _wanted_and_seen(arm: ArmSummary, key: str) -> str:
    wanted = arm["wanted"]
    observed = arm["observed"]
    parts = [
        state(wanted[key]) if key in wanted else "–",
        state(observed[key]) if key in observed else "not observed",
    ]
    in_code = observed.get("canary")
    if isinstance(in_code, dict) and key in in_code:
        parts.append(state(in_code[key]))
    return " / ".join(parts)


def _plain_observed_keys(arms: list[ArmSummary]) -> list[str]:
    keys = []
    for arm in arms:
        for key, value in arm["observed"].items():
            if key not in keys and not isinstance(value, dict):
                keys.append(key)
    return keys


def _launches(arm: ArmSummary) -> str:
    if arm.get("set_by_user") == "unverified":
        return f"{arm['launches']} (kernel state only)"
    return str(arm["launches"])


def _states(summary: Summary) -> Table:
    arms = _arms(summary)
    wanted_keys = dict.fromkeys(key for arm in arms for key in arm["wanted"])
    rows = []
    for key in wanted_keys:
        label = key.replace("pref:javascript.options.", "pref:…")
        rows.append([label, *(_wanted_and_seen(arm, key) for arm in arms)])
    for key in _plain_observed_keys(arms):
        if key not in wanted_keys:
            rows.append([key, *(state(arm["observed"].get(key)) for arm in arms)])
    rows.append(["verified launches", *map(_launches, arms)])
    title = "State of each arm: requested / reported by the engine or kernel / found in the code"
    return Table(title, ["setting", *(arm["name"] for arm in arms)], rows, range(0))


def _failures(summary: Summary) -> Table:
    rows = [list(map(str, failure.values())) for failure in summary["failures"]]
    header = ["round", "attempt", "arm", "cause"]
    title = "Failed attempts (measurements that finished before the failure still count)"
    return Table(title, header, rows, range(2))


def _machine(summary: Summary) -> Table:
    facts = flat_machine(summary["machine"])
    for arm in _arms(summary):
        if engine := arm["engine"]:
            program = f"{engine.get('title')} {engine.get('version')}, {engine.get('binary')}"
            facts[program] = f"SHA-256 {engine.get('sha256')}"
    rows = [[name, "unknown" if value is None else str(value)] for name, value in facts.items()]
    return Table("Machine", ["property", "value"], rows, range(0))


def tables(summary: Summary) -> list[Table]:
    """Returns those tables of the evidence that have rows."""
    candidates = [_states(summary), _failures(summary), _machine(summary)]
    return [table for table in candidates if table.rows]


def control_remark(summary: Summary) -> list[str]:
    """Returns a sentence for each control that has a loss."""
    remarks = []
    for arm in summary["arms"][1:]:
        if arm["control"] and arm["score_loss_pct"]:
            remarks.append(
                f"{arm['name']} repeats the baseline, so its score loss should be zero. "
                f"It measured {plus_minus(arm['score_loss_pct'])}%."
            )
    return remarks
