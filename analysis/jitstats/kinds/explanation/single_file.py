"""Migrates an explanation of format 2, which was one file, as it is read."""

from pathlib import Path

from pydantic import ValidationError

from jitstats.kinds.explanation.record import Explanation, Subtest
from jitstats.kinds.explanation.stored import damaged, times_of
from jitstats.store import files, migration
from jitstats.store.format import FORMAT, SINGLE_FILE, Manifest, ResultsError, Sample
from jitstats.store.reading import first_problem
from jitstats.store.results import Results, checked


def _require_verified(explanation: Explanation, file: Path) -> None:
    arms = explanation.manifest.arms
    verified = {launch.arm for launch in explanation.launches if launch.verified}
    if len(arms) != 2 or not all(arm.name in verified for arm in arms):
        raise ResultsError(
            f"{file} has no verified launch of a baseline and of an arm. Run explain again."
        )
    # That format does not say which launch a cell came from, so one bad launch spoils them all.
    for launch in explanation.launches:
        if launch.cells and not launch.verified:
            problem = f"launch {launch.id} of {launch.arm} gave cells, and was not verified"
            raise damaged(file, problem)


def _read_file(folder: Path) -> Explanation:
    file = folder / SINGLE_FILE
    try:
        explanation = Explanation.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise damaged(file, first_problem(error)) from None
    if explanation.manifest.format > FORMAT:
        raise ResultsError(
            f"{folder} has a format newer than {FORMAT}, which this jitcost cannot read. "
            "Upgrade jitcost."
        )
    _require_verified(explanation, file)
    for subtest in explanation.subtests:
        distinct = {tuple(cell.parts[0].runs) for cell in subtest.cells}
        if len(distinct) < len(subtest.cells):
            raise damaged(file, f"it has a cell of {subtest.name} twice")
    return explanation


def _manifest(explanation: Explanation) -> Manifest:
    manifest = migration.manifest(explanation.manifest)
    subtests = explanation.subtests
    what_if = []
    options = [word.partition("=")[0] for word in manifest.command]
    if "--what-if" in options and subtests:
        what_if = [experiment.name for experiment in subtests[0].experiments]
    manifest.options = {
        "what_if": list(what_if),
        "top": explanation.top,
        "sampler": explanation.sampler,
    }
    manifest.schedule = "cells"
    manifest.study = manifest.study | {"schedule": "cells"}
    manifest.replicates = dict.fromkeys(manifest.workload.subtests, 1)
    finished = [subtest for subtest in subtests if subtest.stopped != "interrupt"]
    if len(finished) == len(manifest.workload.subtests):
        manifest.stopped = finished[-1].stopped
    else:
        manifest.stopped = "interrupt"
    return manifest


def _samples(explanation: Explanation, subtest: Subtest) -> list[Sample]:
    """Returns two samples for each cell, ascribed to the first verified launch of their arm."""
    manifest = explanation.manifest
    verified = [launch for launch in explanation.launches if launch.verified]
    cells = [cell for cell in subtest.cells if not cell.confirms]
    samples = []
    for replicate, cell in enumerate(cells):
        for arm, value in zip(manifest.arms, times_of(cell), strict=True):
            launch = next(launch for launch in verified if launch.arm == arm.name)
            sample = Sample(
                launch=launch.id,
                round=launch.round,
                replicate=replicate,
                arm=arm.name,
                subtest=subtest.name,
                metric=manifest.metric,
                unit="ns",
                better="lower",
                value=value,
                flags=["disturbed"] if cell.is_disturbed() else [],
            )
            samples.append(sample)
    return samples


def read(folder: Path) -> Results:
    """Returns the manifest, the rows and the attached files that format 3 has for such a file."""
    explanation = _read_file(folder)
    manifest = _manifest(explanation)
    samples = []
    attached = {}
    for number, subtest in enumerate(explanation.subtests):
        of_subtest = _samples(explanation, subtest)
        if not of_subtest:
            continue
        name = f"cells/migrated-{number}.json"
        attached[name] = subtest.model_dump_json().encode()
        of_subtest[-1].files = {name: files.digest(attached[name])}
        samples += of_subtest
    results = Results(folder, manifest, explanation.launches, samples, migrated_files=attached)
    return checked(results)
