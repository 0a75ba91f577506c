"""Finds the tables by which SpiderMonkey knows its wasm code: a vector of ranges for each segment.

Nothing says where they are, so the heap is searched for them. A table counts only where the code
bears it out.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitasm.live.memory import Memory, mappings

#: The same in SpiderMonkey 93, 102, 140 and 157. Offsets count from the start of the segment, and
#: `ret` is 0 where there is no return.
RANGE = np.dtype(
    {
        "names": ["begin", "ret", "end", "index", "kind"],
        "formats": ["<u4", "<u4", "<u4", "<u4", "u1"],
        "offsets": [0, 4, 8, 12, 24],
        "itemsize": 28,
    }
)
#: The kind of a function's range.
FUNCTION = 0

_KINDS = 16
_MAX_RANGES = 1 << 21
#: The first range begins at 0, or after 16, 32 or 48 bytes of padding.
_PADDING_BITS = 0x30
#: An owner keeps the address of its segment at most this far before its vector.
_OWNER_BYTES = 512
_PAGE = 4096
_WORD = 8
_CHUNK = 4 << 20
#: Chunks overlap by so many bytes, so that nothing is cut in two.
_OVERLAP = 32
#: Valgrind gives a program a heap that can be executed.
_HEAP = ("rw-p", "rwxp")
#: A module's linear memory lies before a reservation of at least this size. It holds nothing of
#: the engine's, so a large one is not searched.
_RESERVATION_BYTES = 2 << 30
_LARGE_MEMORY_BYTES = 128 << 20

Words = NDArray[np.uint64]


class RangeTable(NamedTuple):
    ranges: NDArray[np.void]
    #: The addresses of code that its owner holds, the nearest first.
    near: list[int]
    #: Where any segment could begin that has pages of its own. Before Firefox 129, the address of
    #: a module's code is held elsewhere.
    pages: list[int]


def _chunks(memory: Memory) -> Iterator[tuple[int, Words]]:
    """Yields the address and the words of each piece of the heap."""
    mapped = mappings(memory.pid)
    reservations = {
        start
        for start, end, permissions, _, _ in mapped
        if permissions.startswith("---") and end - start >= _RESERVATION_BYTES
    }
    for start, end, permissions, file, _ in mapped:
        is_linear_memory = end in reservations and end - start > _LARGE_MEMORY_BYTES
        if permissions not in _HEAP or file or is_linear_memory:
            continue
        for address in range(start, end, _CHUNK):
            size = min(_CHUNK + _OVERLAP, end - address)
            yield address, np.frombuffer(memory.read(address, size), "<u8")


def _among(values: Words, ordered: Words) -> NDArray[np.bool_]:
    """Works as numpy's isin, which would spend most of a search on sorting what is in order."""
    return np.asarray(ordered.searchsorted(values, "right") > ordered.searchsorted(values))


def _places(address: int, indexes: NDArray[np.intp]) -> Words:
    """Returns the addresses of some words in the chunk at `address`."""
    return (address + _WORD * indexes).astype(np.uint64)


def _vectors(address: int, words: Words) -> Words:
    """Finds each three words that could be a vector: a pointer, a length and a capacity.

    Returns rows of place, pointer and length.
    """
    # A length of 0 wraps round, so one comparison tests both of its bounds.
    indexes = np.flatnonzero(words[1:-1] - np.uint64(1) < _MAX_RANGES)
    pointers = words[indexes]
    lengths = words[indexes + 1]
    capacities = words[indexes + 2]
    fits = (lengths <= capacities) & (capacities <= _MAX_RANGES) & (pointers > _PAGE)
    return np.column_stack([_places(address, indexes[fits]), pointers[fits], lengths[fits]])


def _first_ranges(address: int, words: Words, longest: int) -> Words:
    """Returns the addresses at which a table's first range could stand."""
    halves = words.view("<u4").reshape(-1, 2)
    # These are the fields of a RANGE that starts at each word.
    begin = halves[:-3, 0]
    ret = halves[:-3, 1]
    end = halves[1:-2, 0]
    kind = halves[3:, 0]
    indexes = np.flatnonzero(((begin | _PADDING_BITS) == _PADDING_BITS) & (ret < end))
    fits = (end[indexes] <= longest) & ((kind[indexes] & 0xFF) < _KINDS)
    is_before_overlap = indexes < _CHUNK // _WORD
    return _places(address, indexes[fits & is_before_overlap])


def _pointers(address: int, words: Words, targets: Words) -> Words:
    """Returns rows of place and value, for each word that is one of the sorted `targets`."""
    indexes = np.flatnonzero((words >= targets[0]) & (words <= targets[-1]))
    indexes = indexes[_among(words[indexes], targets)]
    return np.column_stack([_places(address, indexes), words[indexes]])


def _read_ranges(memory: Memory, address: int, length: int) -> NDArray[np.void] | None:
    """Returns the ranges at an address, if each is sound and follows the one before it.

    Constants and padding may lie between them.
    """
    data = memory.read(address, length * RANGE.itemsize)
    if len(data) < length * RANGE.itemsize:
        return None
    ranges = np.frombuffer(data, RANGE)
    begin = ranges["begin"]
    ret = ranges["ret"]
    end = ranges["end"]
    returns_inside = (ret == 0) | ((begin < ret) & (ret < end))
    is_sound = (begin <= end) & returns_inside & (ranges["kind"] < _KINDS)
    follows = begin[1:] >= end[:-1]
    return ranges if is_sound.all() and follows.all() else None


def tables(memory: Memory, code: Words) -> Iterator[RangeTable]:
    """Yields the tables that could describe the code at those sorted, aligned addresses."""
    longest = int(code[-1] - code[0]) + _PAGE
    vector_parts = []
    start_parts = []
    pointer_parts = []
    for address, words in _chunks(memory):
        vector_parts.append(_vectors(address, words))
        start_parts.append(_first_ranges(address, words, longest))
        pointer_parts.append(_pointers(address, words, code))
    vectors = np.concatenate(vector_parts)
    vectors = vectors[_among(vectors[:, 1], np.concatenate(start_parts))]
    places, targets = np.concatenate(pointer_parts).T
    pages = np.unique(targets[targets % _PAGE == 0]).tolist()
    for place, address, length in vectors.tolist():
        ranges = _read_ranges(memory, address, length)
        if ranges is not None:
            is_in_owner = (places < place) & (places >= place - _OWNER_BYTES)
            nearest_first = targets[is_in_owner][::-1].tolist()
            yield RangeTable(ranges, nearest_first, pages)
