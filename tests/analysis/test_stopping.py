import numpy as np
import pytest

from jitstats import intervals
from jitstats.intervals import Interval
from jitstats.stopping import StoppingRule

TIGHT, WIDE = Interval(5, 4.5, 5.5), Interval(20, 15, 25)
TRUE_COSTS = np.array([0, 0.04, 0.09, 0.27])


@pytest.mark.parametrize(
    ("rule", "state", "reason"),
    [
        (StoppingRule(1, 100), (9, 0, [TIGHT]), None),
        (StoppingRule(1, 100), (10, 0, [TIGHT]), "precision"),
        (StoppingRule(1, 100), (50, 0, [TIGHT, WIDE]), None),
        (StoppingRule(1, 100), (3, 100, [WIDE]), "budget"),
        (StoppingRule(1, 100), (0, 500, []), None),
        (StoppingRule(1, None, 20), (15, 1e6, [TIGHT]), None),
        (StoppingRule(1, None, 20), (20, 0, [WIDE]), "rounds"),
    ],
)
def test_it_stops_on_width_and_never_on_significance(rule, state, reason):
    assert rule.decide(*state) == reason


def test_the_forecast_grows_with_the_square_of_the_width_up_to_the_budget():
    assert StoppingRule(1).seconds_left(10, 0, [Interval(5, 3, 7)], 2) == 60
    assert StoppingRule(1, 30).seconds_left(10, 20, [Interval(5, 3, 7)], 2) == 10


def coverage(stops, spread, studies=600):
    """Whole studies of four arms and 15 subtests, on a machine whose speed and noise both drift."""
    chance, covered = np.random.default_rng(2022), []
    for _ in range(studies):
        drift = chance.normal(0, 0.05, (60, 1, 1)).cumsum(axis=0)
        noisiness = np.exp(chance.normal(0, 0.05, (60, 1, 1)).cumsum(axis=0))
        stalls = chance.exponential(0.3, (60, 4, 15)) * (chance.random((60, 4, 15)) < 0.005)
        logs = drift + TRUE_COSTS[:, None] + spread * noisiness * chance.standard_t(3, (60, 4, 15)) + stalls
        costs = (logs[:, 1:] - logs[:, :1]).mean(axis=2)
        for rounds in range(2, 61):
            losses = [intervals.score_loss(arm) for arm in costs[:rounds].T]
            if stops(rounds, losses):
                break
        covered += [loss.contains(intervals.loss_pct(cost)) for loss, cost in zip(losses, TRUE_COSTS[1:], strict=True)]
    return np.mean(covered)


@pytest.mark.parametrize("spread", [0.01, 0.02, 0.035])
def test_the_whole_loop_covers_at_least_93_percent(spread):
    rule = StoppingRule(1.0, budget_seconds=40)
    found = coverage(lambda rounds, losses: rule.decide(rounds, rounds, losses), spread)
    print(f"coverage {found:.3f}")
    assert found >= 0.93


def test_the_simulation_shows_up_a_rule_that_stops_too_eagerly():
    assert coverage(lambda _, losses: any(loss.half_width < 1 for loss in losses), 0.035, 300) < 0.93
