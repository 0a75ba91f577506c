"""Captures SpiderMonkey's JIT code from a live process. Release Firefox writes no jitdump.

Code starts on a 16-byte boundary. The word before it points to a JitCode cell, whose first word points back,
so every object that is found has proved itself.
"""

import os
import struct
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jitasm.access import refused
from jitasm.jitdump import Blob

#: Of a cell: its code, the sizes of its buffer and its instructions, and its flags.
_CELL = struct.Struct("<Q8xII12xI")
_HAS_SCRIPT = 1 << 9
_FRAME_PROLOGUE = bytes.fromhex("554889e5")
_FREED = 0xEDEDEDEDEDEDEDED
_UNIT = 16


def _tier(flags: int, code: bytes) -> str:
    compiler = ("Ion", "Baseline", "RegExp", "Trampoline")[flags >> 5 & 3]
    # Newer Baseline scripts lack the flag, but unlike a stub they begin by making a frame.
    is_script = flags & _HAS_SCRIPT or (compiler == "Baseline" and code.startswith(_FRAME_PROLOGUE))
    return f"{compiler}IC" if compiler in ("Ion", "Baseline") and not is_script else compiler


def executable_ranges(maps: str) -> list[tuple[int, int]]:
    """The anonymous executable mappings, neighbours merged. Older builds flip single pages between rx and rw."""
    ranges: list[tuple[int, int]] = []
    for line in maps.splitlines():
        span, permissions, _, _, inode, *name = line.split()
        if permissions[0::2] == "rx" and inode == "0" and (not name or name[0].startswith("[anon:")):
            start, end = (int(part, 16) for part in span.split("-"))
            ranges.append((ranges.pop()[0] if ranges and ranges[-1][1] == start else start, end))
    return ranges


def _read(memory: int, address: int, size: int) -> bytes:
    try:
        return os.pread(memory, size, address)
    except OSError:  # Not mapped: a word that only looked like a pointer, or a region that was just freed.
        return b""


def _objects(memory: int, start: int, data: bytes) -> list[tuple[int, int, int, int]]:
    """Offset, buffer size, instruction size and flags of each object in a region."""
    before = np.frombuffer(data, "<u8")[1::2]
    plausible = np.flatnonzero((before & 0xFFFF800000000007 == 0) & (before >> 24 != 0))
    found = []
    for unit, pointer in zip(plausible.tolist(), before[plausible].tolist(), strict=True):
        offset = (unit + 1) * _UNIT
        if len(cell := _read(memory, pointer, _CELL.size)) == _CELL.size:
            code, buffer, size, flags = _CELL.unpack(cell)
            if code == start + offset and 0 < size <= min(buffer, len(data) - offset):
                found.append((offset, buffer, size, flags))
    return found


def _alike(first: bytes, second: bytes) -> bool:
    """Live code is patched in place, as when the GC moves what it points to."""
    if len(first) != len(second):
        return False
    return first == second or (np.frombuffer(first, "u1") != np.frombuffer(second, "u1")).mean() < 0.2


@dataclass
class Recording:
    """The union of all snapshots of one process, so that what the GC frees between them is not lost."""

    pid: int
    blobs: list[Blob] = field(default_factory=list)
    snapshots: int = 0
    _latest: dict[int, Blob] = field(default_factory=dict)
    #: Addresses, in 16-byte units, that were ever seen in an object, freed, or in use by something else.
    _owned: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    _freed: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    _foreign: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    def snapshot(self, timestamp: int) -> None:
        """Call it while the process's JavaScript thread is idle or stopped."""
        try:
            ranges = executable_ranges(Path(f"/proc/{self.pid}/maps").read_text(errors="replace"))
            memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        except PermissionError:
            raise refused("read the memory of", self.pid) from None
        live = [np.empty(0, np.int64)]
        try:
            for start, end in ranges:
                if data := _read(memory, start, end - start):
                    live.append(self._take(start, data, _objects(memory, start, data), timestamp))
        finally:
            os.close(memory)
        # Freed code is not always filled with the pattern: whole pools are unmapped, and some builds leave it as is.
        now = np.concatenate(live)
        self._freed = _merged(self._freed, np.setdiff1d(self._owned, now, assume_unique=True))
        self._owned = _merged(self._owned, now)
        self.snapshots += 1

    def _take(
        self, start: int, data: bytes, objects: list[tuple[int, int, int, int]], timestamp: int
    ) -> NDArray[np.int64]:
        """Returns the units that the objects occupy."""
        units = np.frombuffer(data, "<u8").reshape(-1, 2)
        owned = np.zeros(len(units), bool)
        for offset, buffer, size, flags in objects:
            owned[offset // _UNIT - 1 : -((offset + buffer) // -_UNIT)] = True
            code, known = data[offset : offset + size], self._latest.get(start + offset)
            # A thread that was stopped while it copied code in leaves the rest as it was.
            half_written = code.endswith((bytes(40), b"\xed" * 16))
            if not half_written and not (known and _alike(known.code, code)):
                blob = Blob(f"{_tier(flags, code)}: unnamed", start + offset, code, timestamp)
                self._latest[blob.address] = blob
                self.blobs.append(blob)
        freed = (units == _FREED).all(axis=1)
        blank = ((units == 0) | (units == _FREED)).all(axis=1)
        first = start // _UNIT
        self._freed = _merged(self._freed, first + np.flatnonzero(freed & ~owned))
        self._foreign = _merged(self._foreign, first + np.flatnonzero(~owned & ~blank))
        return first + np.flatnonzero(owned)

    def accounting(self) -> dict[str, int]:
        """What the blobs do not hold, in bytes."""
        return {
            "snapshots": self.snapshots,
            "freed_bytes": _UNIT * len(self._freed),
            "freed_unseen_bytes": _UNIT * len(np.setdiff1d(self._freed, self._owned, assume_unique=True)),
            "unattributed_bytes": _UNIT * len(np.setdiff1d(self._foreign, self._owned, assume_unique=True)),
        }


def _merged(known: NDArray[np.int64], more: NDArray[np.int64]) -> NDArray[np.int64]:
    both = np.concatenate([known, more])
    both.sort(kind="stable")  # Two sorted runs, which this merges in linear time.
    return np.compress(np.diff(both, prepend=-1) != 0, both)
