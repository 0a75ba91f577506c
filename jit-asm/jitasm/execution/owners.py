"""Finds the code object that each executed basic block belonged to when it ran."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jitasm.capture import executions
from jitasm.capture.executions import NO_OWNER
from jitasm.decode.jitdump import Blob
from jitasm.execution.stream import Block, Blocks, Numbers

_PIECE = "Other: executed code that lay in no code object"


class ObjectOffset(NamedTuple):
    """A byte in a code object."""

    #: The number of the object in `Owners.blobs`.
    owner: int
    offset: int


def _joined(piece: Blob, block: Block) -> Blob | None:
    """Returns the piece with the block at its end, if the two touch and their bytes agree."""
    offset = block.address - piece.address
    if offset > len(piece.code):
        return None
    overlap = piece.code[offset : offset + len(block.code)]
    if not block.code.startswith(overlap):
        return None
    return piece._replace(code=piece.code + block.code[len(overlap) :])


class Owners:
    def __init__(self, blocks: Blocks, times: Sequence[int], blobs: Sequence[Blob]) -> None:
        """Takes, for each block, the time of the first snapshot after it first ran."""
        self._blocks = blocks
        #: The given objects, and then pieces of generated code that none holds, such as wasm.
        self.blobs = list(blobs)
        addresses = np.array([block.address for block in blocks.all], np.uint64)
        order = addresses.argsort(kind="stable")
        ordered_times = np.array(times, np.uint64)[order]
        #: For each block, the number of its object, or NO_OWNER in the engine's own code.
        self.numbers: Numbers = np.empty(len(order), np.int64)
        self.numbers[order] = executions.owners(addresses[order], ordered_times, blobs)
        for number in order[self.numbers[order] == NO_OWNER].tolist():
            if blocks.all[number].generated:
                self._piece_together(number, times[number])

    def _piece_together(self, number: int, time: int) -> None:
        """Makes an object for a block that has none. Blocks have to come in address order.

        Neighbours are joined, so that the classifier sees a branch together with the cmov after it.
        """
        block = self._blocks.all[number]
        joined = None
        if self.blobs and self.blobs[-1].name == _PIECE:
            joined = _joined(self.blobs[-1], block)
        if joined:
            self.blobs[-1] = joined
        else:
            self.blobs.append(Blob(_PIECE, block.address, block.code, time))
        self.numbers[number] = len(self.blobs) - 1

    def place(self, block: int, offset: int) -> ObjectOffset | None:
        """Returns where a byte of a block lies, or None in the engine's own code."""
        owner = int(self.numbers[block])
        if owner == NO_OWNER:
            return None
        address = self._blocks.all[block].address + offset
        return ObjectOffset(owner, address - self.blobs[owner].address)
