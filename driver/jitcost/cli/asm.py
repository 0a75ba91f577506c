"""`jitcost asm FILE...`, and what it shares with a live capture."""

import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from jitasm.capture import statistics
from jitasm.capture.analysis import Capture
from jitasm.capture.table import SitesTable
from jitasm.capture.tally import BARRIERS
from jitasm.classify.rules import CLASSES
from jitcost.cli.common import named_files, print_json, stated
from jitcost.cli.requests import Asm
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.core.paths import VERSION
from jitcost.experiments.capture import document, functions
from jitstats.kinds.capture import tables
from jitstats.kinds.capture.document import Document, OfFile
from jitstats.kinds.capture.tables import sections as of_capture
from jitstats.render import sections
from jitstats.render.terminal import on_terminal
from jitstats.store.format import CAPTURES, FORMAT, ArmInfo, Manifest, WorkloadInfo


def shown_class(request: Asm) -> str | None:
    return (
        inputs.pick("class", request.show, [*CLASSES, *BARRIERS])
        if request.show is not None
        else None
    )


def show(request: Asm, found: Document, written: Sequence[Path] = ()) -> None:
    """Where a report was `written`, the details are left to it."""
    shown = shown_class(request)
    if request.function is not None:
        files = request.paths or sorted(Path(found["out"], CAPTURES).glob("*/*.jitdump"))
        found["functions"] = functions.find(files, request.function)
    if request.json:
        print_json(document.as_printed(found))
        return
    listings: list[str] = tables.listings(found, shown) if shown else []
    listings += functions.as_text(found.get("functions", []))
    saved = [f"Results: {found['out']}"] if "out" in found else []
    if listings:  # All of stdout is then assembly.
        verdict = [tables.answer(found), *tables.remarks(found), *saved]
        on_terminal([*map(tables.comment, verdict), "", *listings])
    elif written:
        on_terminal([*sections.without_details(of_capture(found)), *saved, *named_files(written)])
    else:
        on_terminal([*of_capture(found), *saved])


def _of_files(files: Sequence[Path], window: int, table: SitesTable | None) -> Document:
    described: list[OfFile] = []
    for file in files:
        capture = Capture(None, window, table)
        capture.add(file, file.name)
        described.append({"file": str(file), **statistics.describe(capture)})
    return {"format": FORMAT, "captures": described}


def _manifest(files: Sequence[Path]) -> Manifest:
    """Nothing is known of how files were made, so it has no verified arm and no machine."""
    return Manifest(
        tool_version=VERSION,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        command=["asm", *map(str, files)],
        kind="capture",
        protocol="capture",
        metric="",
        workload=WorkloadInfo(name="Jitdump files", subtests=[file.name for file in files]),
        arms=[ArmInfo(name="files")],
        stopped="rounds",
    )


def _into_folder(paths: Sequence[Path], window: int, out: Path) -> Document:
    """Nothing is left in `out` unless every file could be read."""
    from jitstats.store.writing import Store  # It brings pandas, which only a folder needs.

    store = Store.create(out, _manifest(paths))
    try:
        (out / CAPTURES).mkdir()
        with SitesTable(out / CAPTURES) as table:
            found = _of_files(paths, window, table)
        store.update(files=document.save(found, out))
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)
        raise
    return {**found, "out": str(out)}


def run_asm(request: Asm) -> None:
    if (
        request.study
        or request.resume
        or request.weighs()
        or request.instructions
        or stated(request).model_fields_set
    ):
        raise BadInput(
            "files are read as they are: the options for a live capture cannot go with them."
        )
    shown_class(request)
    paths, window = request.paths or [], request.window
    show(
        request,
        _into_folder(paths, window, request.out) if request.out else _of_files(paths, window, None),
    )
