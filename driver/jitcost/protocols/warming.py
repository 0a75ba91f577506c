"""Warms all arms up by the same iterations, until they stop getting faster."""

from collections.abc import Callable, Sequence

from jitcost.arms.session import Session
from jitcost.core import defaults
from jitcost.core.interrupts import clock

#: Early iterations say little about later ones, so a step has at most this many times those of the last.
_GROWTH = 8
#: A step that is not this much faster than the one before it is warm.
_STILL_WARMING = 0.9
#: Arms on one core stretch wall time by their number. This much more is waiting.
_WAITING = 4
_MAX_ITERATIONS = 1 << 30


def iterations_in(seconds: float, each: float) -> int:
    return min(max(1, round(seconds / each)), _MAX_ITERATIONS)


def _cpu_seconds(sessions: Sequence[Session]) -> float:
    """The mean over arms, so that no arm has a say of its own in how much work is done."""
    total = 0
    for session in sessions:
        with session.naming_failures():
            total += session.page.cpu_ns()
    return total / len(sessions) / 1e9


def spent(cpu_seconds: float, wall_seconds: float, sessions: Sequence[Session]) -> float:
    """CPU time, unless the work mostly waits. Then wall time has to bound it, or it would hardly ever end."""
    return max(cpu_seconds, wall_seconds / (len(sessions) + _WAITING))


def warm_up(
    sessions: Sequence[Session], share: float, run: Callable[[int], None], held: Callable[[], float] = float
) -> tuple[float, int]:
    """Returns the CPU seconds of one warm iteration, and the iterations that were run.

    `share` is this part's share of the subtest's time. `run` has every arm do that many iterations.
    `held` gives the seconds so far for which jitcost kept the pages stopped, which is not their time.
    """
    least, most = (seconds * share for seconds in defaults.WARM_UP_SECONDS)
    iterations, done, earlier = 1, 0, float("inf")
    total, before = 0.0, _cpu_seconds(sessions)
    while True:
        began = clock() - held()
        run(iterations)
        now, done = _cpu_seconds(sessions), done + iterations
        step = spent(max(now - before, 1e-6), clock() - held() - began, sessions)
        each, total = step / iterations, total + step
        if total >= (least if each > earlier * _STILL_WARMING else most):
            return each, done
        iterations, earlier, before = min(iterations_in(least / 3, each), iterations * _GROWTH), each, now
