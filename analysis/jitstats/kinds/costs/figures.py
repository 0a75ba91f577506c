"""The figures of a study's samples. Each function returns None where it has nothing to show."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from jitstats.kinds.common.document import Summary
from jitstats.kinds.common.titles import unverified_label
from jitstats.kinds.costs import bars, findings
from jitstats.kinds.costs.tables import arms_with_a_loss
from jitstats.render.drawing import Drawing, canvas, finish, line_style, short, styled, with_label
from jitstats.render.numbers import tenths
from jitstats.stats import estimator
from jitstats.stats.estimator import loss_pct
from jitstats.store.results import Results

#: More rounds than this are thinned for the curve of the intervals.
_MOST_POINTS = 60
#: With more arms than this, the heat map has no room for decimals.
_MOST_ARMS_WITH_DECIMALS = 5
#: With more subtests than this, the bottom of the heat map is out of sight.
_MOST_SUBTESTS_IN_SIGHT = 30
#: Beyond this share of its scale, the heat map is too dark for black text.
_DARK = 0.7
_LEGEND_COLUMNS = 3


def _text_colour(share_of_scale: float, is_distinct: bool) -> str:
    if not is_distinct:
        return "#666666"
    return "white" if share_of_scale > _DARK else "black"


def _label_heatmap(axes: Axes, arms: list[str], subtests: list[str]) -> None:
    names = [short(name, 16) for name in arms]
    centres = np.arange(len(arms)) + 0.5
    alignment = "right"
    if len(subtests) > _MOST_SUBTESTS_IN_SIGHT:
        axes.tick_params(labeltop=True, labelbottom=False)
        alignment = "left"
    axes.set_xticks(centres, names, rotation=30, ha=alignment, rotation_mode="anchor")
    axes.set_yticks(np.arange(len(subtests)) + 0.5, [short(name) for name in subtests])
    axes.set(xlabel="Arm (each cell is its score loss in %)", ylabel="Subtest")
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)


def heatmap(summary: Summary) -> Drawing | None:
    """Draws each arm's loss in each subtest, and colours those that differ from zero."""
    arms = arms_with_a_loss(summary)
    subtests = summary["workload"]["subtests"]
    if not arms or len(subtests) < 2:
        return None
    losses = [[arm["subtests"][name] for arm in arms] for name in subtests]
    values = np.array([[loss["estimate"] for loss in row] for row in losses])
    distinct = np.array([[loss["differs_from_zero"] for loss in row] for row in losses])
    limit = max(float(np.abs(values[distinct]).max(initial=0)), 1)
    axes = canvas(1.0 + 0.23 * len(subtests), grid=None)
    coloured = np.where(distinct, values, 0)
    scale = Normalize(-limit, limit)
    axes.pcolormesh(coloured, cmap="PuOr_r", norm=scale, edgecolors="white", linewidth=1)
    for (row, column), value in np.ndenumerate(values):
        text = str(round(value)) if len(arms) > _MOST_ARMS_WITH_DECIMALS else tenths(value)
        is_distinct = bool(distinct[row, column])
        if not is_distinct:
            text = f"({text})"
        colour = _text_colour(abs(value) / limit, is_distinct)
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, size=8.5)
    _label_heatmap(axes, [arm["name"] for arm in arms], subtests)
    caption = (
        "A value in brackets has not been shown to differ from zero, "
        f"after correcting for testing {len(subtests)} subtests in each arm."
    )
    title = findings.of_subtests(arms)
    drawn = finish(axes, "subtests", title, caption, subtitle=findings.subtitle(summary))
    if distinct.all():
        return drawn
    return with_label(drawn, "Values in brackets have not been shown to differ from zero")


def by_round(results: Results, summary: Summary) -> Drawing | None:
    """Draws each arm's loss in each round."""
    arms = arms_with_a_loss(summary)
    if not arms or results.rounds < 2:
        return None
    axes = canvas(2.7)
    losses_by_arm = {}
    for index, arm in enumerate(arms):
        costs = estimator.by_round(results.cell_table, arm["name"])
        losses = [loss_pct(cost) for cost in costs.values()]
        losses_by_arm[arm["name"]] = losses
        label = findings.name_of(arm)
        style = line_style(index)
        axes.plot(list(costs), losses, linewidth=0.7, markersize=4, label=label, **style)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Round", ylabel="Score loss (%)")
    top = findings.costliest(arms)
    span = findings.span(losses_by_arm[top["name"]])
    title = f"With {findings.name_of(top)}, the losses in single rounds {span}"
    caption = "Each point is estimated from one round. A slope suggests that the machine drifted."
    return finish(axes, "rounds", title, caption, _LEGEND_COLUMNS, findings.subtitle(summary))


