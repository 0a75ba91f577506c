"""Prints sections on a terminal. No text in them is read as markup or as a control sequence."""

import os
from collections.abc import Iterable

import rich.box
import rich.table
from rich.console import Console, Group, RenderableType
from rich.text import Text

from jitstats.render.sections import Caution, Gallery, Heading, Section, Table
from jitstats.render.text import one_line, printable

#: A file or a pipe has no width to fit into, so its lines may be this long.
_WIDTH_OFF_A_TERMINAL = 400


def text(content: str, style: str = "") -> Text:
    return Text(printable(content).replace("\t", "\ufffd"), style)


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Lets the work go on after the reader has gone, as `head` does."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def console(*, stderr: bool = False) -> Console:
    """Returns a console that prints plain text on stdout, or on stderr."""
    plain = _Console(stderr=stderr, highlight=False, markup=False, emoji=False)
    if not plain.is_terminal:
        plain.width = _WIDTH_OFF_A_TERMINAL
    return plain


def render(table: Table) -> RenderableType:
    """Returns a table under its title, ready to be printed or to be part of a live display."""
    drawn = rich.table.Table(
        box=rich.box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )
    for index, name in enumerate(table.header):
        is_numeric = index in table.numeric
        drawn.add_column(text(name), justify="right" if is_numeric else "left", overflow="fold")
    for row in table.rows:
        drawn.add_row(*(text(one_line(cell)) for cell in row))
    return Group(text(table.title, "bold"), drawn)


def on_terminal(sections: Iterable[Section], out: Console | None = None) -> None:
    """Prints the sentences and tables among the sections, on stdout unless `out` is given."""
    out = out or console()
    follows_text = False
    for section in sections:
        if isinstance(section, Gallery | Heading):
            continue
        if isinstance(section, Table):
            if follows_text:
                out.print()
            out.print(render(section))
            out.print()
        else:
            style = "yellow" if isinstance(section, Caution) else ""
            out.print(text(section, style), soft_wrap=True)
        follows_text = isinstance(section, str)
