"""Executed code as a stream of numbered basic blocks, and how driver/counter/stream.h writes it."""

import struct
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from iced_x86 import Decoder
from numpy.typing import NDArray

from jitasm.classify.sites import decode
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.decode.ops import Code
from jitasm.decode.x86 import LONGEST_INSTRUCTION

Numbers = NDArray[np.int64]

#: In instructions. The tool's buffers hold no more.
MAX_BURST = 1 << 21
#: A burst begins with this. The definitions of new blocks, the path and the accesses follow.
_HEAD = struct.Struct("<9Q")
#: A block's address, bytes and instructions, and whether it is generated. The lengths of the
#: instructions and the code follow.
_DEFINITION = struct.Struct("<QHB?")


class Block(NamedTuple):
    """A basic block: straight code, with at most one branch, at its end."""

    address: int
    #: The length of each instruction.
    lengths: bytes
    code: bytes
    #: Whether it is known to lie in no file, and so to be a JIT's.
    generated: bool

    def offsets(self) -> list[int]:
        return list(accumulate(self.lengths[:-1], initial=0))


def spread(starts: Numbers, counts: Numbers) -> Numbers:
    """Returns the ranges that begin at `starts` and have those lengths, end to end."""
    places = counts.cumsum() - counts
    shifts: Numbers = np.repeat(starts - places, counts)
    return shifts + np.arange(len(shifts), dtype=np.int64)


class Blocks:
    """The basic blocks of one process, by number. Their instructions are numbered in that order."""

    def __init__(self, architecture: str = X86_64) -> None:
        self.architecture = architecture
        self.all: list[Block] = []
        #: How many instructions each block has, and the number of its first.
        self.sizes: Numbers = np.empty(0, np.int64)
        self.firsts: Numbers = np.empty(0, np.int64)

    def extend(self, blocks: Sequence[Block]) -> None:
        if blocks:
            self.all += blocks
            self.sizes = np.append(self.sizes, [len(block.lengths) for block in blocks])
            self.firsts = self.sizes.cumsum() - self.sizes

    def decode(self, number: int) -> Code:
        return decode(Blob("", 0, self.all[number].code), self.architecture)

    def stepped(self, addresses: Sequence[int], read: Callable[[int, int], bytes]) -> Numbers:
        """Adds each stepped instruction as a block, and returns the path through them.

        `read` gives so many bytes at an address.
        """
        distinct, path = np.unique(np.array(addresses, np.uint64), return_inverse=True)
        first_number = len(self.all)
        blocks = []
        for address in distinct.tolist():
            code = read(address, LONGEST_INSTRUCTION)
            length = Decoder(64, code).decode().len
            blocks.append(Block(address, bytes([length]), code[:length], generated=False))
        self.extend(blocks)
        return first_number + path

    def instructions(self, path: Numbers) -> Numbers:
        """Returns the numbers of the instructions on a path."""
        return spread(self.firsts[path], self.sizes[path])


class Burst(NamedTuple):
    #: The blocks in the order in which they ran.
    path: Numbers
    #: For each instruction, the first address that it read and the first that it wrote, or 0.
    #: Empty unless the tool was asked for them.
    accesses: NDArray[np.uint64]
    #: The instructions since the mark, recorded or not.
    executed: int
    #: The addresses between which generated code has run. Valgrind's own code lies outside.
    generated: range
    last: bool
    #: Where the burst's random sample ends, in instructions from its start. It may lie beyond it.
    sample_end: int = 0
    #: The instruction that `accesses` begins with, where only those of the sample were asked for.
    first_noted: int = 0


def mark(
    limit: int, burst: int = MAX_BURST, gap: int = 0, *, sample: int = 0, only_sample: bool = False
) -> str:
    """Tells the tool to record `burst` instructions and pass over `gap`, until it has `limit`.

    Each burst gets a `sample` of so many instructions, and may have the accesses of only those.
    """
    burst = min(max(burst, 1), MAX_BURST)
    return f"{limit} {burst} {gap} {sample} {int(only_sample)}"


def _parse_definitions(data: bytes) -> list[Block]:
    blocks = []
    start = 0
    while start < len(data):
        address, size, count, generated = _DEFINITION.unpack_from(data, start)
        lengths_at = start + _DEFINITION.size
        code_at = lengths_at + count
        start = code_at + size
        blocks.append(Block(address, data[lengths_at:code_at], data[code_at:start], generated))
    return blocks


def read_burst(read: Callable[[int], bytes], blocks: Blocks) -> Burst:
    """Reads the next burst, and adds its new blocks. `read` gives exactly so many bytes."""
    head = _HEAD.unpack(read(_HEAD.size))
    definition_bytes, path_length, access_count, executed, lowest, highest, last, *sample = head
    blocks.extend(_parse_definitions(read(definition_bytes)))
    path = np.frombuffer(read(4 * path_length), "<u4").astype(np.int64)
    accesses = np.frombuffer(read(16 * access_count), "<u8").reshape(-1, 2)
    return Burst(path, accesses, executed, range(lowest, highest + 1), bool(last), *sample)
