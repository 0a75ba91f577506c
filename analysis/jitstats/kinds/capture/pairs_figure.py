"""The figure that opens a paper: how often a cmov feeds a load in each workload, by class, one column wide."""

from collections.abc import Sequence
from itertools import groupby

import matplotlib
from matplotlib.figure import Figure

from jitstats.kinds.capture.pairs import Pairs
from jitstats.render import drawing

#: This is one column of ACM's and IEEE's templates, in inches.
_COLUMN = 3.33
_COLOURS = {
    "index": "#9ecae1",
    "object": "#08306b",
    "string": "#e69f00",
    "poison": "#009e73",
    "other": "#bdbdbd",
}
_AXIS = "cmovs that feed a load,\nper 1,000 executed instructions"
_SMALL = {"font.size": 7.5, "legend.fontsize": 7.5}


def draw(pairs: Sequence[Pairs]) -> drawing.Drawing | None:
    if not pairs:
        return None
    groups = [(name, list(own)) for name, own in groupby(pairs, lambda each: each["workload"])]
    rows: list[Pairs | str] = [
        row for name, own in groups for row in ([name, *own] if len(groups) > 1 else own)
    ]
    with drawing.styled(), matplotlib.rc_context(_SMALL):  # type: ignore[arg-type]
        axes = Figure((_COLUMN, 0.72 + 0.135 * len(rows)), layout="constrained").subplots()
        axes.grid(axis="x")
        shown = {row: each for row, each in enumerate(rows) if not isinstance(each, str)}
        left = [0.0] * len(shown)
        for kind, colour in _COLOURS.items():
            own = (
                [kind]
                if kind != "other"
                else [k for each in pairs for k in each["classes"] if k not in _COLOURS]
            )
            widths = [
                sum(each["classes"].get(name, 0) for name in {kind, *own})
                for each in shown.values()
            ]
            if any(widths):
                axes.barh(list(shown), widths, left=left, height=0.75, color=colour, label=kind)
                left = [before + width for before, width in zip(left, widths, strict=True)]
        for row, each in shown.items():
            if (low := each["per_1000"]["low"]) is not None and (
                high := each["per_1000"]["high"]
            ) is not None:
                axes.plot(
                    [low, high],
                    [row, row],
                    color="#d55e00",
                    linewidth=0.8,
                    marker="|",
                    markersize=3,
                )
        names = [
            drawing.short(each if isinstance(each, str) else each["subtest"], 26) for each in rows
        ]
        axes.set_yticks(range(len(rows)), names)
        for label, named in zip(axes.get_yticklabels(), rows, strict=True):
            label.set_fontweight("bold" if isinstance(named, str) else "normal")
        axes.tick_params(axis="y", length=0)
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, None), xlabel=_AXIS)
        caption = (
            "Executed cmovs whose result reaches the address of a load, by class. The counts are exact. "
            "The error bars are 95% intervals over windows of the work, and show how much the rate varies in it."
        )
        return drawing.finish(axes, "cmov-then-load", caption, 4)
