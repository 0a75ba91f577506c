"""`simulate` as an experiment: a capture with exact counts, whose cells also attach the traces of regions."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from jitasm.classify.sites import HORIZON
from jitasm.naming.scripts import Layout
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core import defaults
from jitcost.core.errors import BadInput, JitcostError
from jitcost.experiments.capture import document, exact, study, valgrind
from jitcost.experiments.capture.native import Found
from jitcost.experiments.simulate import standalone
from jitcost.experiments.simulate.recording import WARM_UP_INTERVALS
from jitcost.experiments.simulate.tracing import Order, Tracing
from jitcost.protocols.base import Measurement, PlannedCell
from jitcost.run.plan import Plan
from jitcost.workloads.base import Workload
from jitstats.kinds.simulation.record import REGIONS

#: The instructions of a region lie between these. A shorter one is too hard to find again, and a longer one to hold.
_SHORTEST, _LONGEST = 10_000, 1_000_000


class Options(study.Options):
    windows: int = defaults.DYNAMIC_WINDOWS
    exact: bool | None = True
    regions: int = 12
    #: This is the length of all traces of one arm and subtest together, with their warm-up.
    instructions: int = 6_000_000
    standalone: bool = False

    @property
    def length(self) -> int:
        """This is the length of one region."""
        return self.instructions // self.regions // (WARM_UP_INTERVALS + 1)

    def require_sound(self) -> None:
        if not _SHORTEST <= self.length <= _LONGEST:
            least, most = (
                each * self.regions * (WARM_UP_INTERVALS + 1) for each in (_SHORTEST, _LONGEST)
            )
            raise BadInput(
                f"with {self.regions} --regions, --instructions has to lie between {least:,} and {most:,}."
            )


class Simulating(study.Capturing):
    """The regions are chosen in the last arm."""

    folder_kind = "simulation"
    options: Options

    def __init__(
        self, workload: Workload, options: Options, arms: Sequence[Arm], counter: exact.Exact
    ) -> None:
        super().__init__(workload, options, 0, counter)
        self._arms, self._counter = arms, counter
        #: These are the files of the cell in progress, by arm.
        self._files: dict[str, dict[str, bytes]] = {}

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        return 2 * super().cell_seconds(cell, arms)

    def _capture(
        self, layouts: Mapping[Session, Layout | None], subtest: str
    ) -> dict[Session, Found]:
        by_name = {session.arm.name: session for session in layouts}
        if len(by_name) < len(self._arms):
            raise JitcostError(
                "all arms have to be traced together, and do not fit into memory. Give fewer --arms."
            )
        lead, name = by_name[self._arms[-1].name], document.arm_folder(Path(), subtest)
        order = Order(
            lead,
            self.options.regions,
            self.options.length,
            self.store.results.folder,
            f"regions/{name}",
        )
        with ExitStack() as resources:
            tracing = Tracing(
                self._counter, layouts, max(self.options.window, HORIZON), resources, order
            )
            found = exact.count(
                tracing, layouts, self.workload.content([subtest]), subtest, resources
            )
        self._files = {session.arm.name: traced.files for session, traced in tracing.traced.items()}
        self._files[lead.arm.name][f"{order.folder}/{REGIONS}"] = tracing.result.model_dump_json(
            indent=1
        ).encode()
        if self.options.standalone:
            exported = standalone.files(
                self.workload, subtest, self._arms, tracing.pages[lead], tracing.iterations
            )
            self._files[lead.arm.name] |= {
                f"standalone/{name}/{file}": each for file, each in exported.items()
            }
        return found

    def _measurement(self, session: Session, subtest: str, found: Found) -> Measurement:
        measured = super()._measurement(session, subtest, found)
        return measured._replace(files={**(measured.files or {}), **self._files[session.arm.name]})


def simulating(plan: Plan, options: Options, resources: ExitStack, *, install: bool) -> Plan:
    """Turns the plan of a study into one that traces its arms."""
    workload, baseline = plan.protocol.workload, plan.arms[0]
    if plan.skipped:
        raise BadInput(
            f"the arm {plan.skipped[0].name} cannot run here. {plan.skipped[0].reason} Leave it out."
        )
    for arm in plan.arms:
        if of_kernel := [
            key for key in ("ssbd", "stibp") if arm.wanted.get(key) != baseline.wanted.get(key)
        ]:
            raise BadInput(
                f"{of_kernel[0]} leaves no mark in a trace, so {arm.name} cannot be simulated. Use matrix."
            )
        valgrind.require_possible(arm.engine, workload.content(workload.subtests))
    if options.standalone:
        standalone.require_possible(plan.arms, workload)
    workload.require_steps("simulate")
    counter = exact.Exact(
        valgrind.Valgrind(valgrind.built(install), resources, accesses=True), options.windows, None
    )
    return study.with_protocol(plan, Simulating(workload, options, plan.arms, counter))
