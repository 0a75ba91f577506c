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


def _escaped(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return _LATEX.get(match[0], rf"\{match[0]}")

    return re.sub(rf"[&%$#_{{}}{re.escape(''.join(_LATEX))}]", escaped, one_line(text))


def as_latex(sections: Iterable[Section]) -> str:
    """Returns the tables, each as a float. They need the package booktabs."""
    lines = []
    for table in (section for section in sections if isinstance(section, Table)):
        header, *rows = (
            " & ".join(map(_escaped, row)) + r" \\" for row in (table.header, *table.rows)
        )
        columns = "".join(
            "r" if index in table.numeric else "l" for index in range(len(table.header))
        )
        lines += [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_escaped(table.title)}}}",
        ]
        lines += [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            header,
            r"\midrule",
            *rows,
            r"\bottomrule",
        ]
        lines += [r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)
