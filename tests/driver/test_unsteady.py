"""When a cell's measured work counts as other work than its warm-up's."""

import pytest

from helpers.fake import FakeWorkload
from jitcost.arms.cell import Part
from jitcost.protocols.lockstep import Paired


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


@pytest.mark.parametrize(
    ("has_fixed_work", "factor", "flags"),
    [(True, 0.1, set()), (True, 10, {"unsteady"}), (False, 0.1, {"unsteady"})],
    ids=["a late compiler", "a slow sample stays", "a user's work may have run out"],
)
def test_only_fixed_work_that_gets_faster_is_warmed_up_again(
    world, tmp_path, monkeypatch, has_fixed_work, factor, flags
):
    warm_up = Paired.warm_up
    changed_pages = set()

    def warm_up_and_change_once(protocol, part):
        warm_up(protocol, part)
        for page in {session.page for session in part.sessions} - changed_pages:
            page.seconds *= factor
            changed_pages.add(page)

    monkeypatch.setattr(Paired, "warm_up", warm_up_and_change_once)
    monkeypatch.setattr(FakeWorkload, "has_fixed_work", has_fixed_work)
    world.noise = lambda page: -3
    results = world.run(tmp_path / "out", rounds=1, select=["none", "index"])
    assert {flag for sample in results.verified_rows for flag in sample.flags} == flags
