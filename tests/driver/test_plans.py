"""Arms that cannot act here, or that act in part, as a plan finds them."""

import pytest

from helpers.reports import files_of, summary_of
from jitcost.arms import hardening
from jitcost.arms.resolving import Resolver
from jitcost.arms.survey import Surveyor
from jitcost.cli import doctor
from jitcost.core.errors import BadInput
from jitcost.engines.base import Settings, Switch
from jitcost.experiments import diagnosis
from jitcost.experiments.capture import study as capture
from jitcost.host import machine
from jitcost.study import files
from jitcost.study.model import ArmSpec, Study
from jitstats.kinds.costs import sentences
from specctl import host

ZEN_4 = (
    "Mitigation: Enhanced / Automatic IBRS; IBPB: conditional; STIBP: always-on; "
    "PBRSB-eIBRS: Not affected"
)


@pytest.fixture
def hardened(world, monkeypatch):
    monkeypatch.setattr(
        "jitcost.arms.survey._try_switch", lambda engine, name: Switch(Settings(), Settings())
    )
    return world


def ship_with(monkeypatch, **effects):
    """Has every launch show those effects of hardening."""
    monkeypatch.setattr(hardening, "observe", lambda instance, wanted: effects)


@pytest.mark.parametrize("arms", [["stock", "protection-keys"], ["protection-keys", "stock"]])
def test_hardening_that_ships_switched_on_is_not_compared_with_stock(hardened, monkeypatch, arms):
    ship_with(monkeypatch, protection_keys=True)
    plan = hardened.plan(select=[*arms, "control"])
    assert [arm.name for arm in plan.arms] == [arms[0], "control"]
    [skipped] = plan.skipped
    assert skipped.name == arms[1]
    assert "already runs with protection-keys on in the arm stock" in skipped.reason
    assert "--arms none,protection-keys" in skipped.reason


@pytest.mark.parametrize(
    ("arms", "is_shipped_on"),
    [
        (["stock", "write-protect"], False),
        (["none", "write-protect"], True),
        (["stock", "write-protect+index"], True),
    ],
)
def test_a_hardened_arm_that_differs_from_its_baseline_is_kept(
    hardened, monkeypatch, arms, is_shipped_on
):
    ship_with(monkeypatch, write_protect=is_shipped_on)
    assert [arm.name for arm in hardened.plan(select=arms).arms] == arms


@pytest.mark.parametrize("against", [None, {"env": {"PARENT": "1"}}])
def test_wasm_bounds_is_skipped_on_work_without_wasm(hardened, against):
    plan = hardened.plan(select=["none", "wasm-bounds", "index"], against=against)
    assert [arm.name for arm in plan.arms if not arm.parent_of] == ["none", "index"]
    assert len(plan.arms) == (4 if against else 2)
    assert [(arm.name, "has no wasm" in arm.reason) for arm in plan.skipped] == [
        ("wasm-bounds", True)
    ]


def test_a_baseline_with_nothing_to_act_on_is_refused(hardened):
    with pytest.raises(BadInput, match=r"the baseline, wasm-bounds, .* has no wasm"):
        hardened.plan(select=["wasm-bounds", "index"])


@pytest.mark.parametrize(
    ("said", "notes"),
    [
        (ZEN_4, [["under STIBP"], ["the barrier (IBPB) alone"]]),
        (
            "Mitigation: Retpolines, IBPB: conditional, IBRS_FW, STIBP: disabled",
            [[], ["the barrier (IBPB) alone"]],
        ),
        (
            "Mitigation: Retpolines; IBPB:\u00a0always-on; STIBP: conditional",
            [["under IBPB"], ["STIBP alone"]],
        ),
        ("Mitigation: Retpolines; IBPB: conditional; STIBP: conditional", [[], []]),
    ],
)
def test_stibp_is_labelled_as_the_part_that_a_task_can_choose(world, monkeypatch, said, notes):
    monkeypatch.setattr(host, "vulnerabilities", lambda *_: {"spectre_v2": said})
    assert [arm.notes for arm in world.plan(select=["none", "stibp"]).arms] == notes


def test_the_answer_says_that_stibp_was_on_in_the_baseline_too(world, monkeypatch, tmp_path):
    monkeypatch.setattr(host, "vulnerabilities", lambda *_: {"spectre_v2": ZEN_4})
    monkeypatch.setattr("specctl.procs.send", lambda *_: None)
    answer = sentences.answer(
        summary_of(world.run(tmp_path / "out", select=["none", "stibp"], rounds=1))
    )
    assert "compared with STIBP alone, stibp (here the barrier (IBPB) alone) costs" in answer


def test_doctor_says_so_of_another_machine(tmp_path):
    file = tmp_path / "sys/devices/system/cpu/vulnerabilities/spectre_v2"
    file.parent.mkdir(parents=True)
    file.write_text(ZEN_4)
    said = (
        "On this machine, the arm stibp measures the barrier (IBPB) alone. "
        "STIBP is on in the baseline too."
    )
    assert said in doctor.in_words(diagnosis.of_sysroot(tmp_path))


def test_dynamic_is_refused_where_instructions_cannot_be_counted(world):
    plan = world.plan(select=["none", "index"])
    with pytest.raises(
        BadInput, match="--step samples at random moments, which gives a share of time"
    ):
        capture.capturing(plan, capture.CaptureOptions(windows=2), None)
    stepping = capture.capturing(plan, capture.CaptureOptions(windows=2, exact=False), None)
    assert stepping.protocol.options.exact is False


def test_an_arm_that_only_an_unseen_variable_sets_apart_is_unfit_for_a_gate(world):
    [warning] = world.plan(
        arms=[{"name": "none"}, {"name": "mine", "env": {"FAST": "secret"}}]
    ).warnings
    assert (warning.values, warning.unfit) == ({"arm": "mine", "names": "FAST"}, True)


@pytest.mark.parametrize(("protocol", "unfit"), [("paired", False), ("official", True)])
def test_a_cpu_quota_makes_only_wall_times_unfit(world, monkeypatch, protocol, unfit):
    monkeypatch.setattr(machine, "cpu_quota", lambda: 0.5)
    assert [warning.unfit for warning in world.plan(protocol=protocol).warnings] == [unfit]


def test_an_arms_pref_cannot_undo_the_hardening_that_it_asks_for(world, monkeypatch):
    switch = Switch(Settings({"ion": False}), Settings({"ion": True}))
    monkeypatch.setattr("jitcost.arms.survey._try_switch", lambda engine, name: switch)
    with (
        Surveyor(install=False) as surveyor,
        pytest.raises(BadInput, match="asks for jitless, but also sets ion"),
    ):
        Resolver(Study(browser="fake"), surveyor).arm(
            ArmSpec(name="a", mitigations=["jitless"], prefs={"ion": True})
        )


def test_a_users_description_is_in_the_review_and_a_built_in_one_is_not(world, tmp_path):
    study = {"select": ["none", "all-jit"], "workload": "fake:A", "rounds": 1}
    results = world.run(tmp_path / "out", **study, description="js-yaml 5 <b>")
    review = files_of(results, "review")["review.md"].decode()
    assert "About this study: js-yaml 5 &lt;b&gt;" in review
    assert files.own_description(files.load("ladder")) == ""
