"""The report on a simulation, and on the code that it traced."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pandas as pd

from jitstats.kinds.capture.report import CaptureReport, code_sections
from jitstats.kinds.common.summary import summarize
from jitstats.kinds.simulation import curves, points, tables
from jitstats.kinds.simulation.document import Simulation
from jitstats.kinds.simulation.stored import simulation_of
from jitstats.render.exports import Files, csv_files, drawings_in, svg_files
from jitstats.render.sections import Heading, Section
from jitstats.store.results import Results

#: The name of the table that has every loss and speed-up.
_FIGURES = "simulated"


@dataclass(frozen=True)
class SimulationReport(CaptureReport):
    simulation: Simulation

    @classmethod
    def read(cls, results: Results) -> Self:
        simulation = simulation_of(results)
        return cls(results, summarize(results), cls.finished_code(results), simulation)

    @property
    def document(self) -> Simulation:
        return self.simulation

    def terminal_sections(self) -> list[Section]:
        return tables.sections(self.simulation)

    def page_sections(self) -> list[Section]:
        code = code_sections(self.code, self.summary)
        answer, *rest = tables.sections(self.simulation)
        return [answer, *curves.galleries(self.simulation), *rest, Heading("The code"), *code]

    def earlier_sweep_files(self) -> list[Path]:
        """Returns what an earlier run exported of its sweep. Its simulation-N.json has the data."""
        folder = self.results.folder
        return [*folder.glob("sweep-*.svg"), *folder.glob(f"{_FIGURES}.csv")]

    def sweep_files(self) -> Files:
        """Returns a sweep's figures as CSV and its main curves as SVG, from the public view."""
        if not self.simulation.get("sweep"):
            return {}
        simulation = self.public().simulation
        files = csv_files({_FIGURES: pd.DataFrame(points.rows(simulation))})
        return files | svg_files(drawings_in(curves.galleries(simulation)[:1]))

    def data(self) -> dict[str, pd.DataFrame]:
        data = super().data()
        data["regions"] = pd.DataFrame(tables.region_rows(self.simulation))
        if self.simulation["simulator"]["program"]:
            data[_FIGURES] = pd.DataFrame(points.rows(self.simulation))
        return data
