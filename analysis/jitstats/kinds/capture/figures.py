"""The figures of a capture, for the arm that has the most mitigation sites."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from jitstats.kinds.capture import gadget_figures, hot_sites, pairs, pairs_figure
from jitstats.kinds.capture.document import OTHER, VIEWS, ArmOrFile, View, richest, subject
from jitstats.kinds.capture.gadget_figures import log_x
from jitstats.kinds.capture.stored import CapturedCode
from jitstats.kinds.capture.tables import REACHES, detector
from jitstats.kinds.common.document import Summary
from jitstats.render.drawing import Drawing, canvas, finish, line_style, short, styled
from jitstats.render.numbers import counted, tenths

_Measure = Literal["precision", "recall"]
_MEASURES: tuple[_Measure, ...] = ("precision", "recall")
_TABLE_SIZES = (1, 4, 16, 64, 256, 1024, 4096)
_COVERED_PCT = 90
#: A correlation of fewer points says nothing.
_FEWEST_FOR_CORRELATION = 5

#: The most characters of a point's label, and the most steps that it moves up or down.
_LABEL_LENGTH = 14
_MOST_LABEL_STEPS = 8
#: These sizes are fractions of the axes.
_LABEL_STEP = 0.022
_LABEL_GAP = 0.02
_LABEL_HALF_HEIGHT = 0.02
_CHARACTER_HALF_WIDTH = 0.0085
_POINT_HALF_WIDTH = 0.01
_POINT_HALF_HEIGHT = 0.012


def _best_view(capture: ArmOrFile) -> tuple[View, str]:
    """Returns the view that a title quotes, and its words for the guards in that view."""
    executed = capture["distances"]["dynamic"]
    if not executed or not executed["total"]:
        return "static", "guards in the code"
    return "dynamic", "executed guards" if capture["exact"] else "sampled guards"


def _distances_title(capture: ArmOrFile) -> str:
    view, guards = _best_view(capture)
    distances = capture["distances"][view]
    assert distances
    share = distances["at"].get("1", 0) / distances["total"]
    return f"{share:.0%} of {guards} feed the address of the next instruction"


def _distances(capture: ArmOrFile) -> Drawing:
    axes = canvas(2.6)
    reaches = np.arange(1, REACHES[-1] + 1)
    marked = [reach - 1 for reach in REACHES]
    for index, (view, unit) in enumerate(VIEWS.items()):
        distances = capture["distances"][view]
        if not distances or not distances["total"]:
            continue
        counts = [distances["at"].get(str(reach), 0) for reach in reaches]
        shares = 100 * np.cumsum(counts) / distances["total"]
        style = line_style(index)
        axes.plot(reaches, shares, markevery=marked, markersize=4, label=f"by {unit}", **style)
    log_x(axes, REACHES)
    axes.set_xlabel("Distance from the guard to its first use (instructions)")
    axes.set(ylabel="Cumulative share (%)", ylim=(0, 100))
    caption = "The first use is the first load or store whose address depends on the guard."
    return finish(axes, "distances", _distances_title(capture), caption, 2, subject(capture))


def _percent_by_row(capture: ArmOrFile, view: View, measure: _Measure) -> dict[int, float]:
    """Returns that measure of each detector that has it, by the detector's row in the figure."""
    percent = {}
    for row, qualities in enumerate(capture["detectors"].values()):
        quality = qualities[view]
        share = quality[measure] if quality else None
        if share is not None:
            percent[row] = 100 * share
    return percent


def _detectors_title(capture: ArmOrFile) -> str:
    view, guards = _best_view(capture)
    recalls = _percent_by_row(capture, view, "recall")
    best = max(recalls, key=lambda row: recalls[row])
    name = detector(list(capture["detectors"])[best])
    return f'The detector "{name}" finds the most: {recalls[best]:.0f}% of {guards}'


def _detectors(capture: ArmOrFile) -> Drawing:
    names = [detector(name) for name in capture["detectors"]]
    axes = canvas(0.7 + 0.28 * len(names), "x")
    for index, measure in enumerate(_MEASURES):
        for view, unit in VIEWS.items():
            percent = _percent_by_row(capture, view, measure)
            if not percent:
                continue
            # Precision lies just above its row, and recall just below.
            heights = [row + 0.3 * index - 0.15 for row in percent]
            axes.plot(
                list(percent.values()),
                heights,
                linestyle="",
                fillstyle="full" if view == "dynamic" else "none",
                markersize=5,
                label=f"{measure}, by {unit}",
                **line_style(index),
            )
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Precision or recall (%)", ylabel="Detector")
    axes.set(xlim=(0, 104), ylim=(len(names) - 0.5, -0.5))
    caption = (
        "Precision is the share of a detector's matches that are guards. "
        "Recall is the share of guards that it matches."
    )
    return finish(axes, "detectors", _detectors_title(capture), caption, 2, subject(capture))


def _coverage(sites: pd.DataFrame, capture: ArmOrFile) -> Drawing | None:
    curves = [np.cumsum(hot) for hot in hot_sites.by_subtest(sites, capture).values()]
    if not curves:
        return None
    sizes = np.arange(1, max(len(curve) for curve in curves) + 1)
    # Beyond its last site, a subtest stays at 100%.
    shares = [np.interp(sizes, sizes[: len(curve)], 100 * curve / curve[-1]) for curve in curves]

    axes = canvas(2.6)
    mean_label = "the workload"
    if len(shares) > 1:
        mean_label = "mean of subtests"
        for share in shares:
            axes.plot(sizes, share, color="#9ecae1", linewidth=0.9, label="one subtest")
    mean = np.mean(shares, axis=0)
    axes.plot(sizes, mean, color="#08306b", linewidth=2, label=mean_label)
    log_x(axes, [size for size in _TABLE_SIZES if size <= len(sizes)])
    axes.set(
        xlabel="Number of sites, hottest first", ylabel="Executions covered (%)", ylim=(0, 102)
    )
    needed = int(sizes[np.argmax(mean >= _COVERED_PCT)])
    _, guards = _best_view(capture)
    title = f"{_COVERED_PCT}% of {guards} come from {counted(needed, 'site')}"
    if len(shares) > 1:
        title += ", averaged over subtests"
    caption = "A site is one address, so each compiled copy of a function has its own."
    return finish(axes, "coverage", title, caption, 2, subject(capture))


