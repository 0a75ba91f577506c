"""The checksum of a finished folder, over its manifest, its launches and its samples.

It shows damage and edits. It is no signature: whoever can write the folder can compute it anew.
Attached files are covered through their digests, which the rows and the manifest hold.
"""

import hashlib
import json
from codecs import BOM_UTF8
from collections.abc import Mapping
from pathlib import Path

from jitstats.store.format import LAUNCHES, MANIFEST, SAMPLES, Damaged, Manifest

#: Earlier formats have no checksum.
_FIRST_FORMAT = 4


def of(folder: Path, manifest: Mapping[str, object]) -> str:
    """Returns a folder's checksum, given the manifest as its file has it.

    Line ends do not count, since Git may change them.
    """
    covered = {key: value for key, value in manifest.items() if key != "checksum"}
    digest = hashlib.sha256(json.dumps(covered, sort_keys=True).encode())
    for name in (LAUNCHES, SAMPLES):
        lines = (folder / name).read_bytes().removeprefix(BOM_UTF8).splitlines()
        digest.update(hashlib.sha256(b"\n".join(filter(None, lines))).digest())
    return digest.hexdigest()


def require_unaltered(folder: Path, manifest: Manifest) -> None:
    """Raises Damaged if a folder does not match its checksum, or has lost it.

    A study that is running, or was killed, has no checksum yet. No gate passes such a folder.
    """
    if manifest.checksum is None:
        if manifest.format >= _FIRST_FORMAT and manifest.stopped is not None:
            raise Damaged(f"{folder} is damaged: its study has ended, but its checksum is missing")
        return
    if of(folder, json.loads((folder / MANIFEST).read_bytes())) != manifest.checksum:
        raise Damaged(
            f"{folder} is damaged: it was altered after its study ended, "
            "and does not match its checksum",
            "restore it from a copy, or run the study again",
        )
