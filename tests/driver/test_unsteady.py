"""When a cell's measured work counts as other work than its warm-up's."""

import pytest

from jitcost.arms.cell import Part


@pytest.mark.parametrize(
    ("warm_up_seconds", "measured_seconds", "is_unsteady"),
    [(0.001, 0.001, False), (0.01, 0.001, False), (0.001, 0.01, True), (0.001, 0.0001, True)],
    ids=["the same", "a warm-up that waited for a CPU", "more work", "less work"],
)
def test_only_a_change_in_cpu_time_is_unsteady(warm_up_seconds, measured_seconds, is_unsteady):
    part = Part([None], "Crypto", 0, 1, warm_up_iterations=40)
    part.iteration_seconds = warm_up_seconds
    part.iteration_cpu_seconds = 0.001
    assert part.is_unsteady(measured_seconds, measured_seconds) == is_unsteady
