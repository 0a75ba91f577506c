"""Native programs: one run at a time, in random order within each round."""

from collections.abc import Sequence

from jitcost import probes
from jitcost.arms.session import Session, at_once
from jitcost.host import load
from jitcost.host.cores import Cores
from jitcost.protocols.base import Cell, Measurement, Protocol
from jitcost.workloads.base import Workload
from jitcost.workloads.program import Program


class Sequential(Protocol):
    workload: Program

    def __init__(self, workload: Workload, cores: Cores | None = None) -> None:
        super().__init__(workload, cores)
        self.probes, lacking = probes.available(one_at_a_time=True)
        self.unavailable |= lacking

    def cell_seconds(self, cell: Cell, arms: int) -> float:
        return arms * self.workload.whole_seconds

    def begin(self, sessions: Sequence[Session]) -> None:
        at_once(sessions, lambda session: session.open(self.workload.content([]), ""))

    def _sample(self, session: Session, cell: Cell) -> Measurement:
        cpus = self.cores.first(cell.cores) if cell.cores else ()
        disturbed = load.watch(cpus or self.cores.allowed, [session.page.tree.reaper_pid])
        with session.naming_failures():
            self.workload.prepare(session.page, cell.subtest)
            watches = [probe.start(session.page.pid, children=True) for probe in self.probes]
            readings, units = self.workload.run_once(session.page, cell.subtest, cpus)
            readings += [reading.divided_by(units) for watch in watches for reading in watch()]
        flags = disturbed()
        if self.workload.left_processes:
            flags.append("leftovers")
        return Measurement(session, cell.subtest, readings, flags, units)

    def measure(self, cell: Cell, sessions: Sequence[Session]) -> list[Measurement]:
        return [self._sample(session, cell) for session in sessions]
