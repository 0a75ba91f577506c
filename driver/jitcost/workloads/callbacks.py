"""Tells whether a user's function leaves work to callbacks that run after it has returned.

The page has to have loaded driver/page/timers.js.
"""

import math
import statistics
import time
from typing import NamedTuple

from jitcost.harness.page import Page
from jitcost.workloads.trial import BATCH_SECONDS, Batch, run_batch
from specctl import procs

#: Work after a call counts if it takes this long, and this share of the call.
_LEFT_SECONDS = 0.004
_LEFT_SHARE = 0.25
#: It has to do so in this many further tries.
_CONFIRMING_TRIES = 2
#: A timer gets so many looks to go off, and all but the first last this long.
_TIMER_LOOKS = 10
_LOOK_SECONDS = 0.1
#: The function is called this many times in a row, as far as that fits into this time.
_CALL_COUNTS = (1, 8, 64)
_LONGEST_CALLS_SECONDS = 10 * BATCH_SECONDS
#: Callbacks are also timed one by one, in so many tries. An empty one takes well under this time.
_CALLBACK_TRIES = 5
_CALLBACK_SECONDS = 5e-5


class Aftermath(NamedTuple):
    """What followed some calls."""

    call_seconds: float
    #: The CPU time of the page's thread after the calls had returned. It includes painting and
    #: garbage collection.
    seconds_after: float
    #: How many of their callbacks ran after the calls had returned.
    callbacks: int
    #: The time in those callbacks, by the page's own clock.
    callback_seconds: float
    #: Whether a callback is waiting in a shell that runs no timers.
    is_stuck: bool

    @property
    def outweighs_calls(self) -> bool:
        limit = max(_LEFT_SECONDS, _LEFT_SHARE * self.call_seconds)
        return self.callbacks > 0 and self.seconds_after > limit


def watched_calls(page: Page, iterations: int) -> Batch:
    """Makes that many calls, while the page notes the callbacks that they ask for."""
    return run_batch(page, "watched", iterations)


def _work_while_idle(page: Page, seconds: float) -> float:
    """Returns the CPU time that a page's thread uses while it is left idle for that time."""
    before_ns = procs.thread_cpu_ns(page.pid, page.pid)
    time.sleep(seconds)
    return (procs.thread_cpu_ns(page.pid, page.pid) - before_ns) / 1e9


def _aftermath(page: Page, iterations: int) -> Aftermath:
    """Makes that many calls, and waits for the callbacks that they ask for."""
    seconds_until_answer = iterations * watched_calls(page, iterations).thread
    # A callback can begin before the answer has arrived, so the page's clock bounds the calls too.
    call_seconds = min(seconds_until_answer, page.result / 1000)
    seconds_after = seconds_until_answer - call_seconds
    for look in range(_TIMER_LOOKS):
        seconds_after += _work_while_idle(page, BATCH_SECONDS if look == 0 else _LOOK_SECONDS)
        leftovers = page.call("leftovers")
        if not leftovers["waiting"]:
            break
    return Aftermath(
        call_seconds=call_seconds,
        seconds_after=seconds_after,
        callbacks=leftovers["late"],
        callback_seconds=leftovers["milliseconds"] / 1000,
        is_stuck=bool(leftovers["waiting"]) and not leftovers["timersRun"],
    )


def _callback_seconds_of_one_call(page: Page) -> float:
    """Returns the median of a few tries, so that no one interruption decides."""
    tries = []
    for _ in range(_CALLBACK_TRIES):
        tries.append(_aftermath(page, 1).callback_seconds)
        empty_tries = [seconds for seconds in tries if seconds < _CALLBACK_SECONDS]
        if len(empty_tries) > _CALLBACK_TRIES // 2:
            break
    return statistics.median_low(tries)


def _outweighs_again(page: Page, iterations: int) -> bool:
    """Tries again, because a page's first paint or a garbage collection can take as long once."""
    return all(_aftermath(page, iterations).outweighs_calls for _ in range(_CONFIRMING_TRIES))


def seconds_left(page: Page, first_call: Batch) -> float:
    """Returns the time of the work that one call leaves to callbacks.

    It is infinite where that work plainly outweighs the calls, or never gets done.
    """
    has_callbacks = page.call("leftovers")["late"] > 0  # The first call may have had one already.
    for iterations in _CALL_COUNTS:
        if iterations > 1 and iterations * first_call.wall > _LONGEST_CALLS_SECONDS:
            break
        aftermath = _aftermath(page, iterations)
        if aftermath.is_stuck:
            return math.inf
        if aftermath.outweighs_calls and _outweighs_again(page, iterations):
            return math.inf
        if aftermath.callbacks:
            has_callbacks = True
    if not has_callbacks:
        return 0
    # Work behind a "pending" flag is done once for any number of calls, so only single calls show
    # its share.
    return _callback_seconds_of_one_call(page)


def is_much_left(left_seconds: float, call_seconds: float) -> bool:
    """Tells whether work that is left to callbacks counts beside a warm call."""
    return left_seconds > max(_CALLBACK_SECONDS, _LEFT_SHARE * call_seconds)
