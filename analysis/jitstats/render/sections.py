"""A report is a list of sections: sentences, tables and figures, in the order of reading.

Each renderer in this package draws any such list.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from jitstats.warnings import Notice

if TYPE_CHECKING:
    from jitstats.render.drawing import Drawing


class Heading(str):
    """The name of the sections that follow it."""


class Answer(str):
    """The sentence that a report exists to say."""


class CommandLine(str):
    """A command line, to be typed as it is."""

    #: For syntax highlighting.
    language = "sh"


class TomlLines(CommandLine):
    """Lines for a TOML file, to be copied as they are."""

    language = "toml"


class Caution(str):
    """The text of a warning. Renderers tell it by this type, and not by its words."""

    def __new__(cls, warning: str | Notice) -> "Caution":
        return super().__new__(cls, f"Warning: {warning}")


class Detail(str):
    """A remark that a report has, and that a live command does not print."""


@dataclass(frozen=True)
class Table:
    """Rows of plain text under a title and a header."""

    title: str
    header: list[str]
    rows: list[list[str]]
    #: The columns that hold numbers, which are set flush right.
    numeric: range = range(1, 1000)


class DetailTable(Table):
    """A table that a report has, and that a live command does not print."""


class Listing(NamedTuple):
    """Source or machine code."""

    caption: str
    #: Each line comes with whether it is marked.
    lines: Sequence[tuple[str, bool]]


class Gallery(NamedTuple):
    """Figures and listings, side by side where there is room. A title folds them away."""

    drawings: Sequence["Drawing"] = ()
    listings: Sequence[Listing] = ()
    title: str = ""
    unfolded: bool = False


#: Any other text is a remark.
Section = str | Table | Gallery


def as_detail(table: Table) -> Table:
    """Returns the table as one that a live command does not print."""
    return DetailTable(**vars(table))


def without_details(sections: Sequence[Section]) -> list[Section]:
    """Returns the answer and what bears on it, which is all that a live command prints."""
    return [section for section in sections if not isinstance(section, Detail | DetailTable)]