def samples(results: Results, summary: Summary) -> Drawing | None:
    """Draws a mark for each arm's loss in each subtest and round."""
    arms = arms_with_a_loss(summary)
    subtests = summary["workload"]["subtests"]
    if not arms or len(subtests) < 2:
        return None
    axes = canvas(max(0.7 + (0.09 + 0.033 * len(arms)) * len(subtests), 1.8), grid="x")
    costs = results.subtest_costs[results.subtest_costs["subtest"].isin(subtests)]
    for index, arm in enumerate(arms):
        of_arm = costs[costs["arm"] == arm["name"]]
        offset_in_row = 0.7 * ((index + 0.5) / len(arms) - 0.5)
        rows = of_arm["subtest"].map(subtests.index) + offset_in_row
        losses = of_arm["cost"].map(loss_pct)
        label = findings.name_of(arm)
        style = line_style(index)
        axes.plot(losses, rows, linestyle="", markersize=2.6, alpha=0.75, label=label, **style)
    axes.set_yticks(range(len(subtests)), [short(name) for name in subtests])
    axes.set(xlabel="Score loss (%)", ylabel="Subtest", ylim=(len(subtests) - 0.5, -0.5))
    axes.axvline(0, color="black", linewidth=0.8)
    top = findings.costliest(arms)
    of_top = costs.loc[costs["arm"] == top["name"], "cost"].map(loss_pct).tolist()
    title = f"With {findings.name_of(top)}, single measurements {findings.span(of_top)}"
    caption = (
        "Each mark is one subtest in one round, compared with the baseline in the same round. "
        "No outliers are removed."
    )
    return finish(axes, "samples", title, caption, _LEGEND_COLUMNS, findings.subtitle(summary))


def _half_widths(results: Results, arm: str) -> dict[int, float]:
    """Returns how wide an arm's interval was after some of its rounds, by their numbers."""
    table = results.cell_table.having([arm])
    numbers = np.unique(table.round)[1:]
    if not len(numbers):
        return {}
    places = np.unique(np.linspace(0, len(numbers) - 1, _MOST_POINTS).astype(int))
    widths = {}
    for number in numbers[places].tolist():
        loss = estimator.loss(table.where(table.round <= number), {arm: 1})
        widths[number] = loss.half_width if loss else np.nan
    return widths


def narrowing(results: Results, summary: Summary) -> Drawing | None:
    """Draws the width of each arm's interval against the rounds."""
    if results.manifest.pool:  # Its rounds did not follow one another.
        return None
    arms = arms_with_a_loss(summary)
    curves = {findings.name_of(arm): _half_widths(results, arm["name"]) for arm in arms}
    points = [np.count_nonzero(np.isfinite(list(curve.values()))) for curve in curves.values()]
    if max(points, default=0) < 2:
        return None
    axes = canvas(2.7)
    for index, (arm, curve) in enumerate(curves.items()):
        widths = list(curve.values())
        style = line_style(index)
        axes.plot(list(curve), widths, linewidth=1.2, markersize=3.5, label=arm, **style)
    target = summary["precision_pct"]
    axes.axhline(target, color="#555555", linestyle="--", linewidth=1, label="target")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="Rounds completed", ylabel="95% interval (± points)", ylim=(0, None))
    last_widths = [list(curve.values())[-1] for curve in curves.values() if curve]
    widest = max(width for width in last_widths if np.isfinite(width))
    title = f"At the end, the widest interval is ±{widest:.1f} points; the target is ±{target:g}"
    caption = "The half-width of each arm's 95% interval after each round."
    return finish(axes, "narrowing", title, caption, _LEGEND_COLUMNS, findings.subtitle(summary))


def energy(summary: Summary) -> Drawing | None:
    """Draws the overhead in energy against that in time."""
    points = summary["energy"]
    if not points:
        return None
    axes = canvas(3.4)
    arms = list(dict.fromkeys(point["arm"] for point in points))
    for point in points:
        place = point["time_pct"]["estimate"], point["energy_pct"]["estimate"]
        style = line_style(arms.index(point["arm"]))
        axes.plot(*place, linestyle="", label=short(point["arm"]), **style)
        if point["diverges"]:
            axes.plot(*place, "ko", markersize=13, fillstyle="none", label="diverges")
            name = short(point["subtest"])
            axes.annotate(name, place, (0, 9), textcoords="offset points", ha="center", size=8.5)
    axes.axline((0, 0), slope=1, color="#555555", linestyle="--", linewidth=1)
    axes.margins(0.15)
    axes.set(xlabel="Time overhead (%)", ylabel="Energy overhead (%)")
    title = findings.of_energy(points)
    caption = (
        "Each mark is one arm in one subtest. On the dashed line, the two overheads are equal. "
        "A ring marks a significant difference."
    )
    return finish(axes, "energy", title, caption, _LEGEND_COLUMNS, findings.subtitle(summary))


def draw(results: Results, summary: Summary) -> list[Drawing]:
    """Returns all the figures that a study has, the most telling first."""
    with styled():
        drawings = [
            bars.of_study(summary),
            heatmap(summary),
            energy(summary),
            by_round(results, summary),
            narrowing(results, summary),
            samples(results, summary),
        ]
    label = unverified_label(summary["arms"])
    return [with_label(drawing, label) for drawing in drawings if drawing]
