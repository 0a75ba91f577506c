"""`jitcost compare`."""

from collections.abc import Sequence
from pathlib import Path

from jitcost.cli import showing
from jitcost.cli.common import new_folder, print_json
from jitcost.cli.requests import Compare
from jitcost.core import inputs
from jitstats._renderers import on_terminal
from jitstats.comparison import document, sources, tables
from jitstats.comparison.document import Comparison


def side_by_side(paths: Sequence[Path], by: str | None, published: bool = False) -> tuple[Comparison, dict[str, bytes]]:
    """Returns the comparison, and its files."""
    entries = [sources.read(path) for path in paths]
    field = inputs.pick("field", by, document.field_names(entries)) if by is not None else None
    comparison = document.compare(entries, field, published=published)
    from jitstats.report import page  # Only now, so that bad input is refused without waiting for matplotlib.

    return comparison, {"comparison.html": page.of_comparison(comparison).encode()}


def show(comparison: Comparison, written: Sequence[Path]) -> None:
    on_terminal([*tables.tables(comparison), *tables.remarks(comparison), *(f"Written: {file}" for file in written)])


def run_compare(request: Compare) -> None:
    comparison, files = side_by_side(request.paths, request.by, request.published)
    written = showing.write_new(files, request.out or new_folder("compare")) if request.out or not request.json else []
    if request.json:
        print_json({**comparison, "written": list(map(str, written))})
    else:
        show(comparison, written)
