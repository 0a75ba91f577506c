"""The figures of a study's samples."""

import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.ticker import MaxNLocator

from jitstats.kinds.common.document import ArmSummary, Summary
from jitstats.kinds.costs import bars
from jitstats.render.drawing import Drawing, canvas, finish, line_style, short, styled
from jitstats.stats import estimator
from jitstats.stats.estimator import loss_pct
from jitstats.store import core
from jitstats.store.results import Results

#: More rounds than this are thinned for the curve of the intervals.
_POINTS = 60


def _others(summary: Summary) -> list[ArmSummary]:
    return [arm for arm in summary["arms"][1:] if arm["score_loss_pct"]]


def heatmap(summary: Summary) -> Drawing | None:
    arms, subtests = _others(summary), summary["workload"]["subtests"]
    if not arms or len(subtests) < 2:
        return None
    values = np.array([[arm["subtests"][name]["estimate"] for arm in arms] for name in subtests])
    distinct = np.array(
        [[arm["subtests"][name]["differs_from_zero"] for arm in arms] for name in subtests]
    )
    limit = max(float(np.abs(values[distinct]).max(initial=0)), 1)
    axes = canvas(1.0 + 0.23 * len(subtests), None)
    coloured = np.where(distinct, values, 0)
    axes.pcolormesh(
        coloured, cmap="PuOr_r", norm=Normalize(-limit, limit), edgecolors="white", linewidth=1
    )
    for (row, column), value in np.ndenumerate(values):
        sure = distinct[row, column]
        colour = "white" if sure and abs(value) > 0.7 * limit else "black" if sure else "#666666"
        text = f"{round(value) + 0}" if len(arms) > 5 else f"{round(value, 1) + 0.0:.1f}"
        shown = text if sure else f"({text})"
        axes.text(column + 0.5, row + 0.5, shown, ha="center", va="center", color=colour, size=8.5)
    names = [short(arm["name"], 16) for arm in arms]
    axes.set_xticks(
        np.arange(len(arms)) + 0.5, names, rotation=30, ha="right", rotation_mode="anchor"
    )
    if len(subtests) > 30:  # The bottom would be out of sight.
        axes.tick_params(labeltop=True, labelbottom=False)
        axes.set_xticks(axes.get_xticks(), names, rotation=30, ha="left", rotation_mode="anchor")
    axes.set_yticks(np.arange(len(subtests)) + 0.5, [short(name) for name in subtests])
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    brackets = f"A figure in brackets cannot be told from zero, allowing for chance among its arm's {len(subtests)} subtests."
    caption = f"Score loss by subtest{core.in_a_title(summary['core'])}, in percent. {brackets}"
    return finish(axes, "subtests", caption)


def samples(results: Results, summary: Summary) -> Drawing | None:
    if results.rounds < 2 or not (arms := _others(summary)):
        return None
    axes = canvas(2.7)
    for index, arm in enumerate(arms):
        costs = pd.Series(estimator.by_block(results.cell_table, arm["name"])).map(loss_pct)
        axes.plot(
            costs.index,
            costs,
            linewidth=0.7,
            markersize=4,
            label=short(arm["name"]),
            **line_style(index),
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="round", ylabel="score loss, %")
    caption = "The score loss as each round alone saw it."
    return finish(axes, "rounds", caption, 3)


def spread(results: Results, summary: Summary) -> Drawing | None:
    arms, subtests = _others(summary), summary["workload"]["subtests"]
    if not arms or len(subtests) < 2:
        return None
    axes = canvas(0.7 + (0.1 + 0.045 * len(arms)) * len(subtests), "x")
    costs = results.subtest_costs[results.subtest_costs["subtest"].isin(subtests)]
    for index, arm in enumerate(arms):
        own = costs[costs["arm"] == arm["name"]]
        rows = own["subtest"].map(subtests.index) + 0.7 * ((index + 0.5) / len(arms) - 0.5)
        losses, style = own["cost"].map(loss_pct), line_style(index)
        axes.plot(
            losses,
            rows,
            linestyle="",
            markersize=2.6,
            alpha=0.75,
            label=short(arm["name"]),
            **style,
        )
    axes.set_yticks(range(len(subtests)), [short(name) for name in subtests])
    axes.set(xlabel="score loss, %", ylim=(len(subtests) - 0.5, -0.5))
    axes.axvline(0, color="black", linewidth=0.8)
    caption = "The samples: each subtest in each round, against the baseline of that round. None is left out."
    return finish(axes, "samples", caption, 3)


def _widths(results: Results, arm: str) -> tuple[list[int], list[float]]:
    """Returns the numbers of some of that arm's rounds, and how wide its interval was after each."""
    blocks = results.cell_table.having([arm])
    numbers = np.unique(blocks.round)[1:]
    shown = (
        numbers[np.unique(np.linspace(0, len(numbers) - 1, _POINTS).astype(int))]
        if len(numbers)
        else numbers
    )
    losses = [estimator.loss(blocks.where(blocks.round <= number), {arm: 1}) for number in shown]
    return shown.tolist(), [loss.half_width if loss else np.nan for loss in losses]


def narrowing(results: Results, summary: Summary) -> Drawing | None:
    curves = [(arm, *_widths(results, arm["name"])) for arm in _others(summary)]
    if not any(np.isfinite(widths).sum() > 1 for _, _, widths in curves):
        return None
    axes = canvas(2.7)
    for index, (arm, rounds, widths) in enumerate(curves):
        axes.plot(
            rounds,
            widths,
            linewidth=1.2,
            markersize=3.5,
            label=short(arm["name"]),
            **line_style(index),
        )
    axes.axhline(
        summary["precision_pct"], color="#555555", linestyle="--", linewidth=1, label="target"
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="rounds", ylabel="± points", ylim=(0, None))
    return finish(axes, "narrowing", "How the 95% intervals narrowed.", 3)


def energy(summary: Summary) -> Drawing | None:
    if not (points := summary["energy"]):
        return None
    axes = canvas(3.4)
    names = list(dict.fromkeys(point["arm"] for point in points))
    for point in points:
        at = point["time_pct"]["estimate"], point["energy_pct"]["estimate"]
        axes.plot(
            *at, linestyle="", label=short(point["arm"]), **line_style(names.index(point["arm"]))
        )
        if point["diverges"]:
            axes.plot(*at, "o", markersize=13, fillstyle="none", color="black", label="diverges")
            axes.annotate(
                short(point["subtest"]),
                at,
                (0, 9),
                textcoords="offset points",
                ha="center",
                size=8.5,
            )
    axes.axline((0, 0), slope=1, color="#555555", linestyle="--", linewidth=1)
    axes.margins(0.15)
    axes.set(xlabel="time overhead, %", ylabel="energy overhead, %")
    caption = "Energy against time, by subtest. A ring marks where they differ by more than noise."
    return finish(axes, "energy", caption, 3)


def draw(results: Results, summary: Summary) -> list[Drawing]:
    with styled():
        drawn = [bars.of_study(summary), heatmap(summary), energy(summary)]
        drawn += [make(results, summary) for make in (samples, narrowing, spread)]
    return [each for each in drawn if each]
