"""Prints a study's results, writes what is derived from them, and applies its gates."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitcost.cli.common import print_json
from jitcost.core import inputs
from jitcost.core.errors import EXIT_GATE, BadInput, from_os
from jitstats import capture_tables, gate, tables, terminal
from jitstats.change import tables as change_tables
from jitstats.documents import Caution, Summary
from jitstats.format import Manifest
from jitstats.results import Results
from jitstats.summary import summarize


def warn(*lines: str) -> None:
    terminal.show([], map(Caution, lines), on=terminal.console(stderr=True))


def write(files: Mapping[str, bytes], folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        draft = folder / f"{name}.new"  # So that a full disk leaves the old file, or none.
        try:
            draft.write_bytes(content)
            draft.replace(folder / name)
        finally:
            draft.unlink(missing_ok=True)
    return [folder / name for name in files]


def write_new(files: Mapping[str, bytes], out: Path) -> list[Path]:
    """Into the folder `out`, or as the file `out` if it has the suffix of the only file."""
    if len(files) == 1 and not out.is_dir() and out.suffix == Path(next(iter(files))).suffix:
        files, out = {out.name: next(iter(files.values()))}, out.parent
    if taken := [out / name for name in files if (out / name).exists()] or [out] * out.is_file():
        raise BadInput(f"{taken[0]} exists, and is never overwritten. Choose another --out.")
    return write(files, out)


def write_report(results: Results, summary: Summary | None = None) -> list[Path]:
    """The tables are shown even where the page cannot be written."""
    from jitstats.report.exports import FORMATS  # It brings matplotlib, which a refusal should not wait for.

    summary = summary or summarize(results)
    try:
        review = FORMATS["review"](results, summary) if "change" in summary else {}
        return write(FORMATS["html"](results, summary) | review, results.folder)
    except OSError as error:
        warn(f"the report was not written. {from_os(error)}")
        return []


def show_tables(results: Results, summary: Summary, written: Sequence[Path]) -> None:
    places = [f"Results: {results.folder}", *(f"Written: {file}" for file in written)]
    if summary["protocol"] == "capture" and results.captures:
        terminal.show(capture_tables.tables(results.captures), [*capture_tables.remarks(results.captures), *places])
    else:
        # A change is the answer, so it comes last, where the terminal leaves it in view.
        terminal.show(tables.study_tables(summary)[: 1 if "change" in summary else None], tables.remarks(summary))
        terminal.show([], [""] * ("change" in summary))
        terminal.show(change_tables.tables(summary)[::-1], [*change_tables.remarks(summary), *places])


def show_results(results: Results, as_json: bool, summary: Summary | None = None) -> None:
    """The figures come first: drawing the report takes seconds, and can be interrupted."""
    summary = summary or summarize(results)
    if as_json:
        print_json(summary)
        warn(*summary["warnings"])
    else:
        show_tables(results, summary, [])
    written = write_report(results, summary)
    terminal.show([], [f"Written: {file}" for file in written if not as_json])


def limits(options: Sequence[str], manifest: Manifest, option: str = "--fail-above") -> dict[str, float]:
    found = {}
    if options and manifest.protocol == "capture":
        raise BadInput(f"{option} needs costs, and a capture has none. Measure them with matrix.")
    for text in options:
        arm, equals, limit = text.rpartition("=")
        if not equals:
            raise BadInput(f'{option} takes ARM=PCT, such as all-jit=10%, and was given "{text}".')
        if skipped := next((each for each in manifest.skipped if inputs.find(arm, [each.name])), None):
            raise BadInput(f"{skipped.name} was skipped, so it cannot be gated. {skipped.reason}")
        try:
            found[inputs.pick("arm", arm, [each.name for each in manifest.own_arms[1:]])] = inputs.percent(limit)
        except ValueError as error:
            raise BadInput(f"{option}: {error}.") from None
    return found


def enforce(options: Sequence[str], studies: Sequence[Results]) -> None:
    if tripped := [line for each in studies for line in gate.tripped(each, limits(options, each.manifest))]:
        terminal.show([], [f"Gate tripped: {line}" for line in tripped], on=terminal.console(stderr=True))
        sys.exit(EXIT_GATE)
    held = [
        f"Gate held: the interval of {option.rpartition('=')[0]} is not wholly above its limit." for option in options
    ]
    terminal.show([], held, on=terminal.console(stderr=True))
