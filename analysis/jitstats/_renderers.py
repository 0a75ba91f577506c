"""The three ways to draw a list of sections. In each of them, users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from rich.console import Console

from jitstats import terminal
from jitstats._sections import Answer, Command, Gallery, Heading, Section
from jitstats.documents import Caution
from jitstats.tables import Table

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


def escaped(text: str) -> str:
    """Returns Markdown that shows exactly that text. An underscore inside a word is no markup."""
    printable = terminal._printable(text)
    marked = re.sub(r"[\\`*\[\]|~#!$@]|\b_|_\b|(?<=\w):(?=//)", r"\\\g<0>", " ".join(printable.split()))
    return marked.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_rows(table: Table) -> list[str]:
    rule = ["--:" if index in table.numeric else "---" for index in range(len(table.header))]
    lines = [list(map(escaped, table.header)), rule, *(list(map(escaped, row)) for row in table.rows)]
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


def _latex_escaped(text: str) -> str:
    def escaped(match: re.Match[str]) -> str:
        return _LATEX.get(match[0], rf"\{match[0]}")

    return re.sub(rf"[&%$#_{{}}{re.escape(''.join(_LATEX))}]", escaped, terminal._one_line(text))


def as_latex(sections: Iterable[Section]) -> str:
    """Returns the tables, each as a float. They need the package booktabs."""
    lines = []
    for table in (section for section in sections if isinstance(section, Table)):
        header, *rows = (" & ".join(map(_latex_escaped, row)) + r" \\" for row in (table.header, *table.rows))
        columns = "".join("r" if index in table.numeric else "l" for index in range(len(table.header)))
        lines += [r"\begin{table}", r"\centering\small", rf"\caption{{{_latex_escaped(table.title)}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
        lines += [r"\end{tabular}", r"\end{table}", ""]
    return "\n".join(lines)


def as_html(title: str, sections: Sequence[Section]) -> str:
    """Returns one file, with no script and nothing to fetch."""
    import jinja2  # A command that only prints should not wait for it.

    loader = jinja2.PackageLoader("jitstats.report", "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    for kind in (Table, Gallery, Heading, Answer, Command, Caution):
        environment.tests[kind.__name__] = lambda section, kind=kind: isinstance(section, kind)
    return terminal._printable(environment.get_template("page.html.j2").render(title=title, sections=sections))
