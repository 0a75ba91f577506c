"""`jitcost compare`."""

from collections.abc import Sequence
from pathlib import Path

import jitstats
from jitcost.cli import showing
from jitcost.cli.common import new_folder, print_json
from jitcost.cli.requests import Compare
from jitcost.core import inputs
from jitstats.compare import document, exports, imported, sources, tables
from jitstats.compare.document import Comparison
from jitstats.render.terminal import on_terminal


def side_by_side(
    paths: Sequence[Path], by: str | None, published: bool = False, formats: Sequence[str] = ()
) -> tuple[Comparison, dict[str, bytes]]:
    """Returns the comparison, with its page and its files in those formats."""
    entries = []
    manifests = []
    for path in paths:
        if path.is_file():
            entries.append(imported.read(path))
        else:
            results = jitstats.load(path)
            entries.append(sources.entry_of(results))
            manifests.append(results.manifest)
    field = inputs.pick("field", by, document.field_names(entries)) if by is not None else None
    comparison = document.compare(entries, field, published=published)
    return comparison, exports.comparison_files(comparison, manifests, formats)


def show(comparison: Comparison, written: Sequence[Path]) -> None:
    on_terminal(
        [
            *tables.tables(comparison),
            *tables.remarks(comparison),
            *(f"Written: {file}" for file in written),
        ]
    )


def run_compare(request: Compare) -> None:
    asked = [name for text in request.format or [] for name in inputs.split_list(text, "--format")]
    formats = [inputs.pick("format", name, exports.FORMATS) for name in asked]
    comparison, files = side_by_side(request.paths, request.by, request.published, formats)
    is_kept = request.out or formats or not request.json
    written = showing.write_new(files, request.out or new_folder("compare")) if is_kept else []
    if request.json:
        print_json({**comparison, "written": list(map(str, written))})
    else:
        show(comparison, written)
