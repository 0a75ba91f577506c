"""Analyses jitdump files into the document that `asm` prints, and into a folder's sites table."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NotRequired, TypedDict
from urllib.parse import quote

from jitasm import statistics
from jitasm.analysis import Capture
from jitasm.documents import Description
from jitasm.table import SitesTable
from jitcost.capture.functions import Listed
from jitcost.core.errors import BadInput
from jitcost.core.paths import VERSION
from jitstats.format import CAPTURE_SUMMARY, CAPTURES, FORMAT, ArmInfo, Manifest, Observed, State, WorkloadInfo


class Written(TypedDict):
    """A trace, and the side file that maps its addresses."""

    file: str
    map: str
    format: str
    method: str
    arm: str
    instructions: int
    bytes: int


class OfFile(Description):
    file: str


class OfArm(Description):
    verified: bool
    wanted: State
    observed: Observed
    engine: dict[str, str]


class Document(TypedDict):
    format: int
    captures: Sequence[OfFile | OfArm]
    skipped: NotRequired[list[dict[str, str]]]
    notes: NotRequired[list[str]]
    functions: NotRequired[list[Listed]]
    trace: NotRequired[Written]
    out: NotRequired[str]


def arm_folder(captures: Path, arm: str) -> Path:
    return captures / quote(arm, safe="+").replace(".", "%2E")


@contextmanager
def drafted(folder: Path) -> Iterator[Path]:
    """A folder to fill, which becomes the captures only if it is filled to the end."""
    draft, existed = folder / f"{CAPTURES}.new", folder.exists()
    shutil.rmtree(draft, ignore_errors=True)
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise BadInput(f"cannot create {draft}: {error.strerror}. Choose another --out.") from None
    try:
        yield draft
        draft.rename(folder / CAPTURES)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        if not existed:
            folder.rmdir()
        raise


def of_files(files: Sequence[Path], window: int, table: SitesTable | None) -> Document:
    described: list[OfFile] = []
    for file in files:
        capture = Capture(None, window, table)
        capture.add(file, file.name)
        described.append({"file": str(file), **statistics.describe(capture)})
    return {"format": FORMAT, "captures": described}


def manifest_of_files(files: Sequence[Path]) -> Manifest:
    """Nothing is known of how files were made, so it has no verified arm and no machine."""
    return Manifest(
        tool_version=VERSION,
        created=datetime.now(UTC).isoformat(timespec="seconds"),
        command=["asm", *map(str, files)],
        protocol="capture",
        metric="",
        workload=WorkloadInfo(name="Jitdump files", subtests=[file.name for file in files]),
        arms=[ArmInfo(name="files")],
        stopped="rounds",
    )


def save(document: Document, folder: Path) -> None:
    (folder / CAPTURE_SUMMARY).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")


def as_printed(document: Document) -> Mapping[str, object]:
    """The totals of a single capture stand at the top."""
    rest = {key: value for key, value in document.items() if key != "captures"}
    return {**rest, **document["captures"][0]} if len(document["captures"]) == 1 else document
