"""Stacked bars of score loss: each segment is one step of a ladder."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from jitstats.kinds.common.document import ArmLoss, Summary
from jitstats.kinds.common.titles import compared_with
from jitstats.render.drawing import LAYER_COLOURS, Drawing, canvas, finish, short
from jitstats.stats.estimator import Bounds
from jitstats.store import core

Arm = ArmLoss


@dataclass(frozen=True)
class Bar:
    label: str
    #: The name, layer and width of each.
    segments: Sequence[tuple[str, str, float]] = ()
    total: Bounds | None = None
    published: bool = False


def _step_name(arm: Arm, earlier: Arm) -> str:
    added = [name for name in arm["mitigations"] if name not in earlier["mitigations"]]
    if earlier["step_from"] is None or not added:
        return str(arm["name"])
    return ", ".join(added) if len(added) < 3 or arm["layer"] != "jit" else "other JIT"


def of_arm(label: str, arm: Arm, arms: Sequence[Arm]) -> Bar:
    by_name = {each["name"]: each for each in arms}
    segments: list[tuple[str, str, float]] = []
    step = arm
    while (earlier := by_name.get(step["step_from"] or "")) and len(segments) < len(arms):
        # A step comes only from the rounds that both arms shared, so it is the losses that add up to the whole bar.
        if (upper := step["score_loss_pct"]) and (lower := earlier["score_loss_pct"]):
            segments.insert(
                0, (_step_name(step, earlier), step["layer"], upper["estimate"] - lower["estimate"])
            )
        step = earlier
    return Bar(label, segments, arm["score_loss_pct"])


def _colours(bars: Sequence[Bar]) -> dict[str, str]:
    used: Counter[str] = Counter()
    colours = {}
    for name, layer in {name: layer for bar in bars for name, layer, _ in bar.segments}.items():
        colours[name] = LAYER_COLOURS[layer][used[layer] % len(LAYER_COLOURS[layer])]
        used[layer] += 1
    return colours


def draw(bars: Sequence[Bar], name: str, caption: str) -> Drawing:
    """A bar without a total is a heading."""
    axes, colours = canvas(0.7 + 0.36 * len(bars), "x"), _colours(bars)
    for row, bar in enumerate(bars):
        if not (total := bar.total):
            continue
        left = 0.0
        for step, _, width in bar.segments:
            axes.barh(
                row,
                width,
                0.62,
                left,
                color=colours[step],
                edgecolor="white",
                linewidth=0.6,
                label=short(step),
            )
            left += width
        text = f"{total['estimate']:.1f}"
        ends = sorted({end for end in (total["low"], total["high"]) if end is not None})
        if bar.published:
            axes.barh(
                row,
                total["estimate"],
                0.62,
                fill=False,
                hatch="///",
                edgecolor="#737373",
                label="published",
            )
            text = "≈" * (len(ends) == 1) + "–".join(map(str, ends))
        if len(ends) > 1:
            axes.plot(ends, [row, row], color="white", linewidth=2.6, solid_capstyle="butt")
            axes.plot(ends, [row, row], color="black", linewidth=1, marker="|", markersize=7)
        end = max(total["high"] or total["estimate"], left, 0)
        axes.annotate(text, (end, row), (4, 0), textcoords="offset points", va="center")
    axes.set_yticks(range(len(bars)), [short(bar.label) for bar in bars])
    for tick, bar in zip(axes.get_yticklabels(), bars, strict=True):
        tick.set_fontweight("normal" if bar.total else "bold")
    axes.tick_params(axis="y", length=0)
    axes.set_ylim(len(bars) - 0.5, -0.5)
    low, high = axes.get_xlim()
    axes.set_xlim(low, high + 0.14 * (high - low))
    axes.axvline(0, color="black", linewidth=0.8)
    axes.spines["left"].set_visible(False)
    axes.set_xlabel("score loss, %")
    return finish(axes, name, caption, 3)


def of_study(summary: Summary) -> Drawing | None:
    arms = summary["arms"]
    bars = [of_arm(arm["name"], arm, arms) for arm in arms[1:] if arm["score_loss_pct"]]
    if shares := summary["attribution"]:
        segments = [
            (name, summary["layers"].get(name, "other"), share["estimate"])
            for name, share in shares.items()
        ]
        bars = [
            Bar(bars[-1].label, sorted(segments, key=lambda segment: segment[1]), bars[-1].total)
        ]
    caption = f"Score loss, {compared_with(summary)}{core.in_a_title(summary['core'])}. The black lines are 95% intervals."
    return draw(bars, "loss", caption) if bars else None
