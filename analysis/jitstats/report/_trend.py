"""The figure of costs over time."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from matplotlib import dates

from jitstats.comparison.trend import Trend
from jitstats.report.drawing import Drawing, canvas, finish, line_style, short

_ARROW = {"arrowstyle": "->", "shrinkA": 0, "shrinkB": 0}


def _figure(trends: Sequence[Trend], name: str) -> Drawing:
    axes = canvas(3.0)
    for index, trend in enumerate(trends):
        style, losses = line_style(index), [point["score_loss_pct"] for point in trend["points"]]
        days = np.array([point["date"] for point in trend["points"]], dtype="datetime64[s]")
        lows, highs = [each["low"] or 0 for each in losses], [each["high"] or 0 for each in losses]
        axes.vlines(days, lows, highs, style["color"], lw=0.7, alpha=0.6)
        axes.plot(days, [each["estimate"] for each in losses], ls="", ms=3.5, label=short(trend["arm"]), **style)
        for level in trend["levels"]:
            span = days[[level["first"], level["last"]]]
            axes.plot(span, [level["score_loss_pct"]] * 2, color=style["color"], lw=1.2)
        for earlier, later, step in zip(trend["levels"], trend["levels"][1:], trend["steps"], strict=False):
            day = days[earlier["last"]] + (days[later["first"]] - days[earlier["last"]]) / 2
            ends = earlier["score_loss_pct"], later["score_loss_pct"]
            axes.annotate("", (day, ends[1]), (day, ends[0]), arrowprops=_ARROW)
            text = f"{step['change_pct']['estimate']:+.1f}"
            axes.annotate(text, (day, max(ends)), (0, 9), textcoords="offset points", ha="center", weight="bold")
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.margins(y=0.12)
    axes.set_ylabel("score loss, %")
    return finish(axes, name, f"{trends[0]['of']}, by date, with 95% intervals. An arrow marks a step.", 3)


def draw(trends: Sequence[Trend]) -> list[Drawing]:
    """One for each machine and work."""
    groups = groupby(sorted(trends, key=lambda each: each["of"]), lambda each: each["of"])
    return [_figure(list(own), f"trend-{number}") for number, (_, own) in enumerate(groups, 1)]
