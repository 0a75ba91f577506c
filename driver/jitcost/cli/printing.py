"""The small things that commands print: a JSON document, warnings, and the names of files."""

import json
from collections.abc import Sequence
from pathlib import Path

from jitstats.render import terminal
from jitstats.render.sections import Caution
from jitstats.render.terminal import on_terminal

_CONTENTS = {"report.html": "The report, with all details", "review.md": "To paste into a review"}


def print_json(document: object) -> None:
    """Prints a command's one document on stdout."""
    terminal.console().out(json.dumps(document, indent=1, allow_nan=False), highlight=False)


def warn(*lines: str) -> None:
    """Prints warnings on stderr."""
    on_terminal(map(Caution, lines), terminal.console(stderr=True))


def named_files(written: Sequence[Path]) -> list[str]:
    """Returns a line for each file that was written, which says what it is for."""
    return [f"{_CONTENTS.get(file.name, 'Written')}: {file}" for file in written]
