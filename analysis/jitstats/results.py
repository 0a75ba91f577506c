"""A results folder in memory, with its tables as DataFrames."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any, cast

import pandas as pd

from jitstats import _integrity, _migration, intervals, pairing
from jitstats.format import CAPTURES, LAUNCHES, SAMPLES, SITES, Launch, Manifest, ResultsError, Sample
from jitstats.intervals import Interval
from jitstats.reading import read_captures, read_manifest, read_rows
from jitstats.strata import CellCosts, Strata, cell_costs

_ESTIMATE_COLUMNS = ["arm", "subtest", "rounds", "estimate", "low", "high", "p_value"]
#: By arm and subtest: the rounds, the loss and its p value.
_Row = tuple[tuple[str, str], tuple[int, Interval, float | None]]
_COUNTS: dict[str, Any] = {"iterations": "Int64", "warm_up": "Int64", "cell_seconds": float, "measured_seconds": float}
_SITE_COLUMNS = [
    *("arm", "subtest", "tier", "function", "address", "class", "idiom", "guarded", "first_use", "distance"),
    *("role", "load_distance", "executions", "per_1000", "bytes", "listing", "file"),
]


@dataclass(frozen=True)
class Results:
    folder: Path
    manifest: Manifest
    launch_rows: Sequence[Launch]
    sample_rows: Sequence[Sample]
    #: What was wrong with the files without making them unusable.
    warnings: list[str] = field(default_factory=list)

    @cached_property
    def launches(self) -> pd.DataFrame:
        """One row per launch, failures too."""
        return pd.DataFrame([row.model_dump() for row in self.launch_rows], columns=list(Launch.model_fields))

    @cached_property
    def verified_rows(self) -> list[Sample]:
        verified = {row.id for row in self.launch_rows if row.verified}
        return [row for row in self.sample_rows if row.launch in verified]

    @cached_property
    def cells(self) -> list[CellCosts]:
        return cell_costs(self.verified_rows, self.manifest.metric, self.manifest.baseline)

    @property
    def last_round(self) -> int:
        return max((row.round for row in self.sample_rows), default=0)

    def of_round(self, number: int) -> "Results":
        launches, samples = (
            [row for row in rows if row.round == number] for rows in (self.launch_rows, self.sample_rows)
        )
        return Results(self.folder, self.manifest, cast(list[Launch], launches), cast(list[Sample], samples))

    def strata_of(self, cells: Sequence[CellCosts]) -> Strata:
        return Strata(cells, self.manifest.workload.subtests, [arm.name for arm in self.manifest.arms])

    @cached_property
    def strata(self) -> Strata | None:
        """What the estimates come from, unless the study's unit is the whole round."""
        return self.strata_of(self.cells) if self.manifest.schedule == "cells" else None

    @cached_property
    def samples(self) -> pd.DataFrame:
        """One row per sample of a verified launch. `factors` and `flags` are text, such as "cores=2"."""
        rows = [
            vars(row)
            | {"factors": ",".join(f"{key}={value}" for key, value in row.factors.items())}
            | {"flags": ",".join(row.flags)}
            for row in self.verified_rows
        ]
        frame = pd.DataFrame(rows, columns=list(Sample.model_fields))
        return frame.astype({"round": int, "group": int, "replicate": int, "value": float} | _COUNTS)

    @cached_property
    def subtest_costs(self) -> pd.DataFrame:
        """log(time / baseline's time) by round, arm, factors and subtest. Emulated guests have none."""
        timed = self.samples.iloc[:0] if self.manifest.emulated else self.samples
        return pairing.subtest_costs(timed, self.manifest.metric, self.manifest.baseline)

    @cached_property
    def round_costs(self) -> pd.DataFrame:
        """Its mean over the subtests: a row for each round and a column for each arm."""
        return pairing.round_costs(self.subtest_costs, self.manifest.workload.subtests, self.manifest.levels)

    @cached_property
    def rounds(self) -> int:
        """The rounds in which every arm was measured whole. By cells it is the launches, once no subtest is missing."""
        if self.strata:
            return len(self.strata.rounds) if self.strata.counts.all() else 0
        if (manifest := self.manifest).emulated:
            whole = len(manifest.arms) * len(manifest.workload.subtests) * manifest.levels
            done = pairing.usable(self.samples, manifest.metric).drop_duplicates(["round", "arm", "factors", "subtest"])
            return int((done["round"].value_counts() == whole).sum())
        return len(self.round_costs.reindex(columns=[arm.name for arm in self.manifest.arms]).dropna())

    @cached_property
    def captures(self) -> dict[str, Any] | None:
        """What `asm --json` printed, if it captured into this folder."""
        return read_captures(self.folder)

    @cached_property
    def sites(self) -> pd.DataFrame:
        """One row per site of the captures. Without a capture it has no rows."""
        file = self.folder / CAPTURES / SITES
        try:
            found = pd.read_parquet(file) if self.captures else pd.DataFrame(columns=_SITE_COLUMNS)
        except (OSError, ValueError) as error:
            raise ResultsError(f"{file} is missing or damaged ({error}). Restore it from a copy.") from None
        return found if "file" in found else found.assign(file=None)

    def score_loss(self, arm: str, confidence: float = 0.95) -> Interval | None:
        """In percent. None if the arm has no whole, verified round."""
        if self.strata:
            return self.strata.score_loss(arm, confidence) if arm in self.strata.arms else None
        if arm not in self.round_costs:
            return None
        return intervals.score_loss(self.round_costs[arm].dropna(), confidence)

    def step(self, arm: str, earlier: str) -> Interval | None:
        if self.strata:
            return self.strata.step(arm, earlier)
        both = self.round_costs.reindex(columns=[arm, earlier]).dropna()
        return intervals.step(both[arm], both[earlier]) if len(both) else None

    def _by_rounds(self) -> Iterator[_Row]:
        by_round = self.subtest_costs.groupby(["arm", "subtest", "round"], as_index=False)[["cost"]].mean()
        series = {(str(arm), "total"): self.round_costs[arm].dropna() for arm in self.round_costs}
        series |= {(str(arm), str(name)): rows["cost"] for (arm, name), rows in by_round.groupby(["arm", "subtest"])}
        for key, costs in series.items():
            yield key, (len(costs), intervals.score_loss(costs), intervals.p_value(costs))

    def _by_cells(self, strata: Strata) -> Iterator[_Row]:
        for arm, subtest in product(strata.arms, [None, *strata.subtests]):
            if found := strata.estimate({arm: 1}, [subtest] if subtest else None):
                rounds = {cell.round for cell in self.cells if arm in cell.costs and subtest in (None, cell.subtest)}
                yield (arm, subtest or "total"), (len(rounds), found.interval().map(intervals.loss_pct), found.p_value)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Score loss in percent with its 95% interval, by arm and subtest. Subtest "total" is all of them."""
        found = dict(self._by_cells(self.strata) if self.strata else self._by_rounds())
        rows = [
            {"arm": arm.name, "subtest": subtest, "rounds": each[0], "p_value": each[2]} | asdict(each[1])
            for arm in self.manifest.arms
            for subtest in ["total", *self.manifest.workload.subtests]
            if (each := found.get((arm.name, subtest)))
        ]
        return pd.DataFrame(rows, columns=_ESTIMATE_COLUMNS).astype(dict.fromkeys(_ESTIMATE_COLUMNS[3:], float))


def load(folder: str | PathLike[str]) -> Results:
    """Read a results folder. Raises ResultsError if it is damaged or of a newer format."""
    path = Path(folder)
    manifest = read_manifest(path)
    warnings: list[str] = []
    launches = {
        row.id: _migration.launch(row, manifest.protocol) for row in read_rows(path / LAUNCHES, Launch, warnings)
    }
    samples = list(read_rows(path / SAMPLES, Sample, warnings))
    _integrity.require_one_study(path, manifest, launches, samples)
    results = Results(path, manifest, [*launches.values()], samples, warnings)
    if missing := _integrity.missing(manifest, len(samples), lambda: results.rounds):
        warnings.append(missing)
        manifest.stopped = None
    return results
