"""Stacked bars of score loss: each segment is one step of a ladder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from jitstats.kinds.common.document import ArmLoss, Summary
from jitstats.kinds.costs import findings, plain_names
from jitstats.render.drawing import LAYER_COLOURS, Drawing, canvas, finish, on_lines, short
from jitstats.render.numbers import tenths
from jitstats.stats.estimator import Bounds

#: A bar fills this share of its row.
_THICKNESS = 0.68
#: The axis is longer by this share, for the figure beside the longest bar.
_ROOM_FOR_FIGURES = 0.16
#: A step that adds more of the JIT's mitigations than this does not name them.
_MOST_NAMED = 2
#: A segment's own figure needs this share of the range that the bars cover.
_ROOM_IN_A_SEGMENT = 0.1
#: A segment whose red, green and blue add up to less than this gets white text.
_DARK = 1.65
#: With fewer bars, the plot still has room for this many, so that a single bar is not huge.
_FEWEST_ROWS = 2.5
LEGEND_COLUMNS = 3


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
        return plain_names.of_arm(arm)
    if arm["layer"] == "jit" and len(added) > _MOST_NAMED:
        return "other JIT mitigations"
    return ", ".join(map(plain_names.of_mitigation, added))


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
            label="" if segment.name.endswith(plain_names.NO_CHANGE) else short(segment.name, 30),
        )
        left += segment.width
    figure = f"{tenths(total['estimate'])}%"
    ends = sorted({end for end in (total["low"], total["high"]) if end is not None})
    if bar.published:
        axes.barh(
            row,
            total["estimate"],
            height=_THICKNESS,
            fill=False,
            hatch="///",
            edgecolor="#737373",
            label="published range over CPUs",
        )
        figure = f"≈{ends[0]}%" if len(ends) == 1 else f"{ends[0]}–{ends[1]}%"
    if len(ends) > 1:
        axes.plot(ends, [row, row], color="white", linewidth=2.6, solid_capstyle="butt")
        colour, label = ("#737373", "") if bar.published else ("black", "95% interval")
        axes.plot(ends, [row, row], "|-", color=colour, linewidth=1, markersize=7, label=label)
    end = max(total["high"] or total["estimate"], left, 0), row
    axes.annotate(figure, end, (4, 0), textcoords="offset points", va="center", weight="bold")


def _label_segments(axes: Axes, row: int, bar: Bar, colours: dict[str, str], room: float) -> None:
    """Writes each step's points into its segment, where so much of it is clear of the interval."""
    if not bar.total or len(bar.segments) < 2:
        return
    covered_from = bar.total["low"] or bar.total["estimate"]
    left = 0.0
    for segment in bar.segments:
        right = min(left + segment.width, covered_from)
        if right - left >= room:
            colour = "white" if sum(to_rgb(colours[segment.name])) < _DARK else "black"
            text = tenths(segment.width)
            axes.text((left + right) / 2, row, text, ha="center", va="center", c=colour, size=8.5)
        left += segment.width


def _range_covered(bars: Sequence[Bar]) -> float:
    values = [0.0]
    for bar in bars:
        if bar.total:
            values += [bar.total["estimate"], bar.total["low"] or 0, bar.total["high"] or 0]
    return max(values) - min(values)


def draw(bars: Sequence[Bar], rows_label: str) -> Axes:
    """Draws the bars from top to bottom. `rows_label` says what each row is."""
    rows = max(len(bars), _FEWEST_ROWS)
    axes = canvas(0.75 + 0.38 * rows, grid="x")
    colours = _colours(bars)
    room = _ROOM_IN_A_SEGMENT * _range_covered(bars)
    for row, bar in enumerate(bars):
        if bar.total:
            _draw_bar(axes, row, bar, bar.total, colours)
            _label_segments(axes, row, bar, colours, room)
    axes.set_yticks(range(len(bars)), [on_lines(bar.label) for bar in bars])
    for tick, bar in zip(axes.get_yticklabels(), bars, strict=True):
        tick.set_fontweight("normal" if bar.total else "bold")
    axes.tick_params(axis="y", length=0)
    middle = (len(bars) - 1) / 2
    axes.set_ylim(middle + rows / 2, middle - rows / 2)
    low, high = axes.get_xlim()
    axes.set_xlim(low, high + _ROOM_FOR_FIGURES * (high - low))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.spines["left"].set_visible(False)
    axes.set(xlabel="Score loss (%)", ylabel=rows_label)
    return axes


def _of_attribution(summary: Summary, whole: Bar) -> Bar:
    """Returns the bar of the whole loss, split into each mitigation's Shapley share."""
    segments = []
    for name, share in summary["attribution"].items():
        layer = summary["layers"].get(name, "other")
        segments.append(Segment(plain_names.of_mitigation(name), layer, share["estimate"]))
    segments.sort(key=lambda segment: segment.layer)
    return Bar(whole.label, segments, whole.total)


def of_study(summary: Summary) -> Drawing | None:
    """Draws a bar for each arm that has a loss."""
    arms = summary["arms"]
    measured = [arm for arm in arms[1:] if arm["score_loss_pct"]]
    if not measured:
        return None
    bars = [of_arm(plain_names.of_arm(arm), arm, arms) for arm in measured]
    caption = "Each colour shows the points of score loss that one step adds to the bar."
    if summary["attribution"]:
        measured = measured[-1:]
        bars = [_of_attribution(summary, bars[-1])]
        caption = "Each colour shows one mitigation's share of the score loss, in points."
    axes = draw(bars, "Configuration")
    title = findings.of_losses(measured)
    return finish(axes, "loss", title, caption, LEGEND_COLUMNS, findings.subtitle(summary))
