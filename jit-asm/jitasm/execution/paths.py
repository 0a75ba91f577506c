"""Follows the result of every executed cmov along the path that was really taken, to its load.

Billions of instructions cannot be walked in Python, but few of the walks differ. So what a basic
block does to a walk is worked out once, and all walks of a burst then advance together, one block
at a time.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitasm.capture.executions import Reach
from jitasm.decode.ops import AND, Op
from jitasm.execution.stream import Blocks, Numbers, spread

#: A step is one integer: the number of a walk, above so many bits with that of the next block.
_BLOCK_BITS = 32


class Walk(NamedTuple):
    """How far the result of one cmov has come."""

    #: Where the cmov is.
    block: int
    offset: int
    #: The registers that hold its result. The walk has ended when there are none.
    tainted: int
    walked: int = 0
    reach: Reach = Reach()


class Paths:
    """Numbers each distinct walk of one process, and says which of them end on a path."""

    def __init__(self, blocks: Blocks, horizon: int) -> None:
        self.walks: list[Walk] = []
        #: The block and the offset of each lfence or csdb.
        self.fences: list[tuple[int, int]] = []
        self._blocks = blocks
        self._horizon = horizon
        self._walk_numbers: dict[Walk, int] = {}
        #: A flag for each walk.
        self._has_ended = bytearray()
        #: For each block, how many cmovs it has, and the number of its first.
        self._select_counts: Numbers = np.empty(0, np.int64)
        self._first_selects: Numbers = np.empty(0, np.int64)
        #: For each cmov, its walk as it is at the end of its block.
        self._begun: Numbers = np.empty(0, np.int64)
        #: The walks that were under way at the end of the last path.
        self._carried: Numbers = np.empty(0, np.int64)
        self._ops_of = cache(self._decode)
        self._walk_after = cache(self._take_step)

    def _decode(self, block: int) -> list[Op]:
        return self._blocks.decode(block).all_ops()

    def _advance(self, walk: Walk, ops: list[Op]) -> int:
        """Returns the number of the walk that this one becomes after those instructions."""
        block, offset, tainted, walked, reach = walk
        for op in ops:
            walked += 1
            if tainted & (op.base | op.index):
                if not reach.first_use:
                    first_use = "load" if op.loads else "store"
                    role = "base" if tainted & op.base else "index"
                    reach = Reach(first_use, walked, role)
                if op.loads:
                    reach = reach._replace(load_distance=walked)
                    tainted = 0
            if tainted & op.reads:
                tainted |= op.writes
            else:
                tainted &= ~op.writes
            if not tainted or walked == self._horizon:
                tainted = walked = 0
                break
        walk = Walk(block, offset, tainted, walked, reach)
        if walk not in self._walk_numbers:
            self._walk_numbers[walk] = len(self.walks)
            self.walks.append(walk)
            self._has_ended.append(not tainted)
        return self._walk_numbers[walk]

    def _take_step(self, step: int) -> int:
        walk, block = divmod(step, 1 << _BLOCK_BITS)
        return self._advance(self.walks[walk], self._ops_of(block))

    def _begin_walks(self, block: int) -> list[int]:
        """Returns a walk for each site of a new block, and notes the block's fences."""
        code = self._blocks.decode(block)
        self.fences += [(block, code.offset(position)) for position in code.barriers]
        positions = code.selects
        # A mask that is an `and` follows a branch, and so begins its block.
        if code.length and code.op(0).kind == AND:
            positions = [0, *positions]
        walks = []
        for position in positions:
            walk = Walk(block, code.offset(position), tainted=code.op(position).writes)
            walks.append(self._advance(walk, self._ops_of(block)[position + 1 :]))
        return walks

    def _learn_new_blocks(self) -> None:
        new_blocks = range(len(self._select_counts), len(self._blocks.all))
        if not new_blocks:
            return
        counts = []
        begun = []
        for block in new_blocks:
            walks = self._begin_walks(block)
            counts.append(len(walks))
            begun += walks
        self._select_counts = np.append(self._select_counts, counts)
        self._first_selects = self._select_counts.cumsum() - self._select_counts
        self._begun = np.append(self._begun, np.array(begun, np.int64))

    def _walks_on(self, path: Numbers) -> tuple[Numbers, Numbers]:
        """Returns the walks that enter or begin on a path, and where on it each goes next."""
        with_selects = np.flatnonzero(self._select_counts[path])
        blocks = path[with_selects]
        counts = self._select_counts[blocks]
        begun = self._begun[spread(self._first_selects[blocks], counts)]
        at_start = np.zeros(len(self._carried), np.int64)
        after_select = np.repeat(with_selects + 1, counts)
        return np.append(self._carried, begun), np.append(at_start, after_select)

    def follow(self, path: Numbers) -> Numbers:
        """Returns the walks that ended on this path, each as often as it did.

        The others go on into the next path.
        """
        self._learn_new_blocks()
        walks, places = self._walks_on(path)
        ended = []
        carried = []
        while True:
            has_ended = np.frombuffer(self._has_ended, bool)[walks]
            goes_on = ~has_ended & (places < len(path))
            ended.append(walks[has_ended])
            carried.append(walks[~has_ended & ~goes_on])
            if not goes_on.any():
                break
            places = places[goes_on]
            steps = (walks[goes_on] << _BLOCK_BITS) | path[places]
            step_numbers, distinct_steps = pd.factorize(steps)
            outcomes = np.fromiter(map(self._walk_after, distinct_steps.tolist()), np.int64)
            walks = outcomes[step_numbers]
            places += 1
        self._carried = np.concatenate(carried)
        return np.concatenate(ended)

    def cut(self) -> Numbers:
        """Ends and returns the walks that are under way where the record ends."""
        walks = self._carried
        self._carried = walks[:0]
        return walks
