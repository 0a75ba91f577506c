"""Keeps intervals of what a page executes until it is known which of them go into a trace."""

import os
from typing import IO

import numpy as np

from jitasm.execution.stream import Burst, Numbers


class Spool:
    """It keeps intervals in a file, since they take 20 bytes for each instruction. Most addresses in them are 0."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._places = file, dict[tuple[int, int], int]()

    def keep(self, step: int, number: int, burst: Burst) -> None:
        """An interval is known by its step and its number in that."""
        if (step, number) not in self._places:
            self._places[step, number] = self._file.seek(0, os.SEEK_END)
            accesses = burst.accesses.ravel()
            for array in (
                burst.path.astype(np.uint32),
                np.packbits(accesses > 0),
                accesses[accesses > 0],
            ):
                np.save(self._file, array)

    def path(self, step: int, number: int) -> Numbers:
        self._file.seek(self._places[step, number])
        return np.asarray(np.load(self._file), np.int64)

    def burst(self, step: int, numbers: range, sizes: Numbers) -> Burst:
        """Returns consecutive intervals as one. `sizes` has the instructions of each block."""
        paths, accesses = [], []
        for number in numbers:
            paths.append(self.path(step, number))
            accesses.append(np.zeros(2 * sizes[paths[-1]].sum(), np.uint64))
            is_set = np.unpackbits(np.load(self._file), count=len(accesses[-1])).astype(bool)
            accesses[-1][is_set] = np.load(self._file)
        return Burst(
            np.concatenate(paths), np.concatenate(accesses).reshape(-1, 2), 0, range(0), True
        )
