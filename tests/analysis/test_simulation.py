from pathlib import Path

import pytest

from jitstats.kinds.simulation import accuracy, estimates
from jitstats.kinds.simulation.record import Outcome, Region, Regions, RegionTrace
from jitstats.kinds.simulation.stored import located


@pytest.mark.parametrize(
    ("same_work_pct", "exact", "differences", "codes"),
    [
        (99, 1000, [], []),
        (25, 1000, [], ["regions_of_other_work"]),
        (99, 910, [], ["regions_grow_otherwise"]),
        (99, 1000, ["run has 80% and not 20%"], ["regions_unlike_the_work"]),
    ],
)
def test_regions_that_do_not_stand_for_the_same_work_give_no_loss(
    same_work_pct, exact, differences, codes
):
    traces = {
        "none": RegionTrace(file="none", warm_up=0, instructions=90, same_work_pct=same_work_pct),
        "all-jit": RegionTrace(file="all-jit", warm_up=0, instructions=100),
    }
    regions = Regions(
        lead="all-jit",
        regions=[Region(benchmark=0, weight=1, traces=traces)],
        instructions=[{"none": 900, "all-jit": exact}],
        functions=[],
        classes={},
        differences=differences,
    )
    outcomes = {
        (file, None): Outcome(cycles=cycles, warm_up=0, instructions=traces[file].instructions)
        for file, cycles in (("none", 40), ("all-jit", 50))
    }
    arm = estimates.of_arm(regions, outcomes, "all-jit", "none")
    arms = [estimates.of_arm(regions, outcomes, "none", "none"), arm]
    assert [notice.code for notice in estimates.warnings("Work", regions, arms)] == codes
    loss = None if codes else pytest.approx(20)
    assert arm["simulated_loss_pct"] == loss
    assert arm["simulated_ipc"] == (None if differences else pytest.approx(2))
    assert (arms[0]["simulated_ipc"] is None) == (bool(differences) or same_work_pct < 80)


def test_an_error_that_is_no_better_than_a_guess_is_called_so():
    error = {"cpu": "a CPU", "loss_points": 2.5, "won_points": 1.4, "worst_points": 8}
    error |= {"loss_guess_points": 5, "won_guess_points": 1.4}
    _, loss, speed_up, _ = accuracy.sentences({"program": "champsim", "error": error})
    assert loss == (
        "A simulated loss was off by 2.5 points on average, "
        "while a guess without the simulator was off by 5.0."
    )
    assert speed_up.endswith("so there the simulator is no better than that guess.")


@pytest.mark.parametrize("stored_as", [".", "results/old"])
def test_a_folder_that_was_moved_names_its_files_where_they_are(stored_as):
    region = {
        "traces": {"none": f"{stored_as}/a.xz"},
        "what_if": {"index": {"trace": f"{stored_as}/b.xz"}},
    }
    stored = {
        "out": stored_as,
        "standalone": [f"{stored_as}/alone"],
        "subtests": [{"regions": [region]}],
    }
    moved = {"traces": {"none": "new/a.xz"}, "what_if": {"index": {"trace": "new/b.xz"}}}
    expected = {"out": "new", "standalone": ["new/alone"], "subtests": [{"regions": [moved]}]}
    assert located(stored, Path("new")) == expected
