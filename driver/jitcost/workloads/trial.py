"""Tries a user's function before a study: is there work in it, on which threads, and is it the same in every call?"""

import signal
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from jitcost.harness.page import Page
from specctl import procs

#: A batch has to be many times as long as a command, which takes a browser a millisecond, and as a scheduler's tick.
_BATCHES, _BATCH_SECONDS, _GROWTH = 16, 0.04, 8
#: A shared machine alone changes its speed by up to 1.7 times.
_AS_EMPTY, _SLOWER, _BEYOND_NOISE = 1.8, 2.5, 10
_PAIRS = 5
#: An empty call, even an awaited one, takes far less than this.
_SURELY_WORK_SECONDS = 2e-6
#: From the interpreter to optimised code is at most some hundred times, and a command itself takes under a millisecond.
_CACHED, _CACHED_SECONDS = 1000, 0.003
_IDLE_LOOKS, _IDLE_SECONDS, _IDLE_SHARE = 30, 0.1, 0.1
_LEAKED_BYTES = 150 << 20
#: Work after a call counts if it takes this long and this share of the call. A timer gets so many looks to go off.
_LEFT_SECONDS, _LEFT_SHARE, _TIMER_LOOKS = 0.004, 0.25, 10
#: A throttled call runs for this share of its usual time.
_SLICE_SHARE = 0.1
#: It is throttled until it has used this share of its usual CPU time, but for no longer than this or two stops.
_THROTTLED_SHARE, _THROTTLED_SECONDS = 0.5, 1.0
#: It then does less, or the same, with these shares of its usual CPU time. What lies between is tried again.
_LESS_SHARE, _SAME_SHARE, _THROTTLED_PAIRS = 0.55, 0.85, 8
_SHORTEST_STOP_SECONDS = 0.004
_SHORTEST_ALONE_SECONDS = 2e-4


class Batch(NamedTuple):
    """In seconds for one call, but for the resident bytes after it."""

    thread: float
    process: float
    wall: float
    resident: int


def _batch(page: Page, op: str, iterations: int, wait: Callable[[Page], object] = Page.receive) -> Batch:
    def clocks() -> list[float]:
        return [procs.thread_cpu_ns(page.pid, page.pid) / 1e9, procs.process_cpu_ns(page.pid) / 1e9, time.monotonic()]

    before = clocks()
    page.send(op, part=0, iterations=iterations)
    wait(page)
    thread, process, wall = ((now - then) / iterations for now, then in zip(clocks(), before, strict=True))
    with open(f"/proc/{page.pid}/statm") as sizes:
        return Batch(thread, process, wall, int(sizes.read().split()[1]) << 12)


def first_call(page: Page) -> Batch:
    return _batch(page, "run", 1)


def _full_batches(page: Page, op: str) -> Iterator[Batch]:
    """Without those that it takes to find the length."""
    iterations = 1
    while True:
        batch = _batch(page, op, iterations)
        fitting = min(max(round(_BATCH_SECONDS / max(batch.process, batch.wall / 4, 1e-10)), 1), 1 << 30)
        if fitting <= 2 * iterations:
            yield batch
        iterations = min(fitting, _GROWTH * iterations)


def batches(page: Page) -> list[Batch]:
    found, more, deadline = list[Batch](), _full_batches(page, "run"), time.monotonic() + 100 * _BATCH_SECONDS
    while len(found) < _BATCHES and (len(found) < 2 or time.monotonic() < deadline):
        found.append(next(more))
    return found


