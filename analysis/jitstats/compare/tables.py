"""The tables and remarks of a comparison."""

from collections import defaultdict

from jitstats.compare import captures
from jitstats.compare.document import Comparison, SeriesSummary, core_states, must_name_core
from jitstats.kinds.common.titles import unverified_label
from jitstats.kinds.costs import published
from jitstats.kinds.costs.guest_tables import counts_table
from jitstats.render.numbers import (
    UNAVAILABLE,
    WHY_NO_INTERVAL,
    bounds,
    plus_minus,
    quantity,
    signed,
    tenths,
)
from jitstats.render.sections import Caution, Table
from jitstats.stats.intervals import lacks_bounds

#: So many of the results that have a field's value are named.
_MOST_NAMED = 3
_SEVERAL_STATES = (
    "These results were measured in different core states, and SSBD costs less on a shared core. "
    "Compare only results with the same core state."
)
_UNRECORDED_INPUTS = (
    "jitcost does not record the files that a command reads, so check that they were the same."
)


def _losses(comparison: Comparison) -> Table:
    studies = [result for result in comparison["results"] if result["arms"]]
    arms = list(dict.fromkeys(arm["name"] for study in studies for arm in study["arms"][1:]))
    # The columns that say which study a row is of, each with its header.
    labels: list[tuple[str, list[str]]] = []
    if comparison["by"]:
        labels.append((comparison["by"], [str(study["group"]) for study in studies]))
    labels.append(("result", [study["label"] for study in studies]))
    if must_name_core(comparison) and comparison["by"] != "core":
        labels.append(("core", [str(study["fields"]["core"]) for study in studies]))
    labels.append(("baseline", [study["arms"][0]["name"] for study in studies]))
    rows = []
    for index, study in enumerate(studies):
        losses = {arm["name"]: plus_minus(arm["score_loss_pct"]) for arm in study["arms"][1:]}
        row = [column[index] for _, column in labels]
        rows.append(row + [losses.get(arm, "not run") for arm in arms])
    title = "Score loss in %, each result compared with its own baseline (± is the 95% interval)"
    if label := unverified_label([arm for study in studies for arm in study["arms"]]):
        title += f". {label.removesuffix('.')}"
    header = [name for name, _ in labels] + arms
    return Table(title, header, rows, range(len(labels), len(header)))


def _mean_and_interval(series: SeriesSummary) -> list[str]:
    unit = series["unit"]
    if series["mean"] is None:
        return [UNAVAILABLE, "none"]
    mean = quantity(series["mean"], unit)
    if series["low"] is None or series["high"] is None:
        return [mean, "too few runs"]
    return [mean, f"{quantity(series['low'], unit)} to {quantity(series['high'], unit)}"]


def _imported(comparison: Comparison) -> Table:
    rows = []
    for result in comparison["results"]:
        if result["arms"]:
            continue
        for series in result["values"]:
            counts = [str(series["n"]), str(series["failures"])]
            rows.append([result["label"], series["name"], *_mean_and_interval(series), *counts])
    header = ["file", "benchmark", "mean", "95% interval", "runs", "failed runs"]
    return Table("Imported results", header, rows, range(2, len(header)))


def _instructions(comparison: Comparison) -> Table:
    by_arm = {}
    for result in comparison["results"]:
        for arm, counts in result["counts"].items():
            if counts["instructions"]:
                by_arm[f"{result['label']}: {arm}"] = counts
    return counts_table(by_arm)


def _unpaired(comparison: Comparison) -> Table:
    rows = []
    for change in comparison["unpaired"]:
        score = change["score_change_pct"]
        figures = [f"{tenths(score['estimate'])}%", bounds(score)]
        rows.append([change["from"], change["to"], change["of"], *figures])
    title = "Change in absolute score (unpaired, so it includes any drift between the two runs)"
    header = ["from", "to", "arm or benchmark", "score change", "95% interval"]
    return Table(title, header, rows, range(3, len(header)))


def _steps(comparison: Comparison) -> Table:
    rows = []
    for trend in comparison["trends"]:
        for step in trend["steps"]:
            differences = ", ".join(step["differences"]) or "nothing recorded"
            change = signed(step["change_pct"])
            rows.append([trend["arm"], step["before"], step["after"], differences, change])
    header = ["arm", "last result before", "first result after", "what differs"]
    header.append("change, points (95% interval)")
    return Table("Step changes in cost", header, rows, range(4, len(header)))


def _labels_by_value(comparison: Comparison, field: str) -> dict[str, list[str]]:
    labels = defaultdict(list)
    for result in comparison["results"]:
        if result["fields"]:
            value = result["fields"].get(field)
            labels["unknown" if value is None else str(value)].append(result["label"])
    return labels


def _differences(comparison: Comparison) -> Table:
    rows = []
    for field in comparison["differences"]:
        for value, labels in _labels_by_value(comparison, field).items():
            named = ", ".join(labels[:_MOST_NAMED])
            if len(labels) > _MOST_NAMED:
                named += f" and {len(labels) - _MOST_NAMED} more"
            rows.append([field, value, named])
    header = ["property", "value", "results with this value"]
    return Table("Differences in machine, build and settings", header, rows, range(0))


def tables(comparison: Comparison) -> list[Table]:
    """Returns all of a comparison's tables that have rows."""
    candidates = [_losses(comparison)]
    if comparison["published"]:
        candidates.append(published.table(comparison["published"]))
    of_code = (
        captures.rates_table,
        captures.gadgets_table,
        captures.pairs_table,
        captures.sites_table,
    )
    for make in (_imported, _instructions, *of_code, _unpaired, _differences, _steps):
        candidates.append(make(comparison))
    return [table for table in candidates if table.rows]


def remarks(comparison: Comparison) -> list[str]:
    """Returns the sentences that belong with the tables."""
    results = comparison["results"]
    are_alike = len(results) > 1 and not comparison["differences"] and bool(results[0]["arms"])
    lines = ["Each result is analysed separately; nothing is pooled."]
    if are_alike:
        lines.append("All results record the same machine, build and settings.")
    for trend in comparison["trends"]:
        if not trend["steps"]:
            count = len(trend["points"])
            lines.append(
                f"{trend['arm']} shows no step change in {count} dated results of {trend['of']}."
            )
    losses = [arm["score_loss_pct"] for result in results for arm in result["arms"][1:]]
    if lacks_bounds(losses):
        lines.append(WHY_NO_INTERVAL)
    if len(core_states(comparison)) > 1:
        lines.append(_SEVERAL_STATES)
    if are_alike and results[0]["fields"].get("protocol") == "sequential":
        lines.append(_UNRECORDED_INPUTS)
    return lines + [Caution(warning) for warning in comparison["warnings"]]
