"""The figures of a comparison: the losses side by side, over time, and the executed pairs."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from jitstats.compare import captures
from jitstats.compare.document import Comparison, Result, must_name_core
from jitstats.compare.trend import Trend
from jitstats.kinds.common.titles import unverified_label
from jitstats.kinds.costs import bars as cost_bars
from jitstats.kinds.costs import findings, plain_names
from jitstats.kinds.costs.bars import Bar
from jitstats.kinds.costs.published import Published
from jitstats.render.drawing import (
    Drawing,
    LineStyle,
    canvas,
    finish,
    line_style,
    short,
    styled,
    with_label,
)
from jitstats.render.numbers import counted
from jitstats.render.text import with_capital
from jitstats.stats.estimator import Bounds

_ARROW = {"arrowstyle": "->", "shrinkA": 0, "shrinkB": 0}


def _draw_trend(axes: Axes, trend: Trend, style: LineStyle) -> None:
    """Draws an arm's losses with their intervals, a line per level, and an arrow per step."""
    days = np.array([point["date"] for point in trend["points"]], dtype="datetime64[s]")
    losses = [point["score_loss_pct"] for point in trend["points"]]
    lows = [loss["low"] or 0 for loss in losses]
    highs = [loss["high"] or 0 for loss in losses]
    estimates = [loss["estimate"] for loss in losses]
    axes.vlines(days, lows, highs, style["color"], linewidth=0.7, alpha=0.6)
    axes.plot(days, estimates, linestyle="", markersize=3.5, label=short(trend["arm"]), **style)
    for level in trend["levels"]:
        span = days[[level["first"], level["last"]]]
        height = level["score_loss_pct"]
        axes.plot(span, [height, height], color=style["color"], linewidth=1.2)
    for (earlier, later), step in zip(pairwise(trend["levels"]), trend["steps"], strict=True):
        last_before = days[earlier["last"]]
        halfway = last_before + (days[later["first"]] - last_before) / 2
        tail = earlier["score_loss_pct"]
        head = later["score_loss_pct"]
        axes.annotate("", (halfway, head), (halfway, tail), arrowprops=_ARROW)
        text = f"{step['change_pct']['estimate']:+.1f}"
        top = halfway, max(tail, head)
        axes.annotate(text, top, (0, 9), textcoords="offset points", ha="center", weight="bold")


def _trend_title(trends: Sequence[Trend]) -> str:
    steps = [(trend["arm"], step) for trend in trends for step in trend["steps"]]
    if not steps:
        results = max(len(trend["points"]) for trend in trends)
        return f"No step change in cost is detected over {counted(results, 'result')}"
    arm, step = max(steps, key=lambda pair: abs(pair[1]["change_pct"]["estimate"]))
    change = step["change_pct"]["estimate"]
    direction = "rose" if change > 0 else "fell"
    after = short(step["after"], 30)
    return f"The cost of {short(arm)} {direction} by {abs(change):.1f} points at {after}"


def _trend_figure(trends: Sequence[Trend], name: str) -> Drawing:
    axes = canvas(3.0)
    for index, trend in enumerate(trends):
        _draw_trend(axes, trend, line_style(index))
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    formatter = dates.ConciseDateFormatter(locator)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=formatter)
    axes.margins(y=0.12)
    axes.set(xlabel="Date", ylabel="Score loss (%)")
    caption = "Vertical lines are 95% intervals. An arrow marks a step change."
    title = _trend_title(trends)
    return finish(axes, name, title, caption, legend_columns=3, subtitle=trends[0]["of"])


def _over_time(trends: Sequence[Trend]) -> list[Drawing]:
    """Returns a figure for each machine and work."""
    by_subject = defaultdict(list)
    for trend in trends:
        by_subject[trend["of"]].append(trend)
    return [
        _trend_figure(by_subject[subject], f"trend-{number}")
        for number, subject in enumerate(sorted(by_subject), 1)
    ]


def _bars_of(result: Result, names_core: bool) -> list[Bar]:
    """Returns a bar for each ladder, which ends at an arm that no other builds on."""
    arms = result["arms"]
    built_on = {arm["step_from"] for arm in arms if not arm["control"]}
    measured = [arm for arm in arms[1:] if arm["score_loss_pct"] and not arm["control"]]
    tops = [arm for arm in measured if arm["name"] not in built_on]
    label = result["label"]
    if names_core:
        label += f" ({result['fields'].get('core')} core)"
    if len(tops) == 1:
        return [cost_bars.of_arm(label, tops[0], arms)]
    return [cost_bars.of_arm(f"{label}: {top['name']}", top, arms) for top in tops]


def _losses_title(bars: Sequence[Bar]) -> str:
    """Gives the range of the bars. They may be of different arms, so it ranks nothing."""
    totals = [(bar.label, bar.total) for bar in bars if bar.total]
    if len(totals) == 1:
        label, total = totals[0]
        return with_capital(findings.effect(f"the mitigations of {short(label, 40)}", total))
    estimates = [total["estimate"] for _, total in totals]
    return f"The estimated score losses {findings.span(estimates)}"


def _published_bars(cited: Published) -> list[Bar]:
    bars = [Bar("published")]
    for arm in cited["arms"]:
        middle = (arm["low"] + arm["high"]) / 2
        total = Bounds(estimate=middle, low=arm["low"], high=arm["high"])
        bars.append(Bar(plain_names.of_joined(arm["name"]), total=total, published=True))
    return bars


def _losses(comparison: Comparison) -> Drawing | None:
    names_core = must_name_core(comparison)
    bars: list[Bar] = []
    group = None
    for result in comparison["results"]:
        of_result = _bars_of(result, names_core)
        if of_result and result["group"] != group:
            group = result["group"]
            bars.append(Bar(str(group)))
        bars += of_result
    if not bars:
        return None
    title = _losses_title(bars)
    if comparison["published"]:
        bars += _published_bars(comparison["published"])
    axes = cost_bars.draw(bars, "Result")
    caption = "Each colour shows the points of score loss that one step adds to the bar."
    subtitle = "Each result is compared with its own baseline"
    return finish(axes, "comparison", title, caption, cost_bars.LEGEND_COLUMNS, subtitle)


def draw(comparison: Comparison) -> list[Drawing]:
    """Returns all the figures that a comparison has."""
    with styled():
        drawings = [*_over_time(comparison["trends"]), _losses(comparison)]
    label = unverified_label([arm for result in comparison["results"] for arm in result["arms"]])
    drawings = [with_label(drawing, label) for drawing in drawings if drawing]
    drawings += [captures.rates_figure(comparison), captures.pairs_drawing(comparison)]
    return [drawing for drawing in drawings if drawing]
