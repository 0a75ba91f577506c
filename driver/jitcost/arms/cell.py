"""A page's life cycle: open, verify, set up, warm up, run an instrument, check and tear down."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from jitcost.arms.session import Session, at_once, call_all
from jitcost.core import defaults
from jitcost.core.interrupts import clock
from jitcost.harness.page import Content

Result = TypeVar("Result")

#: Early iterations say little about later ones, so a step grows by at most this factor.
_GROWTH = 8
#: A step that is not this much faster than the one before it is warm.
_STILL_WARMING = 0.9
#: The shortest warm-up is divided into about this many steps.
_WARM_UP_STEPS = 3
#: Arms on one core stretch wall time by their number. This much more is waiting.
_WAITING = 4
#: A garbage collection or a change in the machine's speed stays well below this factor.
_UNSTEADY = 5
_MAX_ITERATIONS = 1 << 30
#: A step that the CPU clock did not see counts as this long.
_LEAST_STEP_SECONDS = 1e-6


def _never_held() -> float:
    return 0.0


class Pace(NamedTuple):
    """Gives the CPU seconds of one arm in a cell, which the subtest's parts share."""

    least_warm_up: float
    #: The warm-up continues up to this limit while the iterations still get faster.
    most_warm_up: float
    measured: float
    #: Where these counts are given, they take the place of the times, on a machine of any speed.
    warm_up_iterations: int | None = None
    measured_iterations: int | None = None

    @classmethod
    def usual(cls) -> "Pace":
        return cls(*defaults.WARM_UP_SECONDS, defaults.MEASURE_SECONDS)


@dataclass
class Part:
    """Stands for one benchmark of a subtest, set up in the page of every session."""

    sessions: Sequence[Session]
    subtest: str
    index: int
    #: How many parts the subtest has. They share its time.
    count: int
    #: Whether each iteration has a preparation before it, which is not to be measured.
    prepares: bool = False
    #: These three are known after the warm-up.
    iteration_seconds: float = math.inf
    iteration_cpu_seconds: float = math.inf
    warm_up_iterations: int = 0

    def run(self, iterations: int) -> None:
        call_all(self.sessions, "run", part=self.index, iterations=iterations)

    @property
    def content(self) -> Content:
        return self.sessions[0].page.content

    def prepare(self) -> None:
        """Prepares the next iteration, unless that is done."""
        if self.prepares:
            call_all(self.sessions, "prepare", part=self.index)

    def steps(self, iterations: int, most: int = 1) -> Iterator[int]:
        """Shares iterations out among commands that are to be measured.

        Yields each command's number of iterations once it can start. There are at most `most`
        commands, unless each iteration is prepared, and so needs a command of its own.
        """
        commands = iterations if self.prepares else min(iterations, most)
        for first in range(commands):
            self.prepare()
            yield math.ceil((iterations - first) / commands)

    def iterations_in(self, seconds: float) -> int:
        return min(max(1, round(seconds / self.iteration_seconds)), _MAX_ITERATIONS)

    def _cpu_seconds(self) -> float:
        """Returns the mean over arms, so that no arm decides alone how much work is done."""
        total = 0
        for session in self.sessions:
            with session.naming_failures():
                total += session.page.cpu_ns()
        return total / len(self.sessions) / 1e9

    def _spent(self, cpu_seconds: float, wall_seconds: float) -> float:
        """Returns CPU time, or a share of wall time where that is more.

        Work that mostly waits or prepares would otherwise never end.
        """
        return max(cpu_seconds, wall_seconds / (len(self.sessions) + _WAITING))

    def warm_up(
        self,
        run: Callable[[int], None],
        held: Callable[[], float] = _never_held,
        pace: Pace | None = None,
    ) -> None:
        """Has `run` give all arms the same iterations, until they stop getting faster.

        `held` gives the seconds so far for which jitcost kept the pages stopped. They do not count.
        """
        pace = pace or Pace.usual()
        if pace.warm_up_iterations is not None:
            if pace.warm_up_iterations:
                self._warm_up_step(run, held, pace.warm_up_iterations)
            return
        least = pace.least_warm_up / self.count
        most = pace.most_warm_up / self.count
        iterations = 1
        total = 0.0
        while True:
            earlier = self.iteration_seconds
            total += self._warm_up_step(run, held, iterations)
            if self.content.compiles_anew:  # More iterations would warm nothing.
                return
            is_still_warming = self.iteration_seconds <= earlier * _STILL_WARMING
            enough = most if is_still_warming else least
            if total >= enough:
                return
            iterations = min(self.iterations_in(least / _WARM_UP_STEPS), iterations * _GROWTH)

    def _warm_up_step(
        self, run: Callable[[int], None], held: Callable[[], float], iterations: int
    ) -> float:
        """Runs those iterations, notes the time of one, and returns the time of all."""
        used = 0.0
        began = clock() - held()
        for count in self.steps(iterations):
            before = self._cpu_seconds()
            run(count)
            used += self._cpu_seconds() - before
        wall_seconds = clock() - held() - began
        seconds = self._spent(max(used, _LEAST_STEP_SECONDS), wall_seconds)
        self.iteration_seconds = seconds / iterations
        self.iteration_cpu_seconds = used / iterations
        self.warm_up_iterations += iterations
        return seconds

    def is_unsteady(self, cpu_seconds: float, wall_seconds: float) -> bool:
        """Tells whether an iteration that took this long did other work than the warm-up's."""
        if not self.warm_up_iterations:
            return False
        # On a busy machine the wall time of either can be mostly a wait for a CPU.
        usual = self.iteration_cpu_seconds
        if usual / _UNSTEADY < cpu_seconds < usual * _UNSTEADY:
            return False
        ratio = self._spent(cpu_seconds, wall_seconds) / self.iteration_seconds
        # The warm-up's time can be mostly a preparation, or a first iteration, which compiles.
        may_be_faster = self.prepares or self.warm_up_iterations == 1
        return ratio >= _UNSTEADY or (ratio <= 1 / _UNSTEADY and not may_be_faster)


class Instrument(ABC, Generic[Result]):
    """Reads or does something around a cell's iterations.

    There are instruments for time, profiles, what-ifs, code, counts and traces.
    """

    def open(self, session: Session, content: Content, task: str) -> None:
        """Gives the session a fresh, verified page. It is called for all sessions at once."""
        session.open(content, task)

    def warm_up(self, part: Part) -> None:
        part.warm_up(part.run)

    @abstractmethod
    def read(self, part: Part) -> Result:
        """Runs the iterations that count, in pages that are warm."""


def run(
    instrument: Instrument[Result],
    sessions: Sequence[Session],
    content: Content,
    subtest: str,
    task: str = "",
) -> list[Result]:
    """Runs one cell, and returns what the instrument read of each part.

    `task` names the cell in messages.
    """
    at_once(sessions, lambda session: instrument.open(session, content, task or subtest))
    count = len(call_all(sessions, "parts", subtest=subtest)[0])
    results = []
    for index in range(count):
        prepares = bool(call_all(sessions, "setup", part=index)[0])
        part = Part(sessions, subtest, index, count, prepares=prepares)
        instrument.warm_up(part)
        results.append(instrument.read(part))
        if content.threaded:  # Its threads did not exist when the page was verified.
            at_once(sessions, Session.verify)
        call_all(sessions, "teardown", part=index)  # This is where the workload checks its result.
    return results
