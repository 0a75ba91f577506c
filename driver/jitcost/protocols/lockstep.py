"""`paired` and `turns`: all arms run side by side, and do equal work in fresh processes."""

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
from jitcost.meters.base import CpuTime, Meter
from jitcost.neighbours.policy import CoreUse
from jitcost.neighbours.watch import PinnedWatch
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.workloads.base import Workload
from specctl import procs

#: The readings of one step, for each arm.
_OfArms = list[list[Reading]]
#: After a turn, this is the time for the signal to land and for the thread's time to be booked.
_AFTER_TURN_SECONDS = 0.0002


def _mean_of_parts(values: Sequence[float]) -> float:
    """Returns the geometric mean, so that a subtest's parts weigh the same, as in Octane."""
    if min(values) > 0:
        return statistics.geometric_mean(values)
    return statistics.fmean(values)


def _whole(subtest: str, parts: Sequence[Measurement]) -> Measurement:
    """Returns one arm's measurement of a subtest, from those of its parts."""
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
    """Returns the readings of a subtest with Workers, where all the process's threads count.

    Counters saw only the main thread, so they get no value.
    """
    process_ns = next(reading.value for reading in readings if reading.metric == "process_cpu_time")
    corrected = []
    for reading in readings:
        value = process_ns if reading.metric.endswith("cpu_time") else None
        corrected.append(replace(reading, value=value))
    return corrected


def _per_iteration(steps: Sequence[_OfArms], iterations: int) -> _OfArms:
    """Returns each arm's readings for one iteration, from those of all steps."""
    of_arms = []
    for steps_of_arm in zip(*steps, strict=True):
        totals = merge(steps_of_arm, sum)
        of_arms.append([total.divided_by(iterations) for total in totals])
    return of_arms


