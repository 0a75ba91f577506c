"""Captures SpiderMonkey's JIT code from a live process. Release Firefox writes no jitdump.

Code starts on a 16-byte boundary. The word before it points to a JitCode cell, whose first word
points back, so every object that is found has proved itself. Wasm has no such cell, and is found
by `wasm_finder`.
"""

import math
import struct
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jitasm.decode.jitdump import Blob
from jitasm.live.machine import Machine, machine_of
from jitasm.live.memory import Memory
from jitasm.live.wasm_finder import UNIT, Finder, Units, no_units

#: A JitCode cell: its code, the sizes of its buffer and its instructions, and its flags.
_CELL = struct.Struct("<Q8xII12xI")
#: Two bits of a cell's flags, from this one on, say which compiler made the code.
_COMPILER_BIT = 5
_COMPILERS = ("Ion", "Baseline", "RegExp", "Trampoline")
_HAS_SCRIPT = 1 << 9
#: A pointer to a cell is aligned, and lies in the user's half of the address space.
_NEVER_IN_POINTER = 0xFFFF800000000007
_LOWEST_POINTER = 1 << 24
_FRAME_PROLOGUE = bytes.fromhex("554889e5")
_FREED = 0xEDEDEDEDEDEDEDED
#: A thread that was stopped while it copied code in leaves the rest as it was: unused or freed.
_UNFINISHED_ENDS = (bytes(40), b"\xed" * 16)
#: Code in which less than this share of the bytes has changed is still the same object.
_PATCHED_SHARE = 0.2


class _JitCode(NamedTuple):
    """A code object in a mapping, as its cell describes it."""

    offset: int
    buffer_size: int
    code_size: int
    flags: int


def _tier(flags: int, code: bytes) -> str:
    compiler = _COMPILERS[(flags >> _COMPILER_BIT) & 3]
    if compiler not in ("Ion", "Baseline") or flags & _HAS_SCRIPT:
        return compiler
    # Newer Baseline scripts lack the flag, but unlike a stub they begin by making a frame.
    if compiler == "Baseline" and code.startswith(_FRAME_PROLOGUE):
        return compiler
    return f"{compiler}IC"


def executable_ranges(maps: str) -> list[tuple[int, int]]:
    """Returns the anonymous executable mappings in the text of /proc/PID/maps.

    Neighbours are merged, because older builds flip single pages between rx and rw.
    """
    ranges: list[tuple[int, int]] = []
    for line in maps.splitlines():
        span, permissions, _, _, inode, *name = line.split()
        is_code = "r" in permissions and "x" in permissions
        is_anonymous = inode == "0" and (not name or name[0].startswith("[anon:"))
        if not (is_code and is_anonymous):
            continue
        start, end = (int(address, 16) for address in span.split("-"))
        if ranges and ranges[-1][1] == start:
            start, _ = ranges.pop()
        ranges.append((start, end))
    return ranges


def _as_guest_sees(maps: str) -> str:
    """Returns an emulator's mappings with its guest's code, and no other, marked as executable.

    An emulator executes only its own translations. The guest's code is read-only memory to it.
    """
    return maps.replace(" rwxp ", " ---p ").replace(" r--p ", " r-xp ")


def _objects(memory: Memory, start: int, data: bytes) -> list[_JitCode]:
    """Finds the code objects in `data`, which was read at the address `start`."""
    last_words = np.frombuffer(data, "<u8")[1::2]
    is_pointer = ((last_words & _NEVER_IN_POINTER) == 0) & (last_words >= _LOWEST_POINTER)
    units = np.flatnonzero(is_pointer)
    objects = []
    for unit, pointer in zip(units.tolist(), last_words[units].tolist(), strict=True):
        offset = (unit + 1) * UNIT
        cell = memory.read(pointer, _CELL.size)
        if len(cell) < _CELL.size:
            continue
        code, buffer_size, code_size, flags = _CELL.unpack(cell)
        if code == start + offset and 0 < code_size <= min(buffer_size, len(data) - offset):
            objects.append(_JitCode(offset, buffer_size, code_size, flags))
    return objects


def _alike(first: bytes, second: bytes) -> bool:
    """Tells whether two readings are of one object.

    Live code is patched in place, as when the garbage collector moves what it points to.
    """
    if first == second:
        return True
    if len(first) != len(second):
        return False
    differs = np.frombuffer(first, "u1") != np.frombuffer(second, "u1")
    return bool(differs.mean() < _PATCHED_SHARE)


