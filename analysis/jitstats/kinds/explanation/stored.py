"""An explanation in a results folder: each cell gives two samples, and attaches what else it saw to them."""

import math
from pathlib import Path
from statistics import fmean, geometric_mean

from pydantic import ValidationError

from jitstats.kinds.explanation import estimates, record
from jitstats.kinds.explanation.record import ExplainedCell, Explanation, Subtest, variant
from jitstats.store import files as _files
from jitstats.store.format import MANIFEST, ResultsError
from jitstats.store.reading import first_problem
from jitstats.store.results import Results
from jitstats.warnings.samples import UNVERIFIED


def times_of(cell: ExplainedCell) -> list[float]:
    """Returns the nanoseconds of one unpatched iteration: in the baseline, the arm, and the arm without each class."""
    parts = (
        fmean(run.cpu_ns for run in part.runs if not run.process) / part.iterations
        for part in cell.parts
    )
    baseline, fit = geometric_mean(parts), estimates.of_cell(cell)
    without = [
        variant(kind, record.COMPILER)
        for kind in cell.parts[0].other_runs
        if kind != record.BASELINE
    ]
    return [
        baseline * math.exp(cost)
        for cost in (0, fit.cost, *(fit.cost - fit.won[name] for name in without))
    ]


def subtest_of(explanation: Explanation | None, name: str) -> Subtest:
    """Returns what is stored of that subtest, which may be nothing yet."""
    stored = {each.name: each for each in explanation.subtests} if explanation else {}
    return stored.get(name) or Subtest(name=name)


def attachment(before: Subtest, after: Subtest) -> dict[str, bytes]:
    """Returns the file that takes a subtest from the one state to the other."""
    added = {
        "cells": after.cells[len(before.cells) :],
        "functions": {
            key: each for key, each in after.functions.items() if each != before.functions.get(key)
        },
        "loads": {key: each for key, each in after.loads.items() if each != before.loads.get(key)},
        "counts": None if before.counts else after.counts,
        "stopped": "interrupt",
    }
    content = after.model_copy(update=added).model_dump_json().encode()
    return {f"cells/{_files.digest(content)[:16]}.json": content}


def damaged(file: Path, problem: str) -> ResultsError:
    return ResultsError(
        f"{file} is damaged ({problem}). Restore it from a copy, or run explain again."
    )


def assemble(results: Results) -> Explanation:
    """Joins the files of those samples. Each is a Subtest with one cell, and with whatever else had changed by then."""
    folder, manifest, samples = results.folder, results.manifest, results.verified_rows
    subtests: dict[str, Subtest] = {}
    with_baseline = {
        (row.round, row.subtest, row.replicate) for row in samples if row.arm == manifest.baseline
    }
    for row in samples:
        if (
            row.metric == manifest.metric
            and (row.round, row.subtest, row.replicate) not in with_baseline
        ):
            continue
        for name, sha256 in row.files.items():
            content = results.migrated_files.get(name) or _files.attached(folder, name, sha256)
            try:
                piece = Subtest.model_validate_json(content)
            except ValidationError as error:
                raise damaged(folder / name, first_problem(error)) from None
            whole = subtests.setdefault(piece.name, Subtest(name=piece.name))
            whole.cells += [
                cell.model_copy(update={"round": row.round, "flags": row.flags})
                for cell in piece.cells
            ]
            whole.functions |= piece.functions
            whole.loads |= piece.loads
            whole.traced = piece.traced or whole.traced
            whole.counts = piece.counts or whole.counts
            whole.experiments = piece.experiments or whole.experiments
            whole.stopped = (
                (manifest.stopped or "interrupt") if piece.stopped == "interrupt" else piece.stopped
            )
    warnings = [*manifest.warnings, *results.warnings]
    if left_out := len(results.sample_rows) - len(results.rows_of_verified_launches):
        warnings.append(UNVERIFIED(count=left_out))
    if len(manifest.arms) < 2:
        raise damaged(folder / MANIFEST, "it needs a baseline and one arm")
    found = {
        "manifest": manifest.model_copy(update={"warnings": warnings}),
        "launches": results.launch_rows,
    }
    ordered = [subtests[name] for name in manifest.workload.subtests if name in subtests]
    options = {key: value for key, value in manifest.options.items() if key in ("sampler", "top")}
    try:
        return Explanation.model_validate(
            {**found, "samples": samples, "subtests": ordered, **options}
        )
    except ValidationError as error:
        raise damaged(folder / MANIFEST, first_problem(error)) from None


def explanation_of(results: Results) -> Explanation | None:
    """Returns what `explain` measured, if it made the folder."""
    return assemble(results) if results.manifest.kind == "explanation" else None
