"""Keeps stretches of what a page executes: candidates for regions in one arm, and the same work in the others."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jitasm.execution.mix import Values
from jitasm.execution.regions import Describer
from jitasm.execution.stream import Burst, Numbers, mark
from jitcost.experiments.capture.spool import Spool
from jitcost.experiments.capture.valgrind import Instrumented, Warm

#: A region is warmed up by this many intervals of its own length.
WARM_UP_INTERVALS = 4
#: A stretch is run in steps of whole iterations, at whose beginnings the arms' clocks are set alike.
_MOST_STEPS, _INTERVALS_IN_STEP = 32, 50
#: About this many intervals become candidates by chance. One also does if it is this far from all candidates so far,
#: a distance that grows by this factor each time.
_BY_CHANCE, _NOVEL, _NOVELTY_GROWTH = 200, 0.4, 1.01
#: An interval with fewer ticks could not be found again.
_FEWEST_TICKS = 50
#: Another arm's region is looked for within this many intervals, and this share of those before it in its step.
_LEAST_MARGIN, _MOST_MARGIN, _DRIFT = 2, 40, 0.005
_COUNTED_AT_ONCE = 10
_EVERYTHING = 1 << 62


class Interval(NamedTuple):
    step: int
    #: These are its number in that step, and the clock at its beginning and its end.
    number: int
    first_tick: int
    end_tick: int
    burst: Burst


@dataclass
class Recording:
    """It runs one benchmark's stretch in one page, and counts all of it."""

    page: Instrumented
    describer: Describer
    spool: Spool
    #: This is the length of an interval, in instructions.
    length: int
    instructions: int = 0
    ticks: int = 0

    def keep(self, interval: Interval) -> None:
        self.spool.keep(interval.step, interval.number, interval.burst)

    def _steps(self, warm: Warm) -> Iterator[int]:
        most = min(
            _MOST_STEPS,
            warm.iterations,
            max(warm.instructions // (_INTERVALS_IN_STEP * self.length), 1),
        )
        count = warm.iterations if self.page.prepares else most
        return (len(range(first, warm.iterations, count)) for first in range(count))

    def _run_step(
        self, part: int, step: int, iterations: int, take: Callable[[Interval], None]
    ) -> None:
        paths: list[Numbers] = []
        number = clock = 0

        def add(burst: Burst) -> None:
            nonlocal number, clock
            end = clock + int(self.describer.ticks(burst.path).sum())
            take(Interval(step, number, clock, end, burst))
            number, clock = number + 1, end
            paths.append(burst.path)
            if len(paths) == _COUNTED_AT_ONCE:
                self.page.counting.add(np.concatenate(paths))
                paths.clear()

        self.page.run(part, iterations, mark(_EVERYTHING, self.length), add)
        if paths:
            self.page.counting.add(np.concatenate(paths))
        self.page.counting.close_window(continues=False)
        self.instructions, self.ticks = self.instructions + self.page.executed, self.ticks + clock

    def run(
        self, part: int, warm: Warm, take: Callable[[Interval], None], end_step: Callable[[], None]
    ) -> None:
        for step, iterations in enumerate(self._steps(warm)):
            self._run_step(part, step, iterations, take)
            end_step()


class Candidate(NamedTuple):
    #: This is its index among the signatures. The rest are those of its interval.
    position: int
    step: int
    number: int
    first_tick: int


def gather(
    recording: Recording, part: int, warm: Warm, seed: int
) -> tuple[Values, list[Candidate]]:
    """Returns the signature of every interval, and the candidates, which are kept with their warm-up."""
    chance, share = np.random.default_rng(seed), _BY_CHANCE * recording.length / warm.instructions
    recent: deque[Interval] = deque(maxlen=WARM_UP_INTERVALS + 1)
    signatures: list[Values] = []
    candidates: list[Candidate] = []
    novel = _NOVEL

    def take(interval: Interval) -> None:
        nonlocal novel
        recent.append(interval)
        if 2 * len(interval.burst.accesses) < recording.length:  # The end of a step.
            return
        signatures.append(recording.describer.signature(interval.burst.path))
        if (
            len(recent) <= WARM_UP_INTERVALS
            or interval.end_tick - interval.first_tick < _FEWEST_TICKS
        ):
            return
        if chance.random() > share:
            known = np.array([signatures[each.position] for each in candidates])
            if candidates and np.linalg.norm(known - signatures[-1], axis=1).min() < novel:
                return
            novel *= _NOVELTY_GROWTH
        candidates.append(Candidate(len(signatures) - 1, *interval[:3]))
        for each in recent:
            recording.keep(each)

    recording.run(part, warm, take, recent.clear)
    return np.array(signatures), candidates


class Surroundings(NamedTuple):
    """These intervals of another arm lie around a region. The clock showed `first_tick` at their beginning."""

    numbers: range
    first_tick: int


def _margin(region: Candidate) -> int:
    return min(_LEAST_MARGIN + round(_DRIFT * region.number), _MOST_MARGIN)


def follow(
    recording: Recording, part: int, warm: Warm, regions: Sequence[Candidate]
) -> list[Surroundings]:
    """Keeps what this page executes while its clock is near each of those regions of the first arm."""
    recent: deque[Interval] = deque(maxlen=WARM_UP_INTERVALS + max(map(_margin, regions)) + 3)
    found: dict[Candidate, Surroundings] = {}
    last_wanted: dict[Candidate, int] = {}

    def begin(region: Candidate, before: int) -> None:
        own = list(recent)[-(WARM_UP_INTERVALS + _margin(region) + before) :]
        for each in own:
            recording.keep(each)
        found[region] = Surroundings(range(own[0].number, own[-1].number + 1), own[0].first_tick)
        last_wanted[region] = own[-1].number + _margin(region) + 1

    def take(interval: Interval) -> None:
        recent.append(interval)
        for region in (each for each in regions if each.step == interval.step):
            if region not in found and interval.end_tick > region.first_tick:
                begin(region, 1)
            elif region in found and interval.number <= last_wanted[region]:
                recording.keep(interval)
                found[region] = found[region]._replace(
                    numbers=range(found[region].numbers[0], interval.number + 1)
                )

    def end_step() -> None:
        """A clock that ran a little slower may not have reached a region at the very end."""
        for region in regions:
            if recent and region.step == recent[-1].step and region not in found:
                begin(region, 3)
        recent.clear()

    recording.run(part, warm, take, end_step)
    return [found[region] for region in regions]
