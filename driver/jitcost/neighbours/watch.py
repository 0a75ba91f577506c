"""A thread that reads the gauge beside measured work, and holds that work in the wrong state."""

import os
import signal
import statistics
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Self

from jitcost.core import interrupts
from jitcost.host import cores
from jitcost.neighbours.policy import CoreUse, Neighbours, WrongState
from jitcost.neighbours.stretch import Stretch
from specctl import procs

#: With this interval, threads that share a core also take turns in under a millisecond: the
#: scheduler ends a slice only at its tick, or when something wakes on that core.
OFTEN_SECONDS = 0.0007
#: Each reading switches away from the work, which flushes the predictor of an arm with STIBP.
SELDOM_SECONDS = 0.01
#: Work runs in the wrong state from a change until the next reading. So for this long after a
#: wrong reading, when more changes are likely, the interval is this share of the usual one.
_RESTLESS_SECONDS = 0.1
_RESTLESS_SHARE_OF_INTERVAL = 0.3
#: After this many wrong readings in a row, another CPU is tried.
_READINGS_TO_MOVE = 3
_SHORTEST_SLICE_NS = 100_000


class Watch(ABC):
    """Watches one stretch. On leaving, it raises WrongState unless that stretch counts."""

    def __init__(self, neighbours: Neighbours, cpus: Sequence[int], interval: float) -> None:
        """The work may use `cpus`, and is expected on the first."""
        self._neighbours = neighbours
        self._cpus = list(cpus)
        self._interval = interval
        self._stretch = Stretch(neighbours.wanted, neighbours.clock())
        #: The watching thread sits on this CPU.
        self.cpu = cpus[0]
        self._lock = threading.Lock()
        self._may_run = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)
        #: Whether a command is in progress, and whether it is being kept waiting.
        self._has_work = False
        self._is_waiting = False
        self._is_done = False
        self._was_abandoned = False
        self._failure: Exception | None = None
        self._wrong_readings = 0
        self._told_seconds = 0.0
        self._ghz: list[float] = []
        self._suspended_before = interrupts.suspended_seconds()
        self._first_level = neighbours.record().level

    @abstractmethod
    def _place_of_work(self) -> int | None:
        """Returns the CPU that the work is on, or None while it sleeps."""

    def _hold(self) -> bool:
        """Stops the running work, and tells whether that was possible."""
        return False

    def _resume(self) -> None:  # noqa: B027 - only for work that can be held
        """Lets the work go on, on the CPU that was read last."""

    def _end_work(self) -> None:  # noqa: B027 - only for work that can be held
        """Undoes a hold that is still in force when its command has ended."""

    @property
    def _is_running(self) -> bool:
        return self._has_work and not self._is_waiting

    def waited_seconds(self) -> float:
        return self._stretch.waited.seconds

    def keep_or_discard(self) -> bool:
        """Tells whether the commands since the last call count. If not, they may be repeated.

        Raises WrongState once there is no hope of that.
        """
        with self._lock:
            is_kept = self._stretch.keep_or_discard()
            if not is_kept and self._neighbours.gives_up(self._stretch):
                raise WrongState
        return is_kept

    def cpu_ns(self) -> int:
        """Returns the CPU time of the watching thread."""
        return procs.thread_cpu_ns(os.getpid(), self._thread.native_id or 0)

    def _sit_on(self, cpu: int) -> None:
        os.sched_setaffinity(0, [cpu])
        self.cpu = cpu

    def _count(self, since: float | None = None) -> None:
        """Has the stretch count the time from now, or from `since`, as what the work is doing."""
        if not self._has_work:
            tally = None
        elif self._is_waiting:
            tally = self._stretch.waited
        else:
            tally = self._stretch.ran
        self._stretch.count_as(tally, since or self._neighbours.clock())

    def _read_on(self, cpu: int) -> bool | None:
        """Tells whether that CPU has its core to itself, or returns None if that is unknown."""
        assert self._neighbours.gauge
        if cpu != self.cpu:
            self._sit_on(cpu)
        is_own, ghz = self._neighbours.gauge.read()
        if self._is_running:
            self._ghz.append(ghz)
        return is_own

    def _read(self) -> None:
        cpu = self._place_of_work() if self._is_running else self.cpu
        if cpu is None:  # The work sleeps.
            self._stretch.observe(self._neighbours.clock(), None)
            return
        is_own = self._read_on(cpu)
        if is_own is None:
            self._stretch.observe_unreadable(self._neighbours.clock())
        else:
            self._stretch.observe(self._neighbours.clock(), is_own)

    def _keep_waiting(self) -> None:
        self._told_seconds = self._neighbours.tell_of_wait(self._stretch, self._told_seconds)
        self._was_abandoned = self._neighbours.gives_up(self._stretch)
        if self._stretch.is_improving:
            self._wrong_readings = 0
        else:
            self._wrong_readings += 1
        if self._wrong_readings >= _READINGS_TO_MOVE:
            self._wrong_readings = 0
            position = self._cpus.index(self.cpu) if self.cpu in self._cpus else 0
            self._sit_on(self._cpus[(position + 1) % len(self._cpus)])

    def _step(self) -> None:
        """Takes a reading, and holds or resumes the work by it."""
        self._read()
        read_at = self._neighbours.clock()
        may_run = self._stretch.may_run or self._was_abandoned
        if self._is_waiting and may_run:
            self._resume()
            self._is_waiting = False
            self._count()
            self._may_run.set()
        elif self._is_waiting:
            self._keep_waiting()
        elif self._has_work and not may_run and self._hold():
            self._is_waiting = True
            self._count(since=read_at)  # This thread has had the CPU since then.

    def _watch(self) -> None:
        """Runs in the watching thread. If that fails, no work is left waiting for it."""
        try:
            self._keep_watching()
        except Exception as failure:
            with self._lock:
                self._failure = failure
                self._was_abandoned = True
                self._end_work()
                self._may_run.set()

    def _keep_watching(self) -> None:
        self._sit_on(self.cpu)
        cores.ask_for_slice(0, _SHORTEST_SLICE_NS)
        while not self._is_done:
            was_running = self._is_running
            if self._neighbours.gauge:
                with self._lock:
                    if not self._is_done:
                        self._step()
            time.sleep(self._pause(was_running))

    def _pause(self, was_running: bool) -> float:
        """Returns the time until the next reading."""
        if not self._is_running:
            return OFTEN_SECONDS
        pause = self._interval
        if self._neighbours.clock() - self._stretch.last_wrong < _RESTLESS_SECONDS:
            pause *= _RESTLESS_SHARE_OF_INTERVAL
        # Work that has just begun or resumed may be on another CPU than the one that was read.
        return pause if was_running else min(pause, OFTEN_SECONDS)

    @contextmanager
    def _working(self) -> Iterator[None]:
        """Begins a command once the core is in the wanted state, and watches it."""
        with self._lock:
            self._has_work = True
            is_placed = self.cpu == self._place_of_work()
            self._is_waiting = not (self._stretch.may_run and is_placed)
            if self._stretch.wanted == "unknown" or self._was_abandoned:
                self._is_waiting = False
            self._may_run.clear()
            self._count()
            must_wait = self._is_waiting
        try:
            if must_wait:
                self._may_run.wait()
            if self._was_abandoned:
                raise WrongState
            yield
        finally:
            with self._lock:
                self._end_work()
                self._has_work = False
                self._is_waiting = False
                self._count()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        with self._lock:
            self._is_done = True
        # Ctrl-Z stops this thread, and not the work.
        was_suspended = interrupts.suspended_seconds() > self._suspended_before
        went_unwatched = was_suspended and self._stretch.wanted != "unknown"
        counts = self._stretch.is_pure and not (kind or self._was_abandoned or went_unwatched)
        self._neighbours.account(self._stretch, counts=counts)
        if self._failure:
            raise self._failure
        if not kind and not counts:
            raise WrongState

    def use(self) -> CoreUse:
        """Returns the state that the work ran in, by the level that was known when it began."""
        own_share = self._stretch.ran.share("own")
        level = self._first_level
        return CoreUse(
            core=self._stretch.wanted,
            core_level=None if level is None else round(level, 3),
            own_share=None if own_share is None else round(own_share, 4),
            ghz=round(statistics.median(self._ghz), 3) if self._ghz else None,
        )


