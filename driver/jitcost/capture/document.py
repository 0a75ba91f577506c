"""Analyses jitdump files into the document that `asm` prints, and into a folder's sites table."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NotRequired, TypedDict
from urllib.parse import quote

from jitasm import statistics
from jitasm.analysis import Capture
from jitasm.documents import Description
from jitasm.table import SitesTable
from jitcost.capture.functions import Listed
from jitcost.core.paths import VERSION
from jitstats import _files
from jitstats.format import (
    CAPTURE_SUMMARY,
    CAPTURES,
    FORMAT,
    MANIFEST,
    SITES,
    ArmInfo,
    Manifest,
    Observed,
    State,
    WorkloadInfo,
)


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
    stopped: NotRequired[str | None]
    out: NotRequired[str]


def arm_folder(captures: Path, arm: str) -> Path:
    return captures / quote(arm, safe="+").replace(".", "%2E")


def captures_in(folder: Path) -> Path:
    """Returns where a capture's files go. One that joined a study keeps its own rows there too."""
    return folder if folder.name == CAPTURES and (folder.parent / MANIFEST).exists() else folder / CAPTURES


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


def save(document: Document, folder: Path) -> dict[str, str]:
    """Writes the summary beside the sites table, and returns the digests of both for the manifest in `folder`."""
    captures = captures_in(folder)
    _files.write_whole(captures / CAPTURE_SUMMARY, json.dumps(document, indent=1).encode() + b"\n")
    files = [captures / CAPTURE_SUMMARY, captures / SITES]
    return {file.relative_to(folder).as_posix(): _files.digest(file.read_bytes()) for file in files}


def as_printed(document: Document) -> Mapping[str, object]:
    """The totals of a single capture stand at the top."""
    rest = {key: value for key, value in document.items() if key != "captures"}
    return {**rest, **document["captures"][0]} if len(document["captures"]) == 1 else document
