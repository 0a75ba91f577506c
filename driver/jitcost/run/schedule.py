"""Decides what each round holds, and when the rounds end.

It launches nothing, reads no clock and keeps no state. A round's cells are fixed by the seed and
the workload's replicates, so no result has a say in them.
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
#: Student's factor makes up about this share of a width after two rounds, half of it after three,
#: and so on.
_STUDENT = 0.6
#: An interval without bounds, which is never narrow enough.
_UNBOUNDED = Interval(0)


@dataclass(frozen=True)
class Schedule:
    """The cells of each round of one study, and the rule that ends it."""

    protocol: Protocol
    rule: StoppingRule
    seed: int
    #: Whether every round is the same, with every arm, until the last.
    uniform: bool
    #: An arm may need more rounds than the rule's least.
    least_by_arm: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def replicates(self) -> dict[str, float]:
        """The cells of each subtest in a round. A fraction means a cell in only some rounds.

        Where there are few subtests they are repeated, or the launch would be most of a round.
        """
        subtests = [cell.subtest for cell in self.protocol.cells()]
        usual = {name: self.protocol.replicates(name) for name in subtests}
        least = self.protocol.least_in_round
        if not self.uniform and sum(usual.values()) >= least:
            return usual
        whole = {name: math.ceil(count) for name, count in usual.items()}
        repeats = 1 if self.uniform else math.ceil(least / sum(whole.values()))
        return {name: repeats * count for name, count in whole.items()}

    def cells(self, number: int, group: int = 0) -> list[PlannedCell]:
        """Returns the cells of that round, in a random order of its own."""
        cells = []
        for cell in self.protocol.cells():
            per_round = self.replicates[cell.subtest]
            count = math.ceil(per_round * number) - math.ceil(per_round * (number - 1))
            cells += [cell] * count
        return random.Random(f"{self.seed}/{number}/cells/{group}").sample(cells, len(cells))

    def pending(
        self, results: Results, number: int, arms: Sequence[str], group: int = 0
    ) -> list[PlannedCell]:
        """Returns the cells of that round that one of these arms has yet to run."""
        by_arm = {arm: Counter[PlannedCell]() for arm in arms}
        for row in results.of_round(number).verified_rows:
            if row.metric == self.protocol.metric and row.arm in by_arm:
                by_arm[row.arm][self.protocol.cell_of(row)] += 1
        run_by_all = reduce(and_, by_arm.values())
        waiting = []
        for cell in self.cells(number, group):
            if run_by_all[cell]:
                run_by_all[cell] -= 1
            else:
                waiting.append(cell)
        return waiting

    def settled(self, finished: int, watched: Watched) -> set[str]:
        """Returns the arms that may leave: those for which alone the rule would stop by now."""
        if self.uniform:
            return set()
        return {
            name
            for name, interval in watched.items()
            if self.why_stop(finished, {name: interval}) == "precision"
        }

    def why_stop(self, finished: int, watched: Watched) -> str | None:
        """Judges the intervals between rounds, on their width and never on significance."""
        believed = []
        for name, interval in watched.items():
            if interval and finished >= self.least_rounds(name):
                believed.append(interval)
            else:
                believed.append(_UNBOUNDED)
        return self.rule.decide(finished, believed)

    def least_rounds(self, name: str) -> int:
        """Returns the rounds that it takes before the width of that interval is believed."""
        return self.least_by_arm.get(name, self.rule.least)

    def share_left(self, results: Results) -> float:
        """Returns the share of the study's fewest cells that is still to be measured."""
        in_a_round = sum(self.replicates[cell.subtest] for cell in self.protocol.cells())
        fewest = in_a_round * (self.rule.rounds or self.rule.least)
        return max(1 - len(results.cell_table.round) / fewest, 0)

    def round_seconds(self, arms: int) -> float:
        """Guesses the time of an average round with that many arms."""
        work = sum(
            self.replicates[cell.subtest] * self.protocol.cell_seconds(cell, arms)
            for cell in self.protocol.cells()
        )
        return self.protocol.launch_seconds(arms) + work

    def _rounds_needed(self, done: float, name: str, interval: Interval | None) -> int:
        """Forecasts the rounds of one interval.

        It narrows with the square root of their number, and as Student's factor falls.
        """
        if self.rule.rounds:
            return self.rule.rounds
        least = max(self.rule.least, self.least_rounds(name))
        if done < 2 or not interval or math.isinf(interval.half_width):
            return least
        without_student = interval.half_width * (1 - _STUDENT / (done - 1))
        by_width = done * (without_student / self.rule.precision_pct) ** 2 + 2 * _STUDENT
        return max(least, math.ceil(by_width))

    def rounds_left(self, done: float, watched: Watched) -> float:
        """Forecasts the rounds to come. One that some arms have left counts for less than one."""
        needed = [self._rounds_needed(done, name, interval) for name, interval in watched.items()]
        if not needed:
            needed = [self.rule.rounds or self.rule.least]
        left = [rounds - done for rounds in needed if rounds > done]
        if not left:
            return 0
        if self.uniform:
            return max(left)
        # It is the mean over the arms that stay. The baseline stays as long as any of them.
        return (sum(left) + max(left)) / (len(left) + 1)


def capacity(arms: Sequence[Arm], lanes: int = 1) -> int:
    """Returns how many arms fit into memory together, in each lane."""
    arm_bytes = max(arm.engine.memory_bytes for arm in arms)
    free_bytes = machine.available_memory() // lanes
    # The least is the baseline and one other arm, in each build.
    builds = 2 if any(arm.parent_of for arm in arms) else 1
    least = min(len(arms), 2 * builds)
    if free_bytes < least * arm_bytes:
        raise JitcostError(
            f"not enough memory: running {least} arms together needs about "
            f"{least * arm_bytes >> 20} MiB, but only {free_bytes >> 20} MiB is available. "
            "Close other programs, or use --protocol official, which runs one arm at a time."
        )
    return min(free_bytes // arm_bytes, defaults.MAX_GROUP)


def split(arms: Sequence[T], size: int, chance: random.Random) -> list[list[T]]:
    """Returns groups of nearly equal size, drawn by chance. The first arm is in all of them."""
    baseline, *others = arms
    if not others:
        return [[baseline]]
    chance.shuffle(others)
    count = math.ceil(len(others) / (size - 1))
    return [[baseline, *others[start::count]] for start in range(count)]
