"""The style that all figures share, and their way to SVG."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypedDict

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

#: Neighbours differ in lightness, so that they stay apart in grey and under every kind of colour blindness.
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
_Line = TypedDict("_Line", {"color": str, "marker": str})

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


@dataclass(frozen=True)
class Drawing:
    #: Also the stem of its file.
    name: str
    caption: str
    svg: str
    figure: Figure | None = field(default=None, compare=False, repr=False)


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings(
            "ignore", "Glyph"
        )  # The text stays text, and the viewer's fonts draw it.
        yield


def canvas(height: float, grid: str | None = "both") -> Axes:
    axes = Figure((WIDTH, height), layout="constrained").subplots()
    if grid:
        axes.grid(axis=grid)  # type: ignore[arg-type]
    return axes


def short(name: str, length: int = 22) -> str:
    name = "".join(character if character.isprintable() else "\ufffd" for character in name)
    return name if len(name) <= length else f"{name[: length // 2 - 1]}…{name[-(length // 2) :]}"


def line_style(index: int) -> _Line:
    return {
        "color": LINE_COLOURS[index % len(LINE_COLOURS)],
        "marker": MARKERS[(index + index // 7) % len(MARKERS)],
    }


def finish(axes: Axes, name: str, caption: str, legend_columns: int = 0) -> Drawing:
    figure = axes.figure
    assert isinstance(figure, Figure)
    handles, labels = axes.get_legend_handles_labels()
    if legend_columns and labels:
        unique = dict(zip(labels, handles, strict=True))
        columns = min(legend_columns, max(1, 52 // (max(map(len, unique)) + 6)))
        figure.legend(
            unique.values(),
            unique.keys(),
            loc="outside lower center",
            ncols=columns,
            columnspacing=1.2,
        )
        figure.set_figheight(figure.get_figheight() + 0.21 * -(len(unique) // -columns))
    stream = io.StringIO()
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(
            stream, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
        )
    # Several figures share a page, where their groups' numbered ids would clash.
    svg = re.sub(r'<g id="[^"]*"', "<g", stream.getvalue())
    return Drawing(name, caption, svg[svg.index("<svg") :], figure)


def as_pdf(drawn: Drawing) -> bytes:
    assert drawn.figure
    with styled():
        drawn.figure.savefig(stream := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return stream.getvalue()
