"""Reads a simulation's regions and its document from a results folder."""

import copy
import json
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from jitstats.kinds.common.validation import validated
from jitstats.kinds.simulation.document import Simulation
from jitstats.kinds.simulation.record import REGIONS, Regions
from jitstats.store import files
from jitstats.store.format import SIMULATION, Damaged, ResultsError
from jitstats.store.reading import first_problem
from jitstats.store.results import Results

_SIMULATION = TypeAdapter(Simulation)


def _read_regions(folder: Path, name: str, sha256: str) -> Regions:
    try:
        return Regions.model_validate_json(files.attached(folder, name, sha256))
    except ValidationError as error:
        raise ResultsError(f"{folder / name} is damaged ({first_problem(error)}).") from None


def stored_regions(results: Results) -> dict[str, Regions]:
    """Returns the regions of each subtest that has been traced, in the workload's order."""
    by_subtest = {}
    for row in results.verified_rows:
        for name, sha256 in row.files.items():
            if name.startswith("regions/") and name.endswith(f"/{REGIONS}"):
                by_subtest[row.subtest] = _read_regions(results.folder, name, sha256)
    subtests = results.manifest.workload.subtests
    return {name: by_subtest[name] for name in subtests if name in by_subtest}


def located(stored: Simulation, folder: Path) -> Simulation:
    """Returns the document with the paths that its files have now.

    Its paths begin with "out". In format 3, that is the place where the folder was first written.
    """

    def now(path: str) -> str:
        return str(folder / Path(path).relative_to(stored["out"]))

    document = copy.deepcopy(stored)
    document["out"] = str(folder)
    document["standalone"] = [now(path) for path in stored["standalone"]]
    if "detectors" in stored:
        document["detectors"] = {name: now(path) for name, path in stored["detectors"].items()}
    if "earlier" in stored:
        document["earlier"] = [now(path) for path in stored["earlier"]]
    for subtest in document["subtests"]:
        for region in subtest["regions"]:
            region["traces"] = {arm: now(path) for arm, path in region["traces"].items()}
            for run in region["what_if"].values():
                if run["trace"]:
                    run["trace"] = now(run["trace"])
    return document


def parsed(content: bytes) -> Simulation:
    """Returns the document in a file's content. Raises ValueError."""
    return validated(json.loads(content), _SIMULATION)


def simulation_of(results: Results) -> Simulation:
    """Returns what `simulate --json` printed, with the paths that its files have now."""
    sha256 = results.manifest.files.get(SIMULATION)
    if not sha256:
        raise ResultsError(
            f"{results.folder} holds an unfinished simulation. "
            "Go on with it: simulate --resume --out DIR"
        )
    content = files.attached(results.folder, SIMULATION, sha256)
    try:
        return located(parsed(content), results.folder)
    except ValueError as error:
        raise Damaged(f"{results.folder / SIMULATION} is damaged ({error})") from None
