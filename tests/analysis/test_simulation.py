import pytest

from jitstats._simulation import Outcome, Region, Regions, Stretch, _arm


@pytest.mark.parametrize(("same_work_pct", "loss"), [(99, pytest.approx(20)), (25, None)])
def test_arms_that_were_not_seen_to_do_the_same_work_have_no_loss(same_work_pct, loss):
    traces = {
        "none": Stretch(file="none", warm_up=0, instructions=90, same_work_pct=same_work_pct),
        "all-jit": Stretch(file="all-jit", warm_up=0, instructions=100),
    }
    regions = Regions(
        lead="all-jit",
        regions=[Region(benchmark=0, weight=1, traces=traces)],
        instructions=[{"none": 900, "all-jit": 1000}],
        functions=[],
        classes={},
        differences=[],
    )
    outcomes = {
        (file, None): Outcome(cycles=cycles, warm_up=0, instructions=traces[file].instructions)
        for file, cycles in (("none", 40), ("all-jit", 50))
    }
    arm = _arm(regions, outcomes, "all-jit", "none")
    assert (arm["simulated_loss_pct"], arm["simulated_ipc"]) == (loss, pytest.approx(2))
