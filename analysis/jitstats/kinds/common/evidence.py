"""What lets a reader check a result: the states that were seen, the failures, and the machine."""

from jitstats.kinds.common.document import ArmSummary, Summary
from jitstats.render.numbers import plus_minus, state
from jitstats.render.sections import Table
from jitstats.store.format import flat_machine


def _arms(summary: Summary) -> list[ArmSummary]:
    return [*summary["arms"], *summary.get("parent_arms", [])]


def _cell(arm: ArmSummary, key: str) -> str:
    wanted, observed = arm["wanted"], arm["observed"]
    seen = state(observed[key]) if key in observed else "not seen"
    shown = f"{state(wanted[key])} / {seen}" if key in wanted else f"– / {seen}"
    in_code = observed.get("canary")
    return shown + (
        f" / {state(in_code[key])}" if isinstance(in_code, dict) and key in in_code else ""
    )


def states(summary: Summary) -> Table:
    arms = _arms(summary)
    keys = dict.fromkeys(key for arm in arms for key in arm["wanted"])
    rows = [
        [key.replace("pref:javascript.options.", "pref:…"), *(_cell(arm, key) for arm in arms)]
        for key in keys
    ]
    extra = dict.fromkeys(
        key
        for arm in arms
        for key, value in arm["observed"].items()
        if key not in keys and not isinstance(value, dict)
    )
    rows += [[key, *(state(arm["observed"].get(key)) for arm in arms)] for key in extra]
    rows.append(["verified launches", *(str(arm["launches"]) for arm in arms)])
    title = "State of each arm: wanted / observed / seen in the machine code"
    return Table(title, ["", *(arm["name"] for arm in arms)], rows, range(0))


def failures(summary: Summary) -> Table:
    rows = [list(map(str, each.values())) for each in summary["failures"]]
    return Table(
        "Failed attempts, which are in no figure",
        ["round", "attempt", "arm", "cause"],
        rows,
        range(2),
    )


def machine(summary: Summary) -> Table:
    facts = flat_machine(summary["machine"])
    for arm in _arms(summary):
        if engine := arm["engine"]:
            facts[f"{engine.get('title')} {engine.get('version')}, {engine.get('binary')}"] = (
                f"SHA-256 {engine.get('sha256')}"
            )
    rows = [[name, "unknown" if value is None else str(value)] for name, value in facts.items()]
    return Table("The machine", ["fact", "value"], rows, range(0))


def tables(summary: Summary) -> list[Table]:
    return [table for table in (states(summary), failures(summary), machine(summary)) if table.rows]


def control_remark(summary: Summary) -> list[str]:
    return [
        f"{arm['name']} is the baseline again, and should lose nothing. It loses {plus_minus(arm['score_loss_pct'])}%."
        for arm in summary["arms"][1:]
        if arm["control"] and arm["score_loss_pct"]
    ]
