import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jitstats.compare import unpaired
from jitstats.compare.entry import Series
from jitstats.stats import intervals
from jitstats.stats.estimator import CellTable, Interval, loss_pct, points_between

chance = np.random.default_rng(5)
FIRST, SECOND = chance.normal(0.10, 0.02, 11), chance.normal(0.13, 0.06, 17)


@pytest.mark.parametrize("confidence", [0.95, 0.99])
def test_the_interval_is_scipys(confidence):
    found = intervals.mean(FIRST, confidence)
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_1samp(FIRST, 0).confidence_interval(confidence)
    )


def test_the_p_value_is_scipys():
    assert intervals.p_value(FIRST - 0.09) == pytest.approx(stats.ttest_1samp(FIRST, 0.09).pvalue)


def test_the_unpaired_change_is_scipys():
    found = unpaired.change(
        Series("a", list(np.exp(FIRST)), "s"), Series("a", list(np.exp(SECOND)), "s")
    )
    welch = stats.ttest_ind(FIRST, SECOND, equal_var=False).confidence_interval()
    change = found["score_change_pct"]
    assert [change["low"], change["high"]] == pytest.approx(100 * np.expm1(welch))
    assert found["mann_whitney_p"] == pytest.approx(stats.mannwhitneyu(FIRST, SECOND).pvalue)


def test_a_quarter_more_time_is_a_fifth_of_the_score():
    assert intervals.score_loss([np.log(1.25)]) == Interval(pytest.approx(20), None, None)


def test_holm():
    assert intervals.holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


def step(upper, lower):
    cells = [
        (number, "", {"lower": one, "upper": other})
        for number, (one, other) in enumerate(zip(lower, upper, strict=True))
    ]
    return points_between(
        CellTable.of(cells, ["lower", "upper"], [""], whole_rounds=True), {"lower": 1}, {"upper": 1}
    )


@given(st.lists(st.tuples(st.floats(-1, 1), st.floats(-1, 1)), min_size=1, max_size=20))
def test_steps_add_up_to_the_loss(rounds):
    lower, upper = zip(*rounds, strict=True)
    total = intervals.score_loss(lower).estimate + step(upper, lower).estimate
    assert total == pytest.approx(intervals.score_loss(upper).estimate, abs=1e-9)


def test_a_steps_interval_covers():
    draws = np.random.default_rng(2).normal(0, 0.02, (1000, 3, 10))
    true = loss_pct(0.3) - loss_pct(0.1)
    covered = [
        step(0.3 + upper - base, 0.1 + lower - base).contains(true) for base, lower, upper in draws
    ]
    assert 0.93 < np.mean(covered) < 0.97
