"""Counts what ran, window by window, and then sorts that into code objects."""

from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

from jitasm.capture.executions import Counted, Object, Reach
from jitasm.execution.effects import effects_in
from jitasm.execution.owners import Owners
from jitasm.execution.paths import Paths
from jitasm.execution.stream import Blocks, Numbers


class _Sparse(NamedTuple):
    numbers: Numbers
    counts: Numbers


def _added(counts: Numbers, numbers: Numbers) -> Numbers:
    total = np.bincount(numbers, minlength=len(counts))
    total[: len(counts)] += counts
    return total


class Counting:
    """Of one process. Its memory grows with the code and the windows, and not with the instructions."""

    def __init__(self, blocks: Blocks, horizon: int) -> None:
        self._blocks, self._horizon, self._paths = blocks, horizon, Paths(blocks, horizon)
        #: For each window, how often each block ran and how often each walk came to its end.
        self._windows: list[tuple[_Sparse, _Sparse]] = []
        self._ran = self._walked = np.zeros(0, np.int64)

    def __len__(self) -> int:
        return len(self._windows)

    def add(self, path: Numbers) -> None:
        self._ran, self._walked = (
            _added(self._ran, path),
            _added(self._walked, self._paths.follow(path)),
        )

    def close_window(self, *, continues: bool) -> None:
        """`continues` says whether the next path begins where the last one ended."""
        if not continues:
            self._walked = _added(self._walked, self._paths.cut())
        if self._ran.any():
            ran, walked = (
                _Sparse(np.flatnonzero(each), each[each > 0]) for each in (self._ran, self._walked)
            )
            self._windows.append((ran, walked))
            self._ran = self._walked = np.zeros(0, np.int64)

    def times(self) -> Numbers:
        """Returns how often each block ran in the windows that are closed."""
        times = np.zeros(len(self._blocks.all), np.int64)
        for ran, _ in self._windows:
            times[ran.numbers] += ran.counts
        return times

    def _add_blocks(self, counted: Counted, owners: Owners) -> None:
        """Adds how often each block ran, and the loads in all."""
        times = self.times()
        counted.loads = 0
        for number in np.flatnonzero(times).tolist():
            block, count = self._blocks.all[number], int(times[number])
            counted.loads += count * sum(bool(each.load_bytes) for each in effects_in(block))
            if place := owners.place(number, 0):
                counted.objects[place[0]].blocks.append((place[1], len(block.code), count))

    def counted(self, owners: Owners, *, with_blocks: bool = False) -> Counted:
        objects: dict[int, Object] = defaultdict(Object)
        sizes = []
        ends = [(owners.place(walk.block, walk.offset), walk.reach) for walk in self._paths.walks]
        for window, (ran, walked) in enumerate(self._windows):
            instructions = ran.counts * self._blocks.sizes[ran.numbers]
            sizes.append(int(instructions.sum()))
            by_owner = np.bincount(owners.numbers[ran.numbers] + 1, instructions)[1:]
            for owner in np.flatnonzero(by_owner).tolist():
                objects[owner].instructions.append((window, int(by_owner[owner])))
            for block, offset in self._paths.fences:
                if (place := owners.place(block, offset)) and (
                    count := int(ran.counts[ran.numbers == block].sum())
                ):
                    objects[place[0]].fences.append((place[1], window, count))
            # Blocks overlap, and a site is the same whichever of them led through it.
            selects: Counter[tuple[int, int, Reach]] = Counter()
            for walk, count in zip(walked.numbers.tolist(), walked.counts.tolist(), strict=True):
                if place := ends[walk][0]:
                    selects[*place, ends[walk][1]] += count
            for (owner, offset, reach), count in selects.items():
                objects[owner].selects.append((offset, window, count, reach))
        counted = Counted.model_construct(
            sizes=sizes, horizon=self._horizon, objects=dict(objects), work=None
        )
        if with_blocks:
            self._add_blocks(counted, owners)
        return counted
