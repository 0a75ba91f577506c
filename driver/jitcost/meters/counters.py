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

HARDWARE, SOFTWARE = 0, 1
EVENTS = {"cycles": (HARDWARE, 0), "instructions": (HARDWARE, 1), "branch_misses": (HARDWARE, 5)}

_SYSCALL = {"x86_64": 298, "aarch64": 241, "riscv64": 241, "ppc64le": 319}
_ATTRIBUTES = struct.Struct("=IIQQQQQ16x")
_WITH_TIMES, _USER_ONLY, _CLOSE_ON_EXEC = 3, 3 << 5, 8
#: Disabled, inherited, and enabled by an exec: so the launcher itself is never counted.
_CHILDREN_ONLY = 1 | 1 << 1 | 1 << 12
#: A count that ran for less of the time than this was multiplexed. Scaling it would be a guess.
_WHOLE = 0.99


class RawCount(NamedTuple):
    """As the kernel gives it: not scaled."""

    value: int
    enabled_ns: int
    running_ns: int


def total(counts: Sequence[RawCount]) -> int | None:
    """On a hybrid CPU each kind of core counts its own share of the time, so the raw counts add up."""
    running = sum(count.running_ns for count in counts)
    if not running or running < _WHOLE * max(count.enabled_ns for count in counts):
        return None
    return sum(count.value for count in counts)


def _open(kind: int, config: int, pid: int, children: bool) -> int:
    if platform.machine() not in _SYSCALL:
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    flags = _USER_ONLY | _CHILDREN_ONLY * children
    attributes = _ATTRIBUTES.pack(kind, _ATTRIBUTES.size, config, 0, 0, _WITH_TIMES, flags)
    numbers = map(ctypes.c_long, (pid, -1, -1, _CLOSE_ON_EXEC))
    call = ctypes.CDLL(None, use_errno=True).syscall
    descriptor: int = call(
        _SYSCALL[platform.machine()], ctypes.create_string_buffer(attributes), *numbers
    )
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class Counters(Meter):
    name = "hardware counters"

    def __init__(
        self,
        events: Mapping[str, tuple[int, int]] = EVENTS,
        devices: Path = Path("/sys/bus/event_source/devices"),
    ) -> None:
        hybrid = [int(file.read_text()) << 32 for file in sorted(devices.glob("cpu_*/type"))]
        self._events = {
            name: [
                (kind, unit | config) for unit in (hybrid if hybrid and kind == HARDWARE else [0])
            ]
            for name, (kind, config) in events.items()
        }

    def unavailable(self) -> str | None:
        try:
            os.close(_open(*next(iter(self._events.values()))[0], os.getpid(), False))
        except PermissionError:
            return "perf_event_open is forbidden. Allow it with: sudo sysctl kernel.perf_event_paranoid=2"
        except OSError:
            return "This machine shows none; virtual machines seldom do."
        return None

    def start(self, pid: int, children: bool = False) -> Callable[[], list[Reading]]:
        files = ExitStack()

        def opened(events: Sequence[tuple[int, int]]) -> list[FileIO]:
            try:
                return [
                    files.enter_context(FileIO(_open(*event, pid, children))) for event in events
                ]
            except OSError:  # This one event is unsupported.
                return []

        counting = {name: opened(events) for name, events in self._events.items()}

        def finish() -> list[Reading]:
            with files:
                return [
                    Reading(
                        name,
                        "count",
                        total([RawCount(*struct.unpack("=QQQ", file.read(24))) for file in each]),
                    )
                    for name, each in counting.items()
                ]

        return finish
