"""Draws how often a cmov feeds a load in each workload, by class, to fit a column of a paper."""

from collections.abc import Mapping, Sequence
from itertools import groupby

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jitstats.kinds.capture.document import OTHER, architecture_title
from jitstats.kinds.capture.pairs import Pairs
from jitstats.render import drawing
from jitstats.render.numbers import tenths

#: The width of one column of ACM's and IEEE's templates.
_COLUMN_INCHES = 3.33
_LABEL_LENGTH = 26
_COLOURS = {
    "index": "#9ecae1",
    "object": "#08306b",
    "string": "#e69f00",
    "poison": "#009e73",
    "bounds": "#cc79a7",
    OTHER: "#bdbdbd",
}
_AXIS_LABEL = "cmov+load pairs\nper 1,000 executed instructions"
_CAPTION = (
    "A pair is an executed cmov whose result reaches the address of a load. The counts are exact. "
    "The error bars are 95% intervals over windows of the run, and show how much the rate varies."
)
_SMALL_FONTS = {"font.size": 7.5, "legend.fontsize": 7.5}


def _rows(pairs: Sequence[Pairs]) -> list[Pairs | str]:
    """Returns the subtests, and where there are several workloads, a heading above each."""
    has_headings = len({subtest["workload"] for subtest in pairs}) > 1
    rows: list[Pairs | str] = []
    for workload, subtests in groupby(pairs, lambda subtest: subtest["workload"]):
        if has_headings:
            rows.append(workload)
        rows += subtests
    return rows


def _width(subtest: Pairs, guard_class: str) -> float:
    """Returns the rate of a class. Classes with no colour of their own count as "other"."""
    rates = subtest["classes"]
    width = rates.get(guard_class, 0)
    if guard_class == OTHER:
        width += sum(rate for name, rate in rates.items() if name not in _COLOURS)
    return width


def _draw_bars(axes: Axes, by_row: Mapping[int, Pairs]) -> None:
    left = [0.0] * len(by_row)
    for guard_class, colour in _COLOURS.items():
        widths = [_width(subtest, guard_class) for subtest in by_row.values()]
        if any(widths):
            axes.barh(list(by_row), widths, left=left, height=0.75, color=colour, label=guard_class)
            left = [start + width for start, width in zip(left, widths, strict=True)]


def _draw_intervals(axes: Axes, by_row: Mapping[int, Pairs]) -> None:
    for row, subtest in by_row.items():
        low, high = subtest["per_1000"]["low"], subtest["per_1000"]["high"]
        if low is None or high is None:
            continue
        axes.plot([low, high], [row, row], color="#d55e00", linewidth=0.8, marker="|", markersize=3)


def _label_rows(axes: Axes, rows: Sequence[Pairs | str]) -> None:
    names = [row if isinstance(row, str) else row["subtest"] for row in rows]
    axes.set_yticks(range(len(rows)), [drawing.short(name, _LABEL_LENGTH) for name in names])
    for label, row in zip(axes.get_yticklabels(), rows, strict=True):
        label.set_fontweight("bold" if isinstance(row, str) else "normal")
    axes.tick_params(axis="y", length=0)


def _title(pairs: Sequence[Pairs]) -> str:
    rates = [subtest["per_1000"]["estimate"] for subtest in pairs]
    highest = tenths(max(rates))
    amount = highest if len(rates) == 1 else f"Up to {highest}"
    return f"{amount} in 1,000 instructions are cmovs that feed a load"


def _subtitle(pairs: Sequence[Pairs]) -> str:
    arms = dict.fromkeys(subtest["arm"] for subtest in pairs)
    architectures = dict.fromkeys(architecture_title(subtest["architecture"]) for subtest in pairs)
    return f"{', '.join(arms)}; {' and '.join(architectures)}; exact counts"


def draw(pairs: Sequence[Pairs]) -> drawing.Drawing | None:
    if not pairs:
        return None
    rows = _rows(pairs)
    by_row = {number: row for number, row in enumerate(rows) if not isinstance(row, str)}
    with drawing.styled(), matplotlib.rc_context(_SMALL_FONTS):  # type: ignore[arg-type]
        height = 0.72 + 0.135 * len(rows)
        axes = Figure((_COLUMN_INCHES, height), layout="constrained").subplots()
        axes.grid(axis="x")
        _draw_bars(axes, by_row)
        _draw_intervals(axes, by_row)
        _label_rows(axes, rows)
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlim=(0, None), xlabel=_AXIS_LABEL, ylabel="Subtest")
        return drawing.finish(axes, "cmov-then-load", _title(pairs), _CAPTION, 4, _subtitle(pairs))
