"""Executed code as a stream of numbered blocks, and the form in which jitcost's Valgrind tool writes that."""

import struct
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from iced_x86 import Decoder
from numpy.typing import NDArray

Numbers = NDArray[np.int64]

#: In instructions. The tool's buffers hold no more.
MAX_BURST = 1 << 21
_LONGEST_INSTRUCTION = 15
_HEAD = struct.Struct("<7Q")
_DEFINITION = struct.Struct("<QHB?")


class Block(NamedTuple):
    """Straight code, with a branch at its end at most."""

    address: int
    #: Of each instruction.
    lengths: bytes
    code: bytes
    #: Whether it is known to lie in no file, and so to be a JIT's.
    generated: bool

    def offsets(self) -> list[int]:
        return [*accumulate(self.lengths[:-1], initial=0)]


def spread(starts: Numbers, counts: Numbers) -> Numbers:
    """The ranges that begin at `starts` and have those lengths, end to end."""
    found: Numbers = np.repeat(starts - (counts.cumsum() - counts), counts)
    return found + np.arange(len(found), dtype=np.int64)


class Blocks:
    """Those of one process, by number. Their instructions are numbered too, in the same order."""

    def __init__(self) -> None:
        self.all: list[Block] = []
        #: How many instructions each has, and the number of its first.
        self.sizes: Numbers = np.empty(0, np.int64)
        self.firsts: Numbers = np.empty(0, np.int64)

    def extend(self, blocks: Sequence[Block]) -> None:
        if blocks:
            self.all += blocks
            self.sizes = np.append(self.sizes, [len(block.lengths) for block in blocks])
            self.firsts = self.sizes.cumsum() - self.sizes

    def stepped(self, addresses: Sequence[int], read: Callable[[int, int], bytes]) -> Numbers:
        """The path through these instructions, each as a new block. `read` gives the bytes at an address."""
        distinct, path = np.unique(np.array(addresses, np.uint64), return_inverse=True)
        known, new = len(self.all), []
        for address in distinct.tolist():
            length = Decoder(64, code := read(address, _LONGEST_INSTRUCTION)).decode().len
            new.append(Block(address, bytes([length]), code[:length], generated=False))
        self.extend(new)
        return known + path

    def instructions(self, path: Numbers) -> Numbers:
        return spread(self.firsts[path], self.sizes[path])


class Burst(NamedTuple):
    #: The blocks in the order in which they ran.
    path: Numbers
    #: For each instruction, the first address that it read and the first that it wrote, or 0. Empty unless asked for.
    accesses: NDArray[np.uint64]
    #: The instructions since the mark, recorded or not.
    executed: int
    #: The addresses between which generated code has run. Valgrind's own executable memory lies outside.
    generated: range
    last: bool


def mark(limit: int, burst: int = MAX_BURST, gap: int = 0) -> str:
    """Has the tool record `burst` instructions, pass over `gap`, and so on until it has recorded `limit`."""
    return f"{limit} {min(max(burst, 1), MAX_BURST)} {gap}"


def read_burst(read: Callable[[int], bytes], blocks: Blocks) -> Burst:
    """`read` gives exactly that many bytes. The blocks that are new are added."""
    definition_bytes, length, accesses, executed, lowest, highest, last = _HEAD.unpack(
        read(_HEAD.size)
    )
    data, at, new = read(definition_bytes), 0, []
    while at < len(data):
        address, size, count, generated = _DEFINITION.unpack_from(data, at)
        code = at + _DEFINITION.size + count
        new.append(Block(address, data[code - count : code], data[code : code + size], generated))
        at = code + size
    blocks.extend(new)
    path = np.frombuffer(read(4 * length), "<u4").astype(np.int64)
    touched = np.frombuffer(read(16 * accesses), "<u8").reshape(-1, 2)
    return Burst(path, touched, executed, range(lowest, highest + 1), bool(last))
