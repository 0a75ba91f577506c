"""The tables of a study's costs. To add a column to the first one, list it in `arm_table`."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from jitstats.kinds.common.document import Absolute, ArmSummary, Summary
from jitstats.kinds.common.titles import compared_with, subject
from jitstats.kinds.costs import guest_tables, pool_tables
from jitstats.render.numbers import UNAVAILABLE, bounds, is_lopsided, plus_minus, quantity, tenths
from jitstats.render.sections import Table, as_detail
from jitstats.stats.estimator import Bounds
from jitstats.stats.intervals import ends

_PROTOCOLS_OF_ENGINES = ("paired", "turns", "official")
_ABOUT_VALUES = "(geometric means over rounds; ± is the 95% interval)"


class Column(NamedTuple):
    """A column of figures in the table of the arms."""

    header: str
    #: Gives the text for an arm that has a loss. The other rows are left empty.
    text: Callable[[ArmSummary], str]
    #: Whether the column is left out where it has no text at all.
    is_optional: bool = False


def arms_with_a_loss(summary: Summary) -> list[ArmSummary]:
    """Returns the arms that have a figure, without the baseline."""
    return [arm for arm in summary["arms"][1:] if arm["score_loss_pct"]]


def _ladder(summary: Summary) -> set[str]:
    """Returns the arms that add to another arm than the baseline, and those that they add to."""
    names = set()
    for arm in summary["arms"][1:]:
        if arm["control"] or arm["step_from"] == summary["baseline"]:
            continue
        names.add(arm["name"])
        if arm["step_from"]:
            names.add(arm["step_from"])
    return names


def _step(summary: Summary, arm: ArmSummary) -> str:
    return plus_minus(arm["added_pct"]) if arm["name"] in _ladder(summary) else ""


def _process_loss(arm: ArmSummary) -> str:
    return plus_minus(arm["process_loss_pct"]) if arm["process_loss_pct"] else ""


def _arm_rows(summary: Summary, columns: list[Column]) -> list[list[str]]:
    """Returns each arm's name, its loss or why it has none, the columns, and its note."""
    empty = [""] * len(columns)
    why_none = "withheld: see the warning" if summary["withheld"] else "no complete, verified round"
    rows = []
    for arm in summary["arms"]:
        loss = arm["score_loss_pct"]
        notes = "; ".join(arm["notes"])
        if not loss:
            rows.append([arm["name"], UNAVAILABLE, *empty, why_none])
        elif arm["name"] == summary["baseline"]:
            rows.append([arm["name"], "baseline", *empty, notes])
        else:
            figures = [column.text(arm) for column in columns]
            rows.append([arm["name"], f"{tenths(loss['estimate'])}%", *figures, notes])
    rows += [[arm["name"], UNAVAILABLE, *empty, "skipped"] for arm in summary["skipped"]]
    return rows


def _arm_table(summary: Summary, title: str, columns: list[Column]) -> Table:
    arms = arms_with_a_loss(summary)
    shown = []
    for column in columns:
        if not column.is_optional or any(map(column.text, arms)):
            shown.append(column)
    header = ["arm", "score loss", *(column.header for column in shown)]
    numeric = range(1, len(header))
    rows = _arm_rows(summary, shown)
    has_notes = any(row[-1] for row in rows)
    if has_notes:
        return Table(title, [*header, "note"], rows, numeric)
    return Table(title, header, [row[:-1] for row in rows], numeric)


def arm_table(summary: Summary) -> Table:
    """Returns the main table: each arm with its score loss, then these columns, then its note."""
    columns = [
        Column("95% interval", lambda arm: bounds(arm["score_loss_pct"])),
        Column("step adds, points", lambda arm: _step(summary, arm), is_optional=True),
        Column("loss on all threads, %", _process_loss, is_optional=True),
    ]
    heading = "ROUGH score loss" if summary["rough"] else "Score loss"
    title = f"{heading}, {compared_with(summary)}: {subject(summary)}"
    return _arm_table(summary, title, columns)


def _grid(title: str, corner: str, by_arm: Mapping[str, Mapping[str, Bounds]]) -> Table:
    """Returns a table with a column for each arm, and a row for each name among its intervals."""
    names = dict.fromkeys(name for intervals in by_arm.values() for name in intervals)
    rows = []
    for name in names:
        rows.append([name, *(plus_minus(intervals.get(name)) for intervals in by_arm.values())])
    return Table(f"{title} (± is the 95% interval)", [corner, *by_arm], rows)


def _by_factor(arms: list[ArmSummary]) -> Table:
    by_arm = {arm["name"]: arm["by_factor"] for arm in arms}
    return _grid("Score loss in % by factor", "factor", by_arm)


def _by_subtest(arms: list[ArmSummary]) -> Table:
    by_arm = {arm["name"]: arm["subtests"] for arm in arms}
    return _grid("Score loss in % by subtest", "subtest", by_arm)


def _other_metrics(arms: list[ArmSummary]) -> Table:
    by_arm = {arm["name"]: dict(arm["overhead_pct"]) for arm in arms}
    if any(arm["process_loss_pct"] for arm in arms):
        for overheads in by_arm.values():
            overheads.pop("process_cpu_time", None)  # The first table has it, as a loss.
    return _grid("Other metrics: increase in % over the baseline", "metric", by_arm)


