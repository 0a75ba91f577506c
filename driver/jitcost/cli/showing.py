"""Prints any folder's results, and writes what is derived from them."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

from jitcost.cli.common import named_files, print_json
from jitcost.core.errors import BadInput, from_os
from jitstats import _files, _sections, terminal
from jitstats._renderers import on_terminal
from jitstats.documents import Caution, Summary
from jitstats.explanation.document import describe
from jitstats.results import Results
from jitstats.summary import summarize


def warn(*lines: str) -> None:
    terminal.show([], map(Caution, lines), on=terminal.console(stderr=True))


def write(files: Mapping[str, bytes], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        _files.write_whole(folder / name, content)
    return [folder / name for name in files]


def write_new(files: Mapping[str, bytes], out: Path) -> list[Path]:
    """Writes into the folder `out`, or as the file `out` if it has the suffix of the only file."""
    if len(files) == 1 and not out.is_dir() and out.suffix == Path(next(iter(files))).suffix:
        files, out = {out.name: next(iter(files.values()))}, out.parent
    if taken := [out / name for name in files if (out / name).exists()] or [out] * out.is_file():
        raise BadInput(f"{taken[0]} exists, and is never overwritten. Choose another --out.")
    return write(files, out)


def _gets_a_review(results: Results, summary: Summary) -> bool:
    """A review without a verdict replaces none, since an earlier report may have put one there."""
    if results.manifest.kind != "study":
        return False
    if "verdict" in summary:
        return True
    review = results.folder / "review.md"
    has_verdict = review.is_file() and review.read_bytes().startswith(b"**jitcost: ")
    return "change" in summary and not has_verdict


def write_report(results: Results, summary: Summary | None = None) -> list[Path]:
    """The tables are shown even where the page cannot be written."""
    from jitstats.report.exports import FORMATS  # It brings matplotlib, which a refusal should not wait for.

    summary = summary or summarize(results)
    try:
        review = FORMATS["review"](results, summary) if _gets_a_review(results, summary) else {}
        return write(FORMATS["html"](results, summary) | review, results.folder)
    except OSError as error:
        warn(f"the report was not written. {from_os(error)}")
        return []


def document_of(results: Results, summary: Summary) -> Mapping[str, object]:
    """Returns what --json prints. An explanation that is gated or compared is a study of its two arms."""
    if results.explanation and "change" not in summary:
        return describe(results.explanation, str(results.folder))
    return results._simulation or summary


def sections_of(results: Results, summary: Summary) -> list[_sections.Section]:
    """Returns all that a terminal can show of a folder."""
    if results.explanation and "change" not in summary:
        return _sections.of_explanation(describe(results.explanation, str(results.folder)))
    if results._simulation:
        return _sections.of_simulation(results._simulation)
    if results.manifest.kind == "capture" and results.captures:
        return _sections.of_capture(results.captures)
    return _sections.of_study_in_a_terminal(summary)


def show_results(results: Results, as_json: bool, summary: Summary) -> None:
    """The answer comes first: drawing the report takes seconds, and can be interrupted."""
    if not as_json:
        on_terminal([*_sections.without_details(sections_of(results, summary)), f"Results: {results.folder}"])
        on_terminal(named_files(write_report(results, summary)))
        return
    document = document_of(results, summary)
    if results.explanation:  # Its document has always named the page.
        document = {**document, "written": list(map(str, write_report(results, summary)))}
    print_json(document)
    warn(*cast(list[str], document["warnings"]))
    if not results.explanation:
        write_report(results, summary)
