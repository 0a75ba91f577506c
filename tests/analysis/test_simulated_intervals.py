"""The interval of a simulated loss, on runs with synthetic phases whose true loss is known."""

import math
from functools import cache

import numpy as np
import pytest

from jitasm.execution import mix, regions
from jitstats.stats import sampling

INTERVALS = 1000
CANDIDATES = 200
PHASES = {
    "one phase": [1],
    "three phases": [0.6, 0.3, 0.1],
    "a rare phase": [0.97, 0.03],
    "more phases than strata": [0.1] * 10,
}


def test_the_variance_is_that_of_a_stratified_sample():
    estimate = sampling.log_ratio([1, 3, 2, 2], [1, 1, 1, 1], [1, 1, 1, 1], [0, 0, 1, 1])
    # The residuals are -0.5 and 0.5 in the first stratum, whose share is a half, and else 0.
    assert estimate == pytest.approx((math.log(2), 0.5**2 * 0.5 / 2, 1))


def test_one_region_gives_no_interval_and_a_lone_one_is_collapsed_with_the_others():
    assert sampling.log_ratio([2], [1], [1], [0]).interval().low is None
    assert sampling.log_ratio([2, 2, 3], [1, 1, 1], [1, 1, 1], [0, 0, 1]).variance > 0


def estimate_and_truth(shares, seed):
    """Samples a run whose phases differ in their speed, their guards and the cost of a guard."""
    chance = np.random.default_rng(seed)
    count = len(shares)
    phases = chance.choice(count, INTERVALS, p=shares)
    signatures = chance.normal(size=(count, 8))[phases] + chance.normal(0, 0.05, (INTERVALS, 8))
    guards = np.zeros((INTERVALS, len(mix.KINDS)))
    guards[:, 0] = chance.uniform(0.005, 0.04, count)[phases] * chance.lognormal(0, 0.2, INTERVALS)
    tallies = np.hstack([guards, np.eye(count)[phases]])
    baseline = chance.uniform(0.25, 1, count)[phases] * chance.lognormal(0, 0.15, INTERVALS)
    cost = chance.uniform(1, 3, count)[phases] * chance.lognormal(0, 0.3, INTERVALS)
    guarded = baseline + guards[:, 0] * cost

    candidates = chance.choice(INTERVALS, CANDIDATES, replace=False)
    exact = tallies.mean(axis=0)
    sample = regions.choose(signatures, candidates, tallies[candidates], exact, 12, seed)
    picked, weights, strata = map(list, zip(*sample, strict=True))
    taken = candidates[picked]
    estimate = sampling.log_ratio(guarded[taken], baseline[taken], weights, strata)
    return estimate.interval(), math.log(guarded.sum() / baseline.sum())


@cache
def trials_of(name):
    return [estimate_and_truth(PHASES[name], seed) for seed in range(200)]


@pytest.mark.slow
@pytest.mark.parametrize("name", PHASES)
def test_the_interval_covers_the_true_loss(name):
    assert np.mean([interval.contains(truth) for interval, truth in trials_of(name)]) >= 0.92


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in PHASES if len(PHASES[name]) <= 4])
def test_the_interval_is_not_far_too_wide_where_each_phase_has_a_stratum(name):
    """With more phases, it is known to be: the variance takes no credit for the balancing."""
    trials = trials_of(name)
    errors = [abs(interval.estimate - truth) for interval, truth in trials]
    widths = [interval.half_width for interval, _ in trials]
    assert np.median(widths) < 2 * np.quantile(errors, 0.95)
