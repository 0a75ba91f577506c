"""A build against its parent, through the real runner on the scripted engine."""

import math
import os
import re
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from helpers import synthetic
from helpers.fake import FakeEngine, true_loss
from jitcost.core.errors import BadInput
from jitstats.compare import baseline
from jitstats.kinds.common import parents
from jitstats.kinds.registry import report_of
from jitstats.store.format import Limits, ResultsError

ALL = true_loss("index", "object", "string")
STUDIES = int(os.environ.get("JITCOST_STUDIES", 20))


def noisy(world, seed=1, slower=0.0, spread=0.01):
    chance = np.random.default_rng(seed)
    world.noise = lambda page: chance.normal(0, spread) + slower * page.instance.is_parent


def gated(report, limit, decide=False):
    return report.judged(Limits(change={"all-jit": limit}, decide=decide))


def exit_code(report):
    return report.summary["verdict"]["exit_code"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"rounds": 10}], ids=["by cells", "by rounds"])
def test_a_mitigation_switched_in_the_parent_is_the_change_and_its_speed_is_not(
    world, tmp_path, options
):
    noisy(world, slower=0.2)
    results = world.run(
        tmp_path / "out", against={"env": {"INDEX": "false", "PARENT": "1"}}, **options
    )
    report = report_of(results)
    summary = report.summary
    (change,) = summary["cost_change"]
    without = true_loss("object", "string")
    found = [change[key]["estimate"] for key in ("before", "after", "change_pct")]
    assert found == pytest.approx([without, ALL, ALL - without], abs=1)
    assert (
        change["change_pct"]["low"]
        < ALL - without
        < change["change_pct"]["high"]
        < change["change_pct"]["low"] + 2
    )
    assert summary["change"]["baseline_speed_pct"]["estimate"] == pytest.approx(
        100 * math.expm1(0.2), abs=1
    )
    assert summary["change"]["before"]["differences"] == [
        "without the index mitigation",
        "PARENT=1",
    ]
    assert [arm["name"] for arm in summary["arms"]] == ["none", "all-jit"]
    assert summary["parent_arms"][1]["wanted"]["index"] is False
    assert [
        "that PARENT had any effect on the parent." in each for each in summary["warnings"]
    ] == [True]
    for limit in (1, 6):
        assert gated(report, limit).summary["verdict"]["cause"] == "unseen_variables"
    summary |= {"warnings": [], "warning_details": []}
    assert [exit_code(gated(report, limit)) for limit in (1, found[2], 6)] == [3, 125, 0]
    assert [exit_code(gated(report, found[2] + by, True)) for by in (-0.1, 0.1)] == [3, 0]
    assert "The cost of all-jit rose" in report.export(["html"])["report.html"].decode()


@pytest.mark.slow
def test_a_build_against_itself_covers_zero_and_stops_on_the_width_of_the_change(world, tmp_path):
    covered = []
    for seed in range(STUDIES):
        noisy(world, seed, spread=0.015)
        change = parents.change(world.run(tmp_path / str(seed), against={}, seed=seed), "all-jit")
        assert change.half_width <= 1
        covered.append(change.contains(0))
    print(f"\n{np.mean(covered):.1%} of {STUDIES} intervals of a change cover")
    assert np.mean(covered) >= 0.93 - 2 * math.sqrt(0.07 * 0.93 / STUDIES)


def test_twins_share_every_cell_when_memory_splits_the_arms_and_a_review_stays_short(
    world, tmp_path
):
    noisy(world)
    world.memory = 5 * (400 << 20)
    arms = [
        "none",
        "index",
        "object",
        "string",
        "index+object",
        "ssbd",
        "all-jit",
        "all-jit+ssbd",
        "control",
    ]
    results = world.run(
        tmp_path / "out", against={"env": {"INDEX": "0"}}, select=arms, rounds=2, workload="fake:A"
    )
    assert all(
        Counter(name.removeprefix("parent:") for name in cell.costs).most_common()[-1][1] == 2
        for cell in results.cells
    )
    report = gated(report_of(results), 9)
    report.summary.update(warnings=["a\n<b>", "c"], command=["matrix", "`x`\n"])
    shown, method, details = report.review().split("<details>")
    assert shown.count("\n| ") == 2 + 8
    assert shown.startswith("**jitcost: ")
    assert "\n| all-jit |" in shown
    assert "Warning: a &lt;b&gt; (1 more under Details)" in shown
    assert "```sh\njitcost matrix '`x`\n'\n```" in method
    assert "Warning: c" in details


