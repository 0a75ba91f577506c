"""Draws tables on a terminal. Every cell is plain text: none is read as markup or as a control sequence."""

import os
import re
from collections.abc import Iterable

import rich.box
import rich.table
from rich.console import Console, Group, RenderableType
from rich.text import Text

from jitstats.documents import Caution
from jitstats.tables import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _printable(content: str) -> str:
    """Replaces every control character but the line break and the tab."""
    return _CONTROL.sub("\ufffd", content)


def _one_line(content: str) -> str:
    return _printable(content).replace("\n", "\ufffd")


def text(content: str, style: str = "") -> Text:
    return Text(_printable(content).replace("\t", "\ufffd"), style)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Whoever read this has gone, as `head` does. The work goes on."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def console(*, stderr: bool = False) -> Console:
    """Off a terminal there is no width to fit into."""
    found = _Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not found.is_terminal:
        found.width = 400
    return found


def render(table: Table) -> RenderableType:
    drawn = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, name in enumerate(table.header):
        drawn.add_column(text(name), justify="right" if index in table.numeric else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(text(_one_line(cell)) for cell in row))
    return Group(text(table.title, "bold"), drawn)


def show(tables: Iterable[Table], lines: Iterable[str] = (), *, on: Console | None = None) -> None:
    out = on or console()
    for table in tables:
        out.print(render(table))
        out.print()
    for line in lines:
        out.print(text(line, "yellow" if isinstance(line, Caution) else ""), soft_wrap=True)
