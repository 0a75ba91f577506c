"""Cycles, instructions and branch misses in user space, read through perf_event_open."""

import ctypes
import errno
import os
import platform
import struct
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from jitcost.core.readings import Reading
from jitcost.meters.base import Meter

HARDWARE = 0
SOFTWARE = 1
#: The type and the config of each event, as perf_event_open takes them.
EVENTS = {"cycles": (HARDWARE, 0), "instructions": (HARDWARE, 1), "branch_misses": (HARDWARE, 5)}

_SYSCALL = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}
#: struct perf_event_attr: type, size, config, sample period, sample type, read format and flags.
_ATTRIBUTES = struct.Struct("=IIQQQQQ16x")
#: This read format gives a count with the times for which it was enabled and running.
_WITH_TIMES = 3
_RAW_COUNT = struct.Struct("=QQQ")
_DISABLED = 1 << 0
_INHERIT = 1 << 1
_EXCLUDE_KERNEL = 1 << 5
_EXCLUDE_HYPERVISOR = 1 << 6
_ENABLE_ON_EXEC = 1 << 12
_ANY_CPU = -1
_NO_GROUP = -1
_CLOSE_ON_EXEC = 8
#: On a hybrid CPU, the upper half of a config names the kind of core.
_UNIT_SHIFT = 32
#: A count that ran for less of the time than this was multiplexed. Scaling it would be a guess.
_WHOLE = 0.99


class RawCount(NamedTuple):
    """Holds a count as the kernel gives it, without scaling."""

    value: int
    enabled_ns: int
    running_ns: int


def total(counts: Sequence[RawCount]) -> int | None:
    """Returns the sum of one event's counts, unless they miss some of the time.

    On a hybrid CPU each kind of core counts its own share of the time, so the raw counts add up.
    """
    running = sum(count.running_ns for count in counts)
    if not running or running < _WHOLE * max(count.enabled_ns for count in counts):
        return None
    return sum(count.value for count in counts)


def _open(kind: int, config: int, pid: int, children: bool) -> int:
    """Returns the file descriptor of a new counter. Raises OSError."""
    if platform.machine() not in _SYSCALL:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    flags = _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR
    if children:  # The launcher itself is then never counted.
        flags |= _DISABLED | _INHERIT | _ENABLE_ON_EXEC
    attributes = _ATTRIBUTES.pack(kind, _ATTRIBUTES.size, config, 0, 0, _WITH_TIMES, flags)
    numbers = map(ctypes.c_long, (pid, _ANY_CPU, _NO_GROUP, _CLOSE_ON_EXEC))
    call = ctypes.CDLL(None, use_errno=True).syscall
    descriptor: int = call(
        _SYSCALL[platform.machine()], ctypes.create_string_buffer(attributes), *numbers
    )
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _read(counter: FileIO) -> RawCount:
    return RawCount(*_RAW_COUNT.unpack(counter.read(_RAW_COUNT.size)))


class Counters(Meter):
    """Counts events, with one counter for each kind of core."""

    name = "hardware counters"

    def __init__(
        self,
        events: Mapping[str, tuple[int, int]] = EVENTS,
        devices: Path = Path("/sys/bus/event_source/devices"),
    ) -> None:
        hybrid_units = [int(file.read_text()) for file in sorted(devices.glob("cpu_*/type"))]
        self._events: dict[str, list[tuple[int, int]]] = {}
        for name, (kind, config) in events.items():
            if hybrid_units and kind == HARDWARE:
                self._events[name] = [
                    (kind, (unit << _UNIT_SHIFT) | config) for unit in hybrid_units
                ]
            else:
                self._events[name] = [(kind, config)]

    def unavailable(self) -> str | None:
        first_event = next(iter(self._events.values()))
        kind, config = first_event[0]
        try:
            os.close(_open(kind, config, os.getpid(), children=False))
        except PermissionError:
            return (
                "perf_event_open is forbidden. "
                "Allow it with: sudo sysctl kernel.perf_event_paranoid=2"
            )
        except OSError:
            return (
                "This machine exposes no performance counters, which is usual for a virtual "
                "machine."
            )
        return None

    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        files = ExitStack()

        def opened(events: Sequence[tuple[int, int]]) -> list[FileIO]:
            counters = []
            for kind, config in events:
                try:
                    descriptor = _open(kind, config, pid, children)
                except OSError:  # This one event is unsupported.
                    return []
                counters.append(files.enter_context(FileIO(descriptor)))
            return counters

        counting = {name: opened(events) for name, events in self._events.items()}

        def finish() -> list[Reading]:
            readings = []
            with files:
                for name, counters in counting.items():
                    counts = [_read(counter) for counter in counters]
                    readings.append(Reading(name, "count", total(counts)))
            return readings

        return finish
