"""Draws a sweep: the loss and each speed-up against one setting of the core."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from jitstats.kinds.simulation import accuracy, points
from jitstats.kinds.simulation.document import Simulation, SweepPoint
from jitstats.render import drawing
from jitstats.render.drawing import Drawing
from jitstats.render.numbers import plus_minus
from jitstats.render.sections import Gallery
from jitstats.stats.estimator import Bounds
from jitstats.stats.intervals import ends

_HEIGHT_INCHES = 2.8
_LABEL_CHARACTERS = 32
#: Each curve is drawn this far to the right of the last, so that their error bars do not overlap.
_SHIFT_POINTS = 3
#: Values that span at least this factor get a logarithmic axis.
_LOGARITHMIC_FROM = 4
_MEANINGS = {
    "rob_size": "entries in the reorder buffer",
    "scheduler_size": "entries in the scheduler",
    "register_file_size": "physical registers",
    "lq_size": "entries in the load queue",
    "sq_size": "entries in the store queue",
    "mispredict_penalty": "cycles",
}


class _Curve(NamedTuple):
    label: str
    #: By the value of the key, in rising order.
    intervals: dict[int, Bounds]


def _curves(by_value: Mapping[int, SweepPoint], arm: str) -> list[_Curve]:
    """Returns the curves that have two points or more, with that of the loss last."""
    speed_ups: dict[str, dict[int, Bounds]] = defaultdict(dict)
    losses = {}
    for value, point in sorted(by_value.items()):
        if loss := point["simulated_loss"]:
            losses[value] = loss
        for what_if in point["what_if"]:
            if won := points.speed_up_of(what_if):
                speed_ups[what_if["name"]][value] = won
    curves = []
    for name, intervals in speed_ups.items():
        curves.append(_Curve(f"speed-up of {drawing.short(name, _LABEL_CHARACTERS)}", intervals))
    curves.append(_Curve(f"loss of {drawing.short(arm)}", losses))
    return [curve for curve in curves if len(curve.intervals) > 1]


def _plot(axes: Axes, curve: _Curve, number: int) -> None:
    style = drawing.line_style(number)
    figure = axes.get_figure(root=True)
    shifted = offset_copy(axes.transData, figure, x=number * _SHIFT_POINTS, units="points")
    estimates = [interval["estimate"] for interval in curve.intervals.values()]
    lines = axes.plot(list(curve.intervals), estimates, label=curve.label, markersize=4, **style)
    for value, interval in curve.intervals.items():
        if both := ends(interval):
            lines += axes.plot([value, value], both, color=style["color"], marker="_", linewidth=1)
    for line in lines:
        line.set_transform(shifted)


def _finding(subject: str, key: str, curve: _Curve) -> str:
    first, *_, last = curve.intervals
    start = plus_minus(curve.intervals[first])
    end = plus_minus(curve.intervals[last])
    return f"{subject}: the {curve.label} is {start}% at {key}={first}, and {end}% at {last}"


def _draw(name: str, subject: str, key: str, curves: Sequence[_Curve]) -> Drawing:
    axes = drawing.canvas(_HEIGHT_INCHES)
    for number, curve in enumerate(curves):
        _plot(axes, curve, number)
    values = sorted({value for curve in curves for value in curve.intervals})
    if values[0] > 0 and values[-1] >= _LOGARITHMIC_FROM * values[0]:
        axes.set_xscale("log", base=2)
    axes.set_xticks(values, [f"{value:,}" for value in values])
    axes.minorticks_off()
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set_xlabel(f"{key} ({_MEANINGS[key]})" if key in _MEANINGS else key)
    axes.set_ylabel("simulated, % of time")
    return drawing.finish(
        axes,
        name=re.sub(r"[^\w.-]+", "-", name),
        title=_finding(subject, key, curves[0]),
        caption=accuracy.OF_INTERVALS,
        legend_columns=2,
        subtitle=f"Simulated in ChampSim, with 95% intervals. {accuracy.OF_OTHER_CORES}.",
    )


def _drawings(scope: points.Scope, document: Simulation) -> Iterator[Drawing]:
    """Yields a drawing for each key, and for each combination of the other keys' values."""
    keys = points.swept_keys(document)
    for key in keys:
        by_others: dict[str, dict[int, SweepPoint]] = defaultdict(dict)
        for point in scope.points:
            core = points.whole_core(point["core"], document)
            others = {other: core[other] for other in keys if other != key and other in core}
            if key in core:
                by_others[points.core_name(others)][core[key]] = point
        for fixed, by_value in by_others.items():
            subject = drawing.short(scope.name) + (f", {fixed}" if fixed else "")
            if curves := _curves(by_value, document["arm"]):
                yield _draw(f"sweep-{key}-{scope.name} {fixed}".strip(), subject, key, curves)


def galleries(document: Simulation) -> list[Gallery]:
    """Returns the curves of a sweep. Those of single subtests are folded away under the mean's."""
    if not document.get("sweep"):
        return []
    first, *others = points.scopes(document)
    with drawing.styled():
        shown = list(_drawings(first, document))
        folded = [drawn for scope in others for drawn in _drawings(scope, document)]
    both = [Gallery(shown), Gallery(folded, title="The sweep in each subtest", unfolded=not shown)]
    return [gallery for gallery in both if gallery.drawings]
