"""Prints any folder's answer, and writes its report and exports."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

from jitcost.cli.printing import named_files, print_json, warn
from jitcost.core.errors import BadInput, from_os
from jitstats.kinds import loading
from jitstats.kinds.common.report import Report
from jitstats.kinds.registry import report_of
from jitstats.render.review import REVIEW_FILE, has_verdict
from jitstats.render.sections import without_details
from jitstats.render.terminal import on_terminal
from jitstats.store.files import write_whole


def _loses_a_verdict(file: Path, content: bytes) -> bool:
    """Tells whether a review without a verdict would replace one that has it."""
    if file.name != REVIEW_FILE or has_verdict(content):
        return False
    return file.is_file() and has_verdict(file.read_bytes())


def write(files: Mapping[str, bytes], folder: Path) -> list[Path]:
    """Writes the files into the folder, in place of any of the same name."""
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for name, content in files.items():
        if not _loses_a_verdict(folder / name, content):
            write_whole(folder / name, content)
            written.append(folder / name)
    return written


def write_new(files: Mapping[str, bytes], out: Path) -> list[Path]:
    """Writes into the folder `out`, or as the file `out` if it has the suffix of the only file."""
    if len(files) == 1 and not out.is_dir():
        [(name, content)] = files.items()
        if out.suffix == Path(name).suffix:
            files = {out.name: content}
            out = out.parent
    taken = [out / name for name in files if (out / name).exists()]
    if out.is_file():
        taken.append(out)
    if taken:
        raise BadInput(
            f"{taken[0]} already exists, and jitcost will not overwrite it. Choose another --out."
        )
    return write(files, out)


def write_report(report: Report) -> list[Path]:
    """Writes the page into the results folder. A failure is only a warning: the answer stands."""
    formats = ["html", "review"] if report.has_review() else ["html"]
    try:
        return write(report.export(formats), report.results.folder)
    except OSError as error:
        warn(f"the report was not written. {from_os(error)}")
        return []


def write_report_of(folder: Path) -> list[Path]:
    """Reads a results folder, and writes its page."""
    return write_report(report_of(loading.load(folder)))


def print_document(document: Mapping[str, object]) -> None:
    """Prints a document on stdout, and its warnings on stderr."""
    print_json(document)
    warn(*cast(list[str], document["warnings"]))


def print_answer(report: Report) -> None:
    """Prints the answer without its details, which are left to the page."""
    answer = without_details(report.terminal_sections())
    on_terminal([*answer, f"Results: {report.results.folder}"])


def answer_and_report(report: Report, *, as_json: bool) -> None:
    """Prints the answer, and then writes the page, which takes seconds and can be interrupted."""
    if as_json:
        print_document(dict(report.document))
        write_report(report)
    else:
        print_answer(report)
        on_terminal(named_files(write_report(report)))
