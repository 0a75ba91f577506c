"""`paired` and `turns`: all arms up at once, a fresh process for each subtest, and equal work for all."""

import signal
import statistics
import time
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from jitcost import meters
from jitcost.arms import cell
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session, at_once
from jitcost.core import defaults
from jitcost.core.interrupts import clock
from jitcost.core.readings import Reading, merge
from jitcost.harness.page import Content, hung
from jitcost.host.cores import Cores
from jitcost.neighbours.policy import CoreUse
from jitcost.neighbours.watch import PinnedWatch
from jitcost.meters.base import CpuTime, Meter
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.workloads.base import Workload
from specctl import procs

#: These are the readings of one step, for each arm.
_OfArms = list[list[Reading]]


def _mean_of_parts(values: Sequence[float]) -> float:
    """A subtest's benchmarks weigh the same, as in Octane, so this is their geometric mean."""
    return statistics.geometric_mean(values) if min(values) > 0 else statistics.fmean(values)


def _whole(subtest: str, parts: Sequence[Measurement]) -> Measurement:
    return parts[0]._replace(
        subtest=subtest,
        readings=merge([part.readings for part in parts], _mean_of_parts),
        flags={flag for part in parts for flag in part.flags},
        iterations=sum(part.iterations or 0 for part in parts),
        warm_up=sum(part.warm_up or 0 for part in parts),
        seconds=round(sum(part.seconds or 0 for part in parts), 3),
        core=CoreUse.of_all([part.core for part in parts if part.core]),
    )


def _with_workers(readings: Sequence[Reading]) -> list[Reading]:
    """In a subtest with Workers, the measured threads are all of the process's. Counters saw only the main one."""
    process = next(each.value for each in readings if each.metric == "process_cpu_time")
    return [
        replace(each, value=process if each.metric.endswith("cpu_time") else None)
        for each in readings
    ]


