"""`jitcost asm`, without files."""

from pathlib import Path

import jitstats
from jitcost.arms.survey import Surveyor
from jitcost.cli import asm, showing
from jitcost.cli.common import stated
from jitcost.cli.conducting import Experiment
from jitcost.cli.requests import Asm
from jitcost.core.errors import BadInput
from jitcost.experiments.capture import document, study, trace
from jitcost.experiments.capture.study import Options
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitstats.kinds.registry import report_of
from jitstats.store.format import CAPTURES, MANIFEST, Manifest
from jitstats.store.reading import read_manifest
from jitstats.store.writing import Store


def _asked(request: Asm) -> dict[str, object]:
    """Returns the options that the user gave."""
    if request.step and (request.exact or request.trace):
        raise BadInput(
            "--step samples, where --exact and --trace count every instruction. Give one or the other."
        )
    if request.instructions and not request.trace:
        raise BadInput("--instructions is the length of a trace. Give --trace FILE.xz with it.")
    options = Options(window=request.window, windows=request.samples if request.weighs() else 0)
    if request.exact or request.trace or request.step:
        options.exact = not request.step
    if request.trace:
        options.trace, options.instructions = (
            str(request.trace),
            request.instructions or options.instructions,
        )
    return options.model_dump(exclude_defaults=True)


def _require_same_study(folder: Path, joined: Manifest, capture: Manifest) -> None:
    """The code has to be that of the builds, the settings and the workload whose costs it will stand beside."""
    if joined.accelerator:
        raise BadInput(
            f"the study in {folder} ran in guests, where asm captures nothing. Give another --out."
        )
    if (joined.workload.name, joined.workload.sha256) != (
        capture.workload.name,
        capture.workload.sha256,
    ):
        raise BadInput(
            f"the study in {folder} ran another workload ({joined.workload.name}), or another version of it. "
            "Give asm the same --workload, or another --out."
        )
    stored = {arm.name: arm for arm in joined.arms}
    builds = {arm.engine.get("sha256") for arm in joined.arms}
    for arm in capture.arms:
        if arm.engine["sha256"] not in builds or stored.get(arm.name, arm).settings != arm.settings:
            raise BadInput(
                f"the study in {folder} ran {arm.name} on another build or with other settings. "
                "Give asm the same --browser, --binary, --pref and --flag, or another --out."
            )


class _Capture(Experiment):
    request: Asm

    def __init__(self, request: Asm) -> None:
        super().__init__(request)
        stored = self.stored.options if self.stored else {}
        if self.stored and not stored:
            raise BadInput(
                f"{self.folder} holds a finished capture, so there is nothing to resume."
            )
        self._options = Options.model_validate(stored | _asked(request))
        if self._options.trace and "written" not in stored:
            trace.require_writable(Path(self._options.trace))
        #: A study's folder can take one capture, which shows the code of that study.
        self._joined: Manifest | None = None
        if self.folder and not self.stored and (self.folder / MANIFEST).exists():
            self._joined = read_manifest(self.folder)
            if self._joined.times_arms:
                self.folder /= CAPTURES

    def surveyor(self, study: Study) -> Surveyor:
        return Surveyor(
            install=self.install,
            timeout=study.timeout_seconds,
            may_emulate=not self._options.windows,
        )

    def plan(self, given: Study, surveyor: Surveyor) -> Plan:
        if self._joined:
            given.collector = given.collector or self._joined.collector
        given = given.model_copy(update={"protocol": None, "schedule": None, "lanes": 1})
        plan = study.capturing(
            prepare(given, surveyor), self._options, self.resources, install=self.install
        )
        if self._joined and self.folder:
            _require_same_study(self.folder.parent, self._joined, plan.manifest([]))
        return plan

    def show(self, store: Store) -> None:
        found, folder = study.summarize(store), document.captures_in(store.results.folder).parent
        written = showing.write_report(report_of(jitstats.load(folder)))
        asm.show(self.request, {**found, "out": str(folder)}, written)


def run_asm(request: Asm) -> None:
    asm.shown_class(request)
    given = stated(request)
    if not (request.study or request.resume):
        given = Study(select=["all-jit"] if request.trace else ["none", "all-jit"]).overlaid(given)
    _Capture(request).conduct(given)
