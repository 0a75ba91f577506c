"""The experiment of `simulate`: it traces regions of each arm, and simulates them in ChampSim."""

import math
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.core.events import Listener, Said
from jitcost.experiments.base import Experiment, with_default_protocol
from jitcost.experiments.capture.study import summarize
from jitcost.experiments.invocation import Invocation
from jitcost.experiments.simulate import champsim, cores, keeping, runs, what_ifs
from jitcost.experiments.simulate.study import SimulateOptions, simulating
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitstats.kinds.registry import report_of
from jitstats.kinds.simulation.describing import Simulated, describe
from jitstats.kinds.simulation.record import SweptCore
from jitstats.kinds.simulation.report import SimulationReport
from jitstats.kinds.simulation.stored import stored_regions
from jitstats.store.writing import Store

_SECONDS_BETWEEN_LINES = 20


class SimulationOptions(BaseModel):
    """What to simulate. It changes no trace, so it may differ from one resume to the next."""

    what_if: list[str] = []
    detectors: list[str] = []
    #: The values of --set.
    sweep: list[str] = []
    champsim: str | None = None
    #: The cores of all sweeps in this folder so far.
    swept: list[cores.Settings] = []

    def overlaid(self, given: Self) -> Self:
        """Returns these options, with those that the user has given now in their place."""
        options = self.model_copy(deep=True)
        if given.what_if or given.detectors:
            options.what_if = given.what_if
            options.detectors = [os.path.abspath(path) for path in given.detectors]
        if given.champsim:
            options.champsim = str(champsim.given(Path(given.champsim)))
            options.sweep = []
        if given.sweep:
            options.sweep = given.sweep
        known = [cores.changes(core) for core in options.swept]
        for core in cores.sweep(options.sweep):
            if cores.changes(core) not in known:
                options.swept.append(core)
        return options


class SimulateExperiment(Experiment[SimulationReport]):
    """Traces the same weighted regions of work in each arm, and simulates them."""

    #: This is known once the folder is open.
    _simulations: runs.Simulations

    def __init__(
        self,
        invocation: Invocation,
        tracing: Mapping[str, object],
        given: SimulationOptions,
        *,
        traces_only: bool,
    ) -> None:
        """`tracing` has the fields of SimulateOptions that the user states."""
        super().__init__(invocation)
        stored = self.stored_options()
        self._options = SimulateOptions.model_validate({**stored, **tracing})
        self._options.require_sound()
        self._asked = SimulationOptions.model_validate(stored.get("simulation", {})).overlaid(given)
        if given.sweep and traces_only:
            raise BadInput("--traces-only simulates nothing, so it takes no --set. Leave one out.")
        if given.sweep and self._asked.champsim:
            raise BadInput(
                f"--set changes jitcost's own build of ChampSim, and not {self._asked.champsim}. "
                "Use a folder without --champsim, or give each of your builds with --resume."
            )
        self._what_ifs = what_ifs.parse(self._asked.what_if, self._asked.detectors)
        self._traces_only = traces_only
        self._program: Path | None = None
        self._began = 0.0

    def _find_champsim(self) -> Path:
        if self._asked.champsim:
            return champsim.given(Path(self._asked.champsim))
        return champsim.built(install=self.install)

    def plan(self, study: Study, surveyor: Surveyor) -> Plan:
        study = with_default_protocol(study)
        study.attribution = False
        prepared = prepare(study, surveyor)
        plan = simulating(prepared, self._options, self.resources, install=self.install)
        if not self._traces_only:
            self._program = self._find_champsim()
        return plan

    def resume_options(self) -> list[str]:
        return ["--traces-only"] if self._traces_only else []

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:
        wanted = cores.sweep(self._asked.sweep) if self._program else []
        folder = store.results.folder
        self._simulations = runs.Simulations(folder, self._program, wanted, self._asked.swept)
        options = store.results.manifest.options
        store.update(options=options | {"simulation": self._asked.model_dump()})
        self._began = time.monotonic()
        if self._program:
            tell(Said("The expected time covers only the tracing. The simulations follow it."))

    def _jobs(self, store: Store) -> list[runs.SimulationJob]:
        return list(runs.jobs(stored_regions(store.results), self._what_ifs))

    def after(self, plan: Plan, store: Store, tell: Listener) -> None:
        """Runs the simulations, in what the tracing has left of the budget."""
        jobs = self._jobs(store)
        deadline = self._began + (plan.study.budget_seconds or math.inf)
        last_said = time.monotonic()

        def go_on() -> bool:
            nonlocal last_said
            now = time.monotonic()
            if self._program and now > last_said + _SECONDS_BETWEEN_LINES:
                last_said = now
                tell(Said(self._simulations.progress(jobs).in_words()))
            return now < deadline

        try:
            self._simulations.run(jobs, go_on)
        except KeyboardInterrupt:
            store.update(stopped="interrupt")

    def _sweep(self) -> list[SweptCore]:
        """Returns each core of this sweep or an earlier one that this simulator has run."""
        if self._asked.champsim or not self._program:
            return []
        swept = [SweptCore(core, self._simulations.outcomes(core)) for core in self._asked.swept]
        swept.sort(key=lambda core: list(core.settings.items()))
        return [core for core in swept if core.outcomes]

    def conclude(self, store: Store) -> SimulationReport:
        """Stores the summaries of the code and of the simulations."""
        notes = summarize(store).get("notes", [])
        info_of = champsim.info_of_given if self._asked.champsim else champsim.info_of_built
        progress = self._simulations.progress(self._jobs(store))
        simulated = Simulated(
            simulator=info_of(self._program),
            what_if=[what_if.name for what_if in self._what_ifs],
            outcomes=self._simulations.outcomes({}),
            sweep=self._sweep(),
            is_finished=progress.done == progress.wanted,
        )
        keeping.keep(store, describe(store.results, simulated, notes), self._what_ifs)
        report = report_of(store.results)
        assert isinstance(report, SimulationReport)
        return report
