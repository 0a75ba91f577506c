"""Writes the tables among some sections as LaTeX."""

import re
from collections.abc import Iterable

from jitstats.render.sections import Section, Table
from jitstats.render.text import one_line

#: A bracket or a star that begins a row would be read as an argument of the line break before it.
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "*": "{*}",
    "±": r"$\pm$",
    "–": "--",
    "\ufffd": "?",
}
#: The characters above, and those that need only a backslash before them.
_SPECIAL = re.compile("[" + re.escape("&%$#_{}" + "".join(_LATEX)) + "]")


def _escaped(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return _LATEX.get(match[0], rf"\{match[0]}")

    return _SPECIAL.sub(escaped, one_line(text))


def _row(cells: list[str]) -> str:
    return " & ".join(map(_escaped, cells)) + r" \\"


def _float(table: Table) -> list[str]:
    alignments = ["r" if index in table.numeric else "l" for index in range(len(table.header))]
    return [
        r"\begin{table}",
        r"\centering\small",
        r"\caption{" + _escaped(table.title) + "}",
        r"\begin{tabular}{" + "".join(alignments) + "}",
        r"\toprule",
        _row(table.header),
        r"\midrule",
        *map(_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]


def as_latex(sections: Iterable[Section]) -> str:
    """Returns the tables, each as a float. They need the package booktabs."""
    lines = []
    for section in sections:
        if isinstance(section, Table):
            lines += [*_float(section), ""]
    return "\n".join(lines)
