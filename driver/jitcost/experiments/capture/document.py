"""Places the document that `asm` prints, and the files of a capture, in a results folder."""

import json
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

from jitstats.kinds.capture.document import Document
from jitstats.store.files import digest, write_whole
from jitstats.store.format import CAPTURE_SUMMARY, CAPTURES, MANIFEST, SITES


def file_name(name: str) -> str:
    """Encodes the name of an arm or a subtest so that it is safe as one component of a path."""
    return quote(name, safe="+").replace(".", "%2E")


def arm_folder(captures: Path, arm: str) -> Path:
    return captures / file_name(arm)


def captures_in(folder: Path) -> Path:
    """Returns where a capture's files go. One that joined a study keeps its own rows there too."""
    has_joined_a_study = folder.name == CAPTURES and (folder.parent / MANIFEST).exists()
    if has_joined_a_study:
        return folder
    return folder / CAPTURES


def save(document: Document, folder: Path) -> dict[str, str]:
    """Writes the summary beside the sites table, and returns both digests for the manifest."""
    captures = captures_in(folder)
    write_whole(captures / CAPTURE_SUMMARY, json.dumps(document, indent=1).encode() + b"\n")
    files = [captures / CAPTURE_SUMMARY, captures / SITES]
    return {file.relative_to(folder).as_posix(): digest(file.read_bytes()) for file in files}


def as_printed(document: Document) -> Mapping[str, object]:
    """Returns what --json prints, in which the totals of a single capture stand at the top."""
    if len(document["captures"]) != 1:
        return document
    rest = {key: value for key, value in document.items() if key != "captures"}
    return {**rest, **document["captures"][0]}
