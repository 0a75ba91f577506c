"""The pieces of Markdown that the figures are made of, and the register of figures."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from rich.console import Console

from figures.studies import StoredStudy
from jitstats.kinds.common.titles import engine_title
from jitstats.kinds.registry import report_of
from jitstats.render.drawing import Drawing
from jitstats.render.markdown import markdown_rows
from jitstats.render.numbers import plus_minus
from jitstats.render.sections import Section, Table, without_details
from jitstats.render.terminal import on_terminal
from jitstats.store import core

#: The functions that give the text between two marks in a page, by the name in the first mark.
TEXTS: dict[str, Callable[[], str]] = {}
#: The functions that draw the plots in docs/evidence/, by the stem of their file.
PLOTS: dict[str, Callable[[], Drawing | None]] = {}
_TERMINAL_COLUMNS = 132
_TIMED = ("costs", "change", "explanation")
#: Virtual machines hide the name of their CPU. These are known by family and model.
_MICROARCHITECTURES = {(23, 49): "Zen 2", (25, 1): "Zen 3", (26, 2): "Zen 5"}
_CORE_STATES = {
    "own": "No other hyperthread was using the core.",
    "shared": "Another hyperthread was using the core.",
    "unknown": "It is not known whether another hyperthread was using the core.",
}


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


def loss_cell(study: StoredStudy, arm: str) -> str:
    """Returns an arm's score loss with its ±, or a dash if the study has no such arm."""
    if arm not in study.arms:
        return "–"
    return plus_minus(study.arms[arm]["score_loss_pct"])


def arms_with_a_cost(study: StoredStudy) -> list[str]:
    return [name for name in study.arms if name != "none"]


def paragraphs(*parts: str) -> str:
    return "\n\n".join(parts)


def microarchitecture(facts: Mapping[str, Any]) -> str | None:
    return _MICROARCHITECTURES.get((int(facts["family"]), int(facts["model"])))


def cpu_title(facts: Mapping[str, Any]) -> str:
    design = microarchitecture(facts) or f"family {facts['family']}, model {facts['model']}"
    return f"{facts['cpu']}, {design}"


def machine_title(facts: Mapping[str, Any]) -> str:
    kind = "virtual machine" if facts["virtual"] else "machine"
    cpu = cpu_title(facts)
    kernel = str(facts["kernel"]).partition("-")[0]
    return f"a {kind} with {facts['cores']} cores ({cpu}; Linux {kernel})"


def machine(study: StoredStudy) -> str:
    """Names the machine and the day, as the study's manifest has them."""
    manifest = study.manifest
    day = manifest.created.partition("T")[0]
    return f"{machine_title(manifest.machine)} on {day}"


def core_state(study: StoredStudy) -> str:
    """Returns "own", "shared" or "unknown"."""
    return core.state_of(study.manifest)


def _core_sentence(studies: Sequence[StoredStudy]) -> str:
    """Says in which state of the core the times were taken."""
    states = {core_state(study) for study in studies if study.manifest.kind in _TIMED}
    if not states:
        return ""
    if len(states) == 1:
        return f" {_CORE_STATES[states.pop()]}"
    sentences = [
        f" For command {number}: {_CORE_STATES[core_state(study)]}"
        for number, study in enumerate(studies, 1)
    ]
    return "".join(sentences)


def engine(study: StoredStudy) -> str:
    return engine_title(study.manifest.arms[0].engine)


def where_measured(*studies: StoredStudy) -> str:
    engines = ", ".join(dict.fromkeys(map(engine, studies)))
    machines = ", and on ".join(dict.fromkeys(map(machine, studies)))
    return f"Measured with {engines} on {machines}.{_core_sentence(studies)}"


def _commands(studies: Sequence[StoredStudy]) -> str:
    commands = "\n".join(study.command for study in studies)
    return f"```sh\n{commands}\n```"


def source(*studies: StoredStudy) -> str:
    """Says where those studies ran, and gives their commands."""
    return paragraphs(where_measured(*studies), _commands(studies))


def benchmark_source(benchmark: StoredStudy, timed_part: str | None = None) -> str:
    """Says where a benchmark ran. `timed_part` is one of its folders, if it has timed ones."""
    if timed_part:
        where = where_measured(StoredStudy(benchmark.name, timed_part))
    else:
        findings = benchmark.benchmark
        where = f"Run on {machine_title(findings.machine)} on {findings.day}."
    return paragraphs(where, _commands([benchmark]))


def session(
    study: StoredStudy, sections: Sequence[Section] | None = None, command: str | None = None
) -> str:
    """Returns a study's command or another, and the answer as a terminal shows it."""
    command = command or study.command_with_folder
    if sections is None:
        sections = without_details(report_of(study.results).terminal_sections())
    stream = io.StringIO()
    on_terminal(sections, Console(file=stream, width=_TERMINAL_COLUMNS, color_system=None))
    printed = "\n".join(line.rstrip() for line in stream.getvalue().strip().splitlines())
    return f"```sh\n{command}\n```\n\n```text\n{printed}\n```"
