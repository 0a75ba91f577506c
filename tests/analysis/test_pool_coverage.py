"""Pooled intervals on simulated machines: how often they hold the truth, and how wide they are."""

import math

import pytest

from benchmarks import pooling
from benchmarks.pooling import coverage_pct, median_half_width, pooled_losses, share_of_time
from jitstats.stats import estimator

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("machines", pooling.MACHINES)
def test_pooled_intervals_cover_however_much_the_machines_differ(machines):
    for spread_points in pooling.SPREADS:
        assert coverage_pct(pooled_losses(machines, spread_points, math.sqrt(machines))) >= 93


def test_without_the_machine_as_a_level_they_would_not():
    assert coverage_pct(pooled_losses(4, 3, 2.0, estimator.mean_of_estimates)) < 70


def test_four_hosts_save_time_on_their_own_mean_and_less_on_that_of_all_like_machines():
    assert median_half_width(pooled_losses(4, 0, 2.0, estimator.mean_of_estimates)) <= 1
    assert share_of_time(2.0) < 1 / 3
    assert median_half_width(pooled_losses(4, 0, 4 / 3)) <= 1
    assert share_of_time(4 / 3) < 0.6
