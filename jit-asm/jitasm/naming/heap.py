"""The two things in SpiderMonkey's heap that are read without offsets: who points at an address, and strings."""

import struct
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from jitasm.decode.jitdump import Blob
from jitasm.live.memory import Memory, mappings

__all__: list[str] = []

_CHUNK = 1 << 20
#: A chunk of long-lived cells begins with no store buffer and with the address of its runtime.
_CHUNK_SIGNATURE = 16
_STRING = struct.Struct("<II")
_MAX_CHARACTERS = 200
_MAX_FILE_BYTES = 600


def cell_of(memory: Memory, blob: Blob) -> int:
    return memory.follow(blob.address, -8)


def _chunks(memory: Memory, cells: Collection[int]) -> Iterator[int]:
    """Those that begin as one of these cells' does. That leaves out the nursery and all that malloc holds.

    Each Worker has a runtime of its own, and so another beginning.
    """
    signatures = {
        memory.read(chunk, _CHUNK_SIGNATURE) for chunk in {cell & -_CHUNK for cell in cells}
    }
    for start, end, permissions, file, _ in mappings(memory.pid):
        if permissions.startswith("rw-") and not file:
            aligned = range(-(-start & -_CHUNK), end - _CHUNK + 1, _CHUNK)
            yield from (
                chunk for chunk in aligned if memory.read(chunk, _CHUNK_SIGNATURE) in signatures
            )


def holders(memory: Memory, blobs: Collection[Blob]) -> list[tuple[int, int]]:
    """The place and the value of each word in the heap that holds the address of one of these."""
    if not (cells := {cell_of(memory, blob) for blob in blobs} - {0}):
        return []
    wanted = np.array(sorted(blob.address for blob in blobs), np.uint64)
    found: list[tuple[int, int]] = []
    for chunk in _chunks(memory, cells):
        words = np.frombuffer(memory.read(chunk, _CHUNK), "<u8")
        near = np.flatnonzero((words >= wanted[0]) & (words <= wanted[-1]))
        near = near[wanted[wanted.searchsorted(words[near])] == words[near]]
        found += zip((chunk + 8 * near).tolist(), words[near].tolist(), strict=True)
    return found


class Form(NamedTuple):
    """How a string keeps its characters."""

    inline: bool
    narrow: bool


def flags_of(memory: Memory, string: int) -> int:
    return memory.number(string, 4)


def text_of(memory: Memory, string: int, form: Form) -> str | None:
    if len(head := memory.read(string, _STRING.size)) < _STRING.size:
        return None
    size = min(_STRING.unpack(head)[1], _MAX_CHARACTERS) * (1 if form.narrow else 2)
    data = memory.read(string + 8 if form.inline else memory.number(string + 8), size)
    return (
        data.decode("latin-1" if form.narrow else "utf-16-le", "replace")
        if len(data) == size
        else None
    )


def c_string(memory: Memory, address: int) -> str:
    """A longer one, such as a data: URL, is cut."""
    return memory.read(address, _MAX_FILE_BYTES).partition(b"\0")[0].decode(errors="replace")
