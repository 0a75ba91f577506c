"""Has the threads on one core take turns in under a millisecond, so that even a short stretch is shared evenly.

A shared host changes speed from one millisecond to the next. With the scheduler's own turns of 4 ms, the processes of
a stretch meet different speeds, and their times differ twice as much.
"""

import ctypes
import os
import platform
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

_SCHED_SETATTR = {"x86_64": 314, "aarch64": 274}
_ATTRIBUTES = struct.Struct("=IIQiIQQQ")
_SLICE_NS, _SHORTEST_NS, _DEFAULT = 600_000, 100_000, 0
_WAKE_SECONDS = 0.0007


def _ask_for_slice(tid: int, nanoseconds: int) -> None:
    """It takes no privilege. Before Linux 6.12 it does nothing, and the intervals are only wider."""
    with suppress(OSError, KeyError):
        policy, nice = os.sched_getscheduler(tid), os.getpriority(os.PRIO_PROCESS, tid)
        attributes = _ATTRIBUTES.pack(_ATTRIBUTES.size, policy, 0, nice, 0, nanoseconds, 0, 0)
        ctypes.CDLL(None).syscall(_SCHED_SETATTR[platform.machine()], tid, attributes, 0)


@contextmanager
def short_turns(threads: Sequence[int], core: int) -> Iterator[None]:
    """The scheduler ends a slice only at its tick, or when something wakes on that core. So something keeps waking."""
    done = threading.Event()

    def wake() -> None:
        os.sched_setaffinity(0, [core])
        _ask_for_slice(0, _SHORTEST_NS)
        while not done.is_set():
            time.sleep(_WAKE_SECONDS)

    for tid in threads:
        _ask_for_slice(tid, _SLICE_NS)
    threading.Thread(target=wake, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        for tid in threads:
            _ask_for_slice(tid, _DEFAULT)
