"""Windows of executed addresses, and the code object that each address belonged to at the time."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter, ValidationError

from jitasm import CaptureError
from jitasm.jitdump import Blob


class Window(BaseModel):
    #: CLOCK_MONOTONIC nanoseconds, as in the jitdump beside it.
    time: int
    #: How often each address was executed.
    counts: dict[int, int]


_WINDOWS = TypeAdapter(list[Window])


def beside(jitdump: Path) -> Path:
    return jitdump.with_suffix(".trace.json")


def save(file: Path, windows: list[Window]) -> None:
    file.write_bytes(_WINDOWS.dump_json(windows))


def load(file: Path) -> list[Window]:
    try:
        return _WINDOWS.validate_json(file.read_bytes())
    except ValidationError:
        raise CaptureError(f"{file} is damaged. Delete it to read the jitdump beside it without weights.") from None


@dataclass(frozen=True)
class Hits:
    #: The instructions in each window.
    sizes: NDArray[np.int64]
    #: By the number of a blob in its file: (offset, window, count).
    by_blob: dict[int, list[tuple[int, int, int]]]


def attribute(windows: list[Window], blobs: Iterable[Blob]) -> Hits:
    """Addresses are used again after a GC, so each goes to the newest object that was there before its window."""
    rows = sorted((address, number, count) for number, w in enumerate(windows) for address, count in w.counts.items())
    addresses = np.array([row[0] for row in rows], np.uint64)
    times = np.array([windows[row[1]].time for row in rows], np.uint64)
    owner, since = np.full(len(rows), -1), np.zeros(len(rows), np.uint64)
    starts = []
    for number, blob in enumerate(blobs):
        starts.append(blob.address)
        inside = slice(*addresses.searchsorted(np.array([blob.address, blob.address + len(blob.code)], np.uint64)))
        newer = (since[inside] <= blob.timestamp) & (blob.timestamp <= times[inside])
        owner[inside][newer], since[inside][newer] = number, blob.timestamp
    by_blob = defaultdict(list)
    for (address, window, count), number in zip(rows, owner.tolist(), strict=True):
        if number >= 0:
            by_blob[number].append((address - starts[number], window, count))
    return Hits(np.array([sum(window.counts.values()) for window in windows], np.int64), dict(by_blob))
