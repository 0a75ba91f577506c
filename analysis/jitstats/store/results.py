"""A results folder of any kind in memory, with its tables as DataFrames."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from jitstats.stats import estimator, pairing
from jitstats.stats.estimator import CellTable, Interval, Weights
from jitstats.store import checksum, core, integrity, migration
from jitstats.store.cells import PairedCell, Stratum, cell_table, factors_of, paired, strata_of
from jitstats.store.format import LAUNCHES, SAMPLES, Launch, Manifest, Sample
from jitstats.store.reading import read_manifest, read_rows
from jitstats.warnings import Notice

_FIGURES_OF_AN_ESTIMATE = ["estimate", "low", "high", "p_value"]
#: The types of the numeric columns of `Results.samples`. An Int64 may be missing.
_SAMPLE_TYPES: dict[str, Any] = {
    **dict.fromkeys(["round", "group", "replicate"], int),
    **dict.fromkeys(["iterations", "warm_up"], "Int64"),
    **dict.fromkeys(["value", "cell_seconds", "measured_seconds"], float),
    **dict.fromkeys(["core_level", "own_share", "ghz"], float),
}


class CellCosts(NamedTuple):
    """One cell, as `Results.cells` gives it to users' programs."""

    round: int
    subtest: str
    #: log(time / baseline's time) by arm, with 0 for the baseline.
    costs: dict[str, float]
    seconds: float | None


def _loss_by_all_cells(table: CellTable, weights: Weights, strata: list[Stratum]) -> float:
    """Returns a contrast's score loss, with each arm's mean taken from all of that arm's cells."""
    means = {arm: estimator.point(table, {arm: 1}, strata) or 0 for arm in weights}
    return estimator.loss_pct(sum(means[arm] * weight for arm, weight in weights.items()))


def _moved_to(estimate: float, interval: Interval) -> Interval:
    """Gives an interval another estimate, and widens it on that side by as much."""
    if interval.low is None or interval.high is None:
        return Interval(estimate)
    shift = estimate - interval.estimate
    return Interval(estimate, interval.low + min(shift, 0), interval.high + max(shift, 0))


