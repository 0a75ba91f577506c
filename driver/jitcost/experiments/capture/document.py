"""The document that `asm` prints, and its place in a folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from jitstats.kinds.capture.document import Document
from jitstats.store import files as _files
from jitstats.store.format import CAPTURE_SUMMARY, CAPTURES, MANIFEST, SITES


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
