"""A results folder of any kind in memory, with its tables as DataFrames."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jitstats.stats import estimator, pairing
from jitstats.stats.estimator import CellTable, Interval, Weights
from jitstats.store import cells as _cells
from jitstats.store import checksum, core, integrity, migration
from jitstats.store.format import (
    LAUNCHES,
    SAMPLES,
    Launch,
    Manifest,
    Sample,
)
from jitstats.store.reading import read_manifest, read_rows
from jitstats.warnings import Notice

_ESTIMATE_COLUMNS = ["arm", "subtest", "rounds", "estimate", "low", "high", "p_value"]
_COUNTS: dict[str, Any] = {
    **dict.fromkeys(["iterations", "warm_up"], "Int64"),
    **dict.fromkeys(["cell_seconds", "measured_seconds", "core_level", "own_share", "ghz"], float),
}


class CellCosts(NamedTuple):
    """This is one of `Results.cells`."""

    round: int
    subtest: str
    #: These are log(time / baseline's time) by arm, with 0 for the baseline.
    costs: dict[str, float]
    seconds: float | None


@dataclass(frozen=True)
class Results:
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
        """This has one row for each launch, failures too."""
        return pd.DataFrame(
            [row.model_dump() for row in self.launch_rows], columns=list(Launch.model_fields)
        )

    @cached_property
    def rows_of_verified_launches(self) -> list[Sample]:
        """A sample can stand for several copies of its arm, so a mismatch in one copy takes them all."""
        spoilt = {
            (row.round, row.attempt, row.arm)
            for row in self.launch_rows
            if row.outcome == "mismatch"
        }
        verified = {
            row.id
            for row in self.launch_rows
            if row.verified and (row.round, row.attempt, row.arm) not in spoilt
        }
        return [row for row in self.sample_rows if row.launch in verified]

    @cached_property
    def verified_rows(self) -> list[Sample]:
        """These are the samples that count: of a verified launch, and of the study's state of the core."""
        return [
            row for row in self.rows_of_verified_launches if core.counts(row, self.manifest.core)
        ]

    @cached_property
    def samples(self) -> pd.DataFrame:
        """This has one row for each sample of a verified launch. `factors` and `flags` are text, such as "cores=2"."""
        rows = [
            vars(row) | {"factors": _cells.factors_of(row), "flags": ",".join(row.flags)}
            for row in self.verified_rows
        ]
        frame = pd.DataFrame(
            rows, columns=[name for name in Sample.model_fields if name != "files"]
        )
        return frame.astype(
            {"round": int, "group": int, "replicate": int, "value": float} | _COUNTS
        )

    @property
    def last_round(self) -> int:
        return max((row.round for row in self.sample_rows), default=0)

    def of_round(self, number: int) -> "Results":
        launches = [row for row in self.launch_rows if row.round == number]
        return Results(
            self.folder,
            self.manifest,
            launches,
            [row for row in self.sample_rows if row.round == number],
        )

    @cached_property
    def _paired(self) -> list[_cells.PairedCell]:
        return _cells.paired(self.verified_rows, self.manifest.metric, self.manifest.baseline)

    @cached_property
    def all_cells(self) -> CellTable:
        return _cells.blocks(self._paired, self.manifest)

    @cached_property
    def cell_table(self) -> CellTable:
        """Every estimate comes from these. They are empty where there are no costs to give."""
        if self.is_withheld or not self.manifest.has_costs:
            return _cells.blocks([], self.manifest)
        return self.all_cells

    @cached_property
    def rounds(self) -> int:
        """This counts the whole rounds. By cells it counts the launches, once every subtest has had a cell."""
        found = self.all_cells
        if found.whole_rounds:
            return int(found.having(found.columns).counts.all(axis=1).sum())
        complete = all(found.having([arm]).counts.sum(axis=0).all() for arm in found.columns)
        return len(found.counts) if complete else 0

    @cached_property
    def of_whole_process(self) -> "Results | None":
        """These are the same results by the CPU time of all threads, where only one thread's is the metric."""
        if self.manifest.metric != "cpu_time":
            return None
        manifest = self.manifest.model_copy(update={"metric": "process_cpu_time"})
        return self.seen_as(manifest)

    def seen_as(self, manifest: Manifest) -> "Results":
        """Returns the same rows under another manifest, such as one with another baseline or metric."""
        return Results(
            self.folder, manifest, self.launch_rows, self.sample_rows, is_withheld=self.is_withheld
        )

    def score_loss(self, arm: str, confidence: float = 0.95) -> Interval | None:
        """Returns the loss in percent, or None if the arm has no whole, verified round."""
        return (
            estimator.loss(self.cell_table, {arm: 1}, None, confidence)
            if arm in self.cell_table.columns
            else None
        )

    def step(self, arm: str, earlier: str) -> Interval | None:
        """Returns the points of score loss that an arm adds to an earlier one, in the rounds that both were in."""
        known = arm in self.cell_table.columns and earlier in self.cell_table.columns
        return self.points_between({earlier: 1}, {arm: 1}) if known else None

    def points_between(
        self, before: Weights, after: Weights, subtest: str | None = None, confidence: float = 0.95
    ) -> Interval | None:
        strata = _cells.strata_of(self.cell_table, subtest)
        found = estimator.points_between(self.cell_table, before, after, strata, confidence)
        if not (found and self.manifest.chose_its_cells):
            return found
        # Such a study keeps the point that it was released with, which took each arm from all of that arm's cells.
        means = {
            arm: estimator.point(self.cell_table, {arm: 1}, strata) or 0
            for arm in [*before, *after]
        }
        first, second = (
            estimator.loss_pct(sum(means[arm] * side[arm] for arm in side))
            for side in (before, after)
        )
        if found.low is None or found.high is None:
            return Interval(second - first)
        shift = second - first - found.estimate
        return Interval(second - first, found.low + min(shift, 0), found.high + max(shift, 0))

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """This is score loss in percent with its 95% interval, by arm and subtest. Subtest "total" is all of them."""
        rows = []
        for arm, subtest in product(
            self.cell_table.columns, [None, *self.manifest.workload.subtests]
        ):
            strata = _cells.strata_of(self.cell_table, subtest)
            if found := estimator.estimate(self.cell_table, {arm: 1}, strata):
                counts = self.cell_table.having([arm]).counts[:, self.cell_table.indices(strata)]
                counted = (
                    np.all(counts, axis=1)
                    if self.cell_table.whole_rounds
                    else np.any(counts, axis=1)
                )
                about = {
                    "arm": arm,
                    "subtest": subtest or "total",
                    "rounds": counted.sum(),
                    "p_value": found.p_value,
                }
                rows.append(about | asdict(found.interval().map(estimator.loss_pct)))
        return pd.DataFrame(rows, columns=_ESTIMATE_COLUMNS).astype(
            dict.fromkeys(_ESTIMATE_COLUMNS[3:], float)
        )

    @cached_property
    def cells(self) -> list[CellCosts]:
        if self.is_withheld:
            return []
        return [
            CellCosts(cell.round, cell.stratum.subtest, cell.costs, cell.seconds)
            for cell in self._paired
        ]

    @cached_property
    def subtest_costs(self) -> pd.DataFrame:
        """This is log(time / baseline's time) by round, arm, factors and subtest."""
        timed = (
            self.samples
            if self.manifest.has_costs and not self.is_withheld
            else self.samples.iloc[:0]
        )
        return pairing.subtest_costs(timed, self.manifest.metric, self.manifest.baseline)

    @cached_property
    def round_costs(self) -> pd.DataFrame:
        """This is its mean over the subtests, with a row for each round and a column for each arm."""
        return pairing.round_costs(
            self.subtest_costs, self.manifest.workload.subtests, self.manifest.levels
        )


def checked(results: Results) -> Results:
    """Returns those results with a warning if rows are missing, and refuses rows of another study."""
    manifest = results.manifest
    integrity.require_one_study(results.folder, manifest, results.launch_rows, results.sample_rows)
    if missing := integrity.missing(manifest, len(results.sample_rows), lambda: results.rounds):
        results.warnings.append(missing)
        manifest.stopped = None
    return results


def read_folder(folder: Path) -> Results:
    """Reads a folder's manifest and rows. It raises ResultsError if they are damaged or too new."""
    manifest = read_manifest(folder)
    warnings: list[Notice] = []
    launches = read_rows(folder / LAUNCHES, Launch, warnings)
    latest = {row.id: migration.launch(row, manifest) for row in launches}
    samples = list(read_rows(folder / SAMPLES, Sample, warnings))
    results = Results(folder, manifest, list(latest.values()), samples, warnings)
    # The checksum comes last, because the other checks can say more exactly what is wrong.
    as_stored = manifest.model_copy()
    checked(results)
    checksum.require_unaltered(folder, as_stored)
    return results
