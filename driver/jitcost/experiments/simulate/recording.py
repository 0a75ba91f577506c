"""Keeps intervals of what pages execute: candidates for regions, and the same work in other arms.

Each page has a clock that ticks at events which all arms share, so that work can be found again.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jitasm.execution.mix import Values
from jitasm.execution.regions import Describer
from jitasm.execution.stream import Burst, mark
from jitcost.experiments.capture.instrumented import NO_LIMIT, InstrumentedPage, WarmUp
from jitcost.experiments.capture.spool import Spool

#: A region is warmed up by this many intervals of its own length.
WARM_UP_INTERVALS = 4
#: A stretch is run in steps of whole iterations, at whose beginnings all clocks are set alike.
_MOST_STEPS = 32
_LEAST_INTERVALS_IN_STEP = 50
#: About this many intervals become candidates, all with the same chance.
_CANDIDATES = 300
#: An interval with fewer ticks could not be found again.
_FEWEST_TICKS = 50
#: Another arm's region is looked for within a margin of intervals, which grows by a share of those
#: before it in its step.
_LEAST_MARGIN = 2
_MOST_MARGIN = 40
_DRIFT = 0.005
#: A region that a page's clock never reached is looked for in this many more of its last intervals.
_INTERVALS_AT_END = 3
_INTERVALS_COUNTED_AT_ONCE = 10


class RecordedInterval(NamedTuple):
    """About as many consecutive instructions as a region has."""

    step: int
    #: Its number in that step.
    number: int
    #: The clock at its beginning and its end.
    first_tick: int
    end_tick: int
    burst: Burst


@dataclass
class PageRecording:
    """Runs one part's stretch in one page, interval by interval, and counts all of it."""

    page: InstrumentedPage
    describer: Describer
    spool: Spool
    #: The length of an interval, in instructions.
    length: int
    #: The instructions of the stretch so far.
    instructions: int = 0

    def keep(self, interval: RecordedInterval) -> None:
        self.spool.keep(interval.step, interval.number, interval.burst)

    def begin_sampling(self, warm: WarmUp, share: float) -> None:
        """Prepares the gadget statistics of a part that has that share of its subtest."""
        if self.page.sampler:
            at_once = _INTERVALS_COUNTED_AT_ONCE * self.length
            self.page.sampler.begin_stretch(warm.instructions, at_once, share)

    def _steps(self, warm: WarmUp) -> list[int]:
        """Shares the stretch's iterations out among steps."""
        if self.page.prepares:
            return [1] * warm.iterations
        filled = max(warm.instructions // (_LEAST_INTERVALS_IN_STEP * self.length), 1)
        count = min(_MOST_STEPS, warm.iterations, filled)
        return [len(range(first, warm.iterations, count)) for first in range(count)]

    def _run_step(
        self, part: int, step: int, iterations: int, take: Callable[[RecordedInterval], None]
    ) -> None:
        uncounted: list[Burst] = []
        number = 0
        tick = 0

        def count() -> None:
            self.page.counting.add(np.concatenate([burst.path for burst in uncounted]))
            if self.page.sampler:
                self.page.sampler.offer_pieces(uncounted)
            uncounted.clear()

        def add(burst: Burst) -> None:
            nonlocal number, tick
            end_tick = tick + int(self.describer.ticks(burst.path).sum())
            take(RecordedInterval(step, number, tick, end_tick, burst))
            number += 1
            tick = end_tick
            uncounted.append(burst)
            if len(uncounted) == _INTERVALS_COUNTED_AT_ONCE:
                count()

        self.page.run(part, iterations, mark(NO_LIMIT, self.length), add)
        if uncounted:
            count()
        self.page.counting.close_window(continues=False)
        self.instructions += self.page.executed

    def run(
        self,
        part: int,
        warm: WarmUp,
        take: Callable[[RecordedInterval], None],
        end_step: Callable[[], None],
    ) -> None:
        """Runs the stretch, gives `take` each interval, and calls `end_step` after each step."""
        for step, iterations in enumerate(self._steps(warm)):
            self._run_step(part, step, iterations, take)
            end_step()


class Candidate(NamedTuple):
    """An interval that may become a region."""

    #: Its index among the signatures of all intervals.
    position: int
    step: int
    number: int
    first_tick: int


def gather(
    recording: PageRecording, part: int, warm: WarmUp, seed: int
) -> tuple[Values, list[Candidate]]:
    """Returns every interval's signature, and the candidates, each kept with its warm-up."""
    chance = np.random.default_rng(seed)
    probability = _CANDIDATES * recording.length / warm.instructions
    recent: deque[RecordedInterval] = deque(maxlen=WARM_UP_INTERVALS + 1)
    signatures: list[Values] = []
    candidates: list[Candidate] = []

    def take(interval: RecordedInterval) -> None:
        recent.append(interval)
        is_end_of_step = len(interval.burst.accesses) < recording.length / 2
        if is_end_of_step:
            return
        signatures.append(recording.describer.signature(interval.burst.path))
        has_warm_up = len(recent) > WARM_UP_INTERVALS
        if not has_warm_up or interval.end_tick - interval.first_tick < _FEWEST_TICKS:
            return
        if chance.random() > probability:
            return
        position = len(signatures) - 1
        candidates.append(Candidate(position, interval.step, interval.number, interval.first_tick))
        for earlier in recent:
            recording.keep(earlier)

    recording.run(part, warm, take, recent.clear)
    return np.array(signatures), candidates


@dataclass
class Surroundings:
    """The intervals of another arm that lie around a region."""

    numbers: range
    #: The clock at their beginning.
    first_tick: int
    #: They go on up to the interval with this number, unless the step ends first.
    last_wanted: int


def _margin(region: Candidate) -> int:
    return min(_LEAST_MARGIN + round(_DRIFT * region.number), _MOST_MARGIN)


class _Follower:
    """Keeps what a page executes while its clock is near each of some regions."""

    def __init__(self, recording: PageRecording, regions: Sequence[Candidate]) -> None:
        self._recording = recording
        self._regions = regions
        most = WARM_UP_INTERVALS + max(map(_margin, regions)) + _INTERVALS_AT_END
        self._recent: deque[RecordedInterval] = deque(maxlen=most)
        self.surroundings: dict[Candidate, Surroundings] = {}

    def _begin(self, region: Candidate, intervals: int) -> None:
        """Keeps the last so many intervals, with a margin and a warm-up before them."""
        wanted = WARM_UP_INTERVALS + _margin(region) + intervals
        kept = list(self._recent)[-wanted:]
        for interval in kept:
            self._recording.keep(interval)
        self.surroundings[region] = Surroundings(
            numbers=range(kept[0].number, kept[-1].number + 1),
            first_tick=kept[0].first_tick,
            last_wanted=kept[-1].number + _margin(region) + 1,
        )

    def take(self, interval: RecordedInterval) -> None:
        self._recent.append(interval)
        for region in self._regions:
            if region.step != interval.step:
                continue
            around = self.surroundings.get(region)
            if not around and interval.end_tick > region.first_tick:
                self._begin(region, intervals=1)
            elif around and interval.number <= around.last_wanted:
                self._recording.keep(interval)
                around.numbers = range(around.numbers.start, interval.number + 1)

    def end_step(self) -> None:
        """Keeps the end of the step for any region that a slightly slower clock has not reached."""
        if not self._recent:
            return
        for region in self._regions:
            if region.step == self._recent[-1].step and region not in self.surroundings:
                self._begin(region, _INTERVALS_AT_END)
        self._recent.clear()


def follow(
    recording: PageRecording, part: int, warm: WarmUp, regions: Sequence[Candidate]
) -> list[Surroundings]:
    """Runs the stretch in another arm, and keeps the surroundings of each of the lead's regions."""
    follower = _Follower(recording, regions)
    recording.run(part, warm, follower.take, follower.end_step)
    return [follower.surroundings[region] for region in regions]
