"""The experiments that measure costs: `matrix`, `exec` and `micro`, here or in guests."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

from jitasm import CaptureError
from jitcost.arms.survey import Surveyor
from jitcost.core.events import Listener
from jitcost.experiments.base import Experiment
from jitcost.experiments.capture import valgrind
from jitcost.experiments.capture.code_change import add_code_change
from jitcost.experiments.guards import inventory
from jitcost.experiments.invocation import Invocation
from jitcost.experiments.limits import added_up, keep_verdict
from jitcost.guest.arms import ForGuests
from jitcost.guest.plan import Guests, prepare_guests
from jitcost.run import against, kernel
from jitcost.run.plan import Plan, prepare
from jitcost.study.model import Study
from jitcost.workloads.base import Workload
from jitcost.workloads.micro import Micro
from jitstats.gate import Verdict
from jitstats.kinds.common.report import Report
from jitstats.kinds.registry import report_of
from jitstats.store.format import Facts, Limits, Manifest
from jitstats.store.writing import Store


class CostsOptions(NamedTuple):
    """What a study of costs is told beside the study itself."""

    #: Gives the limits that the user states, once they can be checked against the arms.
    limits_for: Callable[[Study, Manifest], Limits]
    #: Makes the workload of `exec` or `micro`. With None, the study names its workload.
    program_for: Callable[[Study], Workload] | None


def _require_exact_counts(plan: Plan) -> None:
    workload = plan.protocol.workload
    workload.require_steps("--exact")
    for arm in plan.arms:
        valgrind.require_possible(arm.engine, workload.content(workload.subtests))


class CostsExperiment(Experiment[Report]):
    """Measures what each arm costs on this machine."""

    takes_cold_code = True

    def __init__(self, invocation: Invocation, options: CostsOptions) -> None:
        super().__init__(invocation)
        self._options = options
        self._limits = Limits()

    def label(self, plan: Plan) -> str:
        if self.invocation.command == "matrix":
            return plan.arms[0].engine.title.lower()
        return super().label(plan)

    def place(self, study: Study, surveyor: Surveyor) -> Plan:
        """Returns the plan for the place where the arms run."""
        program_for = self._options.program_for
        return prepare(study, surveyor, program_for(study) if program_for else None)

    def plan(self, study: Study, surveyor: Surveyor) -> Plan:
        plan = self.place(study, surveyor)
        manifest = self.stored or plan.manifest([])
        self._limits = added_up(manifest.limits, self._options.limits_for(plan.study, manifest))
        if plan.study.against and plan.study.against.exact:
            _require_exact_counts(plan)
        if study.subtests:  # A test that is named and fails has ended the command already.
            return plan
        broken = against.broken_subtests(plan.study, plan.protocol.workload, plan.arms)
        if not broken:
            return plan
        return replace(plan, warnings=[*plan.warnings, *broken])

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:
        """Stores the limits, and the guards of both builds if there is a parent."""
        store.update(limits=self._limits, verdict=None, stopped=None)
        manifest = store.results.manifest
        if not plan.study.against or manifest.guards or "guards" in manifest.unavailable:
            return
        try:
            store.update(guards=cast(Facts | None, inventory.of_plan(plan, tell)))
        except CaptureError as error:
            # Where the code cannot be read, the costs still can. A gate then cannot tell.
            store.update(unavailable=manifest.unavailable | {"guards": str(error)})

    def after(self, plan: Plan, store: Store, tell: Listener) -> None:
        if plan.study.against and plan.study.against.code:
            add_code_change(plan, store, tell, install=self.install)

    def conclude(self, store: Store) -> Report:
        """Sums the study up, and stores its verdict if it has limits."""
        report = report_of(store.results)
        if verdict := report.summary.get("verdict"):
            keep_verdict(store, verdict)
        return report

    def verdict_after_failure(self, store: Store) -> Verdict | None:
        if not self._limits.has_arms:
            return None
        return self.conclude(store).summary.get("verdict")


class MicroExperiment(CostsExperiment):
    """Times `micro`, then the kernel's steps unless subtests were chosen, then the predictor."""

    _surveyor: Surveyor

    def __init__(self, invocation: Invocation, options: CostsOptions, *, predictor: bool) -> None:
        super().__init__(invocation, options)
        self._asks_for_predictor = predictor

    def place(self, study: Study, surveyor: Surveyor) -> Plan:
        self._surveyor = surveyor
        return super().place(study, surveyor)

    def before(self, plan: Plan, store: Store, tell: Listener) -> None:
        super().before(plan, store, tell)
        if self._asks_for_predictor:  # It is stored, so that a resume does the same.
            store.update(kernel=store.results.manifest.kernel | {"wants_predictor": True})

    def after(self, plan: Plan, store: Store, tell: Listener) -> None:
        micro = plan.protocol.workload
        assert isinstance(micro, Micro)
        wants_predictor = bool(store.results.manifest.kernel.get("wants_predictor"))
        measured, launches = kernel.measure(
            micro, plan.arms, self._surveyor, tell, steps=micro.is_whole, predictor=wants_predictor
        )
        for launch in launches:
            launch.study = store.results.manifest.identity
        store.add(launches, [])
        findings = measured.model_dump(exclude_defaults=True)
        store.update(kernel=findings | {"wants_predictor": wants_predictor})


class GuestExperiment(CostsExperiment):
    """Measures costs in QEMU guests, with an arm for each kernel and boot line."""

    def __init__(
        self, invocation: Invocation, options: CostsOptions, given: Mapping[str, object]
    ) -> None:
        """`given` has the fields of Guests that the user states."""
        super().__init__(invocation, options)
        stored = self.stored.guests if self.stored else {}
        self.guests = Guests.model_validate({**stored, **given})

    def surveyor(self, study: Study) -> Surveyor:
        return ForGuests(install=self.install, timeout=study.timeout_seconds)

    def place(self, study: Study, surveyor: Surveyor) -> Plan:
        program_for = self._options.program_for
        tell = self.invocation.tell
        return prepare_guests(study, surveyor, program_for, self.guests, tell, install=self.install)