def test_the_baseline_alone_gives_the_change_in_speed(world, tmp_path):
    noisy(world, slower=-0.1)
    results = world.run(tmp_path / "out", against={"env": {"PARENT": "1"}}, select=["none"])
    report = report_of(results)
    summary = report.summary
    assert (summary["cost_change"], summary["stopped"]) == ([], "precision")
    said = re.search(
        r"speed with no mitigations changed by \S+% \((\S+) to (\S+)\)", report.review()
    )
    assert float(said[1]) < 100 * math.expm1(-0.1) < float(said[2]) < float(said[1]) + 2


@pytest.mark.parametrize("arm", [{"name": "a", "browser": "fake"}, {"name": "parent:none"}])
def test_arms_that_cannot_have_a_twin_are_refused(world, arm):
    with pytest.raises(BadInput, match=r"two builds|reserved for the parent"):
        world.plan(against={}, arms=[{"name": "none"}, arm])


def since(tmp_path, **later):
    before = synthetic.study(tmp_path / "a", {"none": 0, "all-jit": 9}).results
    after = synthetic.study(tmp_path / "b", {"none": 0, "all-jit": 12}, seed=2, **later).results
    return baseline.since(before, report_of(after))


def test_the_change_since_stored_results_has_the_errors_and_the_drift_of_both(tmp_path):
    report = since(tmp_path)
    summary = report.summary
    before, after, change = (
        summary["cost_change"][0][key] for key in ("before", "after", "change_pct")
    )
    widths = [each["high"] - each["low"] for each in (before, after, change)]
    assert change["low"] < 3 < change["high"]
    students_factor = 2.07  # For 22 degrees of freedom.
    drifts = [2 * students_factor * 0.05 * loss["estimate"] for loss in (before, after)]
    assert widths[2] == pytest.approx(math.hypot(*widths[:2], *drifts), rel=0.08)
    assert [exit_code(gated(report, limit)) for limit in (0, 2)] == [3, 125]


def test_another_machine_is_unsound_and_decides_no_gate(tmp_path):
    report = gated(since(tmp_path, machine={"id": "b", "cpu": "CPU B"}), 1, True)
    summary = report.summary
    assert "on another machine" in summary["warnings"][0]
    assert (exit_code(report), summary["change"]["baseline_speed_pct"]) == (125, None)
    assert "rose" not in report.review()


def test_another_engine_is_unsound(tmp_path):
    before, after = (synthetic.study(tmp_path / name, seed=ord(name)).results for name in "ab")
    for arm in after.manifest.arms:
        arm.engine = {"title": "Other"}
    assert (
        "browser Engine, now Other"
        in baseline.since(before, report_of(after)).summary["change"]["unsound"][0]
    )


def test_other_work_gives_no_change(tmp_path):
    with pytest.raises(ResultsError, match="has the subtests A, B"):
        since(tmp_path, subtests=("A",))


@pytest.mark.parametrize(
    ("unchecked", "names"), [([], []), (["--ignored=secret", "value"], ["--ignored"])]
)
def test_a_flag_that_the_parent_may_ignore_is_unfit_for_a_gate(
    world, monkeypatch, unchecked, names
):
    configure = FakeEngine.configure
    monkeypatch.setattr(
        FakeEngine, "configure", lambda *given: replace(configure(*given), unchecked=unchecked)
    )
    warnings = world.plan(against={"flags": ["--ignored=secret", "value"]}).warnings
    assert [warning.values["names"] for warning in warnings if warning.unfit] == names
