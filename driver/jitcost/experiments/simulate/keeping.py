"""Stores a simulation's document, with its detectors and any earlier document that says more."""

import json
from collections.abc import Sequence
from contextlib import suppress

from jitcost.experiments.simulate.detectors import Detector
from jitcost.experiments.simulate.what_ifs import WhatIf
from jitcost.setup.cache import digest
from jitstats.kinds.simulation import points
from jitstats.kinds.simulation.document import Simulation
from jitstats.kinds.simulation.stored import parsed
from jitstats.store import files
from jitstats.store.format import SIMULATION
from jitstats.store.writing import Store


def _figures(document: Simulation) -> set[str]:
    """Returns each simulated figure, with the simulator and the core that gave it."""
    simulator = document["simulator"].get("id")
    figures = set()
    for figure in points.figures(document):
        if figure.interval:
            core = sorted(points.whole_core(figure.core, document).items())
            figures.add(str((simulator, core, figure.subtest, figure.what_if, figure.interval)))
    return figures


def _as_file(document: Simulation) -> bytes:
    return json.dumps(document, indent=1).encode()


def keep(store: Store, document: Simulation, what_ifs: Sequence[WhatIf]) -> None:
    """Writes the document. The one that it replaces is kept if a figure would otherwise be lost."""
    contents = {}
    document["detectors"] = {}
    for what_if in what_ifs:
        if isinstance(what_if.chooser, Detector):
            source = what_if.chooser.source
            name = f"detectors/{digest(files.digest(source))}.py"
            contents[name] = source
            document["detectors"][what_if.name] = name

    document["earlier"] = []
    with suppress(FileNotFoundError, ValueError):  # There is none yet, or it is damaged.
        # A resume has taken it out of the manifest by now, so it is read by its name.
        previous = parsed((store.results.folder / SIMULATION).read_bytes())
        document["earlier"] = list(previous.get("earlier", []))
        if _figures(previous) - _figures(document):
            name = f"simulation-{len(document['earlier']) + 1}.json"
            contents[name] = _as_file(previous)
            document["earlier"].append(name)

    # The manifest does not list these copies, so the folder still opens if they are deleted.
    files.attach(store.results.folder, contents)
    digests = files.attach(store.results.folder, {SIMULATION: _as_file(document)})
    store.update(files=store.results.manifest.files | digests)
