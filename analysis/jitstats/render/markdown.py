"""Writes sections as Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable
from itertools import groupby

from jitstats.render.sections import Answer, CommandLine, Gallery, Heading, Section, Table
from jitstats.render.text import printable

#: Punctuation that Markdown reads, an underscore at the edge of a word, and the colon of a URL.
_MARKUP = re.compile(r"[\\`*\[\]|~#!$@]|\b_|_\b|(?<=\w):(?=//)")
_BULLET = "- "


def escaped(text: str) -> str:
    """Returns Markdown that shows exactly that text, on one line."""
    line = " ".join(printable(text).split())
    line = _MARKUP.sub(r"\\\g<0>", line)
    return line.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def markdown_rows(table: Table) -> list[str]:
    """Returns the lines of a table, without its title."""
    rule = ["--:" if index in table.numeric else "---" for index in range(len(table.header))]
    body = [_row(map(escaped, row)) for row in table.rows]
    return [_row(map(escaped, table.header)), _row(rule), *body]


def _paragraph(section: Table | str) -> str:
    match section:
        case Table():
            return "\n".join([f"**{escaped(section.title)}**", "", *markdown_rows(section)])
        case Heading():
            return f"## {escaped(section)}"
        case Answer():
            return f"Result: {escaped(section)}"
        case CommandLine():
            return "\n".join(f"    {line}" for line in section.splitlines())
    return _BULLET + escaped(section)


def as_markdown(sections: Iterable[Section]) -> str:
    """Returns the sections without their figures. Remarks that follow each other make one list."""
    paragraphs = [_paragraph(section) for section in sections if not isinstance(section, Gallery)]
    parts = []
    for is_list, run in groupby(paragraphs, lambda paragraph: paragraph.startswith(_BULLET)):
        if is_list:
            parts.append("\n".join(run))
        else:
            parts.extend(run)
    return "\n\n".join(parts) + "\n"
