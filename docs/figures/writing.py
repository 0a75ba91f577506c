"""The pieces of Markdown that the figures are made of, and the register of figures."""

import io
from collections.abc import Callable, Sequence
from typing import TypeVar

from rich.console import Console

from figures.studies import Stored
from jitstats.kinds.common.titles import engine_title
from jitstats.kinds.registry import report_of
from jitstats.render import sections as _sections
from jitstats.render.drawing import Drawing
from jitstats.render.markdown import markdown_rows
from jitstats.render.sections import Table
from jitstats.render.terminal import on_terminal

#: Each gives the text between a page's two marks with its name.
TEXTS: dict[str, Callable[[], str]] = {}
#: Each gives the file of that name in docs/.
PLOTS: dict[str, Callable[[], Drawing | None]] = {}
_Made = TypeVar("_Made")
_COLUMNS = 132


def _register(
    register: dict[str, Callable[[], _Made]], make: Callable[[], _Made]
) -> Callable[[], _Made]:
    register[make.__name__.replace("_", "-")] = make
    return make


def text(make: Callable[[], str]) -> Callable[[], str]:
    return _register(TEXTS, make)


def plot(make: Callable[[], Drawing | None]) -> Callable[[], Drawing | None]:
    return _register(PLOTS, make)


def markdown(table: Table) -> str:
    return "\n".join(markdown_rows(table))


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric: range = range(1, 99)
) -> str:
    return markdown(Table("", list(header), [list(row) for row in rows], numeric))


def paragraphs(*parts: str) -> str:
    return "\n\n".join(parts)


def machine(study: Stored) -> str:
    """Names the machine and the day, as the study's manifest has them."""
    manifest = study.results.manifest
    facts = manifest.machine
    kind = "virtual machine" if facts["virtual"] else "machine"
    cpu = f"{facts['cpu']}, family {facts['family']}, model {facts['model']}"
    kernel = str(facts["kernel"]).partition("-")[0]
    return (
        f"a {kind} with {facts['cores']} cores ({cpu}; Linux {kernel}), on {manifest.created[:10]}"
    )


def engine(study: Stored) -> str:
    return engine_title(study.results.manifest.arms[0].engine)


def source(*studies: Stored) -> str:
    """Says where those studies ran, and gives their commands."""
    engines = ", ".join(dict.fromkeys(map(engine, studies)))
    machines = ", and on ".join(dict.fromkeys(map(machine, studies)))
    commands = "\n".join(each.command for each in studies)
    return f"Measured with {engines} on {machines}:\n\n```sh\n{commands}\n```"


def session(study: Stored, sections: Sequence[_sections.Section] | None = None) -> str:
    """Returns a study's command, and the answer as a terminal shows it."""
    if sections is None:
        sections = _sections.without_details(report_of(study.results).terminal_sections())
    on_terminal(
        sections, Console(file=(stream := io.StringIO()), width=_COLUMNS, color_system=None)
    )
    printed = "\n".join(line.rstrip() for line in stream.getvalue().strip().splitlines())
    out = f" --out results/{study.name}" if study.has_folder else ""
    return f"```sh\n{study.command}{out}\n```\n\n```text\n{printed}\n```"
