"""The tables by which SpiderMonkey itself knows its wasm code: for each block, a vector of code ranges.

Nothing says where they are, so the heap is searched for them. A table counts only where the code bears it out.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitasm.live.memory import Memory, mappings

__all__: list[str] = []

#: The same in SpiderMonkey 93, 102, 140 and 157. Offsets count from the block, and `ret` is 0 where there is none.
RANGE = np.dtype(
    {
        "names": ["begin", "ret", "end", "index", "kind"],
        "formats": ["<u4", "<u4", "<u4", "<u4", "u1"],
        "offsets": [0, 4, 8, 12, 24],
        "itemsize": 28,
    }
)
FUNCTION = 0

_KINDS = 16
_MAX_RANGES = 1 << 21
#: An owner keeps the address of its block at most this far before its vector.
_OWNER_BYTES = 512
_PAGE = 4096
_CHUNK = 4 << 20
#: Valgrind gives a program a heap that can be executed.
_HEAP = ("rw-p", "rwxp")
#: A module's linear memory lies before a reservation of at least this size, and holds nothing of the engine's.
_GUARD = 2 << 30

Words = NDArray[np.uint64]


class Table(NamedTuple):
    ranges: NDArray[np.void]
    #: The addresses of code that its owner holds, the nearest first.
    near: list[int]
    #: Where any block could begin that has pages of its own. Before Firefox 129 a module's is held elsewhere.
    pages: list[int]


def _chunks(memory: Memory) -> Iterator[tuple[int, Words]]:
    """They overlap by a few words, so that nothing is cut in two."""
    found = mappings(memory.pid)
    guards = {
        each.start
        for each in found
        if each.permissions.startswith("---") and each.end - each.start >= _GUARD
    }
    for start, end, permissions, file, _ in found:
        if permissions in _HEAP and not file and not (end in guards and end - start > 32 * _CHUNK):
            for at in range(start, end, _CHUNK):
                yield at, np.frombuffer(memory.read(at, min(_CHUNK + 32, end - at)), "<u8")


def _among(values: Words, ordered: Words) -> NDArray[np.bool_]:
    """As numpy's isin, which would spend most of a search on sorting what is in order."""
    return np.asarray(ordered.searchsorted(values, "right") > ordered.searchsorted(values))


def _vectors(at: int, words: Words) -> Words:
    """Rows of place, elements and length, wherever three words could be a pointer, a length and a capacity."""
    found = np.flatnonzero(words[1:-1] - np.uint64(1) < _MAX_RANGES)
    found = found[
        (words[found + 1] <= words[found + 2])
        & (words[found + 2] <= _MAX_RANGES)
        & (words[found] > _PAGE)
    ]
    return np.column_stack([(at + 8 * found).astype(np.uint64), words[found], words[found + 1]])


def _first_ranges(at: int, words: Words, longest: int) -> Words:
    """Where a table could start: with a range that begins at 0, or after a little padding."""
    halves = words.view("<u4").reshape(-1, 2)
    found = np.flatnonzero((halves[:-3, 0] | 0x30 == 0x30) & (halves[:-3, 1] < halves[1:-2, 0]))
    found = found[(halves[found + 1, 0] <= longest) & (halves[found + 3, 0] & 0xFF < _KINDS)]
    return np.asarray(at + 8 * found[found < _CHUNK // 8], np.uint64)


def _pointers(at: int, words: Words, targets: Words) -> Words:
    """Rows of place and value."""
    found = np.flatnonzero((words >= targets[0]) & (words <= targets[-1]))
    found = found[_among(words[found], targets)]
    return np.column_stack([(at + 8 * found).astype(np.uint64), words[found]])


def _tiling(memory: Memory, address: int, length: int) -> NDArray[np.void] | None:
    """The ranges there, if each follows the one before it. Constants and padding may lie between them."""
    data = memory.read(address, length * RANGE.itemsize)
    if len(data) < length * RANGE.itemsize:
        return None
    ranges = np.frombuffer(data, RANGE)
    begin, ret, end = (ranges[name].astype(np.int64) for name in ("begin", "ret", "end"))
    sound = (
        (begin <= end) & ((ret == 0) | ((begin < ret) & (ret < end))) & (ranges["kind"] < _KINDS)
    )
    return ranges if sound.all() and (begin[1:] >= end[:-1]).all() else None


def tables(memory: Memory, code: Words) -> Iterator[Table]:
    """`code` has, in order, the aligned addresses of the code that is looked for."""
    longest = int(code[-1] - code[0]) + _PAGE
    parts = [
        (_vectors(at, words), _first_ranges(at, words, longest), _pointers(at, words, code))
        for at, words in _chunks(memory)
    ]
    vectors, starts, pointers = map(np.concatenate, zip(*parts, strict=True))
    places, values = pointers.T
    pages = np.unique(values[values % _PAGE == 0]).tolist()
    for place, address, length in vectors[_among(vectors[:, 1], starts)].tolist():
        if (ranges := _tiling(memory, address, length)) is not None:
            yield Table(
                ranges,
                values[(places < place) & (places >= place - _OWNER_BYTES)][::-1].tolist(),
                pages,
            )
