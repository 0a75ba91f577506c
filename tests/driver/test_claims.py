"""What a study may not claim, on the scripted engine."""

import json

import pytest

import jitstats
from helpers import fake
from helpers.fake import FakeEngine
from helpers.reports import summary_of
from jitcost.core.errors import BadInput
from jitcost.host import machine
from jitstats.kinds.costs import sentences


def test_a_baseline_alone_claims_no_precision(world, tmp_path):
    summary = summary_of(world.run(tmp_path / "out", select=["none"]))
    assert summary["stopped"] == "alone"
    assert "±" not in sentences.remarks(summary)[0]


def test_ssbd_that_does_nothing_is_skipped_and_not_a_cost_of_zero(world):
    world.ssbd_ignored = "A hypervisor may ignore it."
    plan = world.plan(select=["none", "index", "ssbd"])
    assert [(arm.name, arm.reason) for arm in plan.skipped] == [("ssbd", world.ssbd_ignored)]


def test_all_jit_is_skipped_where_an_engine_has_no_jit_mitigation(world, monkeypatch):
    monkeypatch.setattr(fake, "COSTS", {"ssbd": 0.1})
    assert [arm.name for arm in world.plan(select=["none", "all-jit"]).skipped] == ["all-jit"]


def test_an_stibp_arm_never_shares_a_core(world):
    assert world.plan(select=["none", "stibp"]).study.protocol == "turns"
    with pytest.raises(BadInput, match="--protocol turns"):
        world.plan(select=["none", "stibp"], protocol="paired")


def test_a_variable_that_is_dropped_is_named_and_one_that_is_passed_is_recorded(world, monkeypatch):
    monkeypatch.setattr(FakeEngine, "variables", ("JIT_OPTION_",))
    monkeypatch.setenv("JIT_OPTION_x", "1")
    assert "not passed to the engine: JIT_OPTION_x. To pass a variable, use --env" in str(
        world.plan().warnings[0]
    )
    plan = world.plan(env={"JIT_OPTION_x": "1"})
    assert (plan.warnings, plan.manifest([]).arms[0].settings["env"]) == ([], {"JIT_OPTION_x": "1"})


def test_a_cpu_quota_is_named(world, monkeypatch):
    monkeypatch.setattr(machine, "cpu_quota", lambda: 0.5)
    assert "quota of 0.5 CPUs" in str(world.plan().warnings[0])


@pytest.mark.parametrize(("growth", "flagged"), [(1, False), (4, True)])
def test_work_that_changes_under_the_measurement_is_flagged(world, tmp_path, growth, flagged):
    world.noise, world.growth = (lambda page: -9), growth
    warnings = summary_of(world.run(tmp_path / "out", rounds=1, select=["none", "index"]))[
        "warnings"
    ]
    assert any("work is not constant" in warning for warning in warnings) is flagged


def test_another_version_of_jitcost_does_not_resume(world, tmp_path):
    file = world.run(tmp_path / "out", rounds=1).folder / "manifest.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"tool_version": "0.0.1"}))
    with pytest.raises(BadInput, match="different jitcost"):
        world.run(tmp_path / "out", rounds=2)


def test_the_running_totals_are_those_of_the_stored_folder(world, tmp_path):
    world.noise = lambda page: 0.01 * (page.pid % 7)
    world.fail(5, 11)
    results = world.run(tmp_path / "out", rounds=6, select=["none", "index"])
    assert results.round_costs.equals(jitstats.load(tmp_path / "out").round_costs)
