"""What `asm FILE...` does: it reads jitdump files, and launches nothing."""

import shutil
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from jitasm.capture import statistics
from jitasm.capture.analysis import Capture
from jitasm.capture.table import SitesTable
from jitcost.core.paths import VERSION
from jitcost.experiments.capture import document
from jitstats.kinds.capture.document import Document, OfFile
from jitstats.store.format import CAPTURES, FORMAT, ArmInfo, Manifest, WorkloadInfo


def describe(files: Sequence[Path], window: int, table: SitesTable | None = None) -> Document:
    """Counts the sequences in each file, and adds their sites to the table if there is one."""
    described: list[OfFile] = []
    for file in files:
        capture = Capture(None, window, table)
        capture.add(file, file.name)
        described.append({"file": str(file), **statistics.describe(capture)})
    return {"format": FORMAT, "captures": described}


def _manifest(files: Sequence[Path]) -> Manifest:
    """Returns a manifest with no verified arm and no machine: how files were made is unknown."""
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


def describe_into(out: Path, files: Sequence[Path], window: int) -> Document:
    """Describes the files in a new results folder, which is left only if all could be read."""
    from jitstats.store.writing import Store  # It brings pandas, which only a folder needs.

    store = Store.create(out, _manifest(files))
    try:
        (out / CAPTURES).mkdir()
        with SitesTable(out / CAPTURES) as table:
            described = describe(files, window, table)
        store.update(files=document.save(described, out))
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)
        raise
    return {**described, "out": str(out)}
