"""Decides from the gauge's readings when measured work may run, and tallies the state it ran in.

It reads no clock and no gauge itself, so recorded readings can be replayed through it. The work's
own time has no say in any decision.
"""

import math
from dataclasses import dataclass, replace

from jitstats.store.format import CoreState

#: After a reading in the wrong state, the work waits for this many in a row in the right one.
_READINGS_TO_RESUME = 3
#: Work counts if at least this share of it ran in the wanted state.
LEAST_SHARE = 0.95


@dataclass
class Tally:
    """Counts seconds by the state of the core."""

    own: float = 0
    shared: float = 0

    @property
    def seconds(self) -> float:
        return self.own + self.shared

    def add(self, is_own: bool, seconds: float) -> None:
        if is_own:
            self.own += seconds
        else:
            self.shared += seconds

    def include(self, other: "Tally") -> None:
        self.own += other.own
        self.shared += other.shared

    def share(self, state: CoreState) -> float | None:
        if not self.seconds:
            return None
        return self.seconds_in(state) / self.seconds

    def seconds_in(self, state: CoreState) -> float:
        return self.own if state == "own" else self.shared


class Stretch:
    """Follows one span of measured work. If the `wanted` state is "unknown", any state will do."""

    def __init__(self, wanted: CoreState, now: float) -> None:
        self.wanted = wanted
        #: The times in which the work ran, and in which it was kept waiting.
        self.ran = Tally()
        self.waited = Tally()
        #: What `ran` held when `keep_or_discard` last kept it.
        self._kept = Tally()
        self._unread_seconds = 0.0
        #: The time of the last reading in the wrong state.
        self.last_wrong = -math.inf
        #: Time is added to this, which is one of those two or None between commands.
        self._counting: Tally | None = None
        self._counted_until = now
        self._was_own: bool | None = None
        self._right_in_a_row = _READINGS_TO_RESUME - 1

    @property
    def may_run(self) -> bool:
        return self.wanted == "unknown" or self._right_in_a_row >= _READINGS_TO_RESUME

    @property
    def is_improving(self) -> bool:
        """Tells whether the last reading was in the wanted state."""
        return self._right_in_a_row > 0

    @property
    def is_pure(self) -> bool:
        """Tells whether the work counts. A program that only slept has met no state at all."""
        if self.wanted == "unknown":
            return True
        return self.ran.seconds_in(self.wanted) >= LEAST_SHARE * self.seconds_run

    @property
    def seconds_run(self) -> float:
        return self.ran.seconds + self._unread_seconds

    def keep_or_discard(self) -> bool:
        """Keeps the work since the last call, and returns True, unless it would spoil the whole.

        Work that is discarded counts as waiting. It is called between commands.
        """
        share = self.ran.share(self.wanted)
        if self.wanted == "unknown" or share is None or share >= LEAST_SHARE:
            self._kept = replace(self.ran)
            return True
        self.waited.own += self.ran.own - self._kept.own
        self.waited.shared += self.ran.shared - self._kept.shared
        self.ran = replace(self._kept)
        return False

    def _count(self, now: float, is_own: bool | None) -> None:
        """Counts the time since the last reading, half for the state at each of its ends.

        The state may have changed at any moment between them.
        """
        if self._counting is not None:
            ends = [state for state in (self._was_own, is_own) if state is not None]
            for state in ends:
                self._counting.add(state, (now - self._counted_until) / len(ends))
        self._counted_until = now
        self._was_own = is_own

    def count_as(self, tally: Tally | None, now: float) -> None:
        """Adds the time from now on to that tally, or to none while the work rests."""
        self._count(now, self._was_own)
        self._counting = tally

    def observe_unreadable(self, now: float) -> None:
        """Notes that the work is running on a CPU whose state cannot be read."""
        self._unread_seconds += now - self._counted_until
        self._counted_until = now
        self._was_own = None

    def observe(self, now: float, is_own: bool | None) -> None:
        """Takes a reading, which is None while the work sleeps."""
        self._count(now, is_own)
        if is_own is None:
            return
        state = "own" if is_own else "shared"
        if self.wanted in ("unknown", state):
            self._right_in_a_row += 1
        else:
            self._right_in_a_row = 0
            self.last_wrong = now
