"""Tells whether a user's function works for a fixed time, so that a slower engine does less."""

import signal
import statistics
import time
from functools import partial

from jitcost.harness.page import Page
from jitcost.workloads.trial import BATCH_SECONDS, TINY_SECONDS, Batch, run_batch
from specctl import procs

#: With the clocks this many times as fast, work for a fixed time reads them under this share as
#: often.
_HURRY = 8
_HURRIED_SHARE = 1 / 3
_FEWEST_READINGS = 12
_READING_TRIES = 3

#: Shorter calls are not throttled. Their batches are mostly noise on a busy machine, and a loop
#: that waits for Date takes half a millisecond even for one tick.
_SHORTEST_CALL_SECONDS = 0.0002
_SHORTEST_STOP_SECONDS = 0.004
#: Between two stops, a throttled call runs for this share of its usual time.
_SLICE_SHARE = 0.1
#: It is throttled until it has used this share of its usual CPU time, but for no longer than this
#: time or two stops.
_THROTTLED_SHARE = 0.5
_THROTTLED_SECONDS = 1.0
#: It then does less, or the same, with these shares of its usual CPU time. What lies between is
#: tried again, up to so many times.
_LESS_SHARE = 0.55
_SAME_SHARE = 0.85
_THROTTLED_PAIRS = 8
#: The machine's own speed can change as much once, but hardly this many times.
_TIMES_LESS = 3


def _clock_readings(page: Page, added_milliseconds: float) -> int:
    """Makes one call in which each reading puts the clock forward, and counts the readings."""
    return int(page.call("readings", part=0, milliseconds=added_milliseconds))


def ends_by_the_clock(page: Page, usual: Batch) -> bool:
    """Tells whether a call ends sooner when each reading puts the clock forward.

    This counts and does not time, so it holds on a busy machine. It sees only Date.now() and
    performance.now(). The page has to have loaded driver/page/clocks.js.
    """
    first_count = _clock_readings(page, 0)
    if not first_count:
        return False
    other_counts = [_clock_readings(page, 0) for _ in range(_READING_TRIES - 1)]
    usual_count = statistics.median([first_count, *other_counts])
    if usual_count < _FEWEST_READINGS:
        return False
    added_milliseconds = 1000 * _HURRY * usual.wall / usual_count
    return all(
        _clock_readings(page, added_milliseconds) < _HURRIED_SHARE * usual_count
        for _ in range(_READING_TRIES)
    )


def _throttle(page: Page, stop_seconds: float, cpu_seconds: float) -> None:
    """Waits for a page's answer, and keeps stopping the page until it has used that much CPU time.

    It goes by CPU time because on a busy machine a page can wait through many stops before its
    call has begun.
    """
    enough_ns = procs.process_cpu_ns(page.pid) + cpu_seconds * 1e9
    deadline = time.monotonic() + max(_THROTTLED_SECONDS, 2 * stop_seconds)
    while procs.process_cpu_ns(page.pid) < enough_ns and time.monotonic() < deadline:
        if page.poll(_SLICE_SHARE * stop_seconds):
            return
        procs.send([page.pid], signal.SIGSTOP)
        try:
            time.sleep(stop_seconds)
        finally:
            procs.send([page.pid], signal.SIGCONT)
    page.receive()


def _full_call_seconds(usual: Batch, free_batches: list[Batch]) -> float:
    """Estimates the CPU time of a call that nothing holds up.

    Work that follows the clock also does less when others take its CPU, so one small batch says
    little. But it never ends early, as work does that the compiler has just made faster.
    """
    typical = statistics.median_high(batch.process for batch in (usual, *free_batches))
    shortest_wall = min(batch.wall for batch in free_batches)
    return min(typical, shortest_wall)


def follows_the_clock(page: Page, usual: Batch) -> bool:
    """Tells whether a call does less when it is stopped for as long as it usually takes."""
    if usual.wall < _SHORTEST_CALL_SECONDS:
        return False
    stop_seconds = max(usual.wall, _SHORTEST_STOP_SECONDS)
    iterations = max(round(BATCH_SECONDS / max(usual.wall, TINY_SECONDS)), 1)
    free_batches = []
    times_less = 0
    times_same = 0
    for _ in range(_THROTTLED_PAIRS):
        free = run_batch(page, "run", iterations)
        free_batches.append(free)
        full_seconds = _full_call_seconds(usual, free_batches)
        cpu_seconds = _THROTTLED_SHARE * full_seconds * iterations
        throttle = partial(_throttle, stop_seconds=stop_seconds, cpu_seconds=cpu_seconds)
        throttled = run_batch(page, "run", iterations, throttle)
        share = throttled.process / max(full_seconds, free.process)
        if share < _LESS_SHARE:
            times_less += 1
        elif share > _SAME_SHARE:
            times_same += 1
        if times_less == _TIMES_LESS:
            return True
        # It takes two tries that did the same, and two more for each that did less.
        if times_same >= 2 + 2 * times_less:
            break
    return False