class PinnedWatch(Watch):
    """Watches threads that jitcost keeps on one CPU, and moves them to another that is free."""

    def __init__(
        self, neighbours: Neighbours, reservation: cores.Reservation, interval: float
    ) -> None:
        super().__init__(neighbours, reservation.cores.choices, interval)
        self._reservation = reservation
        self._processes: Sequence[int] = ()

    def _place_of_work(self) -> int:
        return self._reservation.cores.measuring

    def _hold(self) -> bool:
        procs.send(self._processes, signal.SIGSTOP)
        return bool(self._processes)

    def _resume(self) -> None:
        if self.cpu != self._place_of_work():
            self._reservation.move_to(self.cpu)
            self._sit_on(self.cpu)
        procs.send(self._processes, signal.SIGCONT)

    def _end_work(self) -> None:
        if self._is_waiting:
            procs.send(self._processes, signal.SIGCONT)
        self._processes = ()

    @contextmanager
    def running(self, processes: Sequence[int]) -> Iterator[None]:
        """Watches the measured work inside, and stops those processes in the wrong state."""
        with self._working():
            with self._lock:
                self._processes = processes
            yield

    @contextmanager
    def thawed(self, processes: Sequence[int], *, may_hold: bool) -> Iterator[None]:
        """Does what `running` does, for processes that are stopped before and after.

        Without `may_hold` they only begin in the right state.
        """
        with self._working():
            with self._lock:
                procs.send(processes, signal.SIGCONT)
                self._processes = processes if may_hold else ()
            try:
                yield
            finally:
                with self._lock:
                    procs.send(processes, signal.SIGSTOP)
                    self._processes = ()
