"""The figures of a comparison: the losses side by side, over time, and the executed pairs."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from matplotlib import dates

from jitstats.compare.document import Comparison, Result
from jitstats.compare.trend import Trend
from jitstats.kinds.capture import pairs_figure
from jitstats.kinds.costs import bars as cost_bars
from jitstats.kinds.costs.bars import Bar, of_arm
from jitstats.render.drawing import Drawing, canvas, finish, line_style, short, styled
from jitstats.stats.estimator import Bounds

_ARROW = {"arrowstyle": "->", "shrinkA": 0, "shrinkB": 0}


def _figure(trends: Sequence[Trend], name: str) -> Drawing:
    axes = canvas(3.0)
    for index, trend in enumerate(trends):
        style, losses = line_style(index), [point["score_loss_pct"] for point in trend["points"]]
        days = np.array([point["date"] for point in trend["points"]], dtype="datetime64[s]")
        lows, highs = [each["low"] or 0 for each in losses], [each["high"] or 0 for each in losses]
        axes.vlines(days, lows, highs, style["color"], lw=0.7, alpha=0.6)
        axes.plot(
            days,
            [each["estimate"] for each in losses],
            ls="",
            ms=3.5,
            label=short(trend["arm"]),
            **style,
        )
        for level in trend["levels"]:
            span = days[[level["first"], level["last"]]]
            axes.plot(span, [level["score_loss_pct"]] * 2, color=style["color"], lw=1.2)
        for earlier, later, step in zip(
            trend["levels"], trend["levels"][1:], trend["steps"], strict=False
        ):
            day = days[earlier["last"]] + (days[later["first"]] - days[earlier["last"]]) / 2
            ends = earlier["score_loss_pct"], later["score_loss_pct"]
            axes.annotate("", (day, ends[1]), (day, ends[0]), arrowprops=_ARROW)
            text = f"{step['change_pct']['estimate']:+.1f}"
            axes.annotate(
                text,
                (day, max(ends)),
                (0, 9),
                textcoords="offset points",
                ha="center",
                weight="bold",
            )
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
    axes.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
    axes.margins(y=0.12)
    axes.set_ylabel("score loss, %")
    return finish(
        axes, name, f"{trends[0]['of']}, by date, with 95% intervals. An arrow marks a step.", 3
    )


def _over_time(trends: Sequence[Trend]) -> list[Drawing]:
    """One for each machine and work."""
    groups = groupby(sorted(trends, key=lambda each: each["of"]), lambda each: each["of"])
    return [_figure(list(own), f"trend-{number}") for number, (_, own) in enumerate(groups, 1)]


def _of_result(result: Result, names_core: bool) -> list[Bar]:
    """One bar for each ladder: an arm that no other builds on."""
    arms = result["arms"]
    below = {arm["step_from"] for arm in arms if not arm["control"]}
    tops = [
        arm
        for arm in arms[1:]
        if arm["score_loss_pct"] and not arm["control"] and arm["name"] not in below
    ]
    label = result["label"]
    if names_core:
        label += f" ({result['fields'].get('core')} core)"
    return [
        of_arm(f"{label}: {arm['name']}" if len(tops) > 1 else label, arm, arms) for arm in tops
    ]


def _losses(comparison: Comparison) -> Drawing | None:
    bars: list[Bar] = []
    group = None
    states = {result["fields"].get("core") for result in comparison["results"] if result["arms"]}
    names_core = len(states) > 1 or "shared" in states
    for result in comparison["results"]:
        if (own := _of_result(result, names_core)) and result["group"] != group:
            bars.append(Bar(str(group := result["group"])))
        bars += own
    if not bars:
        return None
    if cited := comparison["published"]:
        bars.append(Bar("published"))
        ranges = {arm["name"]: (arm["low"], arm["high"]) for arm in cited["arms"]}
        bars += [
            Bar(name, (), Bounds(estimate=(a + b) / 2, low=a, high=b), True)
            for name, (a, b) in ranges.items()
        ]
    return cost_bars.draw(
        bars, "comparison", "Score loss against each result's own baseline, with 95% intervals."
    )


def draw(comparison: Comparison) -> list[Drawing]:
    with styled():
        drawings = [*_over_time(comparison.get("trends", [])), _losses(comparison)]
    pairs = [row for result in comparison["results"] for row in result.get("pairs", [])]
    drawings.append(pairs_figure.draw(pairs))
    return [drawing for drawing in drawings if drawing]
