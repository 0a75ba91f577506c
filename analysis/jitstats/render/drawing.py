"""The style that all plots share, and their export as SVG, PDF and PNG.

To make a plot, draw on a `canvas` within `styled`, label both axes, and call `finish`.
"""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypedDict

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

#: Neighbours differ in lightness, so that they stay apart in grey and under any colour blindness.
LAYER_COLOURS = {
    "jit": ["#08306b", "#4292c6", "#c6dbef", "#6a51a3", "#9ecae1"],
    "os": ["#f28e2b", "#8c2d04", "#fdd0a2", "#d94801"],
    "other": ["#737373", "#d9d9d9", "#252525"],
}
#: Okabe and Ito's palette, always with a marker or a dash beside it.
LINE_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9"]
MARKERS = "os^DvPX"
#: In inches: narrow enough for a phone, and for one column of a paper.
WIDTH = 4.6
#: The width of an average character, as a share of the size of its type.
_CHARACTER_WIDTH = 0.58
#: In a legend, an entry's mark and gap are as wide as this many characters.
_LEGEND_MARK_CHARACTERS = 6
_LEGEND_ROW_INCHES = 0.21

_POINTS_PER_INCH = 72
_MARGIN_INCHES = 0.08
_LINE_SPACING = 1.3
#: Lines are wrapped by their number of characters, so some are wider than the average one.
_WRAP_SAFETY = 0.94
_MOST_HEADER_LINES = 5

_SLIDE_PIXELS = 1920
_SLIDE_ASPECT = 16 / 9
#: In inches. Enlarged to fill a 13.3-inch slide, the plot's type is between 16 and 13 points.
_NARROWEST_SLIDE = 7.6
_WIDEST_SLIDE = 9.6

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
    "legend.handlelength": 1.5,
    "legend.handletextpad": 0.5,
    "legend.columnspacing": 1.2,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "text.parse_math": False,
}


class LineStyle(TypedDict):
    color: str
    marker: str


class _Type(NamedTuple):
    points: float
    weight: str
    colour: str

    @property
    def line_inches(self) -> float:
        return _LINE_SPACING * self.points / _POINTS_PER_INCH


_TITLE = _Type(10.5, "bold", "#000000")
_SUBTITLE = _Type(8.5, "normal", "#444444")


@dataclass(frozen=True)
class Drawing:
    """A finished plot."""

    #: The name is also the stem of its file.
    name: str
    #: The finding, which is drawn above the plot.
    title: str
    #: What was measured, in smaller type under the title. Each starts a new line.
    subtitles: tuple[str, ...]
    #: How to read the plot. A page prints this under it.
    caption: str
    #: In inches, without the title, the subtitles and the legend.
    width: float
    height: float
    #: The legend is under the plot, in at most so many columns.
    legend: dict[str, Artist] = field(repr=False)
    legend_columns: int
    figure: Figure = field(repr=False)
    #: The settings under which it was finished. Its ticks are made only when it is rendered.
    style: dict[Any, Any] = field(repr=False)

    @cached_property
    def svg(self) -> str:
        """The figure, laid out and rendered. That takes long, and formats of text never ask."""
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        rendered = _render(self, "svg", no_metadata).decode()
        # Several figures share a page, where their groups' numbered ids would clash.
        svg = re.sub(r'<g id="[^"]*"', "<g", rendered)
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


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def short(name: str, length: int = 22) -> str:
    """Returns a name that fits in a label. A long one keeps its two ends."""
    name = _printable(name)
    if len(name) <= length:
        return name
    half = length // 2
    return f"{name[: half - 1]}…{name[-half:]}"


def on_lines(name: str, length: int = 20) -> str:
    """Returns a label on up to two lines of so many characters. A plus sign starts a line."""
    unbroken = _printable(name).replace(" + ", " +\xa0")
    first, *rest = textwrap.wrap(unbroken, length) or [""]
    lines = [first, " ".join(rest)] if rest else [first]
    return "\n".join(short(line.replace("\xa0", " "), length) for line in lines)


def line_style(index: int) -> LineStyle:
    """Returns the style of one line. When the colours come round again, they get other markers."""
    lap, colour = divmod(index, len(LINE_COLOURS))
    return {"color": LINE_COLOURS[colour], "marker": MARKERS[(index + lap) % len(MARKERS)]}


def _legend_of(axes: Axes) -> dict[str, Artist]:
    """Returns each label once with its mark, and those of bars first."""
    handles, labels = axes.get_legend_handles_labels()
    entries = list(zip(labels, handles, strict=True))
    entries.sort(key=lambda entry: not isinstance(entry[1], BarContainer))
    return dict(entries)


def finish(
    axes: Axes, name: str, title: str, caption: str, legend_columns: int = 0, subtitle: str = ""
) -> Drawing:
    """Turns the axes into a drawing, with a legend of at most so many columns.

    The title states what the plot shows in this data, and must also be true where an interval
    includes zero or is missing. The subtitle says what was measured, because an exported file has
    no page around it. A plot without a title or without a label on each axis is refused.
    """
    if not (title and axes.get_xlabel() and axes.get_ylabel()):
        raise ValueError(f"the plot {name} needs a title and a label on each axis")
    figure = axes.figure
    assert isinstance(figure, Figure)

    style = dict(matplotlib.rcParams.copy())
    del style["backend"]  # To set it would import pyplot, and look for a display.
    return Drawing(
        name=name,
        title=title,
        subtitles=(subtitle,) if subtitle else (),
        caption=caption,
        width=figure.get_figwidth(),
        height=figure.get_figheight(),
        legend=_legend_of(axes) if legend_columns else {},
        legend_columns=legend_columns,
        figure=figure,
        style=style | {"svg.hashsalt": name},
    )