def _union(known: Units, more: Units) -> Units:
    both = np.concatenate([known, more])
    both.sort(kind="stable")  # Two sorted runs, which this merges in linear time.
    is_first_copy = np.diff(both, prepend=-1) != 0
    return np.compress(is_first_copy, both)


def _without(units: Units, others: Units) -> Units:
    return np.setdiff1d(units, others, assume_unique=True)


@dataclass
class Recording:
    """The union of all snapshots of one process, so that code freed between them is not lost."""

    pid: int
    blobs: list[Blob] = field(default_factory=list)
    snapshots: int = 0
    #: Recordings of one process can share it, and then search the heap less often.
    wasm: Finder = field(default_factory=Finder, kw_only=True)
    #: Mappings that lie wholly outside are not read. Under Valgrind, most code is not the JIT's.
    span: range = field(default=range(1 << 64), kw_only=True)
    _latest: dict[int, Blob] = field(default_factory=dict)
    #: The units that were ever seen in an object, freed, or in use by something else.
    _owned: Units = field(default_factory=no_units)
    _freed: Units = field(default_factory=no_units)
    _foreign: Units = field(default_factory=no_units)

    @cached_property
    def machine(self) -> Machine:
        return machine_of(self.pid)

    def _code_ranges(self) -> list[tuple[int, int]]:
        maps = Path(f"/proc/{self.pid}/maps").read_text(errors="replace")
        if self.machine.emulated:
            maps = _as_guest_sees(maps)
        return [
            (start, end)
            for start, end in executable_ranges(maps)
            if start < self.span.stop and self.span.start < end
        ]

    def snapshot(self, timestamp: int) -> None:
        """Adds the code that is there now. The JavaScript thread has to be idle or stopped."""
        owned_parts = [no_units()]
        foreign_parts = [no_units()]
        with Memory(self.pid) as memory:
            for start, end in self._code_ranges():
                if data := memory.read(start, end - start):
                    objects = _objects(memory, start, data)
                    owned, foreign = self._take(start, data, objects, timestamp)
                    owned_parts.append(owned)
                    foreign_parts.append(foreign)
            foreign = np.concatenate(foreign_parts)
            self.wasm.update(memory, self.machine.architecture, foreign)
        for blob in self.wasm.blobs(timestamp):
            self._keep(blob)
        owned = _union(np.concatenate(owned_parts), self.wasm.units())
        # Freed code does not always get the pattern: whole pools are unmapped, and some builds
        # leave it as it is.
        self._freed = _union(self._freed, _without(self._owned, owned))
        self._owned = _union(self._owned, owned)
        self._foreign = _union(self._foreign, foreign)
        self.snapshots += 1

    def _keep(self, blob: Blob) -> None:
        known = self._latest.get(blob.address)
        if known is None or not _alike(known.code, blob.code):
            self._latest[blob.address] = blob
            self.blobs.append(blob)

    def _take(
        self, start: int, data: bytes, objects: list[_JitCode], timestamp: int
    ) -> tuple[Units, Units]:
        """Keeps a mapping's objects. Returns their units, and those that hold something else."""
        units = np.frombuffer(data, "<u8").reshape(-1, 2)
        is_owned = np.zeros(len(units), bool)
        for offset, buffer_size, code_size, flags in objects:
            header_unit = offset // UNIT - 1
            is_owned[header_unit : math.ceil((offset + buffer_size) / UNIT)] = True
            code = data[offset : offset + code_size]
            if not code.endswith(_UNFINISHED_ENDS):
                self._keep(Blob(f"{_tier(flags, code)}: unnamed", start + offset, code, timestamp))
        is_freed = (units == _FREED).all(axis=1)
        is_blank = ((units == 0) | (units == _FREED)).all(axis=1)
        first = start // UNIT
        self._freed = _union(self._freed, first + np.flatnonzero(is_freed & ~is_owned))
        return first + np.flatnonzero(is_owned), first + np.flatnonzero(~is_owned & ~is_blank)

    def accounting(self) -> dict[str, int]:
        """Returns what the blobs do not hold, in bytes."""
        return {
            "snapshots": self.snapshots,
            "freed_bytes": UNIT * len(self._freed),
            "freed_unseen_bytes": UNIT * len(_without(self._freed, self._owned)),
            "unattributed_bytes": UNIT * len(_without(self._foreign, self._owned)),
        }
