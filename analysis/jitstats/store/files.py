"""Files that are written whole or not at all, and the digests that tie them to a folder's rows."""

import hashlib
import os
import shutil
from io import BytesIO
from pathlib import Path
from typing import IO

from jitstats.store.format import Damaged

DRAFT = ".new"


def write_whole(file: Path, content: bytes | IO[bytes]) -> None:
    """A reader sees the old file or the new one, even after a kill or a full disk."""
    draft = file.with_name(file.name + DRAFT)
    try:
        with draft.open("wb") as stream:
            shutil.copyfileobj(BytesIO(content) if isinstance(content, bytes) else content, stream)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def attach(folder: Path, files: dict[str, bytes]) -> dict[str, str]:
    """Writes files below a results folder, and returns their digests for the row that names them."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(folder / name, content)
    return {name: digest(content) for name, content in files.items()}


def attached(folder: Path, name: str, sha256: str) -> bytes:
    """Reads a file that a row names. It raises ResultsError unless the file is as it was written."""
    file = folder / name
    if not file.is_file() or digest(content := file.read_bytes()) != sha256:
        raise Damaged(f"{file} is missing or damaged: it is not the file that was stored")
    return content
