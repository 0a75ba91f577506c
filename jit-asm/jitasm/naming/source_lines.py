"""Reads the source line behind each instruction from a jitdump's debug records."""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from jitasm.decode.jitdump import Blob, Reader
from jitasm.decode.tiers import tier_of

#: The address of the code, and the number of entries.
_HEAD = struct.Struct("<QQ")
#: An address, a line and a column. The name of a file follows.
_ENTRY = struct.Struct("<Qii")
_SAME_FILE = b"\xff"
#: V8 adds the size of an ELF header to each address, because perf puts the code behind one.
_V8_SHIFT = 0x40


class SourceLine(NamedTuple):
    #: The code from this offset on, up to the next entry, comes from this line.
    offset: int
    file: str
    line: int
    column: int


def _parse_entries(record: bytes, count: int, start: int) -> Iterator[SourceLine]:
    """Yields up to `count` entries of a debug record, with offsets from the address `start`."""
    entry_at = _HEAD.size
    file = ""
    for _ in range(count):
        name_at = entry_at + _ENTRY.size
        name_end = record.find(b"\0", name_at)
        if name_end < 0:
            return
        address, line, column = _ENTRY.unpack_from(record, entry_at)
        name = record[name_at:name_end]
        if name != _SAME_FILE:
            file = name.decode(errors="replace")
        yield SourceLine(address - start, file, line, column)
        entry_at = name_end + 1


class Lines:
    """Keeps the debug record of the code object that a reader has just yielded."""

    def __init__(self, reader: Reader, blob: Blob) -> None:
        self._record = reader.debug_info
        self._blob = blob

    def entries(self) -> list[SourceLine]:
        """Returns the source lines by offset.

        Some versions of V8 write garbage for a file's name, and then there are none.
        """
        if len(self._record) < _HEAD.size:
            return []
        address, count = _HEAD.unpack_from(self._record)
        if address != self._blob.address:
            return []
        if tier_of(self._blob.name) not in ("Ion", "Baseline"):
            address += _V8_SHIFT
        entries = list(_parse_entries(self._record, count, address))
        for entry in entries:
            if not 0 <= entry.offset <= len(self._blob.code) or not entry.file.isprintable():
                return []
        return sorted(entry for entry in entries if entry.line > 0)


def line_at(entries: list[SourceLine], offset: int) -> SourceLine | None:
    """Returns the entry that covers an offset in the code."""
    index = bisect_right(entries, offset, key=lambda entry: entry.offset)
    return entries[index - 1] if index else None
