"""The results of a study that is running. A question about one round costs the same however many came before it."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from jitstats.format import Launch, Sample
from jitstats.results import Results


class Rows:
    def __init__(self) -> None:
        self.launches: dict[str, Launch] = {}
        self.samples: list[Sample] = []
        self.by_round: dict[int, tuple[dict[str, Launch], list[Sample]]] = defaultdict(lambda: ({}, []))
        self.last_round = 0
        #: As last worked out, and the rounds that have had rows since.
        self.costs, self.changed = pd.DataFrame(), set[int]()

    def add(self, launches: Sequence[Launch], samples: Sequence[Sample]) -> None:
        for launch in launches:
            self.launches[launch.id] = self.by_round[launch.round][0][launch.id] = launch
            self.changed.add(launch.round)
        for sample in samples:
            self.by_round[sample.round][1].append(sample)
            self.changed.add(sample.round)
            self.last_round = max(self.last_round, sample.round)
        self.samples += samples


@dataclass(frozen=True)
class Growing(Results):
    rows: Rows = field(default_factory=Rows)

    @property
    def _is_latest(self) -> bool:
        return len(self.sample_rows) == len(self.rows.samples)

    @property
    def last_round(self) -> int:
        return self.rows.last_round if self._is_latest else super().last_round

    def _of(self, numbers: Sequence[int]) -> Results:
        found = [self.rows.by_round[number] for number in numbers]
        launches = [row for each, _ in found for row in each.values()]
        return Results(self.folder, self.manifest, launches, [row for _, each in found for row in each])

    def of_round(self, number: int) -> Results:
        return self._of([number]) if self._is_latest else super().of_round(number)

    @cached_property
    def round_costs(self) -> pd.DataFrame:
        rows = self.rows
        if not self._is_latest:
            return super().round_costs
        if changed := sorted(rows.changed):
            kept, fresh = rows.costs[~rows.costs.index.isin(changed)], self._of(changed).round_costs
            rows.costs = pd.concat([kept, fresh]).sort_index().dropna(axis=1, how="all") if len(kept) else fresh
            rows.changed.clear()
        return rows.costs
