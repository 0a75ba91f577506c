"""The figures that set one engine's guards on x86-64 beside those on ARM64."""

from dataclasses import replace
from functools import cache

from figures.studies import stored
from figures.writing import markdown, paragraphs, plot, session, text
from jitstats.compare import captures, document, sources
from jitstats.compare.document import Comparison
from jitstats.render.drawing import Drawing
from jitstats.render.sections import Table

_STUDIES = ("js102-x86-64", "js102-arm64")
#: The manual's example shows the rows of these subtests, and the means.
_EXAMPLE_ROWS = ("Richards", "Gameboy", "mean of")


@cache
def _comparison() -> Comparison:
    return document.compare([sources.entry_of(stored(name).results) for name in _STUDIES])


def _commands() -> str:
    lines = [f"{stored(name).command} --out results/{name}" for name in _STUDIES]
    folders = " ".join(f"results/{name}" for name in _STUDIES)
    return "\n".join([*lines, f"npm run compare -- {folders}"])


def _abridged(table: Table) -> Table:
    return replace(table, rows=[row for row in table.rows if row[0].startswith(_EXAMPLE_ROWS)])


def _by_architecture(table: Table) -> str:
    """Returns a table under its title, without the column that names the folder."""

    def kept(cells: list[str]) -> list[str]:
        return [*cells[:2], *cells[3:]]

    header = kept(table.header)
    shorter = Table("", header, list(map(kept, table.rows)), range(2, len(header)))
    return paragraphs(f"{table.title}:", markdown(shorter))


@text
def architectures_example() -> str:
    tables = [captures.rates_table(_comparison()), captures.gadgets_table(_comparison())]
    return session(stored(_STUDIES[0]), list(map(_abridged, tables)), _commands())


@text
def rates_by_architecture() -> str:
    table = _by_architecture(captures.rates_table(_comparison()))
    return paragraphs(table, f"```sh\n{_commands()}\n```")


@text
def gadgets_by_architecture() -> str:
    return _by_architecture(captures.gadgets_table(_comparison()))


@plot
def guards_by_architecture() -> Drawing | None:
    return captures.rates_figure(_comparison())
