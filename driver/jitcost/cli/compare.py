"""`jitcost compare`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from jitcost import inputs
from jitcost.cli import common as option

_SOURCES = Argument(metavar="A B...", help="Results folders, or JSON files from hyperfine or pyperf.")
_PUBLISHED = Option("--published", help="Draw the published figures beside them, marked as published.")
By = Annotated[
    str | None, Option(metavar="FIELD", help="Group by a manifest field: vendor, cpu, kernel, l2, cores, version...")
]


def side_by_side(
    paths: Sequence[Path], by: str | None, published: bool = False
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The comparison, and its files."""
    from jitstats.comparison import document, sources
    from jitstats.report import page

    entries = [sources.read(path) for path in paths]
    field = inputs.pick("field", by, document.field_names(entries)) if by is not None else None
    comparison = document.compare(entries, field, published=published)
    return comparison, {"comparison.html": page.of_comparison(comparison).encode()}


def show(comparison: dict[str, Any], written: Sequence[Path]) -> None:
    from jitstats import terminal
    from jitstats.comparison import tables

    terminal.show(tables.tables(comparison), [*tables.remarks(comparison), *(f"Written: {file}" for file in written)])


def compare(
    paths: Annotated[list[Path], _SOURCES],
    by: By = None,
    published: Annotated[bool, _PUBLISHED] = False,
    out: Annotated[Path | None, Option(metavar="DIR", help="For the page. Default: a new folder in results/.")] = None,
    json: option.Json = False,
) -> None:
    """Set results side by side, across machines, boots, kernels or versions. Nothing is pooled."""
    from jitcost.cli import showing

    comparison, files = side_by_side(paths, by, published)
    written = showing.write_new(files, out or option.new_folder("compare")) if out or not json else []
    if json:
        option.print_json(comparison | {"written": list(map(str, written))})
    else:
        show(comparison, written)
