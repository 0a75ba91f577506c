import pytest

from jitstats.intervals import Interval
from jitstats.stopping import StoppingRule

TIGHT, WIDE = Interval(5, 4.5, 5.5), Interval(20, 15, 25)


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
