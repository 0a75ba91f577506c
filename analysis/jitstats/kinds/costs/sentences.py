"""A study's costs in words: the answer, and the remarks under the tables."""

from jitstats.kinds.common.document import ArmSummary, Summary
from jitstats.kinds.common.evidence import control_remark
from jitstats.kinds.common.titles import compared_with, unverified_label
from jitstats.kinds.costs import guest_tables, pool_tables
from jitstats.render.numbers import WHY_NO_INTERVAL, are_apart, bounds, counted, plus_minus, tenths
from jitstats.render.sections import Caution, Detail
from jitstats.render.text import with_capital
from jitstats.stats.estimator import FEWEST_ROUNDS, Bounds
from jitstats.stats.intervals import ends, lacks_bounds
from jitstats.store import core
from jitstats.warnings import of_document

ROUGH = (
    "This result is rough: too few rounds ran for reliable intervals. "
    "For a firm answer, run more rounds."
)
_WHY_STOPPED = {
    "precision": "every interval is within the target of ±{precision_pct:g}",
    "budget": "the time budget ran out",
    "rounds": "that number was requested",
    "interrupt": "it was interrupted",
    "failed": "it failed",
    "pooled": "every run in the pool had finished",
    "alone": "there is no other arm to compare with",
}
#: These are read beside the times where a machine has them. Their lack does not bear on an answer.
_SIDE_PROBES = ("hardware counters", "energy")
_METRICS = {
    "cpu_time": "the measured thread's CPU time for a fixed amount of work",
    "process_cpu_time": (
        "the CPU time of the page's whole process, including Workers, for a fixed amount of work"
    ),
    "score": "the workload's own scores",
    "wall_time": "wall time",
    "time": "the time per operation",
    "browser_cpu_time": "the CPU time of all the browser's processes",
}


def _how_it_ended(summary: Summary) -> list[str]:
    why = _WHY_STOPPED.get(summary["stopped"], "{stopped}").format(**summary)
    ending = f"The study ran {counted(summary['rounds'], 'round')} and stopped because {why}."
    is_as_asked = summary["stopped"] in ("precision", "rounds", "pooled")
    lines = [Detail(ending) if is_as_asked else ending]
    if summary["rough"]:
        lines.append(ROUGH)
    losses: list[Bounds | None] = []
    for arm in summary["arms"][1:]:
        losses += [arm["score_loss_pct"], *arm["subtests"].values()]
    losses += [change["change_pct"] for change in summary.get("cost_change", [])]
    if lacks_bounds(losses):
        lines.append(WHY_NO_INTERVAL)
    return lines


def _where_the_time_went(summary: Summary) -> list[str]:
    lines = []
    if summary["seconds"] and summary["measured_pct"]:
        lines.append(
            f"The study used the {summary['protocol']} protocol, and took "
            f"{summary['seconds']:,.0f} s for {counted(summary['cells'], 'measurement')}. "
            f"{summary['measured_pct']:.0f}% of that time was spent on measured work."
        )
    if summary["off_thread_pct"] is not None:
        settings = "held constant" if summary["collector"] == "pinned" else "as shipped"
        lines.append(
            f"Other threads used {summary['off_thread_pct']:.1f}% of the baseline's CPU time. "
            f"The garbage collector's settings were {settings}."
        )
    return [Detail(line) for line in lines]


def _missing_tiers(summary: Summary) -> list[str]:
    lines = []
    for arm in summary["arms"]:
        off = [key for key, state in arm["observed"].items() if state is False]
        tiers = [key.removeprefix("tier:") for key in off if key.startswith("tier:")]
        if tiers:
            lines.append(f"{arm['name']} ran without these JIT tiers: {', '.join(tiers)}.")
    return lines


def _basis(summary: Summary) -> list[str]:
    if guest_tables.is_emulated(summary):
        return guest_tables.remarks(summary)
    metric = _METRICS.get(summary["metric"], summary["metric"])
    if unverified_label(summary["arms"]):
        verified = "For user-defined arms without a check, only the kernel's state was verified."
    else:
        verified = "Every launch that contributed to a figure was verified."
    return [
        Detail(f"Score loss is computed from {metric}. {verified}"),
        core.sentence(summary["core"]),
    ]


