"""Tries a user's function before a study: is there work in it, on which threads, and is it the same in every call?"""

import math
import mmap
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple

from jitcost.harness.page import Page
from specctl import procs

#: A batch has to be many times as long as a command, which takes a browser a millisecond, and as a scheduler's tick.
_BATCHES, _BATCH_SECONDS, _GROWTH = 16, 0.04, 8
#: A shared machine alone changes its speed by up to 1.7 times.
_AS_EMPTY, _BEYOND_NOISE = 1.8, 10
#: Calls that have slowed by the first factor are watched for longer. Their work grows if by then they have
#: slowed by the second factor in all, and by the third while they were watched.
_MAYBE_SLOWER, _SLOWER, _STILL_SLOWING = 1.5, 2.5, 1.2
#: A heap also grows by the first amount until its first major collection, but not by the second after that.
_MAYBE_LEAKED_BYTES, _LEAKED_BYTES = 150 << 20, 600 << 20
_WATCHED_BATCHES = 64
#: A call mostly waits if it is on a CPU for less than this share of its time.
_WAITING_SHARE = 1 / 8
_PAIRS = 5
#: An empty call, even an awaited one, takes far less than this.
_SURELY_WORK_SECONDS = 2e-6
_IDLE_LOOKS, _IDLE_SECONDS, _IDLE_SHARE = 30, 0.1, 0.1
#: Work after a call counts if it takes this long and this share of the call. A timer gets so many looks to go off.
_LEFT_SECONDS, _LEFT_SHARE, _TIMER_LOOKS = 0.004, 0.25, 10
#: Callbacks are also timed one by one, in so many tries. An empty one takes well under this time.
_CALLBACK_TRIES, _CALLBACK_SECONDS = 5, 5e-5
#: A throttled call runs for this share of its usual time.
_SLICE_SHARE = 0.1
#: It is throttled until it has used this share of its usual CPU time, but for no longer than this or two stops.
_THROTTLED_SHARE, _THROTTLED_SECONDS = 0.5, 1.0
#: It then does less, or the same, with these shares of its usual CPU time. What lies between is tried again.
_LESS_SHARE, _SAME_SHARE, _THROTTLED_PAIRS = 0.55, 0.85, 8
#: With the clocks this many times as fast, work for a fixed time reads them under this share as often.
_HURRY, _HURRIED_SHARE = 8, 1 / 3
_FEWEST_READINGS, _READING_TRIES = 12, 3
_SHORTEST_STOP_SECONDS = 0.004
_SHORTEST_ALONE_SECONDS = 2e-4


class Batch(NamedTuple):
    """In seconds for one call, but for the resident bytes after it."""

    thread: float
    process: float
    wall: float
    resident: int
    #: The part of the wall time in which the page's thread was ready to run, and others had the CPU.
    queued: float = 0


def _clocks(pid: int) -> tuple[float, float, float, float]:
    """Returns the seconds of a page's thread, of its process, of the wall, and of its wait for a CPU."""
    queued_ns = int(Path(f"/proc/{pid}/schedstat").read_text().split()[1])
    return (
        procs.thread_cpu_ns(pid, pid) / 1e9,
        procs.process_cpu_ns(pid) / 1e9,
        time.monotonic(),
        queued_ns / 1e9,
    )


def _batch(
    page: Page, op: str, iterations: int, wait: Callable[[Page], object] = Page.receive
) -> Batch:
    before = _clocks(page.pid)
    page.send(op, part=0, iterations=iterations)
    wait(page)
    after = _clocks(page.pid)
    thread, process, wall, queued = (
        (now - then) / iterations for now, then in zip(after, before, strict=True)
    )
    resident_pages = int(Path(f"/proc/{page.pid}/statm").read_text().split()[1])
    return Batch(thread, process, wall, resident_pages * mmap.PAGESIZE, queued)


def first_call(page: Page) -> Batch:
    """The page has loaded timers.js."""
    return _batch(page, "watched", 1)


def _full_batches(page: Page, op: str) -> Iterator[Batch]:
    """Without those that it takes to find the length."""
    iterations = 1
    while True:
        batch = _batch(page, op, iterations)
        fitting = min(
            max(round(_BATCH_SECONDS / max(batch.process, batch.wall / 4, 1e-10)), 1), 1 << 30
        )
        if fitting <= 2 * iterations:
            yield batch
        iterations = min(fitting, _GROWTH * iterations)


def batches(page: Page) -> list[Batch]:
    found, more, deadline = (
        list[Batch](),
        _full_batches(page, "run"),
        time.monotonic() + 100 * _BATCH_SECONDS,
    )
    while len(found) < _BATCHES and (len(found) < 2 or time.monotonic() < deadline):
        found.append(next(more))
    return found


