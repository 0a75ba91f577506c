"""`sequential` and `official`: one arm runs at a time, in random order within each round."""

import os
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

from jitcost import meters
from jitcost.arms.session import Session, at_once
from jitcost.host import load
from jitcost.host.cores import Cores
from jitcost.neighbours.programs import ProgramWatch
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.workloads.base import Workload
from jitcost.workloads.program import Program
from jitstats.store.format import Sample

#: The forecast allows this long for the start of a browser.
_START_SECONDS = 3


class Sequential(Protocol):
    """Runs a native program once for each arm, and measures the whole run."""

    workload: Program
    watches_the_core = True

    def __init__(self, workload: Workload, cores: Cores | None = None) -> None:
        super().__init__(workload, cores)
        self.meters, lacking = meters.available(one_at_a_time=True)
        self.unavailable |= lacking

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        return arms * self.workload.whole_seconds

    def begin(self, sessions: Sequence[Session]) -> None:
        at_once(sessions, lambda session: session.open(self.workload.content([]), ""))

    def _sample(self, session: Session, cell: PlannedCell) -> Measurement:
        cpus = self.cores.first(cell.cores) if cell.cores else ()
        page = session.page
        disturbance = load.Disturbance(cpus or self.cores.allowed, [page.tree.reaper_pid])
        program = self.workload.for_arm(session.arm.settings)
        with session.naming_failures():
            program.verify(session)
            program.prepare(page, cell.subtest)
            watch = ProgramWatch(self.core.neighbours, self.cores, cpus, page.pid)
            with watch, watch.running():
                finishers = [meter.start(page.pid, children=True) for meter in self.meters]
                readings, units = program.run_once(page, cell.subtest, cpus)
                metered = [reading for finish in finishers for reading in finish()]
        readings = [*readings, *(reading.divided_by(units) for reading in metered)]
        flags = disturbance.flags()
        if program.left_processes:
            flags.append("leftovers")
        return Measurement(session, cell.subtest, readings, flags, units, core=watch.use())

    def measure(self, cell: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        neighbours = self.core.neighbours
        return [
            neighbours.until_it_counts(partial(self._sample, session, cell)) for session in sessions
        ]


class Official(Protocol):
    """Runs a whole suite once for each arm, and takes the scores that the suite gives."""

    why_any_state = "A suite that times itself cannot be paused while the core is shared."

    def __init__(self, workload: Workload, cores: Cores | None = None) -> None:
        super().__init__(workload, cores)
        self.sample_names = workload.score_names()

    def cells(self) -> list[PlannedCell]:
        return [PlannedCell()]

    def cell_of(self, sample: Sample) -> PlannedCell:
        return PlannedCell()

    def begin(self, sessions: Sequence[Session]) -> None:
        """Starts nothing, since each browser starts only when the one before it has ended."""

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        return arms * (_START_SECONDS + self.workload.whole_seconds * len(self.workload.subtests))

    def measure(self, cell: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        workload = self.workload
        measurements = []
        seconds = 0.0
        for session in sessions:
            with closing(session.instance), session.naming_failures():
                session.start()
                session.open(workload.whole_content(workload.subtests), workload.title)
                page = session.page
                disturbance = load.Disturbance(os.sched_getaffinity(0), [page.tree.reaper_pid])
                began = time.monotonic()
                page.was_hidden = False
                scores = workload.run_whole(page)
                flags = disturbance.flags() + page.flags()
                seconds += time.monotonic() - began
                session.verify()  # Again, with every frame that the run has added.
                for name, readings in scores.items():
                    measurements.append(Measurement(session, name, readings, flags))
        if not measurements:
            return []
        # Each score's row stands for its share of the cell.
        share = seconds * len(sessions) / len(measurements)
        return [measurement._replace(seconds=share) for measurement in measurements]
