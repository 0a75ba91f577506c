"""An explanation in a results folder.

Each cell gives two samples, and attaches to them a file with what else it saw.
"""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from statistics import fmean, geometric_mean
from typing import TypeVar

from pydantic import ValidationError

from jitstats.kinds.explanation import fitting
from jitstats.kinds.explanation.record import COMPILER, ExplainedCell, Explanation, Subtest, variant
from jitstats.store import files
from jitstats.store.format import MANIFEST, ResultsError, Sample
from jitstats.store.reading import first_problem
from jitstats.store.results import Results
from jitstats.warnings.samples import UNVERIFIED

#: An attached file is named after so many hexadecimal digits of its digest.
_NAME_DIGITS = 16
_Value = TypeVar("_Value")


def times_of(cell: ExplainedCell) -> list[float]:
    """Returns the nanoseconds of one unpatched iteration.

    They are of the baseline, of the arm, and then of the arm without each class.
    """
    by_part = []
    for part in cell.parts:
        by_part.append(fmean(run.cpu_ns for run in part.baseline_runs()) / part.iterations)
    baseline = geometric_mean(by_part)
    fit = fitting.of_cell(cell)
    costs = [0, fit.cost]
    for guard_class in cell.parts[0].classes_left_out():
        costs.append(fit.cost - fit.saved[variant(guard_class, COMPILER)])
    return [baseline * math.exp(cost) for cost in costs]


def subtest_of(explanation: Explanation | None, name: str) -> Subtest:
    """Returns what is stored of that subtest, which may be nothing yet."""
    if explanation:
        for subtest in explanation.subtests:
            if subtest.name == name:
                return subtest
    return Subtest(name=name)


def _changed(before: Mapping[str, _Value], after: Mapping[str, _Value]) -> dict[str, _Value]:
    return {key: value for key, value in after.items() if value != before.get(key)}


def attachment(before: Subtest, after: Subtest) -> dict[str, bytes]:
    """Returns the file that takes a subtest from the one state to the other."""
    added = {
        "cells": after.cells[len(before.cells) :],
        "functions": _changed(before.functions, after.functions),
        "loads": _changed(before.loads, after.loads),
        "counts": None if before.counts else after.counts,
        "stopped": "interrupt",
    }
    content = after.model_copy(update=added).model_dump_json().encode()
    return {f"cells/{files.digest(content)[:_NAME_DIGITS]}.json": content}


def damaged(file: Path, problem: str) -> ResultsError:
    return ResultsError(
        f"{file} is damaged ({problem}). Restore it from a copy, or run explain again."
    )


def _cell_of(sample: Sample) -> tuple[int, str, int]:
    return sample.round, sample.subtest, sample.replicate


def _attachments(results: Results) -> Iterator[tuple[Sample, Subtest]]:
    """Yields each attached file with its sample, but not that of a time without a baseline."""
    manifest = results.manifest
    samples = results.verified_rows
    with_baseline = {_cell_of(sample) for sample in samples if sample.arm == manifest.baseline}
    for sample in samples:
        if sample.metric == manifest.metric and _cell_of(sample) not in with_baseline:
            continue
        for name, sha256 in sample.files.items():
            content = results.migrated_files.get(name)
            if not content:
                content = files.attached(results.folder, name, sha256)
            try:
                piece = Subtest.model_validate_json(content)
            except ValidationError as error:
                raise damaged(results.folder / name, first_problem(error)) from None
            yield sample, piece


def _subtests(results: Results) -> list[Subtest]:
    """Joins the attached files. Each is a Subtest with one cell, and whatever else had changed."""
    manifest = results.manifest
    subtests: dict[str, Subtest] = {}
    for sample, piece in _attachments(results):
        subtest = subtests.setdefault(piece.name, Subtest(name=piece.name))
        of_sample = {"round": sample.round, "flags": sample.flags}
        subtest.cells += [cell.model_copy(update=of_sample) for cell in piece.cells]
        subtest.functions |= piece.functions
        subtest.loads |= piece.loads
        subtest.traced = piece.traced or subtest.traced
        subtest.counts = piece.counts or subtest.counts
        subtest.experiments = piece.experiments or subtest.experiments
        subtest.stopped = piece.stopped
        if piece.stopped == "interrupt" and manifest.stopped:
            subtest.stopped = manifest.stopped
    return [subtests[name] for name in manifest.workload.subtests if name in subtests]


def assemble(results: Results) -> Explanation:
    """Puts an explanation together from a folder's rows and the files that they attach."""
    manifest = results.manifest
    subtests = _subtests(results)
    if len(manifest.arms) < 2:
        raise damaged(results.folder / MANIFEST, "it needs a baseline and one arm")
    warnings = [*manifest.warnings, *results.warnings]
    left_out = len(results.sample_rows) - len(results.rows_of_verified_launches)
    if left_out:
        warnings.append(UNVERIFIED(count=left_out))
    fields: dict[str, object] = {
        "manifest": manifest.model_copy(update={"warnings": warnings}),
        "launches": results.launch_rows,
        "samples": results.verified_rows,
        "subtests": subtests,
    }
    for option in ("sampler", "top"):
        if option in manifest.options:
            fields[option] = manifest.options[option]
    try:
        return Explanation.model_validate(fields)
    except ValidationError as error:
        raise damaged(results.folder / MANIFEST, first_problem(error)) from None


def explanation_of(results: Results) -> Explanation | None:
    """Returns what `explain` measured, if it made the folder."""
    return assemble(results) if results.manifest.kind == "explanation" else None
