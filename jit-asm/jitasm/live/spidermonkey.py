"""Captures SpiderMonkey's JIT code from a live process. Release Firefox writes no jitdump.

Code starts on a 16-byte boundary. The word before it points to a JitCode cell, whose first word points back,
so every object that is found has proved itself. Wasm has no such cell, and is found by `jitasm.wasm`.
"""

import struct
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jitasm.decode.jitdump import Blob
from jitasm.live.machine import Machine, machine_of
from jitasm.live.memory import Memory
from jitasm.live.wasm_finder import Finder

#: Of a cell: its code, the sizes of its buffer and its instructions, and its flags.
_CELL = struct.Struct("<Q8xII12xI")
_HAS_SCRIPT = 1 << 9
_FRAME_PROLOGUE = bytes.fromhex("554889e5")
_FREED = 0xEDEDEDEDEDEDEDED
_UNIT = 16
_NO_UNITS = np.empty(0, np.int64)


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
        if (
            permissions[0::2] == "rx"
            and inode == "0"
            and (not name or name[0].startswith("[anon:"))
        ):
            start, end = (int(part, 16) for part in span.split("-"))
            ranges.append((ranges.pop()[0] if ranges and ranges[-1][1] == start else start, end))
    return ranges


def _guest_ranges(maps: str) -> list[tuple[int, int]]:
    """An emulator executes only its own translations. The guest's code is there as memory that is read-only."""
    return executable_ranges(maps.replace(" rwxp ", " ---p ").replace(" r--p ", " r-xp "))


def _objects(memory: Memory, start: int, data: bytes) -> list[tuple[int, int, int, int]]:
    """Offset, buffer size, instruction size and flags of each object in a region."""
    before = np.frombuffer(data, "<u8")[1::2]
    plausible = np.flatnonzero((before & 0xFFFF800000000007 == 0) & (before >> 24 != 0))
    found = []
    for unit, pointer in zip(plausible.tolist(), before[plausible].tolist(), strict=True):
        offset = (unit + 1) * _UNIT
        if len(cell := memory.read(pointer, _CELL.size)) == _CELL.size:
            code, buffer, size, flags = _CELL.unpack(cell)
            if code == start + offset and 0 < size <= min(buffer, len(data) - offset):
                found.append((offset, buffer, size, flags))
    return found


def _alike(first: bytes, second: bytes) -> bool:
    """Live code is patched in place, as when the GC moves what it points to."""
    if len(first) != len(second):
        return False
    return (
        first == second or (np.frombuffer(first, "u1") != np.frombuffer(second, "u1")).mean() < 0.2
    )


@dataclass
class Recording:
    """The union of all snapshots of one process, so that what the GC frees between them is not lost."""

    pid: int
    blobs: list[Blob] = field(default_factory=list)
    snapshots: int = 0
    #: Recordings of one process can share it, and then search the heap less often.
    wasm: Finder = field(default_factory=Finder, kw_only=True)
    #: Mappings that lie wholly outside are not read. Under Valgrind, most executable memory is not the JIT's.
    span: range = field(default=range(1 << 64), kw_only=True)
    _latest: dict[int, Blob] = field(default_factory=dict)
    #: Addresses, in 16-byte units, that were ever seen in an object, freed, or in use by something else.
    _owned: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    _freed: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    _foreign: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))

    @cached_property
    def machine(self) -> Machine:
        return machine_of(self.pid)

    def snapshot(self, timestamp: int) -> None:
        """Call it while the process's JavaScript thread is idle or stopped."""
        owned, unowned = [_NO_UNITS], [_NO_UNITS]
        with Memory(self.pid) as memory:
            maps = Path(f"/proc/{self.pid}/maps").read_text(errors="replace")
            for start, end in (
                _guest_ranges(maps) if self.machine.emulated else executable_ranges(maps)
            ):
                if (
                    start < self.span.stop
                    and self.span.start < end
                    and (data := memory.read(start, end - start))
                ):
                    own, other = self._take(start, data, _objects(memory, start, data), timestamp)
                    owned.append(own)
                    unowned.append(other)
            self.wasm.update(memory, self.machine.architecture, foreign := np.concatenate(unowned))
        for blob in self.wasm.blobs(timestamp):
            self._keep(blob)
        # Freed code is not always filled with the pattern: whole pools are unmapped, and some builds leave it as is.
        now = _merged(np.concatenate(owned), self.wasm.units())
        self._freed = _merged(self._freed, np.setdiff1d(self._owned, now, assume_unique=True))
        self._owned, self._foreign = _merged(self._owned, now), _merged(self._foreign, foreign)
        self.snapshots += 1

    def _keep(self, blob: Blob) -> None:
        if not ((known := self._latest.get(blob.address)) and _alike(known.code, blob.code)):
            self._latest[blob.address] = blob
            self.blobs.append(blob)

    def _take(
        self, start: int, data: bytes, objects: list[tuple[int, int, int, int]], timestamp: int
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Returns the units that the objects occupy, and those that hold something else."""
        units = np.frombuffer(data, "<u8").reshape(-1, 2)
        owned = np.zeros(len(units), bool)
        for offset, buffer, size, flags in objects:
            owned[offset // _UNIT - 1 : -((offset + buffer) // -_UNIT)] = True
            code = data[offset : offset + size]
            # A thread that was stopped while it copied code in leaves the rest as it was.
            if not code.endswith((bytes(40), b"\xed" * 16)):
                self._keep(Blob(f"{_tier(flags, code)}: unnamed", start + offset, code, timestamp))
        freed = (units == _FREED).all(axis=1)
        blank = ((units == 0) | (units == _FREED)).all(axis=1)
        first = start // _UNIT
        self._freed = _merged(self._freed, first + np.flatnonzero(freed & ~owned))
        return first + np.flatnonzero(owned), first + np.flatnonzero(~owned & ~blank)

    def accounting(self) -> dict[str, int]:
        """What the blobs do not hold, in bytes."""
        return {
            "snapshots": self.snapshots,
            "freed_bytes": _UNIT * len(self._freed),
            "freed_unseen_bytes": _UNIT
            * len(np.setdiff1d(self._freed, self._owned, assume_unique=True)),
            "unattributed_bytes": _UNIT
            * len(np.setdiff1d(self._foreign, self._owned, assume_unique=True)),
        }


def _merged(known: NDArray[np.int64], more: NDArray[np.int64]) -> NDArray[np.int64]:
    both = np.concatenate([known, more])
    both.sort(kind="stable")  # Two sorted runs, which this merges in linear time.
    return np.compress(np.diff(both, prepend=-1) != 0, both)
