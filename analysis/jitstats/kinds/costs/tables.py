"""A summary as rows of plain text, for the terminal, Markdown and HTML alike."""

from typing import Literal

from jitstats.kinds.common.document import Absolute, ArmSummary, Summary
from jitstats.kinds.common.evidence import control_remark
from jitstats.kinds.common.titles import compared_with, subject
from jitstats.kinds.costs import guest_tables as of_guests
from jitstats.render.numbers import (
    UNAVAILABLE,
    are_apart,
    bounds,
    counted,
    is_lopsided,
    plus_minus,
    quantity,
    tenths,
)
from jitstats.render.sections import Caution, Detail, Table, as_detail
from jitstats.store import core
from jitstats.warnings import of_document

_STOPPED = {
    "precision": "every interval is within ±{precision_pct:g}",
    "budget": "the time budget was spent",
    "rounds": "the rounds asked for were run",
    "interrupt": "the study was interrupted",
    "failed": "the study failed",
    "alone": "there is no other arm to compare with",
}
ROUGH = "This is rough: with so few rounds, the intervals may be too narrow. For a firm answer, let it run longer."
#: These are read beside the times where a machine has them. Their lack does not bear on an answer.
_SIDE_PROBES = ("hardware counters", "energy")
_METRICS = {
    "cpu_time": "CPU time of the measured thread for fixed work",
    "process_cpu_time": "CPU time of all threads of the page's process, its Workers too, for fixed work",
    "score": "the workload's own scores",
    "wall_time": "wall time",
    "time": "the time of one operation",
    "browser_cpu_time": "CPU time of all the browser's processes",
}


def _labelled(arm: ArmSummary) -> str:
    """Returns its name, with the part of its mitigation that it measures where that is not all of it."""
    parts = [note for note in arm["notes"] if note.endswith(" alone")]
    return f"{arm['name']}, here {parts[0]}," if parts else arm["name"]


def _rungs(summary: Summary) -> set[str]:
    """The arms of a ladder: those that add to an arm other than the baseline, and those that they add to."""
    arms = [
        arm
        for arm in summary["arms"][1:]
        if not arm["control"] and arm["step_from"] != summary["baseline"]
    ]
    return {name for arm in arms for name in (arm["name"], arm["step_from"]) if name}


def arm_table(summary: Summary) -> Table:
    rows, rungs = [], _rungs(summary)
    why_none = "withheld: see the warning" if summary["withheld"] else "no whole, verified round"
    for arm in summary["arms"]:
        loss, notes = arm["score_loss_pct"], "; ".join(arm["notes"])
        if not loss:
            rows.append([arm["name"], UNAVAILABLE, "", "", "", why_none])
        elif arm["name"] == summary["baseline"]:
            rows.append([arm["name"], "baseline", "", "", "", notes])
        else:
            step = plus_minus(arm["added_pct"]) if arm["name"] in rungs else ""
            process = plus_minus(found) if (found := arm.get("process_loss_pct")) else ""
            rows.append(
                [arm["name"], f"{tenths(loss['estimate'])}%", bounds(loss), step, process, notes]
            )
    rows += [[arm["name"], UNAVAILABLE, "", "", "", "skipped"] for arm in summary["skipped"]]
    header = ["arm", "score loss", "95% interval", "added by this step", "with all threads", "note"]
    shown = [0, 1, 2, *(at for at in (3, 4, 5) if any(row[at] for row in rows))]
    title = f"{'ROUGH score' if summary['rough'] else 'Score'} loss, {compared_with(summary)}: {subject(summary)}"
    numeric = range(1, len([at for at in shown if header[at] != "note"]))
    return Table(
        title, [header[at] for at in shown], [[row[at] for at in shown] for row in rows], numeric
    )


def _whole_process(summary: Summary) -> list[str]:
    """Says so where other threads change an arm's cost by more than the intervals allow."""
    return [
        f"With all threads of the process, {arm['name']} costs {plus_minus(process)}%, and not the "
        f"{plus_minus(arm['score_loss_pct'])}% of the JavaScript thread."
        for arm in summary["arms"][1:]
        if are_apart(arm["score_loss_pct"], process := arm.get("process_loss_pct"))
    ]


def _grid(
    title: str,
    corner: str,
    arms: list[ArmSummary],
    key: Literal["by_factor", "subtests", "overhead_pct"],
) -> Table:
    names = dict.fromkeys(name for arm in arms for name in arm[key])
    if key == "overhead_pct" and any(arm.get("process_loss_pct") for arm in arms):
        names.pop("process_cpu_time", None)  # The first table has it, as a loss.
    rows = [[name, *(plus_minus(arm[key].get(name)) for arm in arms)] for name in names]
    return Table(f"{title} (± is the 95% interval)", [corner, *(arm["name"] for arm in arms)], rows)