def _measured(values: Absolute | None, subtest: str) -> str:
    if not values or subtest not in values["intervals"]:
        return UNAVAILABLE
    interval = values["intervals"][subtest]
    estimate = interval["estimate"]
    unit = values["unit"]
    figure = quantity(estimate, unit)
    both = ends(interval)
    if not both:
        return figure
    low, high = both
    if is_lopsided(estimate, low, high, point=estimate / 100):
        return f"{figure} ({quantity(low, unit)} to {quantity(high, unit)})"
    return f"{figure} ±{100 * (high / estimate - 1):.1f}%"


def _value_rows(by_arm: list[Absolute | None]) -> list[list[str]]:
    """Returns a row for each subtest, from each arm's values of one metric."""
    subtests: list[str] = []
    for values in by_arm:
        if values:
            subtests.extend(values["intervals"])
    rows = []
    for subtest in dict.fromkeys(subtests):
        rows.append([subtest, *(_measured(values, subtest) for values in by_arm)])
    return rows


def _values_of_one_subtest(
    subtest: str, arms: list[str], rows_by_metric: dict[str, list[list[str]]]
) -> Table:
    together = []
    for metric, rows in rows_by_metric.items():
        if not rows:
            together.append([metric, *[UNAVAILABLE] * len(arms)])
        for name, *figures in rows:
            level = name.removeprefix(subtest).strip()
            together.append([f"{metric} {level}".strip(), *figures])
    return Table(f"Measured values {_ABOUT_VALUES}", ["metric", *arms], together)


def value_tables(summary: Summary) -> list[Table]:
    """Returns the measured values: a table for each metric, or one for all of a single subtest."""
    arms = [arm for arm in summary["arms"] if arm["absolute"]]
    if not arms:
        return []
    names = [arm["name"] for arm in arms]
    main_values = [arm["absolute"] for arm in arms]
    rows_by_metric = {summary["metric"]: _value_rows(main_values)}
    for metric in arms[0]["other_metrics"]:
        rows_by_metric[metric] = _value_rows([arm["other_metrics"][metric] for arm in arms])
    subtests = summary["workload"]["subtests"]
    if len(subtests) == 1:
        return [_values_of_one_subtest(subtests[0], names, rows_by_metric)]
    if summary["metric"] == "score":
        scores = rows_by_metric["score"]
        totals = [quantity(values["total"], values["unit"]) for values in main_values if values]
        scores.append([f"geometric mean of {len(scores)} subtests", *totals])
    return [
        Table(f"Measured {metric} {_ABOUT_VALUES}", ["subtest", *names], rows)
        for metric, rows in rows_by_metric.items()
    ]


def _attribution(summary: Summary) -> Table:
    rows = [
        [name, tenths(share["estimate"]), bounds(share)]
        for name, share in summary["attribution"].items()
    ]
    title = (
        "Each mitigation's share of the score loss, in points, "
        "averaged over the orders of adding them (Shapley values)"
    )
    return Table(title, ["mitigation", "share", "95% interval"], rows)


def _kernel_steps(summary: Summary) -> Table:
    rows = []
    for step in summary.get("differences", []):
        figure = plus_minus(step["tsc_cycles"])
        published = step["published_cycles"] or "none"
        rows.append([step["name"], figure, step["difference"], step["also_holds"], published])
    title = "Cost of kernel operations, measured by subtraction (± is the 95% interval)"
    header = ["operation", "TSC cycles", "measured as", "also includes", "published, core cycles"]
    return Table(title, header, rows, range(1, 2))


def predictor(summary: Summary) -> Table:
    """Returns what an indirect branch's training survives in each arm."""
    words = {True: "yes", False: "no", None: "unknown"}
    rows = []
    for test in summary.get("predictor", []):
        trained = plus_minus(test["trained_cycles"])
        untrained = plus_minus(test["untrained_cycles"])
        rows.append([test["arm"], test["across"], words[test["survives"]], trained, untrained])
    title = "Does an indirect branch's training survive each event? (± is the 95% interval)"
    header = ["arm", "event", "survives", "trained, TSC cycles", "mistrained, TSC cycles"]
    return Table(title, header, rows, range(3, 5))


def _breakdown(summary: Summary) -> list[Table]:
    """Returns the tables by subtest and by metric, as details unless they are the answer."""
    arms = arms_with_a_loss(summary)
    tables = []
    if len(summary["workload"]["subtests"]) > 1:
        tables.append(_by_subtest(arms))
    if summary["metric"] not in ("cpu_time", "process_cpu_time") or not arms:
        tables += value_tables(summary)
    tables.append(_other_metrics(arms))
    # Each of micro's loops is an answer by itself, and so is each figure of a command.
    is_native = summary["protocol"] not in _PROTOCOLS_OF_ENGINES
    if is_native or not arms or summary["metric"] == "browser_cpu_time":
        return tables
    return [as_detail(table) for table in tables]


def _timed_tables(summary: Summary) -> list[Table]:
    tables = [
        arm_table(summary),
        *pool_tables.by_run(summary),
        _attribution(summary),
        _by_factor(arms_with_a_loss(summary)),
        *_breakdown(summary),
        _kernel_steps(summary),
        predictor(summary),
    ]
    if "accelerator" in summary:
        tables.append(guest_tables.states(summary))
    return tables


def study_tables(summary: Summary) -> list[Table]:
    """Returns all of a study's tables that have rows, the main one first."""
    if guest_tables.is_emulated(summary):
        tables = guest_tables.emulated(summary)
    else:
        tables = _timed_tables(summary)
    return [table for table in tables if table.rows]
