"""The gauge's reading on a free core: the highest sharp peak that this machine has shown.

A steady neighbour gives a sharp peak too, only a lower one. So the level is provisional until it
has been watched for longer than neighbours stay, it is remembered between studies, and it rises
whenever a higher peak appears.
"""

import bisect
import statistics
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from jitstats.store import files
from jitstats.store.core import FREE_SHARE_OF_LEVEL

#: A peak is this many readings of one batch, all within this factor of each other.
_BATCH = 64
_IN_A_PEAK = 12
_PEAK_WIDTH = 1.025
#: Neighbours have been seen to stay for ten seconds without a break.
SETTLING_SECONDS = 30.0
#: A longer gap between two batches was not watched.
_LONGEST_BATCH_SECONDS = 2.0
#: A level that no study has observed for this long may be another host's, and is forgotten.
_REMEMBERED_SECONDS = 30 * 24 * 3600


def highest_peak(rates: Sequence[float]) -> float | None:
    """Returns the middle of the highest cluster among those readings, if there is one."""
    ordered = sorted(rates)
    for end in range(len(ordered), _IN_A_PEAK - 1, -1):
        start = bisect.bisect_left(ordered, ordered[end - 1] / _PEAK_WIDTH)
        if end - start >= _IN_A_PEAK:
            return statistics.median(ordered[start:end])
    return None


class _Remembered(BaseModel):
    rate: float = 0
    #: How long studies have watched since the machine first showed that rate.
    watched_seconds: float = 0
    #: When the machine last showed it, in seconds since 1970.
    seen: float = 0


def _recall(file: Path) -> _Remembered:
    try:
        remembered = _Remembered.model_validate_json(file.read_bytes())
    except (OSError, ValidationError):
        return _Remembered()
    if time.time() - remembered.seen > _REMEMBERED_SECONDS:
        return _Remembered()
    return remembered


class Level:
    """Learns from the gauge's readings what a free core reads."""

    def __init__(self, file: Path, clock: Callable[[], float]) -> None:
        """Starts from what `file` remembers of earlier studies."""
        self.file = file
        self._clock = clock
        self._known = _recall(file)
        self._counted_until = clock()
        self._batch: list[float] = []
        self._unconfirmed = 0.0

    @property
    def rate(self) -> float:
        """Returns the level, which is 0 until the readings have shown a peak."""
        return self._known.rate

    @property
    def is_settled(self) -> bool:
        return self._known.watched_seconds >= SETTLING_SECONDS

    def is_free(self, rate: float) -> bool:
        return rate >= FREE_SHARE_OF_LEVEL * self.rate

    def raise_to(self, rate: float) -> None:
        """Takes a peak that this machine has shown."""
        if self.rate < FREE_SHARE_OF_LEVEL * rate:  # The earlier level was a neighbour's.
            self._known.watched_seconds = 0
        self._known.rate = max(self.rate, rate)
        if self.is_free(rate):
            self._known.seen = time.time()

    def learn(self, rate: float) -> None:
        """Takes one reading."""
        self._batch.append(rate)
        if len(self._batch) < _BATCH:
            return
        peak = highest_peak(self._batch)
        self._batch = []
        now = self._clock()
        self._known.watched_seconds += min(now - self._counted_until, _LONGEST_BATCH_SECONDS)
        self._counted_until = now
        if peak and self._is_believable(peak):
            self.raise_to(peak)

    def _is_believable(self, peak: float) -> bool:
        """Tells whether to take a peak. One that makes the level a neighbour's must show twice."""
        if not self.rate or self.rate >= FREE_SHARE_OF_LEVEL * peak:
            return True
        earlier = self._unconfirmed
        self._unconfirmed = peak
        return max(earlier, peak) <= _PEAK_WIDTH * min(earlier, peak)

    def remember(self) -> None:
        """Keeps the level for later studies. With a read-only cache, each finds its own."""
        if _recall(self.file).rate * FREE_SHARE_OF_LEVEL > self.rate:
            return
        with suppress(OSError):
            self.file.parent.mkdir(parents=True, exist_ok=True)
            files.write_whole(self.file, self._known.model_dump_json().encode())
