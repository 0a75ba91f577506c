"""Writes sections as Markdown, in which users' text stays text."""

import re
from collections.abc import Iterable
from itertools import groupby

from jitstats.render.sections import Answer, Command, Gallery, Heading, Section, Table
from jitstats.render.text import printable as _printable


def escaped(text: str) -> str:
    """Returns Markdown that shows exactly that text. An underscore inside a word is no markup."""
    printable = _printable(text)
    marked = re.sub(
        r"[\\`*\[\]|~#!$@]|\b_|_\b|(?<=\w):(?=//)", r"\\\g<0>", " ".join(printable.split())
    )
    return marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_rows(table: Table) -> list[str]:
    rule = ["--:" if index in table.numeric else "---" for index in range(len(table.header))]
    lines = [
        list(map(escaped, table.header)),
        rule,
        *(list(map(escaped, row)) for row in table.rows),
    ]
    return [f"| {' | '.join(line)} |" for line in lines]


def _paragraph(section: Table | str) -> str:
    match section:
        case Table():
            return "\n".join([f"**{escaped(section.title)}**", "", *markdown_rows(section)])
        case Heading():
            return f"## {escaped(section)}"
        case Answer():
            return f"Result: {escaped(section)}"
        case Command():
            return "\n".join(f"    {line}" for line in section.splitlines())
    return f"- {escaped(section)}"


def as_markdown(sections: Iterable[Section]) -> str:
    """Remarks that follow each other make one list. Figures are left out."""
    paragraphs = (_paragraph(section) for section in sections if not isinstance(section, Gallery))
    runs = groupby(paragraphs, lambda paragraph: paragraph.startswith("- "))
    return "\n\n".join(("\n" if is_list else "\n\n").join(run) for is_list, run in runs) + "\n"
