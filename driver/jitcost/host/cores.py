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

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SCHED_ATTRIBUTES = struct.Struct("=IIQiIQQQ")
_SHORT_SLICE_NS = 600_000
_DEFAULT_SLICE = 0
_DEVICES = Path("/sys/devices")
#: Cores of one kind differ a little in their top frequency, and stay above this share of the best.
_OF_ONE_KIND = 0.92


def cpu_list(file: Path) -> set[int]:
    """A sysfs list such as 0-3,8. Empty if the file is missing."""
    try:
        ranges = [part.partition("-") for part in file.read_text().strip().split(",") if part]
    except OSError:
        return set()
    return {cpu for first, _, last in ranges for cpu in range(int(first), int(last or first) + 1)}


def _number(file: Path) -> int:
    try:
        return int(file.read_text())
    except (OSError, ValueError):
        return 0


def performance_cores(allowed: set[int], devices: Path) -> set[int]:
    """Returns the big ones among those CPUs: as Intel's driver lists them, or by capacity, or by top frequency."""
    if listed := allowed & cpu_list(devices / "cpu_core/cpus"):
        return listed
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq"):
        sizes = {cpu: _number(devices / f"system/cpu/cpu{cpu}" / name) for cpu in allowed}
        big = {cpu for cpu in allowed if sizes[cpu] >= _OF_ONE_KIND * max(sizes.values())}
        if big != allowed:
            return big
    return allowed


def ask_for_slice(tid: int, nanoseconds: int) -> None:
    """It takes no privilege. Before Linux 6.12 it does nothing, and the intervals are only wider."""
    with suppress(OSError, KeyError):
        policy, nice = os.sched_getscheduler(tid), os.getpriority(os.PRIO_PROCESS, tid)
        attributes = _SCHED_ATTRIBUTES.pack(
            _SCHED_ATTRIBUTES.size, policy, 0, nice, 0, nanoseconds, 0, 0
        )
        ctypes.CDLL(None).syscall(_SCHED_SETATTR[platform.machine()], tid, attributes, 0)


@cache
def siblings_of(cpu: int, devices: Path = _DEVICES) -> frozenset[int]:
    """Returns the CPUs of that one's physical core, as far as the kernel knows them."""
    return frozenset(
        cpu_list(devices / f"system/cpu/cpu{cpu}/topology/thread_siblings_list") | {cpu}
    )


@dataclass(frozen=True)
class Cores:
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
        """All other work goes here. With no other core, it shares the CPU and not its sibling."""
        return self.allowed - siblings_of(self.measuring, self.devices) or frozenset(
            [self.measuring]
        )

    @property
    def choices(self) -> list[int]:
        """These are the CPUs that may measure, beginning with the one that does."""
        return [self.measuring, *sorted(self.alike - {self.measuring}, reverse=True)]

    @classmethod
    def lanes(
        cls, count: int, allowed: set[int] | None = None, devices: Path = _DEVICES
    ) -> list["Cores"]:
        """The CPUs, dealt out by physical core, performance cores first. Raises BadInput if there are too few."""
        allowed = allowed or os.sched_getaffinity(0)
        fast = performance_cores(allowed, devices)
        cores = {siblings_of(cpu, devices) & allowed for cpu in allowed}
        physical = sorted(cores, key=lambda each: (not each & fast, -max(each)))
        if count > (usable := sum(bool(each & fast) for each in physical)):
            raise BadInput(
                f"--lanes asks for {count} physical cores of one kind, and this process has {usable}."
            )
        dealt = [set[int]().union(*physical[lane::count]) for lane in range(count)]
        return [replace(cls.choose(cpus, devices), is_lane=True) for cpus in dealt]

    def first(self, count: int) -> list[int]:
        """The measuring core, then others, and its hyperthreads last."""
        rest = sorted(
            self.allowed - {self.measuring}, key=lambda cpu: (cpu not in self.others, cpu)
        )
        return [self.measuring, *rest][:count]


class Reservation:
    """While it lasts, `threads` have the measuring core, and all other threads have the rest.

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
