"""Writes and shows what `explain` stored, for that command and for `report`."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path

from jitcost.cli import showing
from jitcost.cli.common import print_json
from jitcost.core.errors import BadInput
from jitstats import terminal
from jitstats.explanation import page, record, tables
from jitstats.explanation.document import Document, describe
from jitstats.explanation.profile import firefox_profile
from jitstats.explanation.record import Explanation

FORMATS: dict[str, tuple[str, Callable[[Explanation, Document], str]]] = {
    "html": ("report.html", page.html),
    "firefox-profiler": ("profile.json", lambda explanation, _: json.dumps(firefox_profile(explanation))),
}


def is_explanation(folder: Path) -> bool:
    return (folder / record.FILE).is_file()


def write(folder: Path, names: Sequence[str], out: Path | None) -> Document:
    if others := [name for name in names if name not in FORMATS]:
        raise BadInput(f"{folder} is from explain, which has no {others[0]} form. Use {', '.join(FORMATS)} or --json.")
    explanation = record.load(folder)
    document = describe(explanation, str(folder))
    files = {file: make(explanation, document).encode() for file, make in map(FORMATS.__getitem__, names or ["html"])}
    written = showing.write_new(files, out) if out else showing.write(files, folder)
    return {**document, "written": list(map(str, written))}


def show(document: Document, as_json: bool) -> None:
    if as_json:
        print_json(document)
        showing.warn(*document["warnings"])
        return
    verdicts = [tables.verdict(document, subtest) for subtest in document["subtests"]]
    terminal.show([], [*tables.total_verdict(document), *verdicts, ""])
    for subtest in document["subtests"]:
        terminal.show(tables.subtest_tables(document, subtest), [*tables.subtest_remarks(document, subtest), ""])
    places = [f"Results: {document['out']}", *(f"Written: {file}" for file in document.get("written", []))]
    terminal.show(tables.total_tables(document), [*tables.remarks(document), *places])