def _measured(found: Absolute | None, name: str) -> str:
    if not (found and (interval := found["intervals"].get(name))):
        return UNAVAILABLE
    estimate, low, high, unit = (
        interval["estimate"],
        interval["low"],
        interval["high"],
        found["unit"],
    )
    if low is None or high is None:
        return quantity(estimate, unit)
    if is_lopsided(estimate, low, high, estimate / 100):
        return f"{quantity(estimate, unit)} ({quantity(low, unit)} to {quantity(high, unit)})"
    return f"{quantity(estimate, unit)} ±{100 * (high / estimate - 1):.1f}%"


def value_tables(summary: Summary) -> list[Table]:
    """The values themselves: a table for each metric, or one for all metrics of a single subtest."""
    arms = [arm for arm in summary["arms"] if arm["absolute"]]
    by_metric = {summary["metric"]: [arm["absolute"] for arm in arms]}
    for metric in arms[0]["other_metrics"] if arms else ():
        by_metric[metric] = [arm["other_metrics"][metric] for arm in arms]
    rows = {
        metric: [
            [name, *(_measured(each, name) for each in found)]
            for name in dict.fromkeys(name for each in found if each for name in each["intervals"])
        ]
        for metric, found in by_metric.items()
    }
    names, note = (
        [arm["name"] for arm in arms],
        "(geometric means over rounds; ± is the 95% interval)",
    )
    if len(summary["workload"]["subtests"]) == 1:
        only = summary["workload"]["subtests"][0]
        unseen = [["", *[UNAVAILABLE] * len(arms)]]
        together = [
            [f"{metric} {row[0].removeprefix(only).strip()}".strip(), *row[1:]]
            for metric, found in rows.items()
            for row in found or unseen
        ]
        return [Table(f"Measured values {note}", ["metric", *names], together * bool(arms))]
    if arms and summary["metric"] == "score":
        total = [quantity(each["total"], each["unit"]) for each in by_metric["score"] if each]
        rows["score"].append([f"total of these {len(rows['score'])}", *total])
    return [
        Table(f"Measured {metric} {note}", ["subtest", *names], found)
        for metric, found in rows.items()
    ]


def attribution_table(summary: Summary) -> Table:
    rows = [
        [name, tenths(share["estimate"]), bounds(share)]
        for name, share in summary["attribution"].items()
    ]
    title = "Each mitigation's share of the score loss, in points, over all orders of adding them (Shapley)"
    return Table(title, ["mitigation", "share", "95% interval"], rows)


def _differences(summary: Summary) -> Table:
    rows = []
    for each in summary.get("differences", []):
        figure, published = plus_minus(each["tsc_cycles"]), each["published_cycles"] or "none"
        rows.append([each["name"], figure, each["difference"], each["also_holds"], published])
    header = ["step", "TSC cycles", "the difference", "it also holds", "published, in core cycles"]
    return Table(
        "The kernel's steps, by difference (± is the 95% interval)", header, rows, range(1, 2)
    )


def predictor(summary: Summary) -> Table:
    words = {True: "yes", False: "no", None: "unknown"}
    rows = [
        [
            each["arm"],
            each["across"],
            words[each["survives"]],
            *map(plus_minus, (each["trained_cycles"], each["untrained_cycles"])),
        ]
        for each in summary.get("predictor", [])
    ]
    header = ["arm", "across", "survives", "trained, TSC cycles", "trained to another target"]
    return Table(
        "Does an indirect branch's training survive? (± is the 95% interval)",
        header,
        rows,
        range(3, 5),
    )


def _emulated(summary: Summary) -> bool:
    return summary.get("accelerator") == "emulated"


def study_tables(summary: Summary) -> list[Table]:
    if _emulated(summary):
        return [table for each in of_guests.emulated(summary) if (table := Table(*each)).rows]
    others = [arm for arm in summary["arms"][1:] if arm["score_loss_pct"]]
    tables = [
        arm_table(summary),
        attribution_table(summary),
        _grid("Score loss by factor, %", "factor", others, "by_factor"),
    ]
    # Each of micro's loops is an answer by itself, and so is each figure of a command.
    is_native = summary["protocol"] not in ("paired", "turns", "official")
    parts = []
    if len(summary["workload"]["subtests"]) > 1:
        parts.append(_grid("Score loss by subtest, %", "subtest", others, "subtests"))
    if summary["metric"] not in ("cpu_time", "process_cpu_time") or not others:
        parts += value_tables(summary)
    parts.append(
        _grid("Other metrics: rise over the baseline's value, %", "metric", others, "overhead_pct")
    )
    has_more_to_say = is_native or not others or summary["metric"] == "browser_cpu_time"
    tables += parts if has_more_to_say else map(as_detail, parts)
    tables += [_differences(summary), predictor(summary)]
    if "accelerator" in summary:
        tables.append(Table(*of_guests.states(summary)))
    return [table for table in tables if table.rows]


