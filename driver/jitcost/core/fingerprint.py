"""The identity of a build or a workload, which may not change during a study."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from jitcost.core.errors import BadInput


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _digest(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


class Fingerprint:
    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._files = {file: (_stamp(file), _digest(file)) for file in dict.fromkeys(files)}
        self.sha256 = hashlib.sha256(
            b"".join(digest for _, digest in self._files.values())
        ).hexdigest()

    def files(self) -> list[Path]:
        return list(self._files)

    def watch(self, files: Iterable[Path]) -> None:
        """These may not change either. The hash stays as it is."""
        self._files |= {
            file: (_stamp(file), _digest(file)) for file in files if file not in self._files
        }

    def require_unchanged(self) -> None:
        for file, (stamp, digest) in self._files.items():
            if (now := _stamp(file)) != stamp and (now is None or _digest(file) != digest):
                raise BadInput(
                    f"{file} changed during the study, as in an upgrade, and two versions are never pooled. "
                    "Put the old one back and resume, or start a new study."
                )
