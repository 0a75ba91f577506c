"""`jitcost compare`: sets results side by side."""

from collections.abc import Sequence
from pathlib import Path

import jitstats
from jitcost.cli import showing
from jitcost.cli.printing import print_json
from jitcost.cli.requests import CompareRequest
from jitcost.core import inputs
from jitcost.core.folders import new_folder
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
    field = None
    if by is not None:
        field = inputs.pick("field", by, document.field_names(entries))
    comparison = document.compare(entries, field, published=published)
    return comparison, exports.comparison_files(comparison, manifests, formats)


def print_comparison(comparison: Comparison, written: Sequence[Path]) -> None:
    """Prints a comparison's tables and remarks, and names its files."""
    files = [f"Written: {file}" for file in written]
    on_terminal([*tables.tables(comparison), *tables.remarks(comparison), *files])


def run_compare(request: CompareRequest) -> None:
    formats = inputs.pick_formats(request.format or [], exports.FORMATS)
    comparison, files = side_by_side(request.paths, request.by, request.published, formats)
    written = []
    if request.out or formats or not request.json:
        written = showing.write_new(files, request.out or new_folder("compare"))
    if request.json:
        print_json({**comparison, "written": list(map(str, written))})
    else:
        print_comparison(comparison, written)
