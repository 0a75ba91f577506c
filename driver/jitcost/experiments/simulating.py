"""The experiment of `simulate`: it traces regions of each arm, and simulates them in ChampSim."""

import json
import math
import time
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from jitasm.patching.selection import Selection, parse_selection
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.core.events import Listener, Said
from jitcost.experiments.base import Experiment, with_default_protocol
from jitcost.experiments.capture.study import summarize
from jitcost.experiments.invocation import Invocation
from jitcost.experiments.simulate import champsim, runs
from jitcost.experiments.simulate.study import SimulateOptions, simulating
from jitcost.run.plan import Plan, prepare
from jitcost.study.mitigations import data
from jitcost.study.model import Study
from jitstats.kinds.common.report import Report
from jitstats.kinds.registry import report_of
from jitstats.kinds.simulation.describing import describe
from jitstats.kinds.simulation.document import SimulatorInfo
from jitstats.kinds.simulation.record import Outcome
from jitstats.kinds.simulation.stored import stored_regions
from jitstats.store import files
from jitstats.store.format import SIMULATION
from jitstats.store.writing import Store

_SECONDS_BETWEEN_LINES = 20


class _Simulations(BaseModel):
    """What to simulate. It changes no trace, so it may differ from one resume to the next."""

    what_if: list[str] = []
    champsim: str | None = None

    def selections(self) -> list[Selection]:
        """Parses the what-ifs, and refuses those that ChampSim cannot simulate."""
        try:
            selections = list(dict.fromkeys(map(parse_selection, self.what_if)))
        except ValueError as error:
            raise BadInput(f"--what-if {error}") from None
        for selection in selections:
            if selection.fenced or "lfence" in (selection.kind, *selection.more_kinds):
                raise BadInput(
                    f"ChampSim has no fences, so it cannot simulate {selection.name}. "
                    "Give that to explain."
                )
        return selections


class SimulateExperiment(Experiment[Report]):
    """Traces the same weighted regions of work in each arm, and simulates them."""

    def __init__(
        self,
        invocation: Invocation,
        given: Mapping[str, object],
        *,
        what_if: list[str],
        own_champsim: Path | None,
        traces_only: bool,
    ) -> None:
        """`given` has the fields of SimulateOptions that the user states."""
        super().__init__(invocation)
        stored = self.stored_options()
        self._options = SimulateOptions.model_validate({**stored, **given})
        self._options.require_sound()
        self._simulations = _Simulations.model_validate(stored.get("simulation", {}))
        if what_if:
            self._simulations.what_if = what_if
        if own_champsim:
            self._simulations.champsim = str(champsim.given(own_champsim))
        self._selections = self._simulations.selections()
        self._traces_only = traces_only
        self._program: Path | None = None
        self._outcomes: dict[tuple[str, str | None], Outcome] = {}
        self._began = 0.0

    def _find_champsim(self) -> Path:
        if self._simulations.champsim:
            return champsim.given(Path(self._simulations.champsim))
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
        options = store.results.manifest.options
        store.update(options=options | {"simulation": self._simulations.model_dump()})
        self._began = time.monotonic()

    def after(self, plan: Plan, store: Store, tell: Listener) -> None:
        """Runs the simulations, in what the tracing has left of the budget."""
        jobs = list(runs.jobs(stored_regions(store.results), self._selections))
        deadline = self._began + (plan.study.budget_seconds or math.inf)
        last_said = -math.inf

        def go_on() -> bool:
            nonlocal last_said
            now = time.monotonic()
            if self._program and now > last_said + _SECONDS_BETWEEN_LINES:
                last_said = now
                done = len(self._outcomes)
                tell(Said(f"{done} of {len(jobs)} simulations are done. Ctrl-C keeps those."))
            return now < deadline

        try:
            runs.Simulations(store.results.folder, self._program).run(jobs, self._outcomes, go_on)
        except KeyboardInterrupt:
            store.update(stopped="interrupt")

    def conclude(self, store: Store) -> Report:
        """Stores the summaries of the code and of the simulations."""
        notes = summarize(store).get("notes", [])
        simulator = SimulatorInfo(
            program=str(self._program) if self._program else None,
            error=None if self._simulations.champsim else data("champsim").get("error"),
        )
        names = [selection.name for selection in self._selections]
        described = describe(store.results, names, self._outcomes, simulator, notes)
        content = json.dumps(described, indent=1).encode()
        digests = files.attach(store.results.folder, {SIMULATION: content})
        store.update(files=store.results.manifest.files | digests)
        return report_of(store.results)
