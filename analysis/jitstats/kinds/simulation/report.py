"""The report on a simulation, and on the code that it traced."""

import json
from dataclasses import dataclass
from typing import Self, cast

import pandas as pd

from jitstats.kinds.capture.report import CaptureReport, code_sections
from jitstats.kinds.common.summary import summarize
from jitstats.kinds.simulation import tables
from jitstats.kinds.simulation.document import Document, located
from jitstats.render.sections import Heading, Section
from jitstats.store import files
from jitstats.store.format import SIMULATION, ResultsError
from jitstats.store.results import Results


def simulation_of(results: Results) -> Document:
    """Returns what `simulate --json` printed, with the paths that its files have now."""
    sha256 = results.manifest.files.get(SIMULATION)
    if not sha256:
        raise ResultsError(
            f"{results.folder} holds an unfinished simulation. "
            "Go on with it: simulate --resume --out DIR"
        )
    stored = json.loads(files.attached(results.folder, SIMULATION, sha256))
    return located(cast(Document, stored), results.folder)


@dataclass(frozen=True)
class SimulationReport(CaptureReport):
    simulation: Document

    @classmethod
    def read(cls, results: Results) -> Self:
        simulation = simulation_of(results)
        return cls(results, summarize(results), cls.finished_code(results), simulation)

    @property
    def document(self) -> Document:
        return self.simulation

    def terminal_sections(self) -> list[Section]:
        return tables.sections(self.simulation)

    def page_sections(self) -> list[Section]:
        code = code_sections(self.code, self.summary)
        return [*tables.sections(self.simulation), Heading("The code"), *code]

    def data(self) -> dict[str, pd.DataFrame]:
        return {**super().data(), "regions": pd.DataFrame(tables.region_rows(self.simulation))}