@dataclass(frozen=True, eq=False)
class Results:
    """A folder's manifest and rows, and the estimates that are made from them."""

    folder: Path
    manifest: Manifest
    launch_rows: Sequence[Launch]
    sample_rows: Sequence[Sample]
    #: What was wrong with the files without making them unusable.
    warnings: list[Notice] = field(default_factory=list)
    #: The files that an earlier format had no place for, by the names that the samples give them.
    migrated_files: Mapping[str, bytes] = field(default_factory=dict)
    #: Whether a warning says that the costs may be wrong, so that none is given.
    is_withheld: bool = False

    @cached_property
    def launches(self) -> pd.DataFrame:
        """One row for each launch, failures too."""
        rows = [launch.model_dump() for launch in self.launch_rows]
        return pd.DataFrame(rows, columns=list(Launch.model_fields))

    @cached_property
    def rows_of_verified_launches(self) -> list[Sample]:
        """The samples whose launches were verified.

        A sample can stand for several copies of its arm, so a mismatch in one copy takes them all.
        """
        spoilt = set()
        for launch in self.launch_rows:
            if launch.outcome == "mismatch":
                spoilt.add((launch.round, launch.attempt, launch.arm))
        verified = set()
        for launch in self.launch_rows:
            if launch.verified and (launch.round, launch.attempt, launch.arm) not in spoilt:
                verified.add(launch.id)
        return [sample for sample in self.sample_rows if sample.launch in verified]

    @cached_property
    def verified_rows(self) -> list[Sample]:
        """The samples that count: of a verified launch, and of the study's state of the core."""
        record = self.manifest.core
        return [sample for sample in self.rows_of_verified_launches if core.counts(sample, record)]

    @cached_property
    def samples(self) -> pd.DataFrame:
        """One row for each sample that counts. `factors` and `flags` are text, as in "cores=2"."""
        rows = [
            vars(sample) | {"factors": factors_of(sample), "flags": ",".join(sample.flags)}
            for sample in self.verified_rows
        ]
        columns = [name for name in Sample.model_fields if name != "files"]
        return pd.DataFrame(rows, columns=columns).astype(_SAMPLE_TYPES)

    @property
    def last_round(self) -> int:
        return max((sample.round for sample in self.sample_rows), default=0)

    def of_round(self, number: int) -> "Results":
        """Returns the rows of one round."""
        launches = [launch for launch in self.launch_rows if launch.round == number]
        samples = [sample for sample in self.sample_rows if sample.round == number]
        return Results(self.folder, self.manifest, launches, samples)

    @property
    def gives_costs(self) -> bool:
        """Whether the study timed its arms, and no warning withholds the figures."""
        return self.manifest.has_costs and not self.is_withheld

    @cached_property
    def paired_cells(self) -> list[PairedCell]:
        """The cells of the study's metric, also where the costs are withheld."""
        return paired(self.verified_rows, self.manifest.metric, self.manifest.baseline)

    @cached_property
    def all_cells(self) -> CellTable:
        """The table of `paired_cells`, from which rounds are counted."""
        return cell_table(self.paired_cells, self.manifest)

    @cached_property
    def cell_table(self) -> CellTable:
        """The cells behind every estimate. There are none where there are no costs to give."""
        return self.all_cells if self.gives_costs else cell_table([], self.manifest)

    @cached_property
    def rounds(self) -> int:
        """The number of whole rounds.

        By cells, it is that of all rounds, once each arm has had a cell of every subtest.
        """
        table = self.all_cells
        if table.whole_rounds:
            is_whole = table.having(table.columns).counts.all(axis=1)
            return int(is_whole.sum())
        has_every_subtest = all(table.having([arm]).sizes.all() for arm in table.columns)
        return len(table.counts) if has_every_subtest else 0

    @cached_property
    def of_whole_process(self) -> "Results | None":
        """The same results by the CPU time of all threads, where the metric is one thread's."""
        if self.manifest.metric != "cpu_time":
            return None
        return self.seen_as(self.manifest.model_copy(update={"metric": "process_cpu_time"}))

    def seen_as(self, manifest: Manifest) -> "Results":
        """Returns the same rows under another manifest, such as one with another baseline."""
        return Results(
            self.folder, manifest, self.launch_rows, self.sample_rows, is_withheld=self.is_withheld
        )

    def score_loss(self, arm: str, confidence: float = 0.95) -> Interval | None:
        """Returns the loss in percent, or None if the arm has no whole, verified round."""
        if arm not in self.cell_table.columns:
            return None
        return estimator.loss(self.cell_table, {arm: 1}, confidence=confidence)

    def step(self, arm: str, earlier: str) -> Interval | None:
        """Returns the points of score loss that an arm adds to an earlier one, where both ran."""
        if arm not in self.cell_table.columns or earlier not in self.cell_table.columns:
            return None
        return self.points_between({earlier: 1}, {arm: 1})

    def points_between(
        self, before: Weights, after: Weights, subtest: str | None = None, confidence: float = 0.95
    ) -> Interval | None:
        """Returns the points of score loss from one contrast to another, in a subtest or in all."""
        table = self.cell_table
        strata = strata_of(table, subtest)
        points = estimator.points_between(table, before, after, strata, confidence)
        if not points or not self.manifest.chose_its_cells:
            return points
        # Such a study keeps the estimate that it was released with.
        loss_before = _loss_by_all_cells(table, before, strata)
        loss_after = _loss_by_all_cells(table, after, strata)
        return _moved_to(loss_after - loss_before, points)

    def _estimate_row(self, arm: str, subtest: str | None) -> dict[str, object] | None:
        table = self.cell_table
        strata = strata_of(table, subtest)
        cost = estimator.estimate(table, {arm: 1}, strata)
        if not cost:
            return None
        counts = table.having([arm]).counts[:, table.indices(strata)]
        is_counted = counts.all(axis=1) if table.whole_rounds else counts.any(axis=1)
        return {
            "arm": arm,
            "subtest": subtest or "total",
            "rounds": is_counted.sum(),
            **cost.interval().map(estimator.loss_pct).as_json(),
            "p_value": cost.p_value,
        }

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Score loss in percent with its 95% interval, by arm and subtest. "total" is all."""
        rows = []
        for arm in self.cell_table.columns:
            for subtest in [None, *self.manifest.workload.subtests]:
                if row := self._estimate_row(arm, subtest):
                    rows.append(row)
        frame = pd.DataFrame(rows, columns=["arm", "subtest", "rounds", *_FIGURES_OF_AN_ESTIMATE])
        return frame.astype(dict.fromkeys(_FIGURES_OF_AN_ESTIMATE, float))

    @cached_property
    def cells(self) -> list[CellCosts]:
        """The cells in the order in which they ran. There are none where the costs are withheld."""
        if self.is_withheld:
            return []
        return [
            CellCosts(cell.round, cell.stratum.subtest, cell.costs, cell.seconds)
            for cell in self.paired_cells
        ]

    @cached_property
    def subtest_costs(self) -> pd.DataFrame:
        """log(time / baseline's time) by round, arm, factors and subtest."""
        timed = self.samples if self.gives_costs else self.samples.iloc[:0]
        return pairing.subtest_costs(timed, self.manifest.metric, self.manifest.baseline)

    @cached_property
    def round_costs(self) -> pd.DataFrame:
        """The mean of `subtest_costs`, with a row for each round and a column for each arm."""
        subtests = self.manifest.workload.subtests
        return pairing.round_costs(self.subtest_costs, subtests, self.manifest.levels)


def checked(results: Results) -> Results:
    """Returns the results with a warning if rows are missing, and refuses rows of another study."""
    manifest = results.manifest
    integrity.require_one_study(results.folder, manifest, results.launch_rows, results.sample_rows)
    missing = integrity.missing(manifest, len(results.sample_rows), lambda: results.rounds)
    if not missing:
        return results
    unfinished = manifest.model_copy(update={"stopped": None})
    return replace(results, manifest=unfinished, warnings=[*results.warnings, missing])


def read_folder(folder: Path) -> Results:
    """Reads a folder's manifest and rows. It raises ResultsError if they are damaged or too new."""
    manifest = read_manifest(folder)
    warnings: list[Notice] = []
    launches = read_rows(folder / LAUNCHES, Launch, warnings)
    latest = {launch.id: migration.launch(launch, manifest) for launch in launches}
    samples = list(read_rows(folder / SAMPLES, Sample, warnings))
    results = checked(Results(folder, manifest, list(latest.values()), samples, warnings))
    # The checksum comes last, because the other checks can say more exactly what is wrong.
    checksum.require_unaltered(folder, manifest)
    return results
