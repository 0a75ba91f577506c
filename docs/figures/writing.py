"""The pieces of Markdown that the figures are made of, and the register of figures."""

import io
from collections.abc import Callable, Sequence

from rich.console import Console

from figures.studies import StoredStudy
from jitstats.kinds.common.titles import engine_title
from jitstats.kinds.registry import report_of
from jitstats.render.drawing import Drawing
from jitstats.render.markdown import markdown_rows
from jitstats.render.sections import Section, Table, without_details
from jitstats.render.terminal import on_terminal

#: The functions that give the text between two marks in a page, by the name in the first mark.
TEXTS: dict[str, Callable[[], str]] = {}
#: The functions that draw the plots in docs/evidence/, by the stem of their file.
PLOTS: dict[str, Callable[[], Drawing | None]] = {}
_TERMINAL_COLUMNS = 132


def text(make: Callable[[], str]) -> Callable[[], str]:
    """Registers a function that makes the text of a figure, under the function's name."""
    TEXTS[make.__name__.replace("_", "-")] = make
    return make


def plot(draw: Callable[[], Drawing | None]) -> Callable[[], Drawing | None]:
    """Registers a function that draws a plot, under the function's name."""
    PLOTS[draw.__name__.replace("_", "-")] = draw
    return draw


def markdown(table: Table) -> str:
    return "\n".join(markdown_rows(table))


def table(header: list[str], rows: list[list[str]], numeric: range | None = None) -> str:
    """Returns a table in Markdown. By default, all columns but the first hold numbers."""
    if numeric is None:
        numeric = range(1, len(header))
    return markdown(Table("", header, rows, numeric))


def paragraphs(*parts: str) -> str:
    return "\n\n".join(parts)


def machine(study: StoredStudy) -> str:
    """Names the machine and the day, as the study's manifest has them."""
    manifest = study.results.manifest
    facts = manifest.machine
    kind = "virtual machine" if facts["virtual"] else "machine"
    cpu = f"{facts['cpu']}, family {facts['family']}, model {facts['model']}"
    kernel = str(facts["kernel"]).partition("-")[0]
    day = manifest.created.partition("T")[0]
    return f"a {kind} with {facts['cores']} cores ({cpu}; Linux {kernel}), on {day}"


def engine(study: StoredStudy) -> str:
    return engine_title(study.results.manifest.arms[0].engine)


def source(*studies: StoredStudy) -> str:
    """Says where those studies ran, and gives their commands."""
    engines = ", ".join(dict.fromkeys(map(engine, studies)))
    machines = ", and on ".join(dict.fromkeys(map(machine, studies)))
    commands = "\n".join(study.command for study in studies)
    return f"Measured with {engines} on {machines}:\n\n```sh\n{commands}\n```"


def session(
    study: StoredStudy, sections: Sequence[Section] | None = None, command: str | None = None
) -> str:
    """Returns a study's command or another, and the answer as a terminal shows it."""
    command = command or f"{study.command} --out results/{study.name}"
    if sections is None:
        sections = without_details(report_of(study.results).terminal_sections())
    stream = io.StringIO()
    on_terminal(sections, Console(file=stream, width=_TERMINAL_COLUMNS, color_system=None))
    printed = "\n".join(line.rstrip() for line in stream.getvalue().strip().splitlines())
    return f"```sh\n{command}\n```\n\n```text\n{printed}\n```"
