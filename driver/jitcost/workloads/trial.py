"""Times a user's function in batches before a study, and judges those times.

They show whether there is work in the function, on which threads that work is, and whether it is
the same in every call.
"""

import mmap
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from jitcost.harness.page import Page
from specctl import procs

#: A batch has to be many times as long as a command, which takes a browser a millisecond, and as
#: a scheduler's tick.
BATCH_SECONDS = 0.04
#: This takes the place of a time of 0 in a divisor.
TINY_SECONDS = 1e-10
_BATCHES = 16
#: A slow function gets as few batches as this, once the others would take longer than this.
_FEWEST_BATCHES = 2
_ALL_BATCHES_SECONDS = 100 * BATCH_SECONDS
#: A batch has at most this many times the iterations of the one before it.
_BATCH_GROWTH = 8
_MOST_ITERATIONS = 1 << 30
#: The batch of a call that mostly waits lasts this many times as long, by the wall clock.
_WAITING_BATCH_FACTOR = 4

#: A call has no work if it takes less than this many times as long as an empty one. A shared
#: machine alone changes its speed by up to 1.7 times.
_AS_EMPTY = 1.8
#: With this many times as long, it has work beyond any noise.
_BEYOND_NOISE = 10
#: An empty call, even an awaited one, takes far less than this.
_SURELY_WORK_SECONDS = 2e-6
_PAIRS_WITH_EMPTY = 5

_PREPARED_TRIES = 10
_SHORTEST_ALONE_SECONDS = 2e-4

#: A process is idle once it uses less than this share of a CPU during one of these looks.
_IDLE_SHARE = 0.1
_IDLE_LOOKS = 30
_IDLE_SECONDS = 0.1

#: A call mostly waits if it is on a CPU for less than this share of its time.
_WAITING_SHARE = 1 / 8

#: Calls that have slowed by this factor are watched for longer.
_MAYBE_SLOWER = 1.5
#: Their work grows if by then they have slowed by the first factor in all, and by the second
#: while they were watched.
_SLOWER = 2.5
_STILL_SLOWING = 1.2
#: A heap also grows by the first amount until its first major collection, but not by the second
#: after that.
_MAYBE_LEAKED_BYTES = 150 << 20
_LEAKED_BYTES = 600 << 20
_WATCHED_BATCHES = 64
_WATCHING_SECONDS = 4 * _WATCHED_BATCHES * BATCH_SECONDS


class Batch(NamedTuple):
    """The seconds of one call in a batch by several clocks, and the memory after that batch."""

    thread: float
    process: float
    wall: float
    resident_bytes: int
    #: The part of the wall time in which the page's thread was ready, and others had the CPU.
    queued: float = 0


class _Clocks(NamedTuple):
    """The readings, in seconds, of the clocks that a Batch has."""

    thread: float
    process: float
    wall: float
    queued: float


def _read_clocks(pid: int) -> _Clocks:
    queued_ns = int(Path(f"/proc/{pid}/schedstat").read_text().split()[1])
    return _Clocks(
        thread=procs.thread_cpu_ns(pid, pid) / 1e9,
        process=procs.process_cpu_ns(pid) / 1e9,
        wall=time.monotonic(),
        queued=queued_ns / 1e9,
    )


def run_batch(
    page: Page, operation: str, iterations: int, wait: Callable[[Page], object] = Page.receive
) -> Batch:
    """Has the page run the iterations by that operation, and times them from outside."""
    before = _read_clocks(page.pid)
    page.send(operation, part=0, iterations=iterations)
    wait(page)
    after = _read_clocks(page.pid)
    resident_pages = int(Path(f"/proc/{page.pid}/statm").read_text().split()[1])
    return Batch(
        thread=(after.thread - before.thread) / iterations,
        process=(after.process - before.process) / iterations,
        wall=(after.wall - before.wall) / iterations,
        resident_bytes=resident_pages * mmap.PAGESIZE,
        queued=(after.queued - before.queued) / iterations,
    )


def _full_batches(page: Page, operation: str) -> Iterator[Batch]:
    """Yields batches without end, and leaves out the short ones that it takes to find a length."""
    iterations = 1
    while True:
        batch = run_batch(page, operation, iterations)
        call_seconds = max(batch.process, batch.wall / _WAITING_BATCH_FACTOR, TINY_SECONDS)
        fitting = max(round(BATCH_SECONDS / call_seconds), 1)
        fitting = min(fitting, _MOST_ITERATIONS)
        if fitting <= 2 * iterations:
            yield batch
        iterations = min(fitting, _BATCH_GROWTH * iterations)


def run_batches(page: Page) -> list[Batch]:
    """Runs the series of batches that the other functions here judge."""
    deadline = time.monotonic() + _ALL_BATCHES_SECONDS
    batches = []
    for batch in _full_batches(page, "run"):
        batches.append(batch)
        is_overdue = len(batches) >= _FEWEST_BATCHES and time.monotonic() >= deadline
        if len(batches) == _BATCHES or is_overdue:
            break
    return batches


