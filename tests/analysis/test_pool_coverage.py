"""Pooled intervals on simulated machines: how often they hold the truth, and how wide they are.

Each host runs its share of a study through the real stopping rule and estimator. With -s, the
tests print what docs/evidence/validation.md gives.
"""

import math
from functools import cache

import numpy as np
import pytest

from jitstats.stats import estimator
from jitstats.stats.estimator import CellTable, loss_pct
from jitstats.stats.stopping import StoppingRule

pytestmark = pytest.mark.slow

COST = 0.09
SUBTESTS = 5
MOST_ROUNDS = 200
POOLS = 2000


def run_on_a_host(chance, precision):
    """Returns the estimate and the rounds. Cells have heavy tails, and each launch an effect."""
    rounds = np.repeat(np.arange(MOST_ROUNDS), SUBTESTS)
    strata = np.tile(np.arange(SUBTESTS), MOST_ROUNDS)
    of_launches = chance.normal(0, 0.02, MOST_ROUNDS)[rounds]
    costs = COST + of_launches + 0.055 * chance.standard_t(4, len(rounds))
    table = CellTable(["arm"], range(SUBTESTS), rounds, strata, costs[:, None])
    rule = StoppingRule(precision, least=5)
    for finished in range(rule.least, MOST_ROUNDS):
        cost = estimator.estimate(table.where(rounds < finished), {"arm": 1})
        if rule.decide(finished, [cost.interval().map(loss_pct)]):
            return cost, finished
    pytest.fail("the study did not end")


@cache
def runs_to(precision, count=300):
    """Returns the estimates of many runs to that precision, and the mean of their rounds."""
    chance = np.random.default_rng(1)
    estimates, rounds = zip(*(run_on_a_host(chance, precision) for _ in range(count)), strict=True)
    return estimates, np.mean(rounds)


def pooled_losses(machines, spread_points, precision, combine=estimator.pooled):
    """Returns many pools' intervals, of machines whose true costs have that standard deviation."""
    chance = np.random.default_rng(2)
    estimates, _ = runs_to(precision)
    losses = []
    for _ in range(POOLS):
        drawn = [estimates[index] for index in chance.choice(len(estimates), machines, False)]
        effects = chance.normal(0, spread_points / 100, machines)
        moved = [
            cost._replace(value=cost.value + effect)
            for cost, effect in zip(drawn, effects, strict=True)
        ]
        losses.append(combine(moved).interval().map(loss_pct))
    return losses


def coverage_pct(losses):
    return 100 * np.mean([loss.contains(loss_pct(COST)) for loss in losses])


def median_width(losses):
    return np.median([loss.half_width for loss in losses])


@pytest.mark.parametrize("machines", [2, 4, 8])
def test_pooled_intervals_cover_however_much_the_machines_differ(machines):
    for spread_points in (0, 1, 3, 10):
        losses = pooled_losses(machines, spread_points, math.sqrt(machines))
        covered = coverage_pct(losses)
        print(
            f"{machines} machines, SD {spread_points}: {covered:.1f}%, ±{median_width(losses):.2f}"
        )
        assert covered >= 93


def test_without_the_machine_as_a_level_they_would_not():
    covered = coverage_pct(pooled_losses(4, 3, 2.0, estimator.mean_of_estimates))
    print(f"4 machines, SD 3, fixed effects: {covered:.1f}%")
    assert covered < 70


def test_four_hosts_save_time_on_their_own_mean_and_less_on_that_of_all_like_machines():
    _, alone = runs_to(1.0, count=40)
    quarter = runs_to(2.0)[1] / alone
    half = runs_to(4 / 3)[1] / alone
    of_these = median_width(pooled_losses(4, 0, 2.0, estimator.mean_of_estimates))
    of_all = median_width(pooled_losses(4, 0, 4 / 3))
    eighth = runs_to(math.sqrt(8))[1] / alone
    print(f"One host: {alone:.0f} rounds. Each of eight: {eighth:.2f} of that.")
    print(f"Four: their mean ±{of_these:.2f} in {quarter:.2f}, pooled ±{of_all:.2f} in {half:.2f}")
    assert of_these <= 1
    assert quarter < 1 / 3
    assert of_all <= 1
    assert half < 0.6