class Lockstep(Protocol, Instrument[list[Measurement]]):
    """Its instrument is the clock."""

    shares_memory = True
    watches_the_core = True
    one_at_a_time: ClassVar[bool]
    short_turns: ClassVar[bool] = False

    def __init__(self, workload: Workload, cores: Cores | None = None) -> None:
        super().__init__(workload, cores)
        self.metric = "process_cpu_time" if workload.threaded else "cpu_time"
        optional, lacking = meters.available(self.one_at_a_time, threaded=workload.threaded)
        self.least_cells = workload.least_cells
        self.meters = [CpuTime(), *optional]
        self.unavailable |= lacking

    def replicates(self, subtest: str) -> float:
        return self.workload.replicates(subtest)

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        longer = max(self.workload.pace(cell.subtest).measured - defaults.MEASURE_SECONDS, 0)
        return arms * (self.workload.cell_seconds(cell.subtest) + longer)

    @abstractmethod
    def execute(
        self, watch: PinnedWatch, sessions: Sequence[Session], part: int, iterations: int
    ) -> _OfArms:
        """Has every arm run those iterations, and returns what each used."""

    def start(self, session: Session, part: int, iterations: int) -> None:
        with session.naming_failures():
            session.page.send("run", part=part, iterations=iterations)

    def begin_reading(
        self, session: Session, chosen: Sequence[Meter]
    ) -> Callable[[], list[Reading]]:
        with session.naming_failures():
            watches = [meter.start(session.page.pid) for meter in chosen]

        def finish() -> list[Reading]:
            with session.naming_failures():
                return [reading for watch in watches for reading in watch()]

        return finish

    def open(self, session: Session, content: Content, task: str) -> None:
        session.open(content, task)
        session.page.call("prime", bytes=defaults.PRIMING_BYTES)

    def warm_up(self, part: Part) -> None:
        if not part.content.cold:
            part.warm_up(part.run, pace=self.workload.pace(part.subtest))

    def _without_commands(
        self, watch: PinnedWatch, part: Part, used: Sequence[_OfArms]
    ) -> list[_OfArms]:
        """Takes what an empty command uses off each step. In a step of one short iteration it would hide the cost."""
        empty = [
            self.execute(watch, part.sessions, part.index, 0)
            for _ in range(defaults.EMPTY_COMMANDS)
        ]
        overheads = [merge(own, min) for own in zip(*empty, strict=True)]
        return [
            [
                list(map(Reading.less, own, overhead))
                for own, overhead in zip(step, overheads, strict=True)
            ]
            for step in used
        ]

    def _iterations(self, part: Part) -> int:
        pace = self.workload.pace(part.subtest)
        if part.content.cold:
            return 1
        if pace.measured_iterations:
            return pace.measured_iterations
        seconds = pace.measured
        if part.content.compiles_anew:
            seconds *= defaults.LONGER_WHEN_ANEW
        return part.iterations_in(seconds / part.count)

    def read(self, part: Part) -> list[Measurement]:
        """Returns each arm's readings for one iteration."""
        if part.content.cold:  # A first run cannot be repeated in the same pages.
            return self._read_once(part)
        return self.core.neighbours.until_it_counts(partial(self._read_once, part))

    def _read_once(self, part: Part) -> list[Measurement]:
        sessions = part.sessions
        iterations = self._iterations(part)
        used, seconds = [], 0.0
        part.prepare()  # It is quicker while the pages still have all cores.
        with self.core.occupied_by(sessions, short_turns=self.short_turns) as occupancy:
            watch = occupancy.watch
            for count in part.steps(iterations, defaults.STEPS):
                began = clock() - watch.waited_seconds()
                used.append(self.execute(watch, sessions, part.index, count))
                seconds += clock() - watch.waited_seconds() - began
            if part.prepares or part.content.cold:
                used = self._without_commands(watch, part, used)
        readings = [
            [each.divided_by(iterations) for each in merge(own, sum)]
            for own in zip(*used, strict=True)
        ]
        if part.content.threaded and not self.workload.threaded:
            readings = list(map(_with_workers, readings))
        cpu_ns = statistics.fmean(
            each.value or 0 for own in readings for each in own if each.metric == self.metric
        )
        shared = {"unsteady"} if part.is_unsteady(cpu_ns / 1e9, seconds / iterations) else set()
        return [
            Measurement(
                session,
                "",
                own,
                occupancy.flags[session] | shared,
                iterations,
                part.warm_up_iterations,
                seconds,
                core=watch.use(),
            )
            for session, own in zip(sessions, readings, strict=True)
        ]

    def measure(self, which: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        subtest = which.subtest
        content = self.workload.content([subtest])
        if self.workload.cold:
            content = replace(content, cold=True)
        parts = cell.run(self, sessions, content, subtest, self.workload.label(subtest))
        return [_whole(subtest, own) for own in zip(*parts, strict=True)]


class Paired(Lockstep):
    """All arms do the same work at once on one core, so that they feel the same noise."""

    one_at_a_time = False
    short_turns = True

    def __init__(self, workload: Workload, cores: Cores | None = None) -> None:
        super().__init__(workload, cores)
        # Pages that draw would share their browser's compositor, and so hold each other up.
        self.shares_browsers = not workload.needs_browser
        has_cpu_to_spare = self.cores.measuring not in self.cores.others and not self.cores.is_lane
        self.may_prepare_ahead = has_cpu_to_spare and not workload.needs_browser

    def execute(
        self, watch: PinnedWatch, sessions: Sequence[Session], part: int, iterations: int
    ) -> _OfArms:
        finishers: dict[Session, Callable[[], list[Reading]]] = {}
        used: dict[Session, list[Reading]] = {}

        # Each is read as it finishes: an arm that is done would otherwise be charged for its idle-time GC.
        def finish(session: Session) -> None:
            session.page.receive(session.page.timeout * len(sessions))
            used[session] = finishers[session]()

        with watch.running([session.page.pid for session in sessions]):
            for session in sessions:
                finishers[session] = self.begin_reading(session, self.meters)
            for session in sessions:
                self.start(session, part, iterations)
            at_once(sessions, finish)
        return [used[session] for session in sessions]


class Turns(Lockstep):
    """One arm runs at a time, for some tens of milliseconds, while the others are frozen."""

    one_at_a_time = True

    def execute(
        self, watch: PinnedWatch, sessions: Sequence[Session], part: int, iterations: int
    ) -> _OfArms:
        trees = {session: session.page.tree.pids() for session in sessions}
        everyone = [pid for pids in trees.values() for pid in pids]
        # A frozen thread uses nothing, so only what reads the whole machine is summed turn by turn.
        own = [meter for meter in self.meters if not meter.machine_wide]
        shared = [meter for meter in self.meters if meter.machine_wide]
        turns: dict[Session, list[list[Reading]]] = {session: [] for session in sessions}
        used: dict[Session, list[Reading]] = {}
        procs.send(everyone, signal.SIGSTOP)
        try:
            watches = {session: self.begin_reading(session, own) for session in sessions}
            for session in sessions:
                self.start(session, part, iterations)
            while waiting := [session for session in sessions if session not in used]:
                for session in waiting:
                    # The machine's energy would count a hold as the arm's.
                    with (
                        watch.thawed(trees[session], may_hold=not shared),
                        session.naming_failures(),
                    ):
                        finish = self.begin_reading(session, shared)
                        done = self._turn(session, len(turns[session]))
                    time.sleep(
                        0.0002
                    )  # For the signal to land, and the thread's time to be booked.
                    turns[session].append(finish())
                    if done:
                        used[session] = watches[session]() + merge(turns[session], sum)
        finally:
            procs.send(everyone, signal.SIGCONT)
        return [used[session] for session in sessions]

    def _turn(self, session: Session, taken: int) -> bool:
        """Tells whether the arm finished its work in this turn."""
        page = session.page
        if taken * defaults.TURN_SECONDS > page.timeout:
            raise hung("run", page.timeout)
        return page.poll(defaults.TURN_SECONDS)
