"""Tells apart the functions of an engine's own binary, which is stripped.

Even a stripped binary keeps a sorted table of where its functions begin, for unwinding.
"""

import struct
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitasm.live.memory import mappings

_ELF = struct.Struct("<6s26xQ14xHH")
_SEGMENT = struct.Struct("<IIQQ8xQ")
_LOAD, _UNWIND_TABLE, _EXECUTABLE = 1, 0x6474E550, 1
#: Version 1, with a 32-bit count and 32-bit offsets from the table: what every linker writes.
_TABLE, _USUAL_ENCODINGS = struct.Struct("<4s4xI"), bytes.fromhex("011b033b")


class _Table(NamedTuple):
    #: These are offsets in the file: where each function begins, and where the rules for unwinding it stand.
    starts: NDArray[np.int64]
    rules: NDArray[np.int64]


@lru_cache(maxsize=256)
def _table(file: str) -> _Table:
    """Returns a file's table of functions, which is empty if it has none."""
    none = _Table(np.empty(0, np.int64), np.empty(0, np.int64))
    try:
        with Path(file).open("rb") as stream:
            magic, first, size, count = _ELF.unpack(stream.read(_ELF.size))
            if magic != b"\x7fELF\x02\x01":
                return none
            stream.seek(first)
            segments = [_SEGMENT.unpack_from(stream.read(size)) for _ in range(count)]
            _, _, offset, address, length = next(
                each for each in segments if each[0] == _UNWIND_TABLE
            )
            text = next(each for each in segments if each[0] == _LOAD and each[1] & _EXECUTABLE)
            stream.seek(offset)
            table = stream.read(length)
        encodings, entries = _TABLE.unpack_from(table)
        pairs = np.frombuffer(table, "<i4", 2 * entries, _TABLE.size).astype(np.int64)
    except (OSError, StopIteration, ValueError, struct.error):
        return none
    if encodings != _USUAL_ENCODINGS:
        return none
    return _Table(pairs[::2] + int(address - text[3] + text[2]), pairs[1::2] + int(offset))


class NativeCode:
    """The executable memory of one process, as it is now."""

    def __init__(self, pid: int) -> None:
        self._mapped = [each for each in mappings(pid) if "x" in each.permissions]
        self._firsts = [each.start for each in self._mapped]

    def _in_file(self, address: int) -> tuple[str, int] | None:
        """Returns the file that is mapped at an address, and the offset in it."""
        at = bisect_right(self._firsts, address) - 1
        if at < 0 or address >= (mapped := self._mapped[at]).end or not mapped.file:
            return None
        return mapped.file, address - mapped.start + mapped.file_offset

    def function_at(self, address: int) -> tuple[str, int | None] | None:
        """The file, and the function's offset in it, which is the same in every process. None for JIT code."""
        if not (place := self._in_file(address)):
            return None
        file, offset = place
        starts = _table(file).starts
        index = int(starts.searchsorted(offset, "right")) - 1
        return file, int(starts[index]) if index >= 0 else None
