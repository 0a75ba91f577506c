"""Reads what needs no offsets in SpiderMonkey's heap: what points at an address, and strings."""

import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from jitasm.decode.jitdump import Blob
from jitasm.live.memory import Memory, mappings

#: The size of a chunk of the heap, and its alignment.
_CHUNK = 1 << 20
#: A chunk of long-lived cells begins with no store buffer and with the address of its runtime.
_SIGNATURE_BYTES = 16
#: A string's flags and length. Its characters follow, or a pointer to them.
_STRING = struct.Struct("<II")
_MAX_CHARACTERS = 200
_MAX_FILE_BYTES = 600


def cell_of(memory: Memory, blob: Blob) -> int:
    """Returns the address of the cell that owns some code, or 0."""
    return memory.follow(blob.address, -8)


def _chunk_of(address: int) -> int:
    return address - address % _CHUNK


def _chunks(memory: Memory, cells: Collection[int]) -> Iterator[int]:
    """Yields the chunks that begin as the chunk of one of these cells does.

    That leaves out the nursery and all that malloc holds. Each Worker has a runtime of its own,
    and so another beginning.
    """
    known_chunks = {_chunk_of(cell) for cell in cells}
    signatures = {memory.read(chunk, _SIGNATURE_BYTES) for chunk in known_chunks}
    for start, end, permissions, file, _ in mappings(memory.pid):
        if not permissions.startswith("rw-") or file:
            continue
        first_whole = _chunk_of(start + _CHUNK - 1)
        for chunk in range(first_whole, _chunk_of(end), _CHUNK):
            if memory.read(chunk, _SIGNATURE_BYTES) in signatures:
                yield chunk


def holders(memory: Memory, blobs: Collection[Blob]) -> list[tuple[int, int]]:
    """Returns the place and the value of each word in the heap that points to one of the blobs."""
    cells = {cell_of(memory, blob) for blob in blobs} - {0}
    if not cells:
        return []
    wanted = np.array(sorted(blob.address for blob in blobs), np.uint64)
    pointers: list[tuple[int, int]] = []
    for chunk in _chunks(memory, cells):
        words = np.frombuffer(memory.read(chunk, _CHUNK), "<u8")
        in_range = np.flatnonzero((words >= wanted[0]) & (words <= wanted[-1]))
        nearest = wanted[wanted.searchsorted(words[in_range])]
        indexes = in_range[nearest == words[in_range]]
        places = chunk + words.itemsize * indexes
        pointers += zip(places.tolist(), words[indexes].tolist(), strict=True)
    return pointers


class Form(NamedTuple):
    """How a string keeps its characters."""

    inline: bool
    narrow: bool


def flags_of(memory: Memory, string: int) -> int:
    return memory.number(string, 4)


def text_of(memory: Memory, string: int, form: Form) -> str | None:
    """Reads a string as if it had that form. A long one is cut, and an unmapped one is None."""
    head = memory.read(string, _STRING.size)
    if len(head) < _STRING.size:
        return None
    _, length = _STRING.unpack(head)
    encoding, character_bytes = ("latin-1", 1) if form.narrow else ("utf-16-le", 2)
    size = min(length, _MAX_CHARACTERS) * character_bytes
    characters = string + _STRING.size
    if not form.inline:
        characters = memory.number(characters)
    data = memory.read(characters, size)
    if len(data) < size:
        return None
    return data.decode(encoding, "replace")


def c_string(memory: Memory, address: int) -> str:
    """Reads a file's name. A long one, such as a data: URL, is cut."""
    text, _, _ = memory.read(address, _MAX_FILE_BYTES).partition(b"\0")
    return text.decode(errors="replace")
