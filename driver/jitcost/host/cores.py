"""Chooses the core that measures, and keeps everything else of jitcost's off it meanwhile."""

import ctypes
import os
import platform
import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

from jitcost.core.errors import BadInput
from specctl import procs

#: The number of the system call sched_setattr, by architecture.
_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
#: struct sched_attr: size, policy, flags, nice, priority, runtime, deadline and period.
_SCHED_ATTRIBUTES = struct.Struct("=IIQiIQQQ")
_SHORT_SLICE_NS = 600_000
_DEFAULT_SLICE = 0
_DEVICES = Path("/sys/devices")
#: Cores of one kind differ a little in their top frequency, and stay above this share of the best.
_OF_ONE_KIND = 0.92


def cpu_list(file: Path) -> set[int]:
    """Returns the CPUs in a sysfs list such as 0-3,8, or none if the file is missing."""
    try:
        text = file.read_text().strip()
    except OSError:
        return set()
    cpus: set[int] = set()
    for span in text.split(","):
        if span:
            first, _, last = span.partition("-")
            cpus.update(range(int(first), int(last or first) + 1))
    return cpus


def _number(file: Path) -> int:
    try:
        return int(file.read_text())
    except (OSError, ValueError):
        return 0


def performance_cores(allowed: set[int], devices: Path) -> set[int]:
    """Returns the big ones among those CPUs: by Intel's list, by capacity or by top frequency."""
    if listed := allowed & cpu_list(devices / "cpu_core/cpus"):
        return listed
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        sizes = {cpu: _number(devices / f"system/cpu/cpu{cpu}" / name) for cpu in allowed}
        big = {cpu for cpu in allowed if sizes[cpu] >= _OF_ONE_KIND * max(sizes.values())}
        if big != allowed:
            return big
    return allowed


def ask_for_slice(tid: int, nanoseconds: int) -> None:
    """Asks the scheduler to give that thread time slices of that length.

    It takes no privilege. Before Linux 6.12 it does nothing, and the intervals are only wider.
    """
    with suppress(OSError, KeyError):
        policy = os.sched_getscheduler(tid)
        nice = os.getpriority(os.PRIO_PROCESS, tid)
        attributes = _SCHED_ATTRIBUTES.pack(
            _SCHED_ATTRIBUTES.size, policy, 0, nice, 0, nanoseconds, 0, 0
        )
        ctypes.CDLL(None).syscall(_SCHED_SETATTR[platform.machine()], tid, attributes, 0)


@cache
def siblings_of(cpu: int, devices: Path = _DEVICES) -> frozenset[int]:
    """Returns the CPUs of that one's physical core, as far as the kernel knows them."""
    listed = cpu_list(devices / f"system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return frozenset([cpu, *listed])


@dataclass(frozen=True)
class Cores:
    """Holds the CPUs that a study or a lane may use, and the one among them that measures."""

    allowed: frozenset[int]
    measuring: int
    #: These CPUs are of the measuring one's kind, so the work may move among them.
    alike: frozenset[int]
    devices: Path = _DEVICES
    #: Whether other lanes run beside these cores. jitcost's own threads then stay where they are.
    is_lane: bool = False

    @classmethod
    def choose(cls, allowed: set[int] | None = None, devices: Path = _DEVICES) -> "Cores":
        """Chooses a performance core, away from CPU 0's interrupts."""
        allowed = allowed or os.sched_getaffinity(0)
        alike = performance_cores(allowed, devices)
        return cls(frozenset(allowed), max(alike), frozenset(alike), devices)

    @property
    def others(self) -> frozenset[int]:
        """Returns the CPUs for all other work.

        With no other core, that work shares the measuring CPU, and not its sibling.
        """
        on_other_cores = self.allowed - siblings_of(self.measuring, self.devices)
        return on_other_cores or frozenset([self.measuring])

    @property
    def choices(self) -> list[int]:
        """Returns the CPUs that may measure, beginning with the one that does."""
        return [self.measuring, *sorted(self.alike - {self.measuring}, reverse=True)]

    @classmethod
    def lanes(
        cls, count: int, allowed: set[int] | None = None, devices: Path = _DEVICES
    ) -> list["Cores"]:
        """Deals the CPUs out to lanes by physical core, performance cores first.

        Raises BadInput if there are too few.
        """
        allowed = allowed or os.sched_getaffinity(0)
        fast_cpus = performance_cores(allowed, devices)
        cores = {siblings_of(cpu, devices) & allowed for cpu in allowed}
        highest_first = sorted(cores, key=max, reverse=True)
        fast = [core for core in highest_first if core & fast_cpus]
        slow = [core for core in highest_first if not core & fast_cpus]
        if count > len(fast):
            raise BadInput(
                f"--lanes asks for {count} physical cores of the same type, but this process may "
                f"use only {len(fast)}."
            )
        lanes = []
        for lane in range(count):
            dealt = (fast + slow)[lane::count]
            cpus = {cpu for core in dealt for cpu in core}
            lanes.append(replace(cls.choose(cpus, devices), is_lane=True))
        return lanes

    def first(self, count: int) -> list[int]:
        """Returns that many CPUs: the measuring one, then other cores, and its siblings last."""
        rest = self.allowed - {self.measuring}
        on_other_cores = sorted(rest & self.others)
        siblings = sorted(rest - self.others)
        return [self.measuring, *on_other_cores, *siblings][:count]


class Reservation:
    """Gives the measuring core to some threads, and the rest to all others, while it lasts.

    With `short_turns` those threads take turns in under a millisecond. A shared host changes speed
    that quickly: with the scheduler's own turns of 4 ms, the arms' times differ twice as much.
    """

    def __init__(
        self, cores: Cores, threads: Sequence[int], roots: Sequence[int], *, short_turns: bool
    ) -> None:
        """The other threads are those of the processes `roots` and of all below them."""
        self.cores = cores
        self.has_moved = False
        self._threads = threads
        self._roots = roots
        self._short_turns = short_turns

    def _other_threads(self) -> set[int]:
        processes = [*self._roots, *procs.descendants(*self._roots)]
        return {tid for pid in processes for tid in procs.threads(pid)} - set(self._threads)

    def move_to(self, cpu: int) -> None:
        if cpu != self.cores.measuring:
            self.has_moved = True
        self.cores = replace(self.cores, measuring=cpu)
        procs.set_affinity(self._other_threads(), self.cores.others)
        procs.set_affinity(self._threads, [cpu])

    def _ask_for_slices(self, nanoseconds: int) -> None:
        if self._short_turns:
            for tid in self._threads:
                ask_for_slice(tid, nanoseconds)

    def __enter__(self) -> Self:
        self.move_to(self.cores.measuring)
        self._ask_for_slices(_SHORT_SLICE_NS)
        return self

    def __exit__(self, *_: object) -> None:
        self._ask_for_slices(_DEFAULT_SLICE)
        procs.set_affinity([*self._other_threads(), *self._threads], self.cores.allowed)
