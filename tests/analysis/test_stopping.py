import pytest

from jitcost.run.schedule import Schedule
from jitstats.stats.estimator import Interval
from jitstats.stats.stopping import StoppingRule

TIGHT, WIDE = Interval(5, 4.5, 5.5), Interval(20, 15, 25)


@pytest.mark.parametrize(
    ("rule", "state", "reason"),
    [
        (StoppingRule(1), (9, [TIGHT]), None),
        (StoppingRule(1), (10, [TIGHT]), "precision"),
        (StoppingRule(1), (50, [TIGHT, WIDE]), None),
        (StoppingRule(1), (0, []), None),
        (StoppingRule(1, rounds=20), (15, [TIGHT]), None),
        (StoppingRule(1, rounds=20), (20, [WIDE]), "rounds"),
    ],
)
def test_it_stops_on_width_and_never_on_significance(rule, state, reason):
    assert rule.decide(*state) == reason


def test_the_forecast_grows_with_the_square_of_the_width():
    schedule = Schedule(None, StoppingRule(1), 0, uniform=True)
    needed = [
        100 + schedule.rounds_left(100, {"arm": Interval(5, 5 - width, 5 + width)})
        for width in (2, 4)
    ]
    assert needed == pytest.approx([400, 1600], rel=0.02)
