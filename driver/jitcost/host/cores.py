"""Chooses the core that measures, and keeps everything else of jitcost's off it meanwhile."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from jitcost.core.errors import BadInput
from specctl import procs


def cpu_list(file: Path) -> set[int]:
    """A sysfs list such as 0-3,8. Empty if the file is missing."""
    try:
        ranges = [part.partition("-") for part in file.read_text().strip().split(",") if part]
    except OSError:
        return set()
    return {cpu for first, _, last in ranges for cpu in range(int(first), int(last or first) + 1)}


@dataclass(frozen=True)
class Cores:
    allowed: frozenset[int]
    measuring: int
    others: frozenset[int]
    #: Whether other lanes run beside these cores. jitcost's own threads then stay where they are.
    is_lane: bool = False

    @classmethod
    def choose(cls, allowed: set[int] | None = None, devices: Path = Path("/sys/devices")) -> "Cores":
        """A performance core, away from CPU 0's interrupts, with its hyperthreads idle if there is room."""
        allowed = allowed or os.sched_getaffinity(0)
        measuring = max(allowed & cpu_list(devices / "cpu_core/cpus") or allowed)
        siblings = cpu_list(devices / f"system/cpu/cpu{measuring}/topology/thread_siblings_list")
        others = allowed - siblings - {measuring} or allowed - {measuring} or allowed
        return cls(frozenset(allowed), measuring, frozenset(others))

    @classmethod
    def lanes(cls, count: int, allowed: set[int] | None = None, devices: Path = Path("/sys/devices")) -> list["Cores"]:
        """The CPUs, dealt out by physical core, performance cores first. Raises BadInput if there are too few."""
        allowed = allowed or os.sched_getaffinity(0)
        fast = allowed & cpu_list(devices / "cpu_core/cpus") or allowed
        siblings = (cpu_list(devices / f"system/cpu/cpu{cpu}/topology/thread_siblings_list") | {cpu} for cpu in allowed)
        physical = sorted(
            {frozenset(each & allowed) for each in siblings}, key=lambda each: (not each & fast, -max(each))
        )
        if count > (usable := sum(bool(each & fast) for each in physical)):
            raise BadInput(f"--lanes asks for {count} physical cores of one kind, and this process has {usable}.")
        return [
            replace(cls.choose(set().union(*physical[lane::count]), devices), is_lane=True) for lane in range(count)
        ]

    def first(self, count: int) -> list[int]:
        """The measuring core, then others, and its hyperthreads last."""
        return [
            self.measuring,
            *sorted(self.allowed - {self.measuring}, key=lambda cpu: (cpu not in self.others, cpu)),
        ][:count]

    @contextmanager
    def reserved_for(self, threads: Sequence[int], processes: Sequence[int]) -> Iterator[None]:
        """`threads` get the measuring core. All other threads of `processes`, and jitcost's own, get the rest."""
        everyone = [*[os.getpid()] * (not self.is_lane), *processes]
        procs.set_affinity((tid for pid in everyone for tid in procs.threads(pid)), self.others)
        procs.set_affinity(threads, [self.measuring])
        try:
            yield
        finally:
            procs.set_affinity((tid for pid in everyone for tid in procs.threads(pid)), self.allowed)
