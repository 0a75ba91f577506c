"""Files that are written whole or not at all, and the digests that tie them to a folder's rows."""

import hashlib
import os
import shutil
from io import BytesIO
from pathlib import Path
from secrets import token_hex
from typing import IO

from jitstats.store.format import Damaged

#: A file has this suffix until it is whole.
DRAFT = ".jitcost-draft"


def write_whole(file: Path, content: bytes | IO[bytes]) -> None:
    """Writes a file so that a reader sees the old or the new, even after a kill or a full disk.

    Each writer has a draft of its own, so threads and processes may write one file at once.
    """
    draft = file.with_name(f"{file.name}.{token_hex(4)}{DRAFT}")
    source = BytesIO(content) if isinstance(content, bytes) else content
    try:
        with draft.open("wb") as stream:
            shutil.copyfileobj(source, stream)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def attach(folder: Path, files: dict[str, bytes]) -> dict[str, str]:
    """Writes files below a results folder, and returns their digests for a row to hold."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        write_whole(folder / name, content)
    return {name: digest(content) for name, content in files.items()}


def attached(folder: Path, name: str, sha256: str) -> bytes:
    """Reads a file that a row names. It raises Damaged unless the file is as it was written."""
    file = folder / name
    content = file.read_bytes() if file.is_file() else None
    if content is None or digest(content) != sha256:
        raise Damaged(f"{file} is missing or damaged: it is not the file that was stored")
    return content
