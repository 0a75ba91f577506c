"""Prints any folder's results, and writes what is derived from them."""

from collections.abc import Mapping
from pathlib import Path
from typing import cast

from jitcost.cli.common import named_files, print_json
from jitcost.core.errors import BadInput, from_os
from jitstats.kinds.common.report import Report
from jitstats.render import terminal
from jitstats.render.sections import Caution, without_details
from jitstats.render.terminal import on_terminal
from jitstats.store import files as _files


def warn(*lines: str) -> None:
    on_terminal(map(Caution, lines), terminal.console(stderr=True))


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


def _gets_a_review(report: Report) -> bool:
    """A review without a verdict replaces none, since an earlier report may have put one there."""
    if not report.has_review():
        return False
    if "verdict" in report.summary:
        return True
    review = report.results.folder / "review.md"
    return not (review.is_file() and review.read_bytes().startswith(b"**jitcost: "))


def write_report(report: Report) -> list[Path]:
    """Writes the page into the results folder. The tables are shown even where that fails."""
    formats = ["html", "review"] if _gets_a_review(report) else ["html"]
    try:
        return write(report.export(formats), report.results.folder)
    except OSError as error:
        warn(f"the report was not written. {from_os(error)}")
        return []


def show_results(report: Report, as_json: bool, *, json_names_files: bool = False) -> None:
    """Prints the answer, and then writes the page, which takes seconds and can be interrupted."""
    if not as_json:
        answer = without_details(report.terminal_sections())
        on_terminal([*answer, f"Results: {report.results.folder}"])
        on_terminal(named_files(write_report(report)))
        return
    document = dict(report.document)
    if json_names_files:
        document["written"] = list(map(str, write_report(report)))
    print_json(document)
    warn(*cast(list[str], document["warnings"]))
    if not json_names_files:
        write_report(report)
