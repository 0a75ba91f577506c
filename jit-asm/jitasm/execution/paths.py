"""Follows the result of every executed cmov along the path that was really taken, to the load that it feeds.

Billions of instructions cannot be walked in Python, but few of the walks differ. So what a block does to a walk is
worked out once, and all walks of a burst then advance together, one block at a time.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd

from jitasm.capture.executions import Reach
from jitasm.decode.ops import AND, Op
from jitasm.decode.x86 import X86Code
from jitasm.execution.stream import Blocks, Numbers, spread

__all__: list[str] = []


class Walk(NamedTuple):
    #: Where the cmov is.
    block: int
    offset: int
    #: The registers that hold its result. The walk has ended when there are none.
    tainted: int
    walked: int = 0
    reach: Reach = Reach()


class Paths:
    def __init__(self, blocks: Blocks, horizon: int) -> None:
        self.walks: list[Walk] = []
        #: The block and the offset of each lfence.
        self.fences: list[tuple[int, int]] = []
        self._blocks, self._horizon = blocks, horizon
        self._numbers: dict[Walk, int] = {}
        self._ended = bytearray()
        #: For each block its cmovs, and for each of those the walk as it is at the end of that block.
        self._selects: Numbers = np.empty(0, np.int64)
        self._first_selects: Numbers = np.empty(0, np.int64)
        self._begun: Numbers = np.empty(0, np.int64)
        self._carried: Numbers = np.empty(0, np.int64)
        self._ops, self._step = cache(self._decode), cache(self._through)

    def _decode(self, block: int) -> list[Op]:
        code = X86Code(self._blocks.all[block].code, 0)
        return [code.op(position) for position in range(code.length)]

    def _advance(self, walk: Walk, ops: list[Op]) -> int:
        block, offset, tainted, walked, reach = walk
        for op in ops:
            walked += 1
            if tainted & (op.base | op.index):
                if not reach.first_use:
                    reach = Reach(
                        "load" if op.loads else "store",
                        walked,
                        "base" if tainted & op.base else "index",
                    )
                if op.loads:
                    reach, tainted = reach._replace(load_distance=walked), 0
            tainted = tainted | op.writes if tainted & op.reads else tainted & ~op.writes
            if not tainted or walked == self._horizon:
                tainted = walked = 0
                break
        walk = Walk(block, offset, tainted, walked, reach)
        if walk not in self._numbers:
            self._numbers[walk] = len(self.walks)
            self.walks.append(walk)
            self._ended.append(not tainted)
        return self._numbers[walk]

    def _through(self, key: int) -> int:
        return self._advance(self.walks[key >> 32], self._ops(key & 0xFFFFFFFF))

    def _begin(self, number: int) -> list[int]:
        """A mask that is an `and` follows a branch, and so begins its block."""
        code = X86Code(self._blocks.all[number].code, 0)
        self.fences += [(number, code.offset(position)) for position in code.barriers]
        return [
            self._advance(
                Walk(number, code.offset(at), code.op(at).writes), self._ops(number)[at + 1 :]
            )
            for at in [0] * (code.length > 0 and code.op(0).kind == AND) + code.selects
        ]

    def follow(self, path: Numbers) -> Numbers:
        """The walks that ended on this path, each as often as it did. The others go on into the next path."""
        if new := [
            self._begin(number) for number in range(len(self._selects), len(self._blocks.all))
        ]:
            self._selects = np.append(self._selects, [len(walks) for walks in new])
            self._first_selects = self._selects.cumsum() - self._selects
            self._begun = np.append(
                self._begun, np.array([walk for walks in new for walk in walks], np.int64)
            )
        places = np.flatnonzero(self._selects[path])
        counts = self._selects[path[places]]
        walks = np.append(
            self._carried, self._begun[spread(self._first_selects[path[places]], counts)]
        )
        places = np.append(np.zeros(len(self._carried), np.int64), np.repeat(places + 1, counts))
        ended, carried = [], []
        while True:
            done = np.frombuffer(self._ended, bool)[walks]
            going = ~done & (places < len(path))
            ended.append(walks[done])
            carried.append(walks[~done & ~going])
            if not going.any():
                self._carried = np.concatenate(carried)
                return np.concatenate(ended)
            which, keys = pd.factorize(walks[going] << 32 | path[places[going]])
            walks, places = (
                np.fromiter(map(self._step, keys.tolist()), np.int64)[which],
                places[going] + 1,
            )

    def cut(self) -> Numbers:
        """The walks that are under way where the record ends."""
        walks, self._carried = self._carried, self._carried[:0]
        return walks
