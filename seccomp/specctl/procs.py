"""Process trees, read from /proc. Any process may vanish between two reads."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

_GONE = (FileNotFoundError, ProcessLookupError)
_PROCESSOR = 36


def _stat(pid: int) -> list[bytes]:
    """The fields after the command's name, from the state on. Empty if the process is gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return file.read().rpartition(b")")[2].split()
    except (*_GONE, PermissionError):
        return []


def alive(pid: int) -> bool:
    fields = _stat(pid)
    return bool(fields) and fields[0] not in (b"Z", b"X")


def running(tid: int) -> bool:
    """Whether that thread is on a CPU, or waits for one."""
    return _stat(tid)[:1] == [b"R"]


def running_on(tid: int) -> int | None:
    """Returns the CPU that the thread is on or waits for, or None if it sleeps or is gone."""
    fields = _stat(tid)
    return int(fields[_PROCESSOR]) if fields[:1] == [b"R"] else None


def wait_until_stopped(pid: int) -> None:
    """After SIGSTOP: until its main thread stands still or is gone, and a second at most."""
    deadline = time.monotonic() + 1
    while _stat(pid)[:1] in ([b"R"], [b"S"], [b"D"]) and time.monotonic() < deadline:
        time.sleep(0.0005)


def descendants(*roots: int) -> list[int]:
    """Every process below the roots, parents first."""
    children = defaultdict(list)
    for name in os.listdir("/proc"):
        if name.isdigit() and (fields := _stat(int(name))):
            children[int(fields[1])].append(int(name))
    found = [pid for root in roots for pid in children[root]]
    for pid in found:
        found.extend(children.pop(pid, ()))
    return found


def offspring(root: int) -> list[int]:
    """Returns every process below the root, without reading all of /proc, and so within microseconds.

    Unlike `descendants` it can miss a process whose sibling is ending.
    """
    found = [root]
    for pid in found:
        for tid in threads(pid):
            with (
                suppress(*_GONE),
                open(f"/proc/{pid}/task/{tid}/children", "rb", buffering=0) as file,
            ):
                found.extend(map(int, file.read().split()))
    return found[1:]


def threads(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except _GONE:
        return []


def command_line(pid: int) -> list[str]:
    """Its words, whether NULs part them or, as Chromium has it, spaces."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ").split()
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
    """A reading of each process that is still there."""
    found = {}
    for pid in pids:
        with suppress(OSError):
            found[pid] = read(pid)
    return found


def thread_cpu_ns(pid: int, tid: int) -> int:
    """Time on a CPU. It is exact while the thread sleeps, and up to one tick behind while it runs."""
    with open(f"/proc/{pid}/task/{tid}/schedstat", "rb", buffering=0) as file:
        return int(file.read().split()[0])


def process_cpu_ns(pid: int) -> int:
    """Time on a CPU of all threads, ended ones too. Raises OSError if the process is gone."""
    # The kernel's id for the scheduler clock of a process, as clock_getcpuclockid(3) makes it.
    return time.clock_gettime_ns((~pid << 3) | 2)


def reaped_cpu_seconds(pid: int) -> float:
    """Of the children that it has waited for."""
    return sum(map(int, _stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")


def proportional_memory(pids: Iterable[int]) -> int | None:
    """Bytes in use, with each shared page split among its users. None if a process may not be read."""
    total = 0
    for pid in pids:
        try:
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        except _GONE:
            continue
        except PermissionError:
            return None
        total += sum(int(line.split()[1]) << 10 for line in lines if line.startswith("Pss:"))
    return total
