"""The document that `asm` prints, and its place in a folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict
from urllib.parse import quote

from jitasm.capture.documents import Description
from jitcost.experiments.capture.functions import Listed
from jitstats.store import files as _files
from jitstats.store.format import CAPTURE_SUMMARY, CAPTURES, MANIFEST, SITES, Observed, State


class Mark(TypedDict):
    """This iteration of a subtest's benchmark begins at that record. All three count from 0.

    The iteration is None where a piece begins inside of one.
    """

    record: int
    benchmark: int
    iteration: int | None


class Written(TypedDict):
    """A trace, and the side file that maps its addresses."""

    file: str
    map: str
    format: str
    method: str
    arm: str
    instructions: int
    bytes: int
    marks: NotRequired[list[Mark]]
    #: These say where it is unlike the exact counts. Only a folder of format 3 has any.
    differences: NotRequired[list[str]]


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
    return (
        folder
        if folder.name == CAPTURES and (folder.parent / MANIFEST).exists()
        else folder / CAPTURES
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