class _Box(NamedTuple):
    """A rectangle around a centre, in fractions of the axes."""

    x: float
    y: float
    half_width: float
    half_height: float

    def overlaps(self, other: "_Box") -> bool:
        across = abs(self.x - other.x) < self.half_width + other.half_width
        upwards = abs(self.y - other.y) < self.half_height + other.half_height
        return across and upwards


def _place_label(text: str, point: _Box, taken: Sequence[_Box]) -> _Box:
    """Returns the nearest clear place beside a point, or the nearest place if none is clear."""
    half_width = _CHARACTER_HALF_WIDTH * len(text)
    offset = half_width + _LABEL_GAP
    places = []
    for steps in sorted(range(-_MOST_LABEL_STEPS, _MOST_LABEL_STEPS + 1), key=abs):
        y = point.y + _LABEL_STEP * steps
        for x in (point.x + offset, point.x - offset):
            places.append(_Box(x, y, half_width, _LABEL_HALF_HEIGHT))
    for place in places:
        is_inside = place.x > half_width
        if is_inside and not any(place.overlaps(other) for other in taken):
            return place
    return places[0]


def _label_apart(axes: Axes, points: Mapping[str, tuple[float, float]]) -> None:
    """Labels each point, clear of all points and of earlier labels."""
    left, right = axes.get_xlim()
    bottom, top = axes.get_ylim()
    boxes = {}
    for name, (x, y) in points.items():
        centre = (x - left) / (right - left), (y - bottom) / (top - bottom)
        boxes[name] = _Box(*centre, _POINT_HALF_WIDTH, _POINT_HALF_HEIGHT)
    taken = list(boxes.values())
    for name, point in boxes.items():
        text = short(name, _LABEL_LENGTH)
        place = _place_label(text, point, taken)
        taken.append(place)
        is_right = place.x > point.x
        start = point.x + _LABEL_GAP if is_right else point.x - _LABEL_GAP
        line_end = (0, 0.5) if is_right else (1, 0.5)
        line = {"arrowstyle": "-", "color": "#999999", "linewidth": 0.5, "relpos": line_end}
        axes.annotate(
            text,
            points[name],
            (start, place.y),
            textcoords="axes fraction",
            ha="left" if is_right else "right",
            va="center",
            size=8,
            arrowprops=line,
        )


def _rates_and_losses(summary: Summary, capture: ArmOrFile) -> dict[str, tuple[float, float]]:
    """Returns each subtest's rate of mitigation sequences, and its score loss."""
    losses_by_arm = {arm["name"]: arm["subtests"] for arm in summary["arms"][1:]}
    losses = losses_by_arm.get(capture["arm"] or "", {})
    points = {}
    for name, subtest in capture["by_subtest"].items():
        rates = subtest["dynamic"]["per_1000"] if subtest["dynamic"] else None
        if name not in losses or not rates:
            continue
        of_mitigations = [rate for key, rate in rates["classes"].items() if key != OTHER]
        total = sum(rate["estimate"] for rate in of_mitigations if rate)
        points[name] = total, losses[name]["estimate"]
    return points


def _cost_title(rates: Sequence[float], losses: Sequence[float]) -> str:
    both_vary = len(set(rates)) > 1 and len(set(losses)) > 1
    if len(rates) >= _FEWEST_FOR_CORRELATION and both_vary:
        correlation = np.corrcoef(rates, losses)[0, 1]
        return f"A subtest's rate of guards and its cost have a correlation of {correlation:.2f}"
    rate, loss = max(zip(rates, losses, strict=True))
    return f"At {tenths(rate)} guards per 1,000, the estimated score loss is {tenths(loss)}%"


def cost(summary: Summary, capture: ArmOrFile) -> Drawing | None:
    """Draws each subtest's cost against the mitigation sequences that it executes."""
    points = _rates_and_losses(summary, capture)
    if not points:
        return None
    axes = canvas(3.6)
    rates, losses = zip(*points.values(), strict=True)
    axes.plot(rates, losses, linestyle="", markersize=4.5, **line_style(0))
    axes.update_datalim([(0, 0)])
    axes.margins(y=0.12)
    if capture["exact"]:
        measure = "per 1,000 executed instructions"
    else:
        measure = "as a share of time, per 1,000"
    axes.set(xlabel=f"Guards {measure}", ylabel="Score loss (%)")
    axes.set_xlim(right=1.3 * axes.get_xlim()[1])  # This leaves room for the labels.
    _label_apart(axes, points)
    caption = "Each point is one subtest."
    title = _cost_title(rates, losses)
    return finish(axes, "cost-against-sequences", title, caption, subtitle=subject(capture))


def draw(code: CapturedCode, summary: Summary) -> list[Drawing]:
    capture = richest(code.document)
    if not capture:
        return []
    drawings = [pairs_figure.draw(pairs.of_capture(code.document, summary["workload"]["name"]))]
    with styled():
        drawings += [_distances(capture), _detectors(capture)]
        drawings += [_coverage(code.sites, capture), cost(summary, capture)]
        drawings += gadget_figures.draw(capture)
    return [drawing for drawing in drawings if drawing]
