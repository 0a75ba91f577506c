"""Watches a native program, which the kernel may put on any CPU."""

import random
from collections.abc import Sequence
from contextlib import AbstractContextManager

from jitcost.host.cores import Cores, siblings_of
from jitcost.neighbours.policy import Neighbours
from jitcost.neighbours.watch import SELDOM_SECONDS, Watch
from specctl import procs


class ProgramWatch(Watch):
    """Follows the threads of all that `launcher` starts.

    A program is never held: its timers, its I/O and the servers that it talks to would go on. It
    starts in the wanted state, and its sample counts only if that state has lasted.
    """

    def __init__(
        self, neighbours: Neighbours, cores: Cores, cpus: Sequence[int], launcher: int
    ) -> None:
        """The program is confined to `cpus`, unless there are none."""
        alike = [cpu for cpu in cores.choices if cpu in cpus or not cpus]
        super().__init__(neighbours, alike or cpus, SELDOM_SECONDS)
        self._launcher = launcher
        self._busy: set[int] = set()

    def _place_of_work(self) -> int | None:
        threads = (tid for pid in procs.offspring(self._launcher) for tid in procs.threads(pid))
        self._busy = {cpu for cpu in map(procs.running_on, threads) if cpu is not None}
        choices = self._busy.intersection(self._cpus) or self._busy
        return random.choice(sorted(choices)) if choices else None

    def _read_on(self, cpu: int) -> bool | None:
        # The level holds for one kind of core.
        if cpu not in self._cpus:
            return None
        siblings = siblings_of(cpu)
        # A core that the program fills by itself has no neighbour.
        if self._is_running and len(siblings) > 1 and siblings <= self._busy:
            return True
        return super()._read_on(cpu)

    def running(self) -> AbstractContextManager[None]:
        """Watches a program that is started inside."""
        return self._working()