def _ends(found: list[Batch]) -> tuple[float, float]:
    """The least time in the first quarter and in the last: noise only ever adds."""
    size = max(len(found) // 4, 1)
    return min(batch.thread for batch in found[:size]), min(batch.thread for batch in found[-size:])


def is_empty(page: Page, found: list[Batch], *, threaded: bool, costly: bool) -> bool:
    """`costly` says that even the empty twin takes time, as parsing a file does.

    The two take turns, since a machine's speed can change by more than the margin from one second to the next.
    """
    late, own, twin = _ends(found)[1], _full_batches(page, "run"), _full_batches(page, "empty")
    if late >= (_BEYOND_NOISE * next(twin).thread if costly else _SURELY_WORK_SECONDS):
        return False
    pairs = [(next(own), next(twin)) for _ in range(_PAIRS)]
    return statistics.median((a.process if threaded else a.thread) / b.thread for a, b in pairs) < _AS_EMPTY


def stays_busy(page: Page) -> bool:
    """Whether its process goes on working between commands, for longer than a compiler's thread would."""
    for _ in range(_IDLE_LOOKS):
        before = procs.process_cpu_ns(page.pid)
        time.sleep(_IDLE_SECONDS)
        worked = procs.process_cpu_ns(page.pid) - before >= _IDLE_SHARE * _IDLE_SECONDS * 1e9
        if not worked and not any(map(procs.running, procs.threads(page.pid))):  # One may be waiting for a CPU.
            return False
    return True


def _work_while_idle(page: Page, seconds: float) -> float:
    """Returns the CPU time that a page's thread uses while it is left alone for so long."""
    before = procs.thread_cpu_ns(page.pid, page.pid)
    time.sleep(seconds)
    return (procs.thread_cpu_ns(page.pid, page.pid) - before) / 1e9


def leaves_work(page: Page, first: Batch) -> bool:
    """Tells whether callbacks that a call has asked for go on working after it. The page has loaded timers.js."""
    for iterations in (1, 8, 64):
        if iterations > 1 and iterations * first.wall > 10 * _BATCH_SECONDS:
            break
        # A callback can begin before the answer has arrived, so the page's own clock bounds the call too.
        until_answer = iterations * _batch(page, "watched", iterations).thread
        call = min(until_answer, page.result / 1000)
        after = until_answer - call
        for look in range(_TIMER_LOOKS):
            after += _work_while_idle(page, _IDLE_SECONDS if look else _BATCH_SECONDS)
            left = page.call("leftovers")
            if left["late"] and after > max(_LEFT_SECONDS, _LEFT_SHARE * call):
                return True
            if not left["waiting"]:
                break
        if left["waiting"] and not left["timersRun"]:
            return True
    return False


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
        throttle = partial(_throttle, stop_seconds=stop_seconds, cpu_seconds=_THROTTLED_SHARE * full * iterations)
        shares.append(_batch(page, "run", iterations, throttle).process / max(full, free[-1].process))
        # The machine's own speed can change as much once, but hardly three times.
        less, same = sum(share < _LESS_SHARE for share in shares), sum(share > _SAME_SHARE for share in shares)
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


def warnings(found: list[Batch], first: Batch | None = None) -> list[str]:
    """Returns sentences that each follow the name of the function."""
    (early, late), half = _ends(found), found[len(found) // 2 :]
    process, wall = min(batch.process for batch in half), min(batch.wall for batch in half)
    cold = first.thread if first else 0
    leaked = half[-1].resident - half[0].resident
    checks = {
        f"took {late / max(early, 1e-12):.0f} times as long after many calls as at first. Its work has to be the same "
        "in every call: reset what it grows.": late > _SLOWER * early,
        f"took {cold / max(late, 1e-12):,.0f} times as long in its first call as later. If it caches its result, "
        "only the lookup is measured. If that call sets things up, move that into setup().": cold
        > max(_CACHED * late, _CACHED_SECONDS),
        f"kept {leaked >> 20} MiB more in a third of a second. If it leaks, the collector's work grows with every "
        "call.": leaked > _LEAKED_BYTES,
        f"mostly waits: it is on a CPU for {process / wall:.0%} of its time, and only that is measured.": process
        < wall / 8,
    }
    return [words for words, found in checks.items() if found]
