"""What `paired` and `turns` share: all arms up at once, a fresh process per subtest, and equal work for all."""

import statistics
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from jitcost import probes
from jitcost.arms.session import Session, at_once, call_all
from jitcost.core import defaults
from jitcost.core.interrupts import clock
from jitcost.core.readings import Reading, merge
from jitcost.host import load
from jitcost.host.cores import Cores
from jitcost.probes.base import Probe
from jitcost.probes.cpu_time import CpuTime
from jitcost.protocols import warming
from jitcost.protocols.base import Cell, Measurement, Protocol
from jitcost.workloads.base import Workload
from specctl import procs

#: A collection or a change in the machine's speed stays well below this factor.
_UNSTEADY = 5


def _mean_of_parts(values: Sequence[float]) -> float:
    """A subtest's benchmarks weigh the same, as in Octane: this is their geometric mean."""
    return statistics.geometric_mean(values) if min(values) > 0 else statistics.fmean(values)


def _whole(parts: Sequence[Measurement]) -> Measurement:
    return parts[0]._replace(
        readings=merge([part.readings for part in parts], _mean_of_parts),
        flags={flag for part in parts for flag in part.flags},
        iterations=sum(part.iterations or 0 for part in parts),
        seconds=round(sum(part.seconds or 0 for part in parts), 3),
    )


def _run_all(sessions: Sequence[Session], part: int, iterations: int) -> None:
    call_all(sessions, "run", part=part, iterations=iterations)


class Lockstep(Protocol):
    shares_memory = True
    one_at_a_time: ClassVar[bool]

    def __init__(self, workload: Workload, cores: Cores | None = None) -> None:
        super().__init__(workload, cores)
        self.metric = "process_cpu_time" if workload.threaded else "cpu_time"
        optional, lacking = probes.available(self.one_at_a_time, threaded=workload.threaded)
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

    def cell_seconds(self, cell: Cell, arms: int) -> float:
        return arms * self.workload.cell_seconds(cell.subtest)

    def launch_seconds(self, arms: int) -> float:
        return 1.5 * arms

    def open(self, session: Session, subtest: str) -> None:
        session.open(self.workload.content([subtest]), self.workload.label(subtest))
        session.page.call("prime", bytes=defaults.PRIMING_BYTES)

    def warm_up(self, sessions: Sequence[Session], part: int, share: float) -> tuple[float, int]:
        return warming.warm_up(sessions, share, partial(_run_all, sessions, part))

    def _stretch(self, sessions: Sequence[Session], part: int, iterations: int, warm: float) -> list[Measurement]:
        """Each arm's readings for one of those iterations. `warm` is what one took as the warm-up ended."""
        roots = [session.page.tree.reaper_pid for session in sessions]
        steps = [len(range(first, iterations, defaults.STEPS)) for first in range(min(iterations, defaults.STEPS))]
        used, hidden = [], set[Session]()
        threads = [tid for session in sessions for tid in session.page.threads()]
        pinned = self.cores.measuring, [session.page.cpu_ns for session in sessions]
        with self.cores.reserved_for(threads, procs.descendants(*roots)):
            disturbed, began = load.watch(self.cores.allowed, roots, pinned), clock()
            for count in steps:
                used.append(self.execute(sessions, part, count))
                hidden.update(session for session in sessions if session.page.hidden)
            seconds, flags = clock() - began, disturbed()
        readings = [[each.divided_by(iterations) for each in merge(own, sum)] for own in zip(*used, strict=True)]
        used_seconds = (
            statistics.fmean(each.value or 0 for own in readings for each in own if each.metric == self.metric) / 1e9
        )
        if not 1 / _UNSTEADY < warming.spent(used_seconds, seconds / iterations, sessions) / warm < _UNSTEADY:
            flags = [*flags, "unsteady"]
        return [
            Measurement(session, "", own, flags + ["hidden"] * (session in hidden), iterations, seconds=seconds)
            for session, own in zip(sessions, readings, strict=True)
        ]

    def measure(self, cell: Cell, sessions: Sequence[Session]) -> list[Measurement]:
        at_once(sessions, partial(self.open, subtest=cell.subtest))
        count = len(call_all(sessions, "parts", subtest=cell.subtest)[0])
        parts, warm_up = [], 0
        for part in range(count):
            call_all(sessions, "setup", part=part)
            each, done = self.warm_up(sessions, part, 1 / count)
            parts.append(
                self._stretch(sessions, part, warming.iterations_in(defaults.MEASURE_SECONDS / count, each), each)
            )
            warm_up += done
            if self.workload.threaded:  # Its threads did not exist when the page was verified.
                at_once(sessions, Session.verify)
            call_all(sessions, "teardown", part=part)
        return [_whole(own)._replace(subtest=cell.subtest, warm_up=warm_up) for own in zip(*parts, strict=True)]
