"""When a study ends: on the width of its intervals, and never on significance."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from jitstats.intervals import Interval

#: Where only whole rounds count, this many are needed. With fewer, stopping on width no longer covers 95%.
MIN_ROUNDS = 10


def least_rounds(attribution: bool) -> int:
    """In an attribution, two rounds make one unit."""
    return MIN_ROUNDS * (2 if attribution else 1)


def enough_rounds(least: int, *, differs_in_ssbd: bool) -> int:
    """Returns the rounds that it takes before an arm's interval is believed. With fewer, a result is rough.

    SSBD's cost moves with the host from launch to launch. So its error is mostly that of whole rounds, and it
    needs as many as a study of whole rounds does: fewer agree by chance too often.
    """
    return max(least, MIN_ROUNDS) if differs_in_ssbd else least


def _widest(losses: Sequence[Interval]) -> float:
    return max((loss.half_width for loss in losses), default=0.0)


@dataclass(frozen=True)
class StoppingRule:
    precision_pct: float
    budget_seconds: float | None = None
    #: Run exactly this many, whatever the precision.
    rounds: int | None = None
    least: int = MIN_ROUNDS

    def decide(self, rounds: int, seconds: float, losses: Sequence[Interval]) -> str | None:
        """Returns why to stop now, or None to go on."""
        if self.rounds is not None:
            if rounds >= self.rounds:
                return "rounds"
        elif rounds >= self.least and _widest(losses) <= self.precision_pct:
            return "precision"
        if rounds and self.budget_seconds is not None and seconds >= self.budget_seconds:
            return "budget"
        return None

    def seconds_left(self, rounds: int, seconds: float, losses: Sequence[Interval], per_round: float) -> float:
        """Forecasts the time, from intervals that narrow with the square root of the rounds."""
        needed = self.rounds or self.least
        if self.rounds is None and rounds >= min(self.least, 4) and math.isfinite(widest := _widest(losses)):
            needed = max(needed, math.ceil(rounds * (widest / self.precision_pct) ** 2))
        left = max(needed - rounds, 0)
        if self.budget_seconds is not None:
            left = min(left, math.ceil(max(self.budget_seconds - seconds, 0) / per_round))
        return left * per_round
