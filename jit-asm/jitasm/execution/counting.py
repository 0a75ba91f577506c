"""Counts what ran, window by window, and then sorts that into code objects."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from jitasm.capture.executions import Counted, Object, Reach
from jitasm.decode.jitdump import X86_64
from jitasm.execution.effects import effects_in
from jitasm.execution.owners import ObjectOffset, Owners
from jitasm.execution.paths import Paths
from jitasm.execution.stream import Blocks, Numbers

_NO_COUNTS = np.zeros(0, np.int64)


class _SparseCounts(NamedTuple):
    """The numbers of the blocks or walks that occurred at all, and how often each did."""

    numbers: Numbers
    counts: Numbers


class _ClosedWindow(NamedTuple):
    blocks: _SparseCounts
    #: The walks that came to their end.
    walks: _SparseCounts


def _sparse(counts: Numbers) -> _SparseCounts:
    numbers = np.flatnonzero(counts)
    return _SparseCounts(numbers, counts[numbers])


def _added(counts: Numbers, numbers: Numbers) -> Numbers:
    """Returns the counts with one more for each occurrence of a number. They grow as needed."""
    total = np.bincount(numbers, minlength=len(counts))
    total[: len(counts)] += counts
    return total


class Counting:
    """Counts the instructions of one process.

    Its memory grows with the code and the windows, and not with the instructions.
    """

    def __init__(self, blocks: Blocks, horizon: int) -> None:
        self._blocks = blocks
        self._horizon = horizon
        self._paths = Paths(blocks, horizon)
        self._windows: list[_ClosedWindow] = []
        #: In the open window, how often each block ran and how often each walk came to its end.
        self._block_counts = _NO_COUNTS
        self._walk_counts = _NO_COUNTS

    def __len__(self) -> int:
        return len(self._windows)

    def add(self, path: Numbers) -> None:
        self._block_counts = _added(self._block_counts, path)
        self._walk_counts = _added(self._walk_counts, self._paths.follow(path))

    def close_window(self, *, continues: bool) -> None:
        """Ends a window. `continues` says whether the next path begins where the last one ended."""
        if not continues:
            self._walk_counts = _added(self._walk_counts, self._paths.cut())
        if self._block_counts.any():
            window = _ClosedWindow(_sparse(self._block_counts), _sparse(self._walk_counts))
            self._windows.append(window)
            self._block_counts = _NO_COUNTS
            self._walk_counts = _NO_COUNTS

    def times(self) -> Numbers:
        """Returns how often each block ran in the windows that are closed."""
        times = np.zeros(len(self._blocks.all), np.int64)
        for blocks, _ in self._windows:
            times[blocks.numbers] += blocks.counts
        return times

    def _add_instructions(self, objects: dict[int, Object], owners: Owners) -> list[int]:
        """Adds each object's instructions in each window, and returns the sizes of the windows."""
        sizes = []
        for window, (blocks, _) in enumerate(self._windows):
            instructions = blocks.counts * self._blocks.sizes[blocks.numbers]
            sizes.append(int(instructions.sum()))
            # The engine's own code has the number -1, so it gets the first bin, which is dropped.
            by_owner = np.bincount(owners.numbers[blocks.numbers] + 1, instructions)[1:]
            for owner in np.flatnonzero(by_owner).tolist():
                objects[owner].instructions.append((window, int(by_owner[owner])))
        return sizes

    def _add_fences(self, objects: dict[int, Object], owners: Owners) -> None:
        fences = [(block, owners.place(block, offset)) for block, offset in self._paths.fences]
        for window, (blocks, _) in enumerate(self._windows):
            for block, place in fences:
                if not place:
                    continue
                count = int(blocks.counts[blocks.numbers == block].sum())
                if count:
                    objects[place.owner].fences.append((place.offset, window, count))

    def _add_selects(self, objects: dict[int, Object], owners: Owners) -> None:
        ends = [(owners.place(walk.block, walk.offset), walk.reach) for walk in self._paths.walks]
        for window, (_, walks) in enumerate(self._windows):
            # Blocks overlap, and a site is the same whichever of them led through it.
            selects: Counter[tuple[ObjectOffset, Reach]] = Counter()
            for walk, count in zip(walks.numbers.tolist(), walks.counts.tolist(), strict=True):
                place, reach = ends[walk]
                if place:
                    selects[place, reach] += count
            for (place, reach), count in selects.items():
                objects[place.owner].selects.append((place.offset, window, count, reach))

    def _loads_in(self, block: int) -> int:
        if self._blocks.architecture == X86_64:
            # Unlike its Op, an instruction's effects include what it pops off the stack.
            return sum(effects.load_bytes > 0 for effects in effects_in(self._blocks.all[block]))
        return sum(op.loads for op in self._blocks.decode(block).all_ops())

    def _add_blocks(self, objects: dict[int, Object], owners: Owners) -> int:
        """Adds how often each block ran, and returns the executed loads of all code."""
        times = self.times()
        loads = 0
        for number in np.flatnonzero(times).tolist():
            block = self._blocks.all[number]
            count = int(times[number])
            loads += count * self._loads_in(number)
            if place := owners.place(number, 0):
                objects[place.owner].blocks.append((place.offset, len(block.code), count))
        return loads

    def counted(self, owners: Owners, *, with_blocks: bool = False) -> Counted:
        """Returns the counts of the closed windows, by code object."""
        objects: dict[int, Object] = defaultdict(Object)
        sizes = self._add_instructions(objects, owners)
        self._add_fences(objects, owners)
        self._add_selects(objects, owners)
        loads = self._add_blocks(objects, owners) if with_blocks else None
        return Counted.model_construct(
            sizes=sizes, horizon=self._horizon, objects=dict(objects), loads=loads
        )
