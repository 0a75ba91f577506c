"""The verdicts on a branch's training, from times that were recorded on a Zen 3 guest."""

from pathlib import Path

import pytest

from jitstats.kinds.common import kernel


@pytest.fixture
def measured():
    return kernel.Measured.model_validate_json(
        Path(__file__).with_name("fixtures").joinpath("predictor.json").read_text()
    )


def row(measured, arm, across):
    return next(each for each in measured.predictor if (each.arm, each.across) == (arm, across))


def verdicts(measured, arm):
    return [each["survives"] for each in kernel.survivals(measured) if each["arm"] == arm]


def keep_of_the_gap(training, share):
    pairs = zip(training.trained, training.untrained, strict=True)
    training.trained = [untrained - share * (untrained - trained) for trained, untrained in pairs]


def test_only_the_barrier_wipes_the_training(measured):
    assert verdicts(measured, "none") == [True, True, True, True]
    assert verdicts(measured, "stibp") == [True, True, True, False]
    assert kernel.barrier_acts(measured)[0] is True


def test_controls_that_do_not_separate_leave_that_arm_unknown(measured):
    keep_of_the_gap(row(measured, "stibp", "nothing"), 0.1)
    assert verdicts(measured, "stibp") == [None] * 4
    assert verdicts(measured, "none") == [True] * 4
    assert kernel.barrier_acts(measured)[0] is None


def test_a_third_of_the_gap_is_unknown(measured):
    keep_of_the_gap(row(measured, "none", "system call"), 0.35)
    assert verdicts(measured, "none") == [True, None, True, True]


def test_a_barrier_that_the_hypervisor_ignores_is_seen(measured):
    ignored, without = (
        row(measured, "stibp", "process switch"),
        row(measured, "none", "process switch"),
    )
    ignored.trained, ignored.untrained = without.trained, without.untrained
    assert kernel.barrier_acts(measured)[0] is False


def test_a_barrier_gets_no_credit_for_what_every_switch_wipes(measured):
    keep_of_the_gap(row(measured, "none", "process switch"), 0)
    acts, reason = kernel.barrier_acts(measured)
    assert acts is None and "even without it" in reason