def remarks(summary: Summary) -> list[str]:
    """The sentences that belong under the tables."""
    why = _STOPPED.get(summary["stopped"], "{stopped}").format(**summary)
    ending = f"It ran {counted(summary['rounds'], 'round')}, and stopped because {why}."
    lines = [Detail(ending) if summary["stopped"] in ("precision", "rounds") else ending]
    if summary["rough"]:
        lines.append(ROUGH)
    if (seconds := summary.get("seconds")) and (measured := summary.get("measured_pct")):
        done = f"{counted(summary['cells'], 'comparison')} of the arms, under the protocol {summary['protocol']},"
        lines.append(
            Detail(f"{done} took {seconds:,.0f} s, {measured:.0f}% of that in measured work.")
        )
    if (elsewhere := summary.get("off_thread_pct")) is not None:
        settings = f"The garbage collector's settings were {'fixed' if summary['collector'] == 'pinned' else 'as shipped'}."
        lines.append(
            Detail(f"Other threads did {elsewhere:.1f}% of the baseline's work. {settings}")
        )
    for arm in summary["arms"]:
        tiers = {
            key.removeprefix("tier:"): on
            for key, on in arm["observed"].items()
            if key.startswith("tier:")
        }
        if off := [tier for tier, on in tiers.items() if on is False]:
            lines.append(f"{arm['name']} ran without these JIT tiers: {', '.join(off)}.")
    basis = _METRICS.get(summary["metric"], summary["metric"])
    verified = Detail(
        f"Score loss is computed from {basis}. Every launch behind a figure was verified."
    )
    lines += of_guests.remarks(summary) if _emulated(summary) else [verified]
    if not _emulated(summary):
        lines.append(core.sentence(summary["core"]))
    lines += summary["notes"]
    lines += [f"Skipped {arm['name']}: {arm['reason']}" for arm in summary["skipped"]]
    for name, reason in summary["unavailable"].items():
        line = f"Unavailable: {name}. {reason}"
        lines.append(Detail(line) if name in _SIDE_PROBES else line)
    if failures := summary["failures"]:
        last = failures[-1]
        cause = (last["error"] or "").partition("\n")[0]
        lines.append(
            f"Failed attempts, recorded and left out: {len(failures)}. The last, of {last['arm']}: {cause}"
        )
    return lines + [Caution(warning) for warning in summary["warnings"]]


def answer(summary: Summary) -> str:
    """Gives the largest costs in one sentence, and in another where the whole process's differ."""
    if _emulated(summary):
        return of_guests.answer(summary)
    if summary["withheld"]:
        cause = next(notice.cause for notice in of_document(summary) if notice.type.withholds)
        return f"No cost is given, because {cause}."
    arms = [arm for arm in summary["arms"][1:] if not arm["control"]]
    losses = {arm["name"]: loss for arm in arms if (loss := arm["score_loss_pct"])}
    if not losses and (of_controls := control_remark(summary)):
        return " ".join(["Only a control was measured, so there is no cost to give.", *of_controls])
    if not losses:
        return "No arm but the baseline has a whole, verified round, so there is no cost to give."

    def clause(name: str) -> str:
        loss = losses[name]
        label = next(_labelled(arm) for arm in arms if arm["name"] == name)
        if loss["low"] is None or loss["high"] is None:
            return f"{label} costs {tenths(loss['estimate'])}% in a single round"
        if loss["low"] <= 0 <= loss["high"]:
            return f"the cost of {label} cannot be told from zero ({bounds(loss)}%)"
        return f"{label} costs {tenths(loss['estimate'])}% ({bounds(loss)})"

    by_cost = sorted(losses, key=lambda name: losses[name]["estimate"])
    of_jit = {arm["name"] for arm in arms if arm["layer"] == "jit"}
    named = dict.fromkeys([name for name in by_cost if name in of_jit][-1:] + by_cost[-1:])
    opening = (
        f"Roughly, and {compared_with(summary)}" if summary["rough"] else compared_with(summary)
    )
    opening += core.in_a_title(summary["core"])
    costs = f"{opening[0].upper()}{opening[1:]}, {' and '.join(map(clause, named))}; the intervals are 95%."
    return " ".join([costs, *_whole_process(summary)])
