"""Draws tables on a terminal. Every cell is plain text: none is read as markup or as a control sequence."""

import os
from collections.abc import Iterable

import rich.box
import rich.table
from rich.console import Console, Group, RenderableType
from rich.text import Text

from jitstats.render import terminal
from jitstats.render.sections import Caution, Gallery, Heading, Section, Table
from jitstats.render.text import one_line, printable


def text(content: str, style: str = "") -> Text:
    return Text(printable(content).replace("\t", "\ufffd"), style)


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
    drawn = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for index, name in enumerate(table.header):
        drawn.add_column(
            text(name), justify="right" if index in table.numeric else "left", overflow="fold"
        )
    for row in table.rows:
        drawn.add_row(*(text(one_line(cell)) for cell in row))
    return Group(text(table.title, "bold"), drawn)


def show(tables: Iterable[Table], lines: Iterable[str] = (), *, on: Console | None = None) -> None:
    out = on or console()
    for table in tables:
        out.print(render(table))
        out.print()
    for line in lines:
        out.print(text(line, "yellow" if isinstance(line, Caution) else ""), soft_wrap=True)


def on_terminal(sections: Iterable[Section], console: Console | None = None) -> None:
    out, after_text = console or terminal.console(), False
    for section in sections:
        if isinstance(section, Table):
            terminal.show([], [""] if after_text else [], on=out)
            terminal.show([section], on=out)
        elif isinstance(section, Gallery | Heading):
            continue
        else:
            terminal.show([], [section], on=out)
        after_text = isinstance(section, str)
