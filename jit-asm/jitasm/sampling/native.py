"""Tells apart the functions of an engine's own binary, which is stripped.

Even a stripped binary keeps a sorted table of where its functions begin, for unwinding.
"""

import struct
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitasm.live.memory import mappings

#: An ELF header's magic, and the offset, size and number of its segments' headers.
_ELF = struct.Struct("<6s26xQ14xHH")
_ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
_SEGMENT = struct.Struct("<IIQQ8xQ")
# Kinds of segment, and a flag.
_LOAD = 1
_UNWIND_TABLE = 0x6474E550
_EXECUTABLE = 1
#: The table's encodings, and the number of its entries.
_TABLE = struct.Struct("<4s4xI")
#: Version 1, with a 32-bit count and 32-bit offsets from the table: what every linker writes.
_USUAL_ENCODINGS = bytes.fromhex("011b033b")


class _ElfSegment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    size: int


class FunctionTable(NamedTuple):
    #: Offsets in the file: where each function begins, and where the rules for unwinding it stand.
    starts: NDArray[np.int64]
    rules: NDArray[np.int64]

    def index_at(self, offset: int) -> int | None:
        """Returns the index of the last function that begins at or before an offset."""
        index = int(self.starts.searchsorted(offset, "right")) - 1
        return index if index >= 0 else None


_NO_FUNCTIONS = FunctionTable(np.empty(0, np.int64), np.empty(0, np.int64))


def _read_segments(stream: BinaryIO) -> list[_ElfSegment]:
    magic, offset, size, count = _ELF.unpack(stream.read(_ELF.size))
    if magic != _ELF_64_LITTLE_ENDIAN:
        return []
    stream.seek(offset)
    return [_ElfSegment(*_SEGMENT.unpack_from(stream.read(size))) for _ in range(count)]


def _read_table(stream: BinaryIO) -> FunctionTable:
    segments = _read_segments(stream)
    tables = [segment for segment in segments if segment.kind == _UNWIND_TABLE]
    loaded = [segment for segment in segments if segment.kind == _LOAD]
    texts = [segment for segment in loaded if segment.flags & _EXECUTABLE]
    if not tables or not texts:
        return _NO_FUNCTIONS
    table = tables[0]
    text = texts[0]
    stream.seek(table.offset)
    data = stream.read(table.size)
    encodings, count = _TABLE.unpack_from(data)
    if encodings != _USUAL_ENCODINGS:
        return _NO_FUNCTIONS
    entries = np.frombuffer(data, "<i4", 2 * count, _TABLE.size).astype(np.int64)
    starts = entries[0::2] + (table.address - text.address + text.offset)
    rules = entries[1::2] + table.offset
    return FunctionTable(starts, rules)


@lru_cache(maxsize=256)
def function_table(file: str) -> FunctionTable:
    """Returns a file's table of functions, which is empty if it has none."""
    try:
        with Path(file).open("rb") as stream:
            return _read_table(stream)
    except (OSError, ValueError, struct.error):
        return _NO_FUNCTIONS


class NativeCode:
    """The executable memory of one process, as it is now."""

    def __init__(self, pid: int) -> None:
        self._mappings = [mapping for mapping in mappings(pid) if "x" in mapping.permissions]
        self._starts = [mapping.start for mapping in self._mappings]

    def in_file(self, address: int) -> tuple[str, int] | None:
        """Returns the file that is mapped at an address, and the offset in it."""
        index = bisect_right(self._starts, address) - 1
        if index < 0:
            return None
        mapping = self._mappings[index]
        if address >= mapping.end or not mapping.file:
            return None
        return mapping.file, address - mapping.start + mapping.file_offset

    def function_at(self, address: int) -> tuple[str, int | None] | None:
        """Returns a function's file and its offset there, which is the same in every process.

        Returns None for JIT code.
        """
        place = self.in_file(address)
        if not place:
            return None
        file, offset = place
        table = function_table(file)
        index = table.index_at(offset)
        if index is None:
            return file, None
        return file, int(table.starts[index])
