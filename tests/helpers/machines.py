"""Machines on arrays, for the coverage tests. Each gives the costs of one round's cells."""

import json
import math
from functools import cache
from pathlib import Path

import numpy as np

from jitcost.neighbours.stretch import Stretch
from jitcost.neighbours.watch import OFTEN_SECONDS
from jitcost.workloads.octane import FILES

ARMS = ["all-jit", "all-jit+ssbd", "control"]
SUBTESTS = list(FILES)
_LETTERS = [chr(ord("A") + index) for index in range(len(SUBTESTS))]
_FIXTURES = Path(__file__).parents[1] / "driver" / "fixtures"


class Machine:
    #: The state of the core that its studies would store.
    core = "unknown"
    #: The true costs, with a row for each subtest and a column for each arm.
    truth: np.ndarray

    def begin_study(self, chance):
        pass

    def variance_of_loss(self, arm, rounds):
        """Returns it in squared points, where the errors of many studies cannot show it."""
        return


class Simulated(Machine):
    """A machine with heavy tails, stalls, an effect of each launch, and more noise under SSBD."""

    #: The standard deviations of one arm's log time, about as in Octane's subtests.
    spreads = np.array([28, 25, 10, 9, 14, 16, 15, 7, 11, 38, 12, 6, 10, 15, 10]) / 1000
    truth = np.tile([0.08, 0.2, 0], (len(SUBTESTS), 1))
    core = "own"

    def launch(self, chance, subtests):
        shape = len(subtests), 1 + len(ARMS)
        spreads = self.spreads[subtests]
        stalls = chance.exponential(15, shape) * (chance.random(shape) < 0.005)
        of_launch = chance.normal(0, 0.002, shape[1])
        of_cells = chance.standard_t(3, shape) / 1.73 + stalls
        logs = of_launch + spreads[:, None] * of_cells
        logs[:, 2] += 2 * spreads * chance.normal(size=len(subtests))
        return self.truth[subtests] + logs[:, 1:] - logs[:, :1]


def _own_share(chance, free_share, free_seconds, wanted):
    """Runs half a second of work through the real decisions, and returns its share of free core."""
    shared_seconds = free_seconds * (1 - free_share) / free_share
    stretch = Stretch(wanted, 0)
    is_free = chance.random() < free_share
    now = ran = ran_free = 0
    change = chance.exponential(free_seconds if is_free else shared_seconds)
    while ran < 0.5:
        stretch.observe(now, is_free)
        reading = now + OFTEN_SECONDS
        while now < reading:
            until = min(change, reading)
            if stretch.may_run:
                ran += until - now
                ran_free += (until - now) if is_free else 0
            now = until
            if now == change:
                is_free = not is_free
                change += chance.exponential(free_seconds if is_free else shared_seconds)
    return ran_free / ran


@cache
def _hosts(wanted):
    """Returns the own shares of some stretches on each of several hosts, from quiet to busy."""
    chance = np.random.default_rng(2024)
    hosts = [(0.98, 0.6), (0.85, 0.3), (0.65, 0.1), (0.45, 0.05), (0.3, 0.02)]
    return np.array([[_own_share(chance, *host, wanted) for _ in range(12)] for host in hosts])


class Lasting(Simulated):
    """A machine whose neighbours are as busy for a whole study.

    They hide part of SSBD's cost while they share the core.
    """

    hidden = 0.09

    def __init__(self, core):
        self.core = core

    def begin_study(self, chance):
        self.shares = chance.choice(_hosts(self.core))

    def launch(self, chance, subtests):
        costs = super().launch(chance, subtests)
        costs[:, 1] -= self.hidden * (1 - chance.choice(self.shares, len(subtests)))
        return costs


def _launches(name):
    real = json.loads((_FIXTURES / f"real-cells-{name}.json").read_text())
    assert real["arms"] == ARMS
    return real["launches"]


class Resampled(Machine):
    """A machine that draws each launch from a few real ones, and a subtest's later cells from any.

    So few launches would give a study the same value twice, which no real study has. Each value is
    therefore blurred by a kernel that keeps the mean and the variance, which is Silverman's
    smoothed bootstrap.
    """

    def __init__(self, name):
        launches = _launches(name)
        self.bandwidth = 1.06 * len(launches) ** -0.2  # Silverman's rule of thumb.
        anywhere = {
            letter: [row for launch in launches for row in launch.get(letter, [])]
            for letter in _LETTERS
        }
        pools = []
        for launch in launches:
            pools.append([launch.get(letter) or anywhere[letter] for letter in _LETTERS])
        self.cells = np.array([row for launch in pools for pool in launch for row in pool])
        self.sizes = np.array([list(map(len, launch)) for launch in pools])
        self.starts = self.sizes.cumsum().reshape(self.sizes.shape) - self.sizes
        self.truth = np.mean(
            [[np.mean(pool, axis=0) for pool in launch] for launch in pools], axis=0
        )
        self.spreads = np.array([np.std(anywhere[letter], axis=0) for letter in _LETTERS])

    def launch(self, chance, subtests):
        launches = chance.integers(len(self.sizes), size=len(subtests))
        launches[np.unique(subtests, return_index=True)[1]] = chance.integers(len(self.sizes))
        picks = chance.integers(self.sizes[launches, subtests])
        cells = self.cells[self.starts[launches, subtests] + picks]
        truth = self.truth[subtests]
        blur = self.bandwidth * self.spreads[subtests] * chance.normal(size=cells.shape)
        return truth + (cells - truth + blur) / math.hypot(1, self.bandwidth)


class InOrder(Machine):
    """A machine that replays real launches in the order of their time, beginning at any of them."""

    core = "own"

    def __init__(self, name):
        self.launches = [
            [np.array(launch[letter]) for letter in _LETTERS] for launch in _launches(name)
        ]
        means = [[cells.mean(axis=0) for cells in launch] for launch in self.launches]
        self.truth = np.mean(means, axis=0)
        self.totals = np.mean(means, axis=1)
        self.position = 0

    def begin_study(self, chance):
        self.position = chance.integers(len(self.launches))

    def variance_of_loss(self, arm, rounds):
        """Finds it from all launches, which hold only three or four studies that share none."""
        totals = self.totals[:, ARMS.index(arm)]
        return (100 * math.exp(-totals.mean())) ** 2 * totals.var(ddof=1) / rounds

    def launch(self, chance, subtests):
        self.position = (self.position + 1) % len(self.launches)
        waiting = {subtest: list(self.launches[self.position][subtest]) for subtest in subtests}
        return np.array([waiting[subtest].pop() for subtest in subtests])
