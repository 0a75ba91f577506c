"""Reads process trees from /proc. Any process may vanish between two reads."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

_GONE = (FileNotFoundError, ProcessLookupError)

# Indexes into the fields of `_stat`.
_STATE = 0
_PARENT = 1
_CHILDREN_TIMES = slice(13, 15)
_PROCESSOR = 36

# States. A running thread is on a CPU or waits for one.
_RUNNING = b"R"
_SLEEPING = (b"S", b"D")
_DEAD = (b"Z", b"X")

_STOP_SECONDS = 1
_STOP_POLL_SECONDS = 0.0005


def _stat(pid: int) -> list[bytes]:
    """Returns the fields of /proc/PID/stat after the command's name, or none if it is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            _, _, fields = file.read().rpartition(b")")
    except (*_GONE, PermissionError):
        return []
    return fields.split()


def _state(pid: int) -> bytes | None:
    fields = _stat(pid)
    return fields[_STATE] if fields else None


def alive(pid: int) -> bool:
    return _state(pid) not in (None, *_DEAD)


def running(tid: int) -> bool:
    """Tells whether a thread is on a CPU, or waits for one."""
    return _state(tid) == _RUNNING


def running_on(tid: int) -> int | None:
    """Returns the CPU that the thread is on or waits for, or None if it sleeps or is gone."""
    fields = _stat(tid)
    if fields and fields[_STATE] == _RUNNING:
        return int(fields[_PROCESSOR])
    return None


def wait_until_stopped(pid: int) -> None:
    """Waits after SIGSTOP until the main thread stands still or is gone, for a second at most."""
    deadline = time.monotonic() + _STOP_SECONDS
    while _state(pid) in (_RUNNING, *_SLEEPING) and time.monotonic() < deadline:
        time.sleep(_STOP_POLL_SECONDS)


def descendants(*roots: int) -> list[int]:
    """Returns every process below the roots, parents first."""
    children = defaultdict(list)
    for name in os.listdir("/proc"):
        if not name.isdigit():
            continue
        if fields := _stat(int(name)):
            children[int(fields[_PARENT])].append(int(name))
    below = [pid for root in roots for pid in children[root]]
    for pid in below:  # The list grows as it is walked.
        below.extend(children.pop(pid, ()))
    return below


def offspring(root: int) -> list[int]:
    """Returns every process below the root within microseconds, without reading all of /proc.

    Unlike `descendants` it can miss a process whose sibling is ending.
    """
    family = [root]
    for pid in family:  # The list grows as it is walked.
        for tid in threads(pid):
            children = f"/proc/{pid}/task/{tid}/children"
            with suppress(*_GONE), open(children, "rb", buffering=0) as file:
                family.extend(map(int, file.read().split()))
    return family[1:]


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except _GONE:
        return []


def command_line(pid: int) -> list[str]:
    """Returns the words of a command line, whether NULs part them or, as in Chromium, spaces."""
    try:
        with open(f"/proc/{pid}/cmdline", errors="replace") as file:
            return file.read().replace("\0", " ").split()
    except _GONE:
        return []


def send(pids: Iterable[int], signal: int) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal)


def set_affinity(tids: Iterable[int], cpus: Iterable[int]) -> None:
    mask = set(cpus)
    for tid in tids:
        with suppress(ProcessLookupError, PermissionError):
            os.sched_setaffinity(tid, mask)


def read_each(read: Callable[[int], int], pids: Iterable[int]) -> dict[int, int]:
    """Returns a reading of each process that is still there."""
    readings = {}
    for pid in pids:
        with suppress(OSError):
            readings[pid] = read(pid)
    return readings


def thread_cpu_ns(pid: int, tid: int) -> int:
    """Returns a thread's CPU time: exact while it sleeps, and up to a tick behind while it runs."""
    with open(f"/proc/{pid}/task/{tid}/schedstat", "rb", buffering=0) as file:
        return int(file.read().split()[0])


def process_cpu_ns(pid: int) -> int:
    """Returns the CPU time of all threads, ended ones too. Raises OSError for a process gone."""
    # The kernel's id for the scheduler clock of a process, as clock_getcpuclockid(3) makes it.
    return time.clock_gettime_ns((~pid << 3) | 2)


def reaped_cpu_seconds(pid: int) -> float:
    """Returns the CPU time of the children that a process has waited for."""
    ticks = sum(int(field) for field in _stat(pid)[_CHILDREN_TIMES])
    return ticks / os.sysconf("SC_CLK_TCK")


def proportional_memory(pids: Iterable[int]) -> int | None:
    """Returns the bytes in use, with each shared page split among its users.

    Returns None if a process may not be read.
    """
    total = 0
    for pid in pids:
        try:
            with open(f"/proc/{pid}/smaps_rollup") as file:
                lines = file.readlines()
        except _GONE:
            continue
        except PermissionError:
            return None
        kibibytes = sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))
        total += 1024 * kibibytes
    return total
