"""Which code object each executed block belonged to when it ran."""

from collections.abc import Sequence

import numpy as np

from jitasm.capture import executions
from jitasm.decode.jitdump import Blob
from jitasm.execution.stream import Blocks, Numbers

_PIECE = "Other: executed code that lay in no code object"


class Owners:
    def __init__(self, blocks: Blocks, times: Sequence[int], blobs: Sequence[Blob]) -> None:
        """`times` has, for each block, that of the first snapshot after it first ran."""
        self._blocks = blocks
        #: Those given, and then the pieces of generated code that ran and that none of them holds, such as wasm.
        self.blobs = list(blobs)
        addresses = np.array([block.address for block in blocks.all], np.uint64)
        order = addresses.argsort(kind="stable")
        #: For each block, the number of its object, or -1 in the engine's own code.
        self.numbers: Numbers = np.empty(len(order), np.int64)
        self.numbers[order] = executions.owners(
            addresses[order], np.array(times, np.uint64)[order], blobs
        )
        for number in order[self.numbers[order] < 0].tolist():
            if blocks.all[number].generated:
                self._piece_together(number, times[number])

    def _piece_together(self, number: int, time: int) -> None:
        """Neighbours are joined, so that the classifier sees a branch together with the cmov after it."""
        address, _, code, _ = self._blocks.all[number]
        last = self.blobs[-1] if self.blobs and self.blobs[-1].name == _PIECE else None
        if (
            last
            and (at := address - last.address) <= len(last.code)
            and code.startswith(last.code[at:][: len(code)])
        ):
            self.blobs[-1] = last._replace(code=last.code + code[len(last.code) - at :])
        else:
            self.blobs.append(Blob(_PIECE, address, code, time))
        self.numbers[number] = len(self.blobs) - 1

    def place(self, block: int, offset: int) -> tuple[int, int] | None:
        """The number of the object that holds that byte of the block, and the offset in it."""
        if (owner := int(self.numbers[block])) < 0:
            return None
        return owner, self._blocks.all[block].address + offset - self.blobs[owner].address
