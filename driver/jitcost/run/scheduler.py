"""Decides what is measured next, from what is stored. It launches nothing, reads no clock and keeps no state."""

import random
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import NamedTuple

from jitcost.protocols.base import Cell, Protocol
from jitstats import shapley
from jitstats.change import paired
from jitstats.results import Results
from jitstats.stopping import StoppingRule


class Slot(NamedTuple):
    """One launch of some arms, which asks for cells."""

    round: int
    group: int
    arms: Sequence[str]


class Clock(NamedTuple):
    """Of this run: a resumed study has a fresh budget."""

    seconds: float = 0
    #: Those that were stored before it began.
    earlier_rounds: int = 0


class Outlook(NamedTuple):
    #: Why to stop now, or None to go on.
    stop: str | None
    seconds_left: float


@dataclass(frozen=True)
class Scheduler(ABC):
    protocol: Protocol
    rule: StoppingRule
    seed: int
    #: How many arms a round has, and how many rounds run at once.
    arms: int
    lanes: int = 1

    @abstractmethod
    def next_rounds(self, results: Results) -> list[int]:
        """The numbers of those to run now, one for each lane."""

    def progress(self, results: Results) -> int:
        """It grows with every round that gave usable samples."""
        return results.rounds

    def arms_wanted(self, results: Results, arms: Sequence[str]) -> Sequence[str]:
        """Those of these arms that need more cells, after the baseline."""
        return arms

    @abstractmethod
    def next_cell(self, results: Results, clock: Clock, slot: Slot, running: Sequence[Cell] = ()) -> Cell | None:
        """None once that launch has had its share. `running` are the cells in other lanes."""

    @abstractmethod
    def share_done(self, results: Results, slot: Slot) -> float: ...

    @abstractmethod
    def outlook(self, results: Results, clock: Clock) -> Outlook: ...


class ByRounds(Scheduler):
    """Every round holds every cell, in a random order of its own."""

    def next_rounds(self, results: Results) -> list[int]:
        """A last round that was cut short is finished first."""
        last, names = results.last_round, [arm.name for arm in results.manifest.arms]
        if last and not results.strata and self._pending(results, Slot(last, 0, names)):
            whole = results.round_costs.reindex(columns=names).dropna().index
            last -= last not in whole
        left = (self.rule.rounds or results.rounds + self.lanes) - results.rounds
        return list(range(last + 1, last + 1 + max(min(left, self.lanes), 1)))

    def _pending(self, results: Results, slot: Slot) -> list[Cell]:
        own = {arm: Counter[Cell]() for arm in slot.arms}
        for row in results.of_round(slot.round).verified_rows:
            if row.metric == results.manifest.metric and row.arm in own:
                own[row.arm][self.protocol.cell_of(row)] += 1
        cells, stored, waiting = self.protocol.cells(), reduce(and_, own.values()), []
        for cell in random.Random(f"{self.seed}/{slot.round}/cells/{slot.group}").sample(cells, len(cells)):
            stored[cell] -= 1
            waiting += [cell] * (stored[cell] < 0)
        return waiting

    def next_cell(self, results: Results, clock: Clock, slot: Slot, running: Sequence[Cell] = ()) -> Cell | None:
        return next(iter(self._pending(results, slot)), None)

    def share_done(self, results: Results, slot: Slot) -> float:
        return 1 - len(self._pending(results, slot)) / len(self.protocol.cells())

    def outlook(self, results: Results, clock: Clock) -> Outlook:
        losses = list(filter(None, paired.watched(results).values()))
        state = results.rounds, clock.seconds, [*losses, *shapley.shares(results).values()]
        done = results.rounds - clock.earlier_rounds
        per_round = clock.seconds / done if done else self.protocol.forecast(self.arms) / self.lanes
        stop = self.rule.decide(*state)
        return Outlook(stop, 0 if stop else self.rule.seconds_left(*state, per_round))
