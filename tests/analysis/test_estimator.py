import numpy as np
import pytest

from jitstats.stats.estimator import CellTable, estimate, loss, points_between


def blocks(costs, rounds=None):
    """`costs` has a list for each subtest, of one arm or of several. The baseline is column 0."""
    cells = [
        (rounds[place] if rounds else place, name, dict(enumerate([0, *np.atleast_1d(cost)])))
        for name, own in costs.items()
        for place, cost in enumerate(own)
    ]
    return CellTable.of(cells, list(cells[0][2]), list(costs))


def test_a_subtest_with_more_cells_has_no_more_weight():
    assert estimate(blocks({"A": [0.1] * 9, "B": [0.3]}), {1: 1}).value == pytest.approx(0.2)


def test_one_subtest_is_students_interval():
    costs = np.random.default_rng(1).normal(0.1, 0.02, 12)
    assert estimate(blocks({"A": costs}), {1: 1}) == pytest.approx(
        (costs.mean(), costs.var(ddof=1) / 12, 11)
    )


def test_a_noisy_arm_is_not_hidden_by_quiet_ones():
    chance = np.random.default_rng(2)
    found = blocks({name: chance.normal(0, [0.01, 0.01, 0.01, 0.1], (30, 4)) for name in "ABC"})
    of_a_cell = [30 * estimate(found, {4: 1}, [name]).variance for name in "ABC"]
    assert np.mean(of_a_cell) ** 0.5 == pytest.approx(0.1, rel=0.15)


def test_what_the_cells_of_a_launch_share_does_not_average_out():
    chance, launches = np.random.default_rng(3), [place // 5 for place in range(100)]
    shared = chance.normal(0, 0.02, 20)[launches]
    found = estimate(
        blocks({name: shared + chance.normal(0, 0.01, 100) for name in "ABC"}, launches), {1: 1}
    )
    assert found.variance == pytest.approx(shared.var(ddof=1) / 20, rel=0.25)


def test_a_step_comes_only_from_the_cells_that_both_arms_shared():
    chance = np.random.default_rng(5)
    costs = chance.normal(0, 0.03, (400, 1)) + chance.normal(0, 0.01, (400, 2))
    costs[200:, 0] = np.nan
    found = estimate(blocks({"A": costs}), {2: 1, 1: -1})
    assert found.value == pytest.approx((costs[:200, 1] - costs[:200, 0]).mean())
    assert found.variance == pytest.approx(2 * 0.01**2 / 200, rel=0.2)


def test_an_arm_that_sits_out_keeps_its_interval_whatever_the_others_do():
    chance = np.random.default_rng(6)
    both = [
        (n // 4, "AB"[n % 2], {0: 0, 1: chance.normal(0, 0.01), 2: chance.normal(0, 0.01)})
        for n in range(12)
    ]
    drifting = [(3 + n // 4, "AB"[n % 2], {0: 0, 2: 0.1 * (n // 4)}) for n in range(12)]
    before, after = (CellTable.of(cells, [0, 1, 2], "AB") for cells in (both, both + drifting))
    assert loss(after, {1: 1}) == loss(before, {1: 1})
    assert loss(after, {2: 1}).half_width > 3 * loss(before, {2: 1}).half_width


def test_steps_add_up_to_the_loss():
    found = blocks(
        {name: np.random.default_rng(4).normal([0.05, 0.2], 0.01, (4, 2)) for name in "AB"}
    )
    step = points_between(found, {1: 1}, {2: 1})
    assert loss(found, {1: 1}).estimate + step.estimate == pytest.approx(
        loss(found, {2: 1}).estimate
    )
