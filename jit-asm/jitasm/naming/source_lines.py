"""The source line behind each instruction, from a jitdump's debug records."""

import struct
from bisect import bisect_right
from typing import NamedTuple

from jitasm.decode.jitdump import Blob, Reader
from jitasm.decode.tiers import tier_of

_HEAD, _ENTRY = struct.Struct("<QQ"), struct.Struct("<Qii")
_SAME_FILE = b"\xff"
#: V8 adds the size of an ELF header to each address, because perf puts the code behind one.
_V8_SHIFT = 0x40


class SourceLine(NamedTuple):
    #: The code from this offset on, up to the next entry, comes from here.
    offset: int
    file: str
    line: int
    column: int


class Lines:
    """These belong to the code object that a reader has just given."""

    def __init__(self, reader: Reader, blob: Blob) -> None:
        self._record, self._blob = reader._debug_info, blob

    def entries(self) -> list[SourceLine]:
        """Returns them by offset. Some versions of V8 write garbage for a file's name, and then there are none."""
        record, blob, found = self._record, self._blob, list[SourceLine]()
        if len(record) < _HEAD.size or _HEAD.unpack_from(record)[0] != blob.address:
            return []
        start = blob.address + (0 if tier_of(blob.name) in ("Ion", "Baseline") else _V8_SHIFT)
        at, file = _HEAD.size, ""
        while (end := record.find(b"\0", at + _ENTRY.size)) >= 0 and len(found) < _HEAD.unpack_from(
            record
        )[1]:
            address, line, column = _ENTRY.unpack_from(record, at)
            if (name := record[at + _ENTRY.size : end]) != _SAME_FILE:
                file = name.decode(errors="replace")
            found.append(SourceLine(address - start, file, line, column))
            at = end + 1
        is_sound = all(
            0 <= each.offset <= len(blob.code) and each.file.isprintable() for each in found
        )
        return sorted(each for each in found if each.line > 0) if is_sound else []


def line_at(entries: list[SourceLine], offset: int) -> SourceLine | None:
    index = bisect_right(entries, offset, key=lambda each: each.offset)
    return entries[index - 1] if index else None
