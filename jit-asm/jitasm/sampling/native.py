"""Tells apart the functions of an engine's own binary, which is stripped.

Even a stripped binary keeps a sorted table of where its functions begin, for unwinding.
"""

import struct
from bisect import bisect_right
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from jitasm.process import mappings

__all__ = ["NativeCode"]

_ELF = struct.Struct("<6s26xQ14xHH")
_SEGMENT = struct.Struct("<IIQQ8xQ")
_LOAD, _UNWIND_TABLE, _EXECUTABLE = 1, 0x6474E550, 1
#: Version 1, with a 32-bit count and 32-bit offsets from the table: what every linker writes.
_TABLE, _USUAL_ENCODINGS = struct.Struct("<4s4xI"), bytes.fromhex("011b033b")


@lru_cache(maxsize=32)
def _starts(file: str) -> NDArray[np.int64]:
    """The offsets in the file at which functions begin. Empty if it does not say."""
    none = np.empty(0, np.int64)
    try:
        with Path(file).open("rb") as stream:
            magic, first, size, count = _ELF.unpack(stream.read(_ELF.size))
            if magic != b"\x7fELF\x02\x01":
                return none
            stream.seek(first)
            segments = [_SEGMENT.unpack_from(stream.read(size)) for _ in range(count)]
            _, _, offset, address, length = next(each for each in segments if each[0] == _UNWIND_TABLE)
            text = next(each for each in segments if each[0] == _LOAD and each[1] & _EXECUTABLE)
            stream.seek(offset)
            table = stream.read(length)
        encodings, entries = _TABLE.unpack_from(table)
        starts = np.frombuffer(table, "<i4", 2 * entries, _TABLE.size)[::2].astype(np.int64)
    except (OSError, StopIteration, ValueError, struct.error):
        return none
    return starts + int(address - text[3] + text[2]) if encodings == _USUAL_ENCODINGS else none


class NativeCode:
    """The executable memory of one process, as it is now."""

    def __init__(self, pid: int) -> None:
        self._mapped = [each for each in mappings(pid) if "x" in each.permissions]
        self._firsts = [each.start for each in self._mapped]

    def function_at(self, address: int) -> tuple[str, int | None] | None:
        """The file, and the function's offset in it, which is the same in every process. None for JIT code."""
        at = bisect_right(self._firsts, address) - 1
        if at < 0 or address >= (mapped := self._mapped[at]).end or not mapped.file:
            return None
        starts = _starts(mapped.file)
        index = int(starts.searchsorted(address - mapped.start + mapped.file_offset, "right")) - 1
        return mapped.file, int(starts[index]) if index >= 0 else None
