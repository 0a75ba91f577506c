"""`simulate` as an experiment: a capture with exact counts, whose cells also attach traces."""

from collections.abc import Sequence
from contextlib import ExitStack

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core import defaults
from jitcost.core.errors import BadInput, JitcostError
from jitcost.experiments.capture import study, valgrind
from jitcost.experiments.capture.document import file_name
from jitcost.experiments.capture.exact import ExactCounting
from jitcost.experiments.capture.native import Layouts, PageCapture
from jitcost.experiments.simulate import standalone
from jitcost.experiments.simulate.recording import WARM_UP_INTERVALS
from jitcost.experiments.simulate.tracing import Order, RegionTracer
from jitcost.protocols.base import Measurement, PlannedCell
from jitcost.run.plan import Plan
from jitcost.workloads.base import Workload
from jitstats.kinds.simulation.record import REGIONS

#: A region with fewer instructions is too hard to find again, and one with more too large to hold.
_SHORTEST_REGION = 10_000
_LONGEST_REGION = 1_000_000
#: Tracing takes about this many times as long as counting alone.
_TRACING_SLOWDOWN = 2


class SimulateOptions(study.CaptureOptions):
    windows: int = defaults.DYNAMIC_WINDOWS
    exact: bool | None = True
    regions: int = 12
    #: The length of all traces of one arm and subtest together, with their warm-up.
    instructions: int = 6_000_000
    standalone: bool = False

    @property
    def _intervals(self) -> int:
        return self.regions * (WARM_UP_INTERVALS + 1)

    @property
    def length(self) -> int:
        """Returns the instructions of one region."""
        return self.instructions // self._intervals

    def require_sound(self) -> None:
        """Raises BadInput if the regions would be too short or too long."""
        if not _SHORTEST_REGION <= self.length <= _LONGEST_REGION:
            least = _SHORTEST_REGION * self._intervals
            most = _LONGEST_REGION * self._intervals
            raise BadInput(
                f"with {self.regions} --regions, "
                f"--instructions has to lie between {least:,} and {most:,}."
            )


class Simulating(study.Capturing):
    """Captures and counts every arm, and traces regions that are chosen in the last arm."""

    folder_kind = "simulation"
    options: SimulateOptions

    def __init__(
        self,
        workload: Workload,
        options: SimulateOptions,
        arms: Sequence[Arm],
        counting: ExactCounting,
    ) -> None:
        super().__init__(workload, options, seed=0, exact=counting)
        self._arms = arms
        self._counting = counting
        #: The files of the cell in progress, by arm.
        self._files: dict[str, dict[str, bytes]] = {}

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        return _TRACING_SLOWDOWN * super().cell_seconds(cell, arms)

    def _capture(self, layouts: Layouts, subtest: str) -> dict[Session, PageCapture]:
        by_name = {session.arm.name: session for session in layouts}
        if len(by_name) < len(self._arms):
            raise JitcostError(
                "all arms have to be traced together, and do not fit into memory. "
                "Give fewer --arms."
            )
        lead = by_name[self._arms[-1].name]
        order = Order(
            lead=lead,
            regions=self.options.regions,
            length=self.options.length,
            results=self.store.results.folder,
            folder=f"regions/{file_name(subtest)}",
        )
        with ExitStack() as resources:
            tracer = RegionTracer(self._counting, layouts, self.options.horizon, resources, order)
            captures = tracer.capture(self.workload.content([subtest]), subtest)
        self._files = tracer.files
        lead_files = self._files[lead.arm.name]
        lead_files[f"{order.folder}/{REGIONS}"] = tracer.result.model_dump_json(indent=1).encode()
        if self.options.standalone:
            page = tracer.pages[lead]
            exported = standalone.files(self.workload, subtest, self._arms, page, tracer.iterations)
            for name, content in exported.items():
                lead_files[f"standalone/{file_name(subtest)}/{name}"] = content
        return captures

    def _measurement(self, session: Session, subtest: str, capture: PageCapture) -> Measurement:
        measurement = super()._measurement(session, subtest, capture)
        files = (measurement.files or {}) | self._files[session.arm.name]
        return measurement._replace(files=files)


def _require_traceable(arm: Arm, baseline: Arm, workload: Workload) -> None:
    for control in ("ssbd", "stibp"):
        if arm.wanted.get(control) != baseline.wanted.get(control):
            raise BadInput(
                f"{control} leaves no mark in a trace, so {arm.name} cannot be simulated. "
                "Use matrix."
            )
    valgrind.require_possible(arm.engine, workload.content(workload.subtests))


def simulating(
    plan: Plan, options: SimulateOptions, resources: ExitStack, *, install: bool
) -> Plan:
    """Turns the plan of a study into one that traces its arms."""
    workload = plan.protocol.workload
    if plan.skipped:
        skipped = plan.skipped[0]
        raise BadInput(f"the arm {skipped.name} cannot run here. {skipped.reason} Leave it out.")
    for arm in plan.arms:
        _require_traceable(arm, plan.arms[0], workload)
    if options.standalone:
        standalone.require_possible(plan.arms, workload)
    workload.require_steps("simulate")
    tool = valgrind.Valgrind(valgrind.built(install), resources, accesses=True)
    counting = ExactCounting(tool, options.windows, samples_gadgets=True)
    return study.with_protocol(plan, Simulating(workload, options, plan.arms, counting))