def with_label(drawn: Drawing, label: str) -> Drawing:
    """Adds a line under a drawing's title, so that its exported file has it too."""
    if not label:
        return drawn
    return replace(drawn, subtitles=(*drawn.subtitles, label))


def _wrapped(text: str, style: _Type, inches: float) -> list[str]:
    """Breaks text into lines that fit into so many inches."""
    text = _printable(text)
    font = FontProperties(size=style.points, weight=style.weight)
    points, _, _ = text_to_path.get_text_width_height_descent(text, font, ismath=False)
    lines_needed = points / _POINTS_PER_INCH / inches
    if lines_needed <= 1:
        return [text]
    columns = int(_WRAP_SAFETY * len(text) / lines_needed)
    return textwrap.wrap(text, columns, max_lines=_MOST_HEADER_LINES, break_on_hyphens=False)


def _header(drawn: Drawing) -> list[tuple[str, _Type]]:
    """Returns the lines of the title and of the subtitles, each with its type."""
    room = drawn.width - 2 * _MARGIN_INCHES
    lines = [(line, _TITLE) for line in _wrapped(drawn.title, _TITLE, room)]
    for subtitle in drawn.subtitles:
        lines += [(line, _SUBTITLE) for line in _wrapped(subtitle, _SUBTITLE, room)]
    return lines


def _header_inches(drawn: Drawing) -> float:
    return 2 * _MARGIN_INCHES + sum(style.line_inches for _, style in _header(drawn))


def _legend_columns(drawn: Drawing) -> int:
    """Returns the most columns in which the legend fits into the drawing's width."""
    room = drawn.width * _POINTS_PER_INCH / (_CHARACTER_WIDTH * drawn.style["legend.fontsize"])
    lengths = [len(label) + _LEGEND_MARK_CHARACTERS for label in drawn.legend]
    for columns in range(min(drawn.legend_columns, len(lengths)), 1, -1):
        if sum(column.max() for column in np.array_split(lengths, columns)) <= room:
            return columns
    return 1


def _surrounding_inches(drawn: Drawing) -> float:
    """Returns the height of the header and the legend together."""
    rows = math.ceil(len(drawn.legend) / _legend_columns(drawn))
    return _header_inches(drawn) + _LEGEND_ROW_INCHES * rows


def _lay_out(drawn: Drawing) -> None:
    """Gives the figure the drawing's size, with the header above the plot and the legend below."""
    figure = drawn.figure
    height = drawn.height + _surrounding_inches(drawn)
    figure.set_size_inches(drawn.width, height)
    under_header = 0, 0, 1, 1 - _header_inches(drawn) / height
    figure.set_layout_engine("constrained", rect=under_header, w_pad=_MARGIN_INCHES)
    for earlier in [*figure.texts, *figure.legends]:
        earlier.remove()
    if entries := drawn.legend:
        columns = _legend_columns(drawn)
        figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)
    top = height - _MARGIN_INCHES
    for line, style in _header(drawn):
        baseline = top - style.points / _POINTS_PER_INCH
        place = _MARGIN_INCHES / drawn.width, baseline / height
        figure.text(*place, line, size=style.points, weight=style.weight, color=style.colour)
        top -= style.line_inches


def _render(drawn: Drawing, file_type: str, metadata: dict[str, Any], dpi: float = 100) -> bytes:
    stream = io.BytesIO()
    with styled(), matplotlib.rc_context(drawn.style):
        _lay_out(drawn)
        drawn.figure.savefig(stream, format=file_type, metadata=metadata, dpi=dpi)
    return stream.getvalue()


def as_pdf(drawn: Drawing) -> bytes:
    # Each rendering starts from the layout of the last, so the SVG always comes first.
    _ = drawn.svg
    return _render(drawn, "pdf", {"CreationDate": None})


def for_a_slide(drawn: Drawing) -> Drawing:
    """Returns the drawing in the shape of a 16:9 slide.

    One with too many rows for that stays taller, because its type must not get any smaller.
    """
    narrowest = replace(drawn, width=_NARROWEST_SLIDE, legend_columns=len(drawn.legend))
    with styled():
        needed = drawn.height + _surrounding_inches(narrowest)
        width = min(max(needed * _SLIDE_ASPECT, _NARROWEST_SLIDE), _WIDEST_SLIDE)
        widened = replace(narrowest, width=width)
        room = width / _SLIDE_ASPECT - _surrounding_inches(widened)
    return replace(widened, height=max(room, drawn.height))


def as_png(drawn: Drawing) -> bytes:
    """Returns the drawing as a slide of 1920 by 1080 pixels, or a taller one if it needs that."""
    slide = for_a_slide(drawn)
    # The half pixel keeps a rounding error from costing a row or a column.
    dpi = (_SLIDE_PIXELS + 0.5) / slide.width
    return _render(slide, "png", {"Software": None}, dpi)
