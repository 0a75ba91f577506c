"""Chooses the core that measures, and keeps everything else of jitcost's off it meanwhile."""

import ctypes
import os
import platform
import struct
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from jitcost.core.errors import BadInput
from specctl import procs

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_SCHED_ATTRIBUTES = struct.Struct("=IIQiIQQQ")
_SLICE_NS, _SHORTEST_SLICE_NS, _DEFAULT_SLICE = 600_000, 100_000, 0
_WAKE_SECONDS = 0.0007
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
        attributes = _SCHED_ATTRIBUTES.pack(_SCHED_ATTRIBUTES.size, policy, 0, nice, 0, nanoseconds, 0, 0)
        ctypes.CDLL(None).syscall(_SCHED_SETATTR[platform.machine()], tid, attributes, 0)


@contextmanager
def _short_turns(threads: Sequence[int], core: int) -> Iterator[int | None]:
    """Has the threads on one core take turns in under a millisecond, and gives the id of the thread that sees to it.

    A shared host changes speed from one millisecond to the next. With the scheduler's own turns of 4 ms, the arms
    meet different speeds, and their times differ twice as much. The scheduler ends a slice only at its tick, or when
    something wakes on that core, so something keeps waking.
    """
    done = threading.Event()

    def wake() -> None:
        os.sched_setaffinity(0, [core])
        ask_for_slice(0, _SHORTEST_SLICE_NS)
        while not done.is_set():
            time.sleep(_WAKE_SECONDS)

    for tid in threads:
        ask_for_slice(tid, _SLICE_NS)
    (waker := threading.Thread(target=wake, daemon=True)).start()
    try:
        yield waker.native_id
    finally:
        done.set()
        for tid in threads:
            ask_for_slice(tid, _DEFAULT_SLICE)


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
        measuring = max(performance_cores(allowed, devices))
        siblings = cpu_list(devices / f"system/cpu/cpu{measuring}/topology/thread_siblings_list")
        others = allowed - siblings - {measuring} or allowed - {measuring} or allowed
        return cls(frozenset(allowed), measuring, frozenset(others))

    @classmethod
    def lanes(cls, count: int, allowed: set[int] | None = None, devices: Path = Path("/sys/devices")) -> list["Cores"]:
        """The CPUs, dealt out by physical core, performance cores first. Raises BadInput if there are too few."""
        allowed = allowed or os.sched_getaffinity(0)
        fast = performance_cores(allowed, devices)
        siblings = (cpu_list(devices / f"system/cpu/cpu{cpu}/topology/thread_siblings_list") | {cpu} for cpu in allowed)
        cores = {frozenset(each & allowed) for each in siblings}
        physical = sorted(cores, key=lambda each: (not each & fast, -max(each)))
        if count > (usable := sum(bool(each & fast) for each in physical)):
            raise BadInput(f"--lanes asks for {count} physical cores of one kind, and this process has {usable}.")
        dealt = [set[int]().union(*physical[lane::count]) for lane in range(count)]
        return [replace(cls.choose(cpus, devices), is_lane=True) for cpus in dealt]

    def first(self, count: int) -> list[int]:
        """The measuring core, then others, and its hyperthreads last."""
        rest = sorted(self.allowed - {self.measuring}, key=lambda cpu: (cpu not in self.others, cpu))
        return [self.measuring, *rest][:count]

    @contextmanager
    def reserved_for(
        self, threads: Sequence[int], processes: Sequence[int], *, short_turns: bool = False
    ) -> Iterator[list[Callable[[], int]]]:
        """`threads` get the measuring core. All other threads of `processes`, and jitcost's own, get the rest.

        It gives the clocks of whatever jitcost itself runs on that core meanwhile.
        """
        everyone = list(processes) if self.is_lane else [os.getpid(), *processes]
        procs.set_affinity((tid for pid in everyone for tid in procs.threads(pid)), self.others)
        procs.set_affinity(threads, [self.measuring])
        try:
            with _short_turns(threads, self.measuring) if short_turns else nullcontext() as waker:
                yield [partial(procs.thread_cpu_ns, os.getpid(), waker)] if waker else []
        finally:
            procs.set_affinity((tid for pid in everyone for tid in procs.threads(pid)), self.allowed)
