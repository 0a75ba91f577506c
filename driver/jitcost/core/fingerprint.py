"""The identity of a build or a workload, which may not change during a study."""

import hashlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from jitcost.core.errors import BadInput


def _stamp(file: Path) -> tuple[int, int] | None:
    """Returns the file's size and time of change, or None if it is gone."""
    try:
        status = file.stat()
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


def _digest(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


class _Seen(NamedTuple):
    stamp: tuple[int, int] | None
    digest: bytes


def _has_changed(file: Path, seen: _Seen) -> bool:
    """Tells whether the content differs. It is read only where the stamp does."""
    stamp = _stamp(file)
    if stamp == seen.stamp:
        return False
    return stamp is None or _digest(file) != seen.digest


class Fingerprint:
    """One hash of some files, and the means to see that none of them has changed."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._files: dict[Path, _Seen] = {}
        self.watch(files)
        digests = b"".join(seen.digest for seen in self._files.values())
        self.sha256 = hashlib.sha256(digests).hexdigest()

    def files(self) -> list[Path]:
        """Returns the files that are watched."""
        return list(self._files)

    def watch(self, files: Iterable[Path]) -> None:
        """Adds files that may not change either. The hash stays as it is."""
        new = [file for file in dict.fromkeys(files) if file not in self._files]
        self._files |= {file: _Seen(_stamp(file), _digest(file)) for file in new}

    def require_unchanged(self) -> None:
        """Raises BadInput if one of the files has changed or is gone."""
        for file, seen in self._files.copy().items():  # Another lane may add files meanwhile.
            if _has_changed(file, seen):
                raise BadInput(
                    f"{file} changed during the study, perhaps in an upgrade, and jitcost never "
                    "mixes results from two versions. "
                    "Restore the old file and resume, or start a new study."
                )
