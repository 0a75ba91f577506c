"""Cuts the executable memory that belongs to no code object into wasm functions and stubs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitasm.decode.jitdump import ARM64, Blob
from jitasm.decode.record_names import wasm_record_name
from jitasm.live import wasm_ranges
from jitasm.live.memory import Memory

#: Less than the stubs that the first module brings with it, and more than old builds keep there for atomics.
_LEAST_BYTES = 4096
#: Code is in place a moment before its table is, so a search that leaves some over is repeated.
_SEARCHES = 2
#: Of a block, this much has to be code that nothing else accounts for. The rest may be constants that are zero.
_FILLED = 0.9
_UNIT = 16
_STUB = "Trampoline: wasm stub"
_X86_RETURNS, _ARM64_RETURN = (b"\xc3", b"\xc2"), bytes.fromhex("c0035fd6")


class _Block(NamedTuple):
    address: int
    code: bytes
    ranges: NDArray[np.void]

    def blobs(self, timestamp: int) -> Iterator[Blob]:
        for begin, _, end, index, kind in self.ranges.tolist():
            if begin < end:
                name = wasm_record_name(index) if kind == wasm_ranges.FUNCTION else _STUB
                yield Blob(name, self.address + begin, self.code[begin:end], timestamp)

    def units(self) -> NDArray[np.int64]:
        return np.arange(self.address // _UNIT, -((self.address + len(self.code)) // -_UNIT))

    def fits(self, architecture: str) -> bool:
        """Whether there is a return instruction wherever the table says so, as it does for every function."""
        returns = (
            ret
            for ret, kind in self.ranges[["ret", "kind"]].tolist()
            if ret or kind == wasm_ranges.FUNCTION
        )
        if (
            architecture == ARM64
        ):  # There it points a little earlier, to where the frame is taken down.
            return all(_ARM64_RETURN in self.code[ret : ret + 16] for ret in returns)
        return all(self.code.startswith(_X86_RETURNS, ret) for ret in returns)


class Finder:
    """Of one process. A search reads its whole heap, so there is one only when there is new code to account for."""

    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._left_over: NDArray[np.int64] = np.empty(0, np.int64)
        self._searches = 0

    def update(self, memory: Memory, architecture: str, unowned: NDArray[np.int64]) -> None:
        """`unowned` has the addresses, in 16-byte units, that hold code of no object. The process stands still."""
        self._blocks = [
            block
            for block in self._blocks
            if memory.read(block.address, len(block.code)) == block.code
        ]
        unknown = np.setdiff1d(unowned, self.units(), assume_unique=True)
        if not np.isin(unknown, self._left_over, assume_unique=True).all():
            self._searches = 0
        if len(unknown) and len(unowned) * _UNIT > _LEAST_BYTES and self._searches < _SEARCHES:
            self._search(memory, architecture, unknown)
            self._searches += 1
        self._left_over = unknown

    def _search(self, memory: Memory, architecture: str, unknown: NDArray[np.int64]) -> None:
        found = list(wasm_ranges.tables(memory, (unknown * _UNIT).astype(np.uint64)))
        with_functions = [
            table for table in found if (table.ranges["kind"] == wasm_ranges.FUNCTION).any()
        ]
        owned = [(table, base) for table in found for base in table.near[:1]]
        # A short table could fit another's code by chance, so the longest choose first.
        apart = [
            (table, base)
            for table in sorted(with_functions, key=lambda t: -len(t.ranges))
            for base in table.pages
        ]
        for table, base in owned + apart:
            size = int(table.ranges["end"][-1])
            first, last = unknown.searchsorted([base // _UNIT, (base + size - 1) // _UNIT + 1])
            if size and (last - first) * _UNIT >= _FILLED * size:
                block = _Block(base, memory.read(base, size), table.ranges)
                if len(block.code) == size and block.fits(architecture):
                    self._blocks.append(block)
                    unknown = np.delete(unknown, slice(first, last))

    def units(self) -> NDArray[np.int64]:
        """Those that the known code takes."""
        return np.sort(
            np.concatenate([np.empty(0, np.int64), *(block.units() for block in self._blocks)])
        )

    def blobs(self, timestamp: int) -> list[Blob]:
        return [blob for block in self._blocks for blob in block.blobs(timestamp)]
