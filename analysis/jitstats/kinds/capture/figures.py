"""The figures of a capture, for the arm that has the most mitigation sites."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from jitstats.kinds.capture import pairs, pairs_figure
from jitstats.kinds.capture.stored import CapturedCode
from jitstats.kinds.capture.tables import VIEWS, Document, detector, label, richest
from jitstats.kinds.common.document import Summary
from jitstats.render.drawing import Drawing, canvas, finish, line_style, short, styled

Capture = Document
#: A centre, a half width and a half height, as fractions of the axes.
Box = tuple[float, float, float, float]
_REACHES = [1, 2, 4, 8, 16, 32, 64]


def _log_x(axes: Axes, ticks: list[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def distances(capture: Capture) -> Drawing:
    axes, reaches = canvas(2.6), np.arange(1, 65)
    for index, (view, found) in enumerate(capture["distances"].items()):
        if found and found["total"]:
            shares = (
                100
                * np.cumsum([found["at"].get(str(reach), 0) for reach in reaches])
                / found["total"]
            )
            marked = [reach - 1 for reach in _REACHES]
            axes.plot(
                reaches,
                shares,
                markevery=marked,
                markersize=4,
                label=VIEWS[view],
                **line_style(index),
            )
    _log_x(axes, _REACHES)
    axes.set(
        xlabel="instructions from the cmov to its first use",
        ylabel="at or within, %",
        ylim=(0, 100),
    )
    caption = (
        f"{label(capture)}: how soon a mitigation's cmov reaches the address of a load or store."
    )
    return finish(axes, "distances", caption, 2)


def detectors(capture: Capture) -> Drawing:
    names = list(capture["detectors"])
    axes = canvas(0.7 + 0.28 * len(names), "x")
    for index, measure in enumerate(("precision", "recall")):
        for view, shown in VIEWS.items():
            found = [(capture["detectors"][name][view] or {}).get(measure) for name in names]
            points = [
                (100 * share, row + 0.3 * index - 0.15)
                for row, share in enumerate(found)
                if share is not None
            ]
            if points:
                fill = "full" if view == "dynamic" else "none"
                shares, rows = zip(*points, strict=True)
                name, style = f"{measure}, {shown}", line_style(index)
                axes.plot(
                    shares, rows, linestyle="", fillstyle=fill, markersize=5, label=name, **style
                )
    axes.set_yticks(range(len(names)), list(map(detector, names)))
    axes.set(xlabel="%", xlim=(0, 104), ylim=(len(names) - 0.5, -0.5))
    caption = (
        f"{label(capture)}: candidate hardware detectors, judged by the classifier's verdicts."
    )
    return finish(axes, "detectors", caption, 2)


def coverage(sites: pd.DataFrame, capture: Capture) -> Drawing | None:
    own = sites["arm"] == capture["arm"] if capture["arm"] else sites["file"] == capture.get("file")
    hot = sites[own & (sites["class"] != "other") & (sites["executions"] > 0)]
    if hot.empty:
        return None
    axes = canvas(2.6)
    curves = [
        np.sort(rows.to_numpy(float))[::-1].cumsum()
        for _, rows in hot.groupby("subtest")["executions"]
    ]
    counts = np.arange(1, max(map(len, curves)) + 1)
    shares = [np.interp(counts, counts[: len(curve)], 100 * curve / curve[-1]) for curve in curves]
    name = "the workload"
    if len(shares) > 1:
        name = "their mean"
        for share in shares:
            axes.plot(counts, share, color="#9ecae1", linewidth=0.9, label="a subtest")
    axes.plot(counts, np.mean(shares, axis=0), color="#08306b", linewidth=2, label=name)
    _log_x(axes, [tick for tick in (1, 4, 16, 64, 256, 1024, 4096) if tick <= len(counts)])
    axes.set(xlabel="hottest sites", ylabel="executions covered, %", ylim=(0, 102))
    return finish(
        axes, "coverage", f"{label(capture)}: how many entries a table indexed by PC needs.", 2
    )


def _overlap(first: Box, second: Box) -> bool:
    return (
        abs(first[0] - second[0]) < first[2] + second[2]
        and abs(first[1] - second[1]) < first[3] + second[3]
    )


def _label_apart(axes: Axes, points: Mapping[str, tuple[float, float]]) -> None:
    """Each label takes the nearest place beside its point that is clear of all points and earlier labels."""
    (left, right), (bottom, top) = axes.get_xlim(), axes.get_ylim()
    spots = {
        name: ((x - left) / (right - left), (y - bottom) / (top - bottom))
        for name, (x, y) in points.items()
    }
    taken: list[Box] = [(x, y, 0.01, 0.012) for x, y in spots.values()]
    for name, (x, y) in spots.items():
        half = 0.0085 * len(short(name, 14))
        rises = sorted(range(-8, 9), key=abs)
        places = [
            (x + side * (half + 0.02), y + 0.022 * rise, half, 0.02)
            for rise in rises
            for side in (1, -1)
        ]
        clear = (
            box
            for box in places
            if box[0] > half and not any(_overlap(box, other) for other in taken)
        )
        taken.append(box := next(clear, places[0]))
        rightwards = box[0] > x
        axes.annotate(
            short(name, 14),
            points[name],
            (x + (0.02 if rightwards else -0.02), box[1]),
            textcoords="axes fraction",
            ha="left" if rightwards else "right",
            va="center",
            size=8,
            arrowprops={
                "arrowstyle": "-",
                "color": "#999999",
                "linewidth": 0.5,
                "relpos": (int(not rightwards), 0.5),
            },
        )


def cost(summary: Summary, capture: Capture) -> Drawing | None:
    losses = next(
        (arm["subtests"] for arm in summary["arms"][1:] if arm["name"] == capture["arm"]), {}
    )
    points = {
        name: (
            sum(rate["estimate"] for kind, rate in rates.items() if kind != "other"),
            losses[name]["estimate"],
        )
        for name, part in capture["by_subtest"].items()
        if name in losses and part["dynamic"] and (rates := part["dynamic"]["per_1000"]["classes"])
    }
    if not points:
        return None
    axes = canvas(3.6)
    axes.plot(*zip(*points.values(), strict=True), linestyle="", markersize=4.5, **line_style(0))
    axes.update_datalim([(0, 0)])
    axes.margins(y=0.12)
    measure = (
        "per 1,000 executed instructions"
        if capture.get("exact")
        else "as a share of time, per 1,000"
    )
    axes.set(xlabel=f"sequences {measure}", ylabel="score loss, %")
    axes.set_xlim(right=1.3 * axes.get_xlim()[1])
    _label_apart(axes, points)
    caption = (
        f"{label(capture)}: each subtest's cost against the mitigation sequences that it executes."
    )
    return finish(axes, "cost-against-sequences", caption)


def draw(code: CapturedCode, summary: Summary) -> list[Drawing]:
    capture = richest(code.document)
    if not capture:
        return []
    drawings = [pairs_figure.draw(pairs.of_capture(code.document, summary["workload"]["name"]))]
    with styled():
        drawings += [distances(capture), detectors(capture)]
        drawings += [coverage(code.sites, capture), cost(summary, capture)]
    return [drawing for drawing in drawings if drawing]
