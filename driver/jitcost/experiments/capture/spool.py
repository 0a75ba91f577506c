"""Keeps intervals of what a page executes until it is known which of them go into a trace."""

import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np

from jitasm.execution.stream import Burst, Numbers

#: An instruction has one address that it reads and one that it writes.
_ACCESSES_PER_INSTRUCTION = 2


def scratch_file(folder: Path, resources: ExitStack) -> IO[bytes]:
    """Opens a file without a name in that folder, which ends with `resources`."""
    return resources.enter_context(TemporaryFile(dir=folder))


class Spool:
    """Keeps intervals in a file, since they take 20 bytes for each instruction.

    An interval is known by its step and its number in that step. Most of its addresses are 0, so
    the file holds a bit for each address, and then those that are not 0.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._offsets: dict[tuple[int, int], int] = {}

    def keep(self, step: int, number: int, burst: Burst) -> None:
        """Stores an interval, unless it is there already."""
        if (step, number) in self._offsets:
            return
        self._offsets[step, number] = self._file.seek(0, os.SEEK_END)
        addresses = burst.accesses.ravel()
        is_set = addresses > 0
        np.save(self._file, burst.path.astype(np.uint32))
        np.save(self._file, np.packbits(is_set))
        np.save(self._file, addresses[is_set])

    def path(self, step: int, number: int) -> Numbers:
        """Returns the basic blocks that an interval went through."""
        self._file.seek(self._offsets[step, number])
        return np.asarray(np.load(self._file), np.int64)

    def burst(self, step: int, numbers: range, sizes: Numbers) -> Burst:
        """Returns consecutive intervals as one. `sizes` has the instructions of each block."""
        paths = []
        accesses = []
        for number in numbers:
            path = self.path(step, number)  # The file now stands at this interval's bits.
            addresses = np.zeros(_ACCESSES_PER_INSTRUCTION * sizes[path].sum(), np.uint64)
            is_set = np.unpackbits(np.load(self._file), count=len(addresses)).astype(bool)
            addresses[is_set] = np.load(self._file)
            paths.append(path)
            accesses.append(addresses.reshape(-1, _ACCESSES_PER_INSTRUCTION))
        return Burst(
            np.concatenate(paths),
            np.concatenate(accesses),
            executed=0,
            generated=range(0),
            last=True,
        )
