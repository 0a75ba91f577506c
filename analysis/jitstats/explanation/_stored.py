"""An explanation in a results folder: each cell gives two samples, and attaches what else it saw to them."""

import math
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import TYPE_CHECKING

from pydantic import ValidationError

from jitstats import _files, _migration
from jitstats.explanation import estimates, record
from jitstats.explanation.record import Cell, Explanation, Subtest, variant
from jitstats.format import FORMAT, MANIFEST, Launch, Manifest, ResultsError, Sample
from jitstats.reading import first_problem
from jitstats.warnings.samples import UNVERIFIED

if TYPE_CHECKING:
    from jitstats.results import Results


def times_of(cell: Cell) -> list[float]:
    """Returns the nanoseconds of one unpatched iteration: in the baseline, the arm, and the arm without each class."""
    parts = (fmean(run.cpu_ns for run in part.runs if not run.process) / part.iterations for part in cell.parts)
    baseline, fit = geometric_mean(parts), estimates._of_cell(cell)
    without = [variant(kind, record._COMPILER) for kind in cell.parts[0].other_runs if kind != record._BASELINE]
    return [baseline * math.exp(cost) for cost in (0, fit.cost, *(fit.cost - fit.won[name] for name in without))]


def subtest_of(explanation: Explanation | None, name: str) -> Subtest:
    """Returns what is stored of that subtest, which may be nothing yet."""
    stored = {each.name: each for each in explanation.subtests} if explanation else {}
    return stored.get(name) or Subtest(name=name)


def attachment(before: Subtest, after: Subtest) -> dict[str, bytes]:
    """Returns the file that takes a subtest from the one state to the other."""
    added = {
        "cells": after.cells[len(before.cells) :],
        "functions": {key: each for key, each in after.functions.items() if each != before.functions.get(key)},
        "loads": {key: each for key, each in after.loads.items() if each != before.loads.get(key)},
        "counts": None if before.counts else after.counts,
        "stopped": "interrupt",
    }
    content = after.model_copy(update=added).model_dump_json().encode()
    return {f"cells/{_files.digest(content)[:16]}.json": content}


def _damaged(file: Path, problem: str) -> ResultsError:
    return ResultsError(f"{file} is damaged ({problem}). Restore it from a copy, or run explain again.")


def assemble(results: "Results") -> Explanation:
    """Joins the files of those samples. Each is a Subtest with one cell, and with whatever else had changed by then."""
    folder, manifest, samples = results.folder, results.manifest, results.verified_rows
    subtests: dict[str, Subtest] = {}
    with_baseline = {(row.round, row.subtest, row.replicate) for row in samples if row.arm == manifest.baseline}
    for row in samples:
        if row.metric == manifest.metric and (row.round, row.subtest, row.replicate) not in with_baseline:
            continue
        for name, sha256 in row.files.items():
            content = results.migrated_files.get(name) or _files.attached(folder, name, sha256)
            try:
                piece = Subtest.model_validate_json(content)
            except ValidationError as error:
                raise _damaged(folder / name, first_problem(error)) from None
            whole = subtests.setdefault(piece.name, Subtest(name=piece.name))
            whole.cells += [cell.model_copy(update={"round": row.round, "flags": row.flags}) for cell in piece.cells]
            whole.functions |= piece.functions
            whole.loads |= piece.loads
            whole.traced = piece.traced or whole.traced
            whole.counts = piece.counts or whole.counts
            whole.experiments = piece.experiments or whole.experiments
            whole.stopped = (manifest.stopped or "interrupt") if piece.stopped == "interrupt" else piece.stopped
    warnings = [*manifest.warnings, *results.warnings]
    if left_out := len(results.sample_rows) - len(results.rows_of_verified_launches):
        warnings.append(UNVERIFIED(count=left_out))
    if len(manifest.arms) < 2:
        raise _damaged(folder / MANIFEST, "it needs a baseline and one arm")
    found = {"manifest": manifest.model_copy(update={"warnings": warnings}), "launches": results.launch_rows}
    ordered = [subtests[name] for name in manifest.workload.subtests if name in subtests]
    options = {key: value for key, value in manifest.options.items() if key in ("sampler", "top")}
    try:
        return Explanation.model_validate({**found, "samples": samples, "subtests": ordered, **options})
    except ValidationError as error:
        raise _damaged(folder / MANIFEST, first_problem(error)) from None


def is_single_file(folder: Path) -> bool:
    """Tells the folders of format 2, in which one file held a whole explanation."""
    return (folder / record.FILE).is_file() and not (folder / MANIFEST).exists()


def read_single_file(folder: Path) -> Explanation:
    file = folder / record.FILE
    try:
        found = Explanation.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise _damaged(file, first_problem(error)) from None
    if found.manifest.format > FORMAT:
        raise ResultsError(f"{folder} has a format after {FORMAT}, the last that this jitcost reads. Upgrade jitcost.")
    verified = {row.arm for row in found.launches if row.verified}
    if len(found.manifest.arms) != 2 or not all(arm.name in verified for arm in found.manifest.arms):
        raise ResultsError(f"{file} has no verified launch of a baseline and of an arm. Run explain again.")
    # That format does not say which launch a cell came from, so one that was not in force spoils them all.
    if spoilt := [row for row in found.launches if row.cells and not row.verified]:
        raise _damaged(file, f"launch {spoilt[0].id} of {spoilt[0].arm} gave cells, and was not verified")
    for subtest in found.subtests:
        if len({str(cell.parts[0].runs) for cell in subtest.cells}) < len(subtest.cells):
            raise _damaged(file, f"it has a cell of {subtest.name} twice")
    return found


def migrate(folder: Path) -> tuple[Manifest, list[Launch], list[Sample], dict[str, bytes]]:
    """Returns the manifest, the rows and the attached files that format 3 has for such a file."""
    found = read_single_file(folder)
    manifest, launches = _migration.manifest(found.manifest), found.launches
    asked = any(word.partition("=")[0] == "--what-if" for word in manifest.command)
    what_if = [each.name for subtest in found.subtests[:1] for each in subtest.experiments if asked]
    manifest.options = {"what_if": list(what_if), "top": found.top, "sampler": found.sampler}
    manifest.schedule, manifest.replicates = "cells", dict.fromkeys(manifest.workload.subtests, 1)
    manifest.study = manifest.study | {"schedule": "cells"}
    finished = [each for each in found.subtests if each.stopped != "interrupt"]
    manifest.stopped = finished[-1].stopped if len(finished) == len(manifest.workload.subtests) else "interrupt"
    by_arm = {row.arm: row for row in reversed(launches) if row.verified}
    samples, files = [], {}
    for number, subtest in enumerate(found.subtests):
        for replicate, cell in enumerate(cell for cell in subtest.cells if not cell.confirms):
            for arm, value in zip(manifest.arms, times_of(cell), strict=True):
                launch = by_arm[arm.name]
                place = {"launch": launch.id, "round": launch.round, "replicate": replicate, "arm": arm.name}
                reading = {"metric": manifest.metric, "unit": "ns", "better": "lower", "value": value}
                flags = ["disturbed"] if any(part.disturbed for part in cell.parts) else []
                samples.append(Sample.model_validate(place | reading | {"subtest": subtest.name, "flags": flags}))
        if samples and samples[-1].subtest == subtest.name:
            files[name := f"cells/migrated-{number}.json"] = subtest.model_dump_json().encode()
            samples[-1].files = {name: _files.digest(files[name])}
    return manifest, launches, samples, files
