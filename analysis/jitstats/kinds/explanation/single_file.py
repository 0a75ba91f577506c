"""Migrates an explanation of format 2, which was one file, as it is read."""

from pathlib import Path

from pydantic import ValidationError

from jitstats.kinds.explanation.record import Explanation
from jitstats.kinds.explanation.stored import damaged, times_of
from jitstats.store import files as _files
from jitstats.store import migration
from jitstats.store.format import FORMAT, SINGLE_FILE, ResultsError, Sample
from jitstats.store.reading import first_problem
from jitstats.store.results import Results, checked


def read_single_file(folder: Path) -> Explanation:
    file = folder / SINGLE_FILE
    try:
        found = Explanation.model_validate_json(file.read_bytes())
    except ValidationError as error:
        raise damaged(file, first_problem(error)) from None
    if found.manifest.format > FORMAT:
        raise ResultsError(
            f"{folder} has a format after {FORMAT}, the last that this jitcost reads. Upgrade jitcost."
        )
    verified = {row.arm for row in found.launches if row.verified}
    if len(found.manifest.arms) != 2 or not all(
        arm.name in verified for arm in found.manifest.arms
    ):
        raise ResultsError(
            f"{file} has no verified launch of a baseline and of an arm. Run explain again."
        )
    # That format does not say which launch a cell came from, so one that was not in force spoils them all.
    if spoilt := [row for row in found.launches if row.cells and not row.verified]:
        raise damaged(
            file, f"launch {spoilt[0].id} of {spoilt[0].arm} gave cells, and was not verified"
        )
    for subtest in found.subtests:
        if len({str(cell.parts[0].runs) for cell in subtest.cells}) < len(subtest.cells):
            raise damaged(file, f"it has a cell of {subtest.name} twice")
    return found


def read(folder: Path) -> Results:
    """Returns the manifest, the rows and the attached files that format 3 has for such a file."""
    found = read_single_file(folder)
    manifest, launches = migration.manifest(found.manifest), found.launches
    asked = any(word.partition("=")[0] == "--what-if" for word in manifest.command)
    what_if = [each.name for subtest in found.subtests[:1] for each in subtest.experiments if asked]
    manifest.options = {"what_if": list(what_if), "top": found.top, "sampler": found.sampler}
    manifest.schedule, manifest.replicates = "cells", dict.fromkeys(manifest.workload.subtests, 1)
    manifest.study = manifest.study | {"schedule": "cells"}
    finished = [each for each in found.subtests if each.stopped != "interrupt"]
    manifest.stopped = (
        finished[-1].stopped if len(finished) == len(manifest.workload.subtests) else "interrupt"
    )
    by_arm = {row.arm: row for row in reversed(launches) if row.verified}
    samples, files = [], {}
    for number, subtest in enumerate(found.subtests):
        for replicate, cell in enumerate(cell for cell in subtest.cells if not cell.confirms):
            for arm, value in zip(manifest.arms, times_of(cell), strict=True):
                launch = by_arm[arm.name]
                place = {
                    "launch": launch.id,
                    "round": launch.round,
                    "replicate": replicate,
                    "arm": arm.name,
                }
                reading = {
                    "metric": manifest.metric,
                    "unit": "ns",
                    "better": "lower",
                    "value": value,
                }
                flags = ["disturbed"] if any(part.disturbed for part in cell.parts) else []
                samples.append(
                    Sample.model_validate(
                        place | reading | {"subtest": subtest.name, "flags": flags}
                    )
                )
        if samples and samples[-1].subtest == subtest.name:
            files[name := f"cells/migrated-{number}.json"] = subtest.model_dump_json().encode()
            samples[-1].files = {name: _files.digest(files[name])}
    return checked(Results(folder, manifest, launches, samples, migrated_files=files))
