"""Cuts the executable memory that belongs to no code object into wasm functions and stubs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitasm.decode.jitdump import ARM64, Blob
from jitasm.decode.record_names import wasm_record_name
from jitasm.live import wasm_ranges
from jitasm.live.memory import Memory
from jitasm.live.wasm_ranges import RangeTable

#: Executable memory is accounted for in units of so many bytes.
UNIT = 16
#: Addresses divided by UNIT, in order and without repeats.
Units = NDArray[np.int64]

#: Less than the stubs that the first module brings, and more than old builds keep for atomics.
_LEAST_BYTES = 4096
#: Code is in place a moment before its table is, so a search that leaves some over is repeated.
_SEARCHES = 2
#: This share of a segment has to be code that nothing else accounts for. The rest may be constants
#: that are zero.
_FILLED = 0.9
_STUB = "Trampoline: wasm stub"
_X86_RETURNS = (b"\xc3", b"\xc2")
_ARM64_RETURN = bytes.fromhex("c0035fd6")
#: On ARM64, a table points a little before the return, to where the frame is taken down.
_ARM64_EPILOGUE_BYTES = 16


def no_units() -> Units:
    return np.empty(0, np.int64)


def _unit_span(address: int, size: int) -> tuple[int, int]:
    """Returns the first unit that some bytes touch, and the one after the last."""
    last_byte = address + size - 1
    return address // UNIT, last_byte // UNIT + 1


class _Segment(NamedTuple):
    """The wasm code that one table of ranges describes."""

    address: int
    code: bytes
    ranges: NDArray[np.void]

    def blobs(self, timestamp: int) -> Iterator[Blob]:
        for begin, _, end, index, kind in self.ranges.tolist():
            if begin < end:
                name = wasm_record_name(index) if kind == wasm_ranges.FUNCTION else _STUB
                yield Blob(name, self.address + begin, self.code[begin:end], timestamp)

    def units(self) -> Units:
        first, end = _unit_span(self.address, len(self.code))
        return np.arange(first, end)

    def is_in(self, memory: Memory) -> bool:
        return memory.read(self.address, len(self.code)) == self.code

    def _returns_at(self, offset: int, architecture: str) -> bool:
        if architecture == ARM64:
            return _ARM64_RETURN in self.code[offset : offset + _ARM64_EPILOGUE_BYTES]
        return self.code.startswith(_X86_RETURNS, offset)

    def fits(self, architecture: str) -> bool:
        """Tells whether a return stands wherever the table says so, as in every function."""
        for offset, kind in self.ranges[["ret", "kind"]].tolist():
            should_return = offset != 0 or kind == wasm_ranges.FUNCTION
            if should_return and not self._returns_at(offset, architecture):
                return False
        return True


def _placements(tables: list[RangeTable]) -> Iterator[tuple[RangeTable, int]]:
    """Yields each table with each address at which its code may begin, the likeliest first."""
    for table in tables:
        if table.near:
            yield table, table.near[0]
    # A short table could fit another's code by chance, so the longest choose first.
    for table in sorted(tables, key=lambda table: -len(table.ranges)):
        if (table.ranges["kind"] == wasm_ranges.FUNCTION).any():
            for page in table.pages:
                yield table, page


class Finder:
    """Finds the wasm code of one process.

    A search reads the whole heap, so there is one only when there is new code to account for.
    """

    def __init__(self) -> None:
        self._segments: list[_Segment] = []
        self._left_over = no_units()
        self._searches = 0

    def update(self, memory: Memory, architecture: str, unowned: Units) -> None:
        """Accounts for the `unowned` units, which hold code of no object.

        The process has to stand still.
        """
        self._segments = [segment for segment in self._segments if segment.is_in(memory)]
        unknown = np.setdiff1d(unowned, self.units(), assume_unique=True)
        if not np.isin(unknown, self._left_over, assume_unique=True).all():
            self._searches = 0
        may_be_wasm = len(unknown) > 0 and len(unowned) * UNIT > _LEAST_BYTES
        if may_be_wasm and self._searches < _SEARCHES:
            self._search(memory, architecture, unknown)
            self._searches += 1
        self._left_over = unknown

    def _search(self, memory: Memory, architecture: str, unknown: Units) -> None:
        addresses = (unknown * UNIT).astype(np.uint64)
        for table, base in _placements(list(wasm_ranges.tables(memory, addresses))):
            size = int(table.ranges["end"][-1])
            first, end = unknown.searchsorted(_unit_span(base, size))
            if not size or (end - first) * UNIT < _FILLED * size:
                continue
            segment = _Segment(base, memory.read(base, size), table.ranges)
            if len(segment.code) == size and segment.fits(architecture):
                self._segments.append(segment)
                unknown = np.delete(unknown, slice(first, end))

    def units(self) -> Units:
        """Returns the units that the known code takes."""
        parts = [segment.units() for segment in self._segments]
        return np.sort(np.concatenate([no_units(), *parts]))

    def blobs(self, timestamp: int) -> list[Blob]:
        return [blob for segment in self._segments for blob in segment.blobs(timestamp)]