def _early_and_late_seconds(batches: Sequence[Batch]) -> tuple[float, float]:
    """Returns the least time in the first quarter and in the last, since noise only ever adds."""
    quarter = max(len(batches) // 4, 1)
    seconds = [batch.thread for batch in batches]
    return min(seconds[:quarter]), min(seconds[-quarter:])


def _warm_half(batches: Sequence[Batch]) -> Sequence[Batch]:
    return batches[len(batches) // 2 :]


def later_seconds(batches: Sequence[Batch]) -> float:
    """Returns the time of a call once it is warm."""
    _, late = _early_and_late_seconds(batches)
    return max(late, TINY_SECONDS)


def is_empty(page: Page, batches: Sequence[Batch], *, threaded: bool, costly: bool) -> bool:
    """Tells whether a call takes no longer than its empty twin.

    `costly` says that even the twin takes time, as parsing a file does. The two take turns, since
    a machine's speed can change by more than the margin from one second to the next.
    """
    real_batches = _full_batches(page, "run")
    empty_batches = _full_batches(page, "empty")
    if costly:
        surely_work_seconds = _BEYOND_NOISE * next(empty_batches).thread
    else:
        surely_work_seconds = _SURELY_WORK_SECONDS
    if later_seconds(batches) >= surely_work_seconds:
        return False
    ratios = []
    for _ in range(_PAIRS_WITH_EMPTY):
        real = next(real_batches)
        empty = next(empty_batches)
        real_seconds = real.process if threaded else real.thread
        ratios.append(real_seconds / empty.thread)
    return statistics.median(ratios) < _AS_EMPTY


def stays_busy(page: Page) -> bool:
    """Tells whether a process works between commands, for longer than a compiler's thread would."""
    for _ in range(_IDLE_LOOKS):
        before_ns = procs.process_cpu_ns(page.pid)
        time.sleep(_IDLE_SECONDS)
        used_ns = procs.process_cpu_ns(page.pid) - before_ns
        has_worked = used_ns >= _IDLE_SHARE * _IDLE_SECONDS * 1e9
        # A thread that has used no time may be waiting for a CPU.
        if not has_worked and not any(map(procs.running, procs.threads(page.pid))):
            return False
    return True


def is_too_short_alone(page: Page) -> bool:
    """Tells whether a prepared iteration is lost in the noise of the command that starts it."""
    run_seconds = []
    command_seconds = []
    for _ in range(_PREPARED_TRIES):
        page.call("prepare", part=0)
        run_seconds.append(run_batch(page, "run", 1).process)
        command_seconds.append(run_batch(page, "ping", 1).process)
    # Noise only ever adds, so the least times count.
    return min(run_seconds) - min(command_seconds) < _SHORTEST_ALONE_SECONDS


def is_mostly_elsewhere(batches: Sequence[Batch]) -> bool:
    """Tells whether other threads do most of a call's work, and go on doing so once it is warm."""
    return all(batch.process > 2 * batch.thread for batch in _warm_half(batches))


def _share_on_cpu(batch: Batch) -> float:
    """Returns CPU time as a share of wall time, leaving out the wait for a CPU that others have."""
    return batch.process / max(batch.wall - batch.queued, batch.process, TINY_SECONDS)


def share_on_cpu_if_waiting(batches: Sequence[Batch]) -> float | None:
    """Returns the share of its time that a call is on a CPU, if it mostly chooses to wait."""
    share = max(map(_share_on_cpu, _warm_half(batches)))
    return share if share < _WAITING_SHARE else None


class Growth(Enum):
    TIME = auto()
    MEMORY = auto()


def growth(page: Page, batches: Sequence[Batch]) -> Growth | None:
    """Returns what keeps growing from call to call.

    What grows once and then stays, as a heap does, does not count.
    """
    early, late = _early_and_late_seconds(batches)
    resident_bytes = batches[-1].resident_bytes
    grown_bytes = resident_bytes - _warm_half(batches)[0].resident_bytes
    if late < _MAYBE_SLOWER * early and grown_bytes < _MAYBE_LEAKED_BYTES:
        return None
    watched = []
    deadline = time.monotonic() + _WATCHING_SECONDS
    for batch in _full_batches(page, "run"):
        if batch.resident_bytes - resident_bytes > _LEAKED_BYTES:
            return Growth.MEMORY
        watched.append(batch)
        if len(watched) == _WATCHED_BATCHES or time.monotonic() > deadline:
            break
    _, latest = _early_and_late_seconds(watched)
    if latest > _SLOWER * early and latest > _STILL_SLOWING * late:
        return Growth.TIME
    return None