def _what_is_left_out(summary: Summary) -> list[str]:
    lines = [f"Skipped {arm['name']}: {arm['reason']}" for arm in summary["skipped"]]
    for name, reason in summary["unavailable"].items():
        line = f"Unavailable: {name}. {reason}"
        lines.append(Detail(line) if name in _SIDE_PROBES else line)
    if failures := summary["failures"]:
        last = failures[-1]
        cause = (last["error"] or "").partition("\n")[0]
        lines.append(
            f"Failed attempts (recorded, but not counted): {len(failures)}. "
            f"The last one was in {last['arm']}: {cause}"
        )
    return lines


def remarks(summary: Summary) -> list[str]:
    """Returns the sentences that belong under the tables."""
    return [
        *_how_it_ended(summary),
        *pool_tables.remarks(summary),
        *_where_the_time_went(summary),
        *_missing_tiers(summary),
        *_basis(summary),
        *summary["notes"],
        *_what_is_left_out(summary),
        *map(Caution, summary["warnings"]),
    ]


def _label(arm: ArmSummary) -> str:
    """Names an arm in a sentence, with what it measures where its name does not tell."""
    if "reenables" in arm:
        return f"switching the mitigations back on ({', '.join(arm['reenables'])})"
    parts = [note for note in arm["notes"] if note.endswith(" alone")]
    return f"{arm['name']} (here {parts[0]})" if parts else arm["name"]


def _cost_clause(label: str, loss: Bounds) -> str:
    both = ends(loss)
    if not both:
        return f"{label} costs an estimated {tenths(loss['estimate'])}%"
    low, high = both
    if low <= 0 <= high:
        interval = f"95% interval {bounds(loss)}%"
        return f"the cost of {label} is not significantly different from zero ({interval})"
    return f"{label} costs {tenths(loss['estimate'])}% (95% interval {bounds(loss)})"


def _largest_costs(summary: Summary) -> list[str]:
    """Returns a clause each on any re-enabled arm, the costliest of the JIT, and that of all."""
    losses = []
    for arm in summary["arms"][1:]:
        if arm["score_loss_pct"] and not arm["control"]:
            losses.append((arm, arm["score_loss_pct"]))
    losses.sort(key=lambda pair: pair[1]["estimate"])
    of_jit = [(arm, loss) for arm, loss in losses if arm["layer"] == "jit"]
    reenabled = [(arm, loss) for arm, loss in losses if "reenables" in arm]
    named = [*reenabled, *of_jit[-1:], *losses[-1:]]
    clauses = [_cost_clause(_label(arm), loss) for arm, loss in named]
    return list(dict.fromkeys(clauses))


def _whole_process(summary: Summary) -> list[str]:
    """Says so where other threads change an arm's cost by more than the intervals allow."""
    lines = []
    for arm in summary["arms"][1:]:
        thread = arm["score_loss_pct"]
        process = arm["process_loss_pct"]
        if are_apart(thread, process):
            lines.append(
                f"Counting all threads of the process, {arm['name']} costs {plus_minus(process)}%, "
                f"compared with {plus_minus(thread)}% on the JavaScript thread alone."
            )
    return lines


def _why_no_cost(summary: Summary) -> str:
    if of_controls := control_remark(summary):
        return " ".join(["Only a control was measured, so there is no cost to show.", *of_controls])
    return (
        "No arm besides the baseline has a complete, verified round, so there is no cost to show."
    )


def answer(summary: Summary) -> str:
    """Gives the largest costs in one sentence, and in another where the whole process's differ."""
    if guest_tables.is_emulated(summary):
        return guest_tables.answer(summary)
    if summary["withheld"]:
        cause = next(notice.cause for notice in of_document(summary) if notice.type.withholds)
        return f"The costs are withheld, because {cause}."
    clauses = _largest_costs(summary)
    if not clauses:
        return _why_no_cost(summary)
    opening = compared_with(summary) + core.in_a_title(summary["core"])
    opening = f"Rough result: {opening}" if summary["rough"] else with_capital(opening)
    said = [f"{opening}, {' and '.join(clauses)}."]
    if not any(ends(arm["score_loss_pct"]) for arm in summary["arms"][1:]):
        said.append(f"There is no interval, because that needs at least {FEWEST_ROUNDS} rounds.")
    said += [*_whole_process(summary), unverified_label(summary["arms"])]
    return " ".join(filter(None, said))
