"""Watches a native program, which the kernel may put on any CPU."""

import random
import signal
from collections.abc import Sequence
from contextlib import AbstractContextManager

from jitcost.host.cores import Cores, siblings_of
from jitcost.neighbours.policy import Neighbours
from jitcost.neighbours.watch import SELDOM_SECONDS, Watch
from specctl import procs


class ProgramWatch(Watch):
    """It follows the threads of all that `launcher` starts.

    A program that times itself cannot be held. It starts in the wanted state, and its sample
    counts only if that state has lasted.
    """

    def __init__(
        self, neighbours: Neighbours, cores: Cores, cpus: Sequence[int], launcher: int, *, may_hold: bool
    ) -> None:
        """The program is confined to `cpus`, unless there are none."""
        usable = [cpu for cpu in cores.choices if cpu in cpus or not cpus]
        super().__init__(neighbours, usable or cpus, SELDOM_SECONDS)
        self._allowed = cores.allowed
        self._launcher = launcher
        self._may_hold = may_hold
        self._stopped: set[int] = set()
        self._stopped_at = 0.0
        self._stopped_on = self.cpu
        #: The program stood still for this long, which is not part of its wall time.
        self.held_seconds = 0.0

    def _processes(self) -> list[int]:
        return procs.offspring(self._launcher)

    def _place_of_work(self) -> int | None:
        """A sibling that runs the program too is no neighbour, so such a core is not read."""
        threads = (tid for pid in self._processes() for tid in procs.threads(pid))
        busy = {cpu for cpu in map(procs.running_on, threads) if cpu is not None}
        readable = [cpu for cpu in busy if cpu in self._cpus and siblings_of(cpu) & busy <= {cpu}]
        return random.choice(readable) if readable else None

    def _hold(self) -> bool:
        if not self._may_hold:
            return False
        self._stopped_at = self._neighbours.clock()
        self._stopped_on = self.cpu
        # A process may start another just before it stops.
        while running := set(self._processes()) - self._stopped:
            procs.send(running, signal.SIGSTOP)
            self._stopped |= running
        return True

    def _resume(self) -> None:
        """The kernel wakes a thread on an idle CPU, so this one first leaves the CPU that is free."""
        if not self._stopped:
            return
        elsewhere = [cpu for cpu in (self._stopped_on, *self._allowed) if cpu != self.cpu]
        if elsewhere:
            self._sit_on(elsewhere[0])
        self._end_work()
        self.held_seconds += self._neighbours.clock() - self._stopped_at

    def _end_work(self) -> None:
        procs.send(self._stopped, signal.SIGCONT)
        self._stopped = set()

    def running(self) -> AbstractContextManager[None]:
        """The program is to be started inside."""
        return self._working()
