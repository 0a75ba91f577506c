"""The style that all figures share, and their way to SVG."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypedDict

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: Neighbours differ in lightness, so that they stay apart in grey and under any colour blindness.
LAYER_COLOURS = {
    "jit": ["#08306b", "#4292c6", "#c6dbef", "#2171b5", "#9ecae1"],
    "os": ["#238b45", "#c7e9c0", "#00441b", "#74c476"],
    "other": ["#737373", "#d9d9d9", "#252525"],
}
#: Okabe and Ito's palette, always with a marker or a dash beside it.
LINE_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9"]
MARKERS = "os^DvPX"
#: In inches: narrow enough for a phone, and for one column of a paper.
WIDTH = 4.6
#: A legend has room for this many characters in a row. An entry's mark and gap take some of them.
_LEGEND_CHARACTERS = 52
_LEGEND_MARK_CHARACTERS = 6
_LEGEND_ROW_INCHES = 0.21

_STYLE = {
    "font.size": 9.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e4e4e4",
    "legend.frameon": False,
    "legend.fontsize": 9,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "text.parse_math": False,
}


class LineStyle(TypedDict):
    color: str
    marker: str


@dataclass(frozen=True)
class Drawing:
    """A finished figure."""

    #: The name is also the stem of its file.
    name: str
    caption: str
    figure: Figure = field(repr=False)
    #: The settings under which it was finished. Its ticks are made only when it is rendered.
    style: dict[Any, Any] = field(repr=False)

    @cached_property
    def svg(self) -> str:
        """The figure, laid out and rendered. That takes long, and formats of text never ask."""
        stream = io.StringIO()
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        with styled(), matplotlib.rc_context(self.style):
            self.figure.savefig(stream, format="svg", metadata=no_metadata)
        # Several figures share a page, where their groups' numbered ids would clash.
        svg = re.sub(r'<g id="[^"]*"', "<g", stream.getvalue())
        return svg[svg.index("<svg") :]


@contextmanager
def styled() -> Iterator[None]:
    """Gives the shared style to all that is drawn within it."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        # A missing glyph is no fault: the text stays text, and the viewer's fonts draw it.
        warnings.filterwarnings("ignore", "Glyph")
        yield


def canvas(height: float, grid: str | None = "both") -> Axes:
    """Returns the axes of a new figure that is so many inches high."""
    axes = Figure((WIDTH, height), layout="constrained").subplots()
    if grid:
        axes.grid(axis=grid)  # type: ignore[arg-type]
    return axes


def short(name: str, length: int = 22) -> str:
    """Returns a name that fits in a label. A long one keeps its two ends."""
    name = "".join(character if character.isprintable() else "\ufffd" for character in name)
    if len(name) <= length:
        return name
    half = length // 2
    return f"{name[: half - 1]}…{name[-half:]}"


def line_style(index: int) -> LineStyle:
    """Returns the style of one line. When the colours come round again, they get other markers."""
    lap, colour = divmod(index, len(LINE_COLOURS))
    return {"color": LINE_COLOURS[colour], "marker": MARKERS[(index + lap) % len(MARKERS)]}


def _add_legend(figure: Figure, axes: Axes, most_columns: int) -> None:
    """Puts a legend with each label once under the axes, and makes the figure higher by as much."""
    handles, labels = axes.get_legend_handles_labels()
    if not labels:
        return
    by_label = dict(zip(labels, handles, strict=True))
    widest = max(map(len, by_label)) + _LEGEND_MARK_CHARACTERS
    columns = min(most_columns, max(1, _LEGEND_CHARACTERS // widest))
    figure.legend(
        by_label.values(),
        by_label.keys(),
        loc="outside lower center",
        ncols=columns,
        columnspacing=1.2,
    )
    rows = math.ceil(len(by_label) / columns)
    figure.set_figheight(figure.get_figheight() + _LEGEND_ROW_INCHES * rows)


def finish(axes: Axes, name: str, caption: str, legend_columns: int = 0) -> Drawing:
    """Turns the axes into a drawing, with a legend of at most so many columns."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    if legend_columns:
        _add_legend(figure, axes, legend_columns)
    style = dict(matplotlib.rcParams.copy())
    del style["backend"]  # To set it would import pyplot, and look for a display.
    return Drawing(name, caption, figure, style | {"svg.hashsalt": name})


def with_label(drawn: Drawing, label: str) -> Drawing:
    """Puts a label above a drawing that is not yet rendered, so that its own file has it too."""
    if not label:
        return drawn
    lines = textwrap.wrap(label, _LEGEND_CHARACTERS, max_lines=3)
    with styled():
        drawn.figure.suptitle("\n".join(lines), fontsize=9)
    drawn.figure.set_figheight(drawn.figure.get_figheight() + _LEGEND_ROW_INCHES * len(lines))
    return drawn


def as_pdf(drawn: Drawing) -> bytes:
    # Each rendering starts from the layout of the last, so the SVG always comes first.
    _ = drawn.svg
    stream = io.BytesIO()
    with styled():
        drawn.figure.savefig(stream, format="pdf", metadata={"CreationDate": None})
    return stream.getvalue()
