"""What `paired` and `turns` share: all arms up at once, a fresh process per subtest, and equal work for all."""

import statistics
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from jitcost import probes
from jitcost.arms.session import Session, at_once, call_all
from jitcost.core import defaults
from jitcost.core.readings import Reading, merge
from jitcost.host import load
from jitcost.host.cores import Cores
from jitcost.probes.base import Probe
from jitcost.probes.cpu_time import CpuTime
from jitcost.protocols import warming
from jitcost.protocols.base import Cell, Measurement, Protocol
from jitcost.workloads.base import Workload
from specctl import procs


def _mean_of_parts(values: Sequence[float]) -> float:
    """A subtest's benchmarks weigh the same, as in Octane: this is their geometric mean."""
    return statistics.geometric_mean(values) if min(values) > 0 else statistics.fmean(values)


def _run_all(sessions: Sequence[Session], part: int, iterations: int) -> None:
    call_all(sessions, "run", part=part, iterations=iterations)


class Lockstep(Protocol):
    shares_memory = True
    one_at_a_time: ClassVar[bool]

    def __init__(self, workload: Workload) -> None:
        super().__init__(workload)
        self.metric = "cpu_time"
        self.cores = Cores.choose()
        optional, lacking = probes.available(self.one_at_a_time)
        self.probes = [CpuTime(), *optional]
        self.unavailable |= lacking

    @abstractmethod
    def execute(self, sessions: Sequence[Session], part: int, iterations: int) -> list[list[Reading]]:
        """Have every arm run those iterations. Returns what each used."""

    def start(self, session: Session, part: int, iterations: int) -> None:
        with session.naming_failures():
            session.page.send("run", part=part, iterations=iterations)

    def watch(self, session: Session, chosen: Sequence[Probe]) -> Callable[[], list[Reading]]:
        with session.naming_failures():
            watches = [probe.start(session.page.pid) for probe in chosen]

        def finish() -> list[Reading]:
            with session.naming_failures():
                return [reading for watch in watches for reading in watch()]

        return finish

    def cells(self) -> list[Cell]:
        return [Cell(name) for name in self.sample_names for _ in range(self.workload.replicates(name))]

    def forecast(self, arms: int) -> float:
        return arms * (1.5 + 0.75 * len(self.cells()))

    def measure(self, cell: Cell, sessions: Sequence[Session]) -> list[Measurement]:
        subtest, measured, warm_up = cell.subtest, 0, 0
        content = self.workload.content([subtest])
        at_once(sessions, lambda session: session.open(content, subtest))
        count = len(call_all(sessions, "parts", subtest=subtest)[0])
        parts: dict[Session, list[list[Reading]]] = {session: [] for session in sessions}
        flags: dict[Session, set[str]] = {session: set() for session in sessions}
        for part in range(count):
            call_all(sessions, "setup", part=part)
            each, warming_up = warming.warm_up(sessions, 1 / count, partial(_run_all, sessions, part))
            iterations = warming.iterations_in(defaults.MEASURE_SECONDS / count, each)
            measured, warm_up = measured + iterations, warm_up + warming_up
            roots = [session.page.tree.reaper_pid for session in sessions]
            with self.cores.reserved_for([session.page.pid for session in sessions], procs.descendants(*roots)):
                disturbed = load.watch(self.cores.allowed, roots)
                used = self.execute(sessions, part, iterations)
                shared_flags = disturbed()
            for session, readings in zip(sessions, used, strict=True):
                parts[session].append([reading.divided_by(iterations) for reading in readings])
                flags[session].update(shared_flags, ["hidden"] * session.page.hidden)
            call_all(sessions, "teardown", part=part)
        return [
            Measurement(each, subtest, merge(parts[each], _mean_of_parts), flags[each], measured, warm_up)
            for each in sessions
        ]
