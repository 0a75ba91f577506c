"""Notices when programs that are not jitcost's keep the CPUs busy during a measurement."""

import os
import time
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from pathlib import Path

from specctl import procs

#: Of all the CPUs that jitcost may use. On two, a busy loop takes half.
_TOLERATED_SHARE = 0.3
#: /proc/stat counts in ticks, so a short stretch can be off by a few of them.
_SLACK_SECONDS = 0.05
#: Among the threads that share a core, another program gets one share. This much of it is noticed.
_NOTICED_OF_FAIR_SHARE = 0.6


def _busy_seconds(cpus: Collection[int]) -> float:
    names = {f"cpu{cpu}" for cpu in cpus}
    ticks = 0
    for line in Path("/proc/stat").read_text().splitlines():
        name, *times = line.split()
        if name in names:
            # Steal is left out: it is the hypervisor's noise, which pairing is there to cancel.
            user, nice, system = map(int, times[:3])
            ticks += user + nice + system
    return ticks / os.sysconf("SC_CLK_TCK")


def _own_seconds(roots: Sequence[int]) -> float:
    """Returns the CPU time of jitcost and of all below the roots.

    A process that ends moves its time to its parent, so none is lost.
    """
    total = time.process_time() + procs.reaped_cpu_seconds(os.getpid())
    for pid in procs.descendants(*roots):
        with suppress(OSError):
            total += procs.process_cpu_ns(pid) / 1e9 + procs.reaped_cpu_seconds(pid)
    return total


class Disturbance:
    """Watches the CPU time of other programs, from when it is made."""

    def __init__(
        self,
        cpus: Collection[int],
        roots: Sequence[int],
        pinned: tuple[int, Sequence[Callable[[], int]]] | None = None,
    ) -> None:
        """`pinned` is a CPU, and the clock of each thread that has it.

        That CPU is judged apart: among many CPUs it would not show.
        """
        self._cpus = cpus
        self._roots = roots
        self._pinned_cpu = pinned[0] if pinned else None
        self._clocks = pinned[1] if pinned else ()
        self._on_all_before = self._foreign_on_all()
        self._on_pinned_before = self._foreign_on_pinned()
        self._began = time.monotonic()

    def _foreign_on_all(self) -> float:
        return _busy_seconds(self._cpus) - _own_seconds(self._roots)

    def _foreign_on_pinned(self) -> float:
        if self._pinned_cpu is None:
            return 0
        own_ns = procs.read_each(lambda index: self._clocks[index](), range(len(self._clocks)))
        return _busy_seconds([self._pinned_cpu]) - sum(own_ns.values()) / 1e9

    def flags(self, *, of_pinned_cpu: bool = False) -> list[str]:
        """Returns the flags for the time so far."""
        seconds = time.monotonic() - self._began
        tolerated = _TOLERATED_SHARE * len(self._cpus) * seconds + _SLACK_SECONDS
        if self._foreign_on_all() - self._on_all_before > tolerated:
            return ["disturbed"]
        if not of_pinned_cpu:
            return []
        share = min(_TOLERATED_SHARE, _NOTICED_OF_FAIR_SHARE / (len(self._clocks) + 1))
        if self._foreign_on_pinned() - self._on_pinned_before > share * seconds + _SLACK_SECONDS:
            return ["disturbed"]
        return []
