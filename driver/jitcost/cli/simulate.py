"""`jitcost simulate`."""

import json
import time
from pathlib import Path

from pydantic import BaseModel

from jitasm.patching.selection import Selection, parse_selection
from jitcost.arms.survey import Surveyor
from jitcost.cli import showing
from jitcost.cli.common import stated
from jitcost.cli.conducting import Experiment
from jitcost.cli.requests import Simulate
from jitcost.core.errors import BadInput
from jitcost.core.events import Listener, Said
from jitcost.experiments.capture import study as capture
from jitcost.experiments.simulate import champsim, runs
from jitcost.experiments.simulate.study import Options, simulating
from jitcost.run.plan import Plan, prepare
from jitcost.study.mitigations import ALL_JIT, data
from jitcost.study.model import Study
from jitstats.kinds.registry import report_of
from jitstats.kinds.simulation import document as _simulation
from jitstats.kinds.simulation.document import Outcome
from jitstats.store import files
from jitstats.store.format import SIMULATION
from jitstats.store.writing import Store

_SECONDS_BETWEEN_LINES = 20


class _Asked(BaseModel):
    """These may differ from one resume to the next, since they change no trace."""

    what_if: list[str] = []
    champsim: str | None = None

    def selections(self) -> list[Selection]:
        try:
            found = list(dict.fromkeys(map(parse_selection, self.what_if)))
        except ValueError as error:
            raise BadInput(f"--what-if {error}") from None
        if fenced := [
            each.name for each in found if each.fenced or "lfence" in (each.kind, *each.more_kinds)
        ]:
            raise BadInput(
                f"ChampSim has no fences, so it cannot simulate {fenced[0]}. Give that to explain."
            )
        return found


class _Simulation(Experiment):
    request: Simulate

    def __init__(self, request: Simulate) -> None:
        super().__init__(request)
        stored = self.stored.options if self.stored else {}
        given = {
            "regions": request.regions,
            "instructions": request.instructions,
            "standalone": request.standalone,
        }
        self._options = Options.model_validate(
            stored | {key: value for key, value in given.items() if value}
        )
        self._options.require_sound()
        self._asked = _Asked.model_validate(stored.get("simulation", {}))
        self._asked.what_if = request.what_if or self._asked.what_if
        if request.champsim:
            self._asked.champsim = str(champsim.given(request.champsim))
        self._selections = self._asked.selections()
        self._program: Path | None = None
        self._outcomes: dict[tuple[str, str | None], Outcome] = {}

    def plan(self, study: Study, surveyor: Surveyor) -> Plan:
        study = study.model_copy(
            update={"protocol": None, "schedule": None, "lanes": 1, "attribution": False}
        )
        plan = simulating(
            prepare(study, surveyor), self._options, self.resources, install=self.install
        )
        if self._asked.champsim and not self.request.traces_only:
            self._program = champsim.given(Path(self._asked.champsim))
        elif not self.request.traces_only:
            self._program = champsim.built(install=self.install)
        return plan

    def resume_options(self) -> list[str]:
        return ["--traces-only"] if self.request.traces_only else []

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:
        store.update(
            options=store.results.manifest.options | {"simulation": self._asked.model_dump()}
        )
        self._began = time.monotonic()

    def after(self, plan: Plan, store: Store, tell: Listener) -> None:
        """The simulations have what the tracing has left of the budget."""
        waiting = list(runs.jobs(_simulation.stored_regions(store.results), self._selections))
        budget, said = plan.study.budget_seconds, time.monotonic() - _SECONDS_BETWEEN_LINES

        def go_on() -> bool:
            nonlocal said
            if self._program and (now := time.monotonic()) > said + _SECONDS_BETWEEN_LINES:
                said = now
                tell(
                    Said(
                        f"{len(self._outcomes)} of {len(waiting)} simulations are done. Ctrl-C keeps those."
                    )
                )
            return budget is None or time.monotonic() < self._began + budget

        try:
            runs.Simulator(store.results.folder, self._program).run(waiting, self._outcomes, go_on)
        except KeyboardInterrupt:
            store.update(stopped="interrupt")

    def show(self, store: Store) -> None:
        notes = capture.summarize(store).get("notes", [])
        simulator = _simulation.Simulator(
            program=str(self._program) if self._program else None,
            error=None if self._asked.champsim else data("champsim").get("error"),
        )
        names = [each.name for each in self._selections]
        document = _simulation.describe(store.results, names, self._outcomes, simulator, notes)
        written = files.attach(
            store.results.folder, {SIMULATION: json.dumps(document, indent=1).encode()}
        )
        store.update(files=store.results.manifest.files | written)
        showing.show_results(report_of(store.results), self.request.json)


def run_simulate(request: Simulate) -> None:
    given = stated(request)
    if not (request.study or request.resume):
        given = Study(select=["none", ALL_JIT]).overlaid(given)
    _Simulation(request).conduct(given)