def _ends(found: list[Batch]) -> tuple[float, float]:
    """The least time in the first quarter and in the last: noise only ever adds."""
    size = max(len(found) // 4, 1)
    return min(batch.thread for batch in found[:size]), min(batch.thread for batch in found[-size:])


def later_seconds(found: list[Batch]) -> float:
    """Returns the time of a call once it is warm."""
    return max(_ends(found)[1], 1e-10)


def is_empty(page: Page, found: list[Batch], *, threaded: bool, costly: bool) -> bool:
    """`costly` says that even the empty twin takes time, as parsing a file does.

    The two take turns, since a machine's speed can change by more than the margin from one second to the next.
    """
    late, own, twin = later_seconds(found), _full_batches(page, "run"), _full_batches(page, "empty")
    if late >= (_BEYOND_NOISE * next(twin).thread if costly else _SURELY_WORK_SECONDS):
        return False
    pairs = [(next(own), next(twin)) for _ in range(_PAIRS)]
    return (
        statistics.median((a.process if threaded else a.thread) / b.thread for a, b in pairs)
        < _AS_EMPTY
    )


def stays_busy(page: Page) -> bool:
    """Whether its process goes on working between commands, for longer than a compiler's thread would."""
    for _ in range(_IDLE_LOOKS):
        before = procs.process_cpu_ns(page.pid)
        time.sleep(_IDLE_SECONDS)
        worked = procs.process_cpu_ns(page.pid) - before >= _IDLE_SHARE * _IDLE_SECONDS * 1e9
        if not worked and not any(
            map(procs.running, procs.threads(page.pid))
        ):  # One may be waiting for a CPU.
            return False
    return True


def _work_while_idle(page: Page, seconds: float) -> float:
    """Returns the CPU time that a page's thread uses while it is left alone for so long."""
    before = procs.thread_cpu_ns(page.pid, page.pid)
    time.sleep(seconds)
    return (procs.thread_cpu_ns(page.pid, page.pid) - before) / 1e9


class Aftermath(NamedTuple):
    """What followed some calls, with times in seconds."""

    calls: float
    #: The CPU time of the page's thread after they had returned. It includes painting and garbage collection.
    after: float
    #: How many callbacks of theirs ran after they had returned, and the time in those by the page's own clock.
    callbacks: int
    in_callbacks: float
    #: Whether a callback is waiting in a shell that runs no timers.
    is_stuck: bool


def _aftermath(page: Page, iterations: int) -> Aftermath:
    """Makes that many calls, and waits for the callbacks that they ask for."""
    # A callback can begin before the answer has arrived, so the page's own clock bounds the calls too.
    until_answer = iterations * _batch(page, "watched", iterations).thread
    calls = min(until_answer, page.result / 1000)
    after = until_answer - calls
    for look in range(_TIMER_LOOKS):
        after += _work_while_idle(page, _IDLE_SECONDS if look else _BATCH_SECONDS)
        left = page.call("leftovers")
        if not left["waiting"]:
            break
    is_stuck = bool(left["waiting"]) and not left["timersRun"]
    return Aftermath(calls, after, left["late"], left["milliseconds"] / 1000, is_stuck)


def seconds_left_to_callbacks(page: Page, first: Batch) -> float:
    """Returns the time of the work that one call leaves to callbacks. The page has loaded timers.js.

    It is infinite where that work plainly outweighs the calls, or never gets done.
    """
    has_callbacks = page.call("leftovers")["late"] > 0  # The first call may have had one already.
    for iterations in (1, 8, 64):
        if iterations > 1 and iterations * first.wall > 10 * _BATCH_SECONDS:
            break
        found = _aftermath(page, iterations)
        if found.is_stuck or (
            found.callbacks and found.after > max(_LEFT_SECONDS, _LEFT_SHARE * found.calls)
        ):
            return math.inf
        has_callbacks |= found.callbacks > 0
    # Work behind a "pending" flag is done once for any number of calls, so only single calls show its share.
    tries: list[float] = []
    while has_callbacks and len(tries) < _CALLBACK_TRIES:
        tries.append(_aftermath(page, 1).in_callbacks)
        if sum(seconds < _CALLBACK_SECONDS for seconds in tries) > _CALLBACK_TRIES // 2:
            break
    return statistics.median_low(tries or [0])  # No one interruption decides.


def is_much_left(left_seconds: float, call_seconds: float) -> bool:
    """Tells whether work that is left to callbacks counts beside a warm call."""
    return left_seconds > max(_CALLBACK_SECONDS, _LEFT_SHARE * call_seconds)


def _throttle(page: Page, stop_seconds: float, cpu_seconds: float) -> None:
    """Waits for a page's answer, and meanwhile keeps stopping it until it has used that much CPU time.

    It goes by CPU time because on a busy machine a page can wait through many stops before its call has begun.
    """
    enough = procs.process_cpu_ns(page.pid) + cpu_seconds * 1e9
    deadline = time.monotonic() + max(_THROTTLED_SECONDS, 2 * stop_seconds)
    while procs.process_cpu_ns(page.pid) < enough and time.monotonic() < deadline:
        if page.poll(_SLICE_SHARE * stop_seconds):
            return
        procs.send([page.pid], signal.SIGSTOP)
        try:
            time.sleep(stop_seconds)
        finally:
            procs.send([page.pid], signal.SIGCONT)
    page.receive()


def ends_by_the_clock(page: Page, usual: Batch) -> bool:
    """Tells whether a call ends sooner when each reading puts the clock forward. The page has loaded clocks.js.

    This counts and does not time, so it holds on a busy machine. It sees only Date.now() and performance.now().
    """
    counts = [page.call("readings", part=0, milliseconds=0)]
    if not counts[0]:
        return False
    counts += [page.call("readings", part=0, milliseconds=0) for _ in range(_READING_TRIES - 1)]
    readings = statistics.median(counts)
    if readings < _FEWEST_READINGS:
        return False
    milliseconds = 1000 * _HURRY * usual.wall / readings
    hurried = (
        page.call("readings", part=0, milliseconds=milliseconds) for _ in range(_READING_TRIES)
    )
    return all(count < _HURRIED_SHARE * readings for count in hurried)


def follows_the_clock(page: Page, usual: Batch) -> bool:
    """Tells whether a call does less when it is stopped for as long as it usually takes."""
    stop_seconds = max(usual.wall, _SHORTEST_STOP_SECONDS)
    iterations = max(round(_BATCH_SECONDS / max(usual.wall, 1e-10)), 1)
    free: list[Batch] = []
    shares: list[float] = []
    for _ in range(_THROTTLED_PAIRS):
        free.append(_batch(page, "run", iterations))
        # Work that follows the clock also does less when others take its CPU, so a small free batch says little.
        # But it never ends early, as work does that the compiler has just made faster.
        full = statistics.median_high(batch.process for batch in (usual, *free))
        full = min(full, *(batch.wall for batch in free))
        throttle = partial(
            _throttle, stop_seconds=stop_seconds, cpu_seconds=_THROTTLED_SHARE * full * iterations
        )
        shares.append(
            _batch(page, "run", iterations, throttle).process / max(full, free[-1].process)
        )
        # The machine's own speed can change as much once, but hardly three times.
        less, same = (
            sum(share < _LESS_SHARE for share in shares),
            sum(share > _SAME_SHARE for share in shares),
        )
        if less == 3:
            return True
        if same >= 2 + 2 * less:
            break
    return False


def is_too_short_alone(page: Page) -> bool:
    """Tells whether a prepared iteration would be lost in the noise of the command that starts it."""
    runs, commands = [], []
    for _ in range(2 * _PAIRS):
        page.call("prepare", part=0)
        runs.append(_batch(page, "run", 1).process)
        commands.append(_batch(page, "ping", 1).process)
    return min(runs) - min(commands) < _SHORTEST_ALONE_SECONDS  # Noise only ever adds.


def is_mostly_elsewhere(found: list[Batch]) -> bool:
    """Whether other threads do most of the work, and go on doing so once it is warm."""
    return all(batch.process > 2 * batch.thread for batch in found[len(found) // 2 :])


def share_on_cpu_if_waiting(found: list[Batch]) -> float | None:
    """Returns the share of its time for which a call is on a CPU, if it mostly waits of its own accord."""
    warm = found[len(found) // 2 :]
    share = max(
        batch.process / max(batch.wall - batch.queued, batch.process, 1e-10) for batch in warm
    )
    return share if share < _WAITING_SHARE else None


class Growth(Enum):
    TIME = auto()
    MEMORY = auto()


def growth(page: Page, found: list[Batch]) -> Growth | None:
    """Returns what keeps growing from call to call. What grows once and then stays, as a heap does, is none."""
    early, late = _ends(found)
    grown_bytes = found[-1].resident - found[len(found) // 2].resident
    if late < _MAYBE_SLOWER * early and grown_bytes < _MAYBE_LEAKED_BYTES:
        return None
    watched: list[Batch] = []
    deadline = time.monotonic() + 4 * _WATCHED_BATCHES * _BATCH_SECONDS
    for batch in _full_batches(page, "run"):
        if batch.resident - found[-1].resident > _LEAKED_BYTES:
            return Growth.MEMORY
        watched.append(batch)
        if len(watched) == _WATCHED_BATCHES or time.monotonic() > deadline:
            break
    latest = _ends(watched)[1]
    if latest > _SLOWER * early and latest > _STILL_SLOWING * late:
        return Growth.TIME
    return None
