"""Decides what each block holds and when the blocks end. It launches nothing, reads no clock and keeps no state.

A block's cells are fixed by the seed and the workload's replicates, so no result has a say in them.
"""

import math
import random
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import and_
from typing import TypeVar

from jitcost.arms.arm import Arm
from jitcost.core import defaults
from jitcost.core.errors import JitcostError
from jitcost.host import machine
from jitcost.protocols.base import PlannedCell, Protocol
from jitstats.stats.estimator import Interval
from jitstats.stats.stopping import StoppingRule
from jitstats.store.results import Results

T = TypeVar("T")
#: The intervals that a study is run to narrow. One that has an arm's name lets that arm leave.
Watched = Mapping[str, Interval | None]
#: Student's factor makes up about this share of a width after two blocks, half of it after three, and so on.
_STUDENT = 0.6


@dataclass(frozen=True)
class Schedule:
    protocol: Protocol
    rule: StoppingRule
    seed: int
    #: Whether every block is the same, with every arm, until the last.
    uniform: bool
    #: An arm may need more blocks than the rule's least.
    least_by_arm: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def replicates(self) -> dict[str, float]:
        """This gives each subtest's cells in a block. Few subtests are repeated, or the launch would be most of it."""
        usual = {
            cell.subtest: self.protocol.replicates(cell.subtest) for cell in self.protocol.cells()
        }
        if self.uniform or sum(usual.values()) < self.protocol.least_in_round:
            usual = {name: math.ceil(count) for name, count in usual.items()}
        times = 1 if self.uniform else math.ceil(self.protocol.least_in_round / sum(usual.values()))
        return {name: times * count for name, count in usual.items()}

    def cells(self, number: int, group: int = 0) -> list[PlannedCell]:
        """Returns the cells of that block, in a random order of its own."""
        cells = []
        for cell in self.protocol.cells():
            each = self.replicates[cell.subtest]
            cells += [cell] * (math.ceil(each * number) - math.ceil(each * (number - 1)))
        return random.Random(f"{self.seed}/{number}/cells/{group}").sample(cells, len(cells))

    def pending(
        self, results: Results, number: int, arms: Sequence[str], group: int = 0
    ) -> list[PlannedCell]:
        """Returns the cells of that block that one of these arms has yet to run."""
        by_arm = {arm: Counter[PlannedCell]() for arm in arms}
        for row in results.of_round(number).verified_rows:
            if row.metric == self.protocol.metric and row.arm in by_arm:
                by_arm[row.arm][self.protocol.cell_of(row)] += 1
        stored, waiting = reduce(and_, by_arm.values()), []
        for cell in self.cells(number, group):
            stored[cell] -= 1
            if stored[cell] < 0:
                waiting.append(cell)
        return waiting

    def settled(self, finished: int, watched: Watched) -> set[str]:
        """Returns the arms that may leave after so many blocks: those for which alone the rule would stop."""
        if self.uniform:
            return set()
        return {
            name
            for name, found in watched.items()
            if self.why_stop(finished, {name: found}) == "precision"
        }

    def why_stop(self, finished: int, watched: Watched) -> str | None:
        """Judges the intervals between blocks, on their width and never on significance."""
        intervals = [
            found if finished >= self.least_blocks(name) else None
            for name, found in watched.items()
        ]
        return self.rule.decide(finished, [found or Interval(0) for found in intervals])

    def least_blocks(self, name: str) -> int:
        """Returns the blocks that it takes before the width of that interval is believed."""
        return self.least_by_arm.get(name, self.rule.least)

    def share_left(self, results: Results) -> float:
        """Returns the share of the study's fewest cells that is still to be measured."""
        in_a_block = sum(self.replicates[cell.subtest] for cell in self.protocol.cells())
        fewest = in_a_block * (self.rule.rounds or self.rule.least)
        return max(1 - len(results.cell_table.round) / fewest, 0)

    def block_seconds(self, arms: int) -> float:
        """Guesses the time of an average block."""
        cells = self.protocol.cells()
        work = sum(
            self.replicates[cell.subtest] * self.protocol.cell_seconds(cell, arms) for cell in cells
        )
        return self.protocol.launch_seconds(arms) + work

    def _blocks_needed(self, done: float, found: Interval | None) -> float:
        """Forecasts them for one interval. It narrows with their square root, and as Student's factor falls."""
        if self.rule.rounds or done < 2 or not found or math.isinf(found.half_width):
            return self.rule.rounds or self.rule.least
        without_student = found.half_width * (1 - _STUDENT / (done - 1))
        return max(
            self.rule.least,
            math.ceil(done * (without_student / self.rule.precision_pct) ** 2 + 2 * _STUDENT),
        )

    def blocks_left(self, done: float, watched: Watched) -> float:
        """Forecasts them. A block that some arms will have left counts for less than one."""
        needed = [
            max(self._blocks_needed(done, found), self.least_blocks(name))
            for name, found in watched.items()
        ]
        left = [max((self.rule.rounds or each) - done, 0) for each in needed or [self.rule.least]]
        if self.uniform or not any(left):
            return max(left)
        return (sum(left) + max(left)) / (sum(map(bool, left)) + 1)


def capacity(arms: Sequence[Arm], lanes: int = 1) -> int:
    """Returns how many arms can be up at once, in each lane."""
    each, free = max(arm.engine.memory_bytes for arm in arms), machine.available_memory() // lanes
    needed = min(len(arms), 4 if any(arm.parent_of for arm in arms) else 2)
    if free < needed * each:
        raise JitcostError(
            f"too little memory: {needed} arms at once need about {needed * each >> 20} MiB, and {free >> 20} MiB "
            "is available. Close other programs, or use --protocol official, which runs one arm at a time."
        )
    return min(free // each, defaults.MAX_GROUP)


def split(arms: Sequence[T], size: int, chance: random.Random) -> list[list[T]]:
    """Returns groups of nearly equal size, drawn anew in each block. The first arm is in all of them."""
    baseline, *others = arms
    chance.shuffle(others)
    count = math.ceil(len(others) / (size - 1)) if others else 1
    return [[baseline, *others[start::count]] for start in range(count)]
