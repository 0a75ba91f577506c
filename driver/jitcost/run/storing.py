"""Turns a measured cell into the samples that are stored."""

from collections.abc import Sequence
from typing import NamedTuple

from jitcost.protocols.base import Measurement, PlannedCell
from jitstats.store import files
from jitstats.store.format import Sample
from jitstats.store.results import Results


class MeasuredCell(NamedTuple):
    """A cell, with its place in the study and what each arm gave."""

    round: int
    group: int
    planned: PlannedCell
    measurements: Sequence[Measurement]
    seconds: float

    @property
    def factors(self) -> dict[str, int | str]:
        return {"cores": self.planned.cores} if self.planned.cores else {}


def _next_replicate(results: Results, cell: MeasuredCell) -> int:
    """Returns the cell's number among those of the same work in its round."""
    work = (cell.group, cell.measurements[0].subtest, cell.factors)
    stored = results.of_round(cell.round).sample_rows
    used = [row.replicate for row in stored if (row.group, row.subtest, row.factors) == work]
    return max(used, default=-1) + 1


def attach_and_make_samples(results: Results, cell: MeasuredCell) -> list[Sample]:
    """Writes the cell's files into the folder, and returns the samples that name them.

    A cell counts once its samples are stored, so its files go first.
    """
    place = {
        "round": cell.round,
        "group": cell.group,
        "factors": cell.factors,
        "replicate": _next_replicate(results, cell),
    }
    duration = {"cell_seconds": round(cell.seconds, 3)}
    samples = []
    for measurement in cell.measurements:
        of_arm = [Sample.model_validate(place | row | duration) for row in measurement.rows()]
        of_arm[0].files = files.attach(results.folder, measurement.files or {})
        samples += of_arm
    return samples
