"""Stacked bars of score loss: each segment is one step of a ladder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.axes import Axes

from jitstats.kinds.common.document import ArmLoss, Summary
from jitstats.kinds.common.titles import compared_with
from jitstats.render.drawing import LAYER_COLOURS, Drawing, canvas, finish, short
from jitstats.stats.estimator import Bounds
from jitstats.store import core

#: A bar fills this share of its row.
_THICKNESS = 0.62
#: The axis is longer by this share, for the figure beside the longest bar.
_ROOM_FOR_FIGURES = 0.14
#: A step that adds more of the JIT's mitigations than this is called "other JIT".
_MOST_NAMED = 2


class Segment(NamedTuple):
    name: str
    layer: str
    #: In points of score loss.
    width: float


@dataclass(frozen=True)
class Bar:
    """One row of the figure. A bar without a total is a heading."""

    label: str
    segments: Sequence[Segment] = ()
    total: Bounds | None = None
    published: bool = False


def _step_name(arm: ArmLoss, earlier: ArmLoss) -> str:
    added = [name for name in arm["mitigations"] if name not in earlier["mitigations"]]
    if earlier["step_from"] is None or not added:
        return arm["name"]
    if arm["layer"] == "jit" and len(added) > _MOST_NAMED:
        return "other JIT"
    return ", ".join(added)


def of_arm(label: str, top: ArmLoss, arms: Sequence[ArmLoss]) -> Bar:
    """Returns the bar of the ladder that ends at the arm `top`."""
    by_name = {arm["name"]: arm for arm in arms}
    segments: list[Segment] = []
    step = top
    while len(segments) < len(arms):
        earlier = by_name.get(step["step_from"] or "")
        if not earlier:
            break
        # A step's own figure comes only from the rounds that both arms shared. It is the
        # differences of the losses that add up to the whole bar.
        upper = step["score_loss_pct"]
        lower = earlier["score_loss_pct"]
        if upper and lower:
            width = upper["estimate"] - lower["estimate"]
            segments.insert(0, Segment(_step_name(step, earlier), step["layer"], width))
        step = earlier
    return Bar(label, segments, top["score_loss_pct"])


def _colours(bars: Sequence[Bar]) -> dict[str, str]:
    """Gives each segment's name the next colour of its layer."""
    layers = {segment.name: segment.layer for bar in bars for segment in bar.segments}
    used: Counter[str] = Counter()
    colours = {}
    for name, layer in layers.items():
        palette = LAYER_COLOURS[layer]
        colours[name] = palette[used[layer] % len(palette)]
        used[layer] += 1
    return colours


def _draw_bar(axes: Axes, row: int, bar: Bar, total: Bounds, colours: dict[str, str]) -> None:
    left = 0.0
    for segment in bar.segments:
        axes.barh(
            row,
            segment.width,
            height=_THICKNESS,
            left=left,
            color=colours[segment.name],
            edgecolor="white",
            linewidth=0.6,
            label=short(segment.name),
        )
        left += segment.width
    figure = f"{total['estimate']:.1f}"
    ends = sorted({end for end in (total["low"], total["high"]) if end is not None})
    if bar.published:
        axes.barh(
            row,
            total["estimate"],
            height=_THICKNESS,
            fill=False,
            hatch="///",
            edgecolor="#737373",
            label="published",
        )
        figure = f"≈{ends[0]}" if len(ends) == 1 else "–".join(map(str, ends))
    if len(ends) > 1:
        axes.plot(ends, [row, row], color="white", linewidth=2.6, solid_capstyle="butt")
        axes.plot(ends, [row, row], color="black", linewidth=1, marker="|", markersize=7)
    right = max(total["high"] or total["estimate"], left, 0)
    axes.annotate(figure, (right, row), (4, 0), textcoords="offset points", va="center")


def draw(bars: Sequence[Bar], name: str, caption: str) -> Drawing:
    """Draws the bars from top to bottom."""
    axes = canvas(0.7 + 0.36 * len(bars), grid="x")
    colours = _colours(bars)
    for row, bar in enumerate(bars):
        if bar.total:
            _draw_bar(axes, row, bar, bar.total, colours)
    axes.set_yticks(range(len(bars)), [short(bar.label) for bar in bars])
    for tick, bar in zip(axes.get_yticklabels(), bars, strict=True):
        tick.set_fontweight("normal" if bar.total else "bold")
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(bars) - 0.5, -0.5)
    low, high = axes.get_xlim()
    axes.set_xlim(low, high + _ROOM_FOR_FIGURES * (high - low))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.spines["left"].set_visible(False)
    axes.set_xlabel("score loss, %")
    return finish(axes, name, caption, legend_columns=3)


def _of_attribution(summary: Summary, whole: Bar) -> Bar:
    """Returns the bar of the whole loss, split into each mitigation's Shapley share."""
    segments = [
        Segment(name, summary["layers"].get(name, "other"), share["estimate"])
        for name, share in summary["attribution"].items()
    ]
    segments.sort(key=lambda segment: segment.layer)
    return Bar(whole.label, segments, whole.total)


def of_study(summary: Summary) -> Drawing | None:
    """Draws a bar for each arm that has a loss."""
    arms = summary["arms"]
    bars = [of_arm(arm["name"], arm, arms) for arm in arms[1:] if arm["score_loss_pct"]]
    if not bars:
        return None
    if summary["attribution"]:
        bars = [_of_attribution(summary, bars[-1])]
    basis = compared_with(summary) + core.in_a_title(summary["core"])
    return draw(bars, "loss", f"Score loss, {basis}. The black lines are 95% intervals.")