class Lockstep(Protocol, Instrument[list[Measurement]]):
    """Times all arms on equal work, in fresh processes."""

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
        """Has one arm begin those iterations."""
        with session.naming_failures():
            session.page.send("run", part=part, iterations=iterations)

    def begin_reading(
        self, session: Session, chosen: Sequence[Meter]
    ) -> Callable[[], list[Reading]]:
        """Starts those meters, and returns a function that gives their readings."""
        with session.naming_failures():
            finishers = [meter.start(session.page.pid) for meter in chosen]

        def finish_all() -> list[Reading]:
            with session.naming_failures():
                return [reading for finish in finishers for reading in finish()]

        return finish_all

    def open(self, session: Session, content: Content, task: str) -> None:
        session.open(content, task)
        session.page.call("prime", bytes=defaults.PRIMING_BYTES)

    def warm_up(self, part: Part) -> None:
        if not part.content.cold:
            part.warm_up(part.run, pace=self.workload.pace(part.subtest))

    def _without_commands(
        self, watch: PinnedWatch, part: Part, steps: Sequence[_OfArms]
    ) -> list[_OfArms]:
        """Takes what an empty command uses off each step.

        In a step of one short iteration, that overhead would hide the cost.
        """
        empty_steps = [
            self.execute(watch, part.sessions, part.index, 0)
            for _ in range(defaults.EMPTY_COMMANDS)
        ]
        overheads = [merge(of_arm, min) for of_arm in zip(*empty_steps, strict=True)]

        def without_overhead(step: _OfArms) -> _OfArms:
            return [
                list(map(Reading.less, readings, overhead))
                for readings, overhead in zip(step, overheads, strict=True)
            ]

        return [without_overhead(step) for step in steps]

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
        read_once = partial(self._read_once, part)
        measurements = self.core.neighbours.until_it_counts(read_once)
        if self._warm_up_ended_early(part, measurements):
            self.warm_up(part)
            measurements = self.core.neighbours.until_it_counts(read_once)
        return measurements

    def _warm_up_ended_early(self, part: Part, measurements: Sequence[Measurement]) -> bool:
        """Tells whether fixed work became far faster after its warm-up.

        On a busy machine the optimising compiler can be so late that slow code looks warm.
        """
        if not self.workload.has_fixed_work or "unsteady" not in measurements[0].flags:
            return False
        of_arms = [list(measurement.readings) for measurement in measurements]
        return self._mean_seconds(of_arms) < part.iteration_cpu_seconds

    def _mean_seconds(self, of_arms: _OfArms) -> float:
        """Returns the mean over arms of the protocol's CPU time."""
        readings = [reading for of_arm in of_arms for reading in of_arm]
        times_ns = [reading.value or 0 for reading in readings if reading.metric == self.metric]
        return statistics.fmean(times_ns) / 1e9

    def _read_once(self, part: Part) -> list[Measurement]:
        sessions = part.sessions
        iterations = self._iterations(part)
        steps = []
        seconds = 0.0
        part.prepare()  # It is quicker while the pages still have all cores.
        with self.core.occupied_by(sessions, short_turns=self.short_turns) as occupancy:
            watch = occupancy.watch
            for count in part.steps(iterations, defaults.STEPS):
                began = clock() - watch.waited_seconds()
                steps.append(self.execute(watch, sessions, part.index, count))
                seconds += clock() - watch.waited_seconds() - began
            if part.prepares or part.content.cold:
                steps = self._without_commands(watch, part, steps)

        of_arms = _per_iteration(steps, iterations)
        if part.content.threaded and not self.workload.threaded:
            of_arms = [_with_workers(readings) for readings in of_arms]
        shared_flags = set()
        if part.is_unsteady(self._mean_seconds(of_arms), seconds / iterations):
            shared_flags.add("unsteady")
        return [
            Measurement(
                session=session,
                subtest="",
                readings=readings,
                flags=occupancy.flags[session] | shared_flags,
                iterations=iterations,
                warm_up=part.warm_up_iterations,
                seconds=seconds,
                core=watch.use(),
            )
            for session, readings in zip(sessions, of_arms, strict=True)
        ]

    def measure(self, planned: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        subtest = planned.subtest
        content = self.workload.content([subtest])
        if self.workload.cold:
            content = replace(content, cold=True)
        parts = cell.run(self, sessions, content, subtest, self.workload.label(subtest))
        return [_whole(subtest, parts_of_arm) for parts_of_arm in zip(*parts, strict=True)]


class Paired(Lockstep):
    """All arms do the same work concurrently on one core, so noise affects them equally."""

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

        # Each is read as it finishes, or it would be charged for its idle-time garbage collection.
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
        of_thread = [meter for meter in self.meters if not meter.machine_wide]
        of_machine = [meter for meter in self.meters if meter.machine_wide]
        # The machine's energy would count a hold as the arm's.
        may_hold = not of_machine
        turns: dict[Session, list[list[Reading]]] = {session: [] for session in sessions}
        used: dict[Session, list[Reading]] = {}
        procs.send(everyone, signal.SIGSTOP)
        try:
            finishers = {session: self.begin_reading(session, of_thread) for session in sessions}
            for session in sessions:
                self.start(session, part, iterations)
            while unfinished := [session for session in sessions if session not in used]:
                for session in unfinished:
                    with watch.thawed(trees[session], may_hold=may_hold), session.naming_failures():
                        finish_turn = self.begin_reading(session, of_machine)
                        is_done = self._turn(session, len(turns[session]))
                    time.sleep(_AFTER_TURN_SECONDS)
                    turns[session].append(finish_turn())
                    if is_done:
                        used[session] = finishers[session]() + merge(turns[session], sum)
        finally:
            procs.send(everyone, signal.SIGCONT)
        return [used[session] for session in sessions]

    def _turn(self, session: Session, taken: int) -> bool:
        """Tells whether the arm finished its work in this turn."""
        page = session.page
        if taken * defaults.TURN_SECONDS > page.timeout:
            raise hung("run", page.timeout)
        return page.poll(defaults.TURN_SECONDS)
