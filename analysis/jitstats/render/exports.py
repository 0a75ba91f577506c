"""The formats that `report --format` takes.

To add one, write a function from a report to its files, and name it in FORMATS. The help text of
--format, in the driver's cli/, lists the names too. A format gets only the report's public view.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import pandas as pd

from jitstats.render.drawing import Drawing, as_pdf, as_png
from jitstats.render.html import as_html
from jitstats.render.latex import as_latex
from jitstats.render.markdown import as_markdown
from jitstats.render.sections import Gallery, Section
from jitstats.render.spreadsheets import as_csv

#: The contents of files, by their names.
Files = dict[str, bytes]


class Exportable(Protocol):
    """What a report offers to the formats. Where it has nothing, it raises ResultsError."""

    @property
    def document(self) -> Mapping[str, object]:
        """What `--json` prints."""

    @property
    def page(self) -> Sequence[Section]:
        """All of its sections, with the figures and the evidence."""

    def title(self) -> str: ...

    def drawings(self) -> list[Drawing]: ...

    def data(self) -> dict[str, pd.DataFrame]:
        """Returns its tables of plain values, by name."""

    def review(self) -> str: ...

    def perfherder(self) -> Files: ...

    def firefox_profile(self) -> str: ...


def drawings_in(sections: Sequence[Section]) -> list[Drawing]:
    galleries = [section for section in sections if isinstance(section, Gallery)]
    return [drawing for gallery in galleries for drawing in gallery.drawings]


def svg_files(drawings: Sequence[Drawing]) -> Files:
    return {f"{drawing.name}.svg": drawing.svg.encode() for drawing in drawings}


def pdf_files(drawings: Sequence[Drawing]) -> Files:
    return {f"{drawing.name}.pdf": as_pdf(drawing) for drawing in drawings}


def png_files(drawings: Sequence[Drawing]) -> Files:
    return {f"{drawing.name}.png": as_png(drawing) for drawing in drawings}


def csv_files(tables: dict[str, pd.DataFrame]) -> Files:
    return {f"{name}.csv": as_csv(table) for name, table in tables.items()}


def _parquet_files(tables: dict[str, pd.DataFrame]) -> Files:
    return {f"{name}.parquet": table.to_parquet(index=False) for name, table in tables.items()}


FORMATS: dict[str, Callable[[Exportable], Files]] = {
    "html": lambda report: {"report.html": as_html(report.title(), report.page).encode()},
    "md": lambda report: {"report.md": as_markdown(report.page).encode()},
    "review": lambda report: {"review.md": report.review().encode()},
    "csv": lambda report: csv_files(report.data()),
    "parquet": lambda report: _parquet_files(report.data()),
    "svg": lambda report: svg_files(report.drawings()),
    "pdf": lambda report: pdf_files(report.drawings()),
    "png": lambda report: png_files(report.drawings()),
    "tex": lambda report: {"tables.tex": as_latex(report.page).encode()},
    "perfherder": lambda report: report.perfherder(),
    "firefox-profiler": lambda report: {"profile.json": report.firefox_profile().encode()},
}
