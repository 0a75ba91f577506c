"""The hardening that today's engines switch, and arms with flags of their own."""

import json
from contextlib import closing

import pytest

from helpers.cli import by_name
from jitcost.arms import hardening, survey, verify
from jitcost.arms.arm import Arm
from jitcost.engines.base import Settings
from jitcost.host import machine
from jitcost.run import launching
from jitcost.study.mitigations import HARDENING

WORK = "function run() { let sum = 0; for (let i = 0; i < 9999; i++) sum += i % 7; return sum; }"
ONCE = ("--workload", "work.js", "--rounds", 1)


@pytest.fixture
def work(cli):
    return cli.write("work.js", WORK)


@pytest.mark.parametrize(
    ("browser", "switched"),
    [
        ("firefox", ["wasm-bounds", "write-protect", "no-optimizer"]),
        ("chromium", ["wasm-bounds", "no-optimizer"]),
    ],
)
def test_each_effect_shows_in_a_browser_with_its_switch_and_not_without(request, browser, switched):
    engine = request.getfixturevalue(browser)

    def require_effects(names, effects):
        settings = Settings()
        for name in names:
            settings = settings.plus(engine.switch(HARDENING[name]).on)
        with closing(engine.launch(settings)) as instance:
            instance.start()
            assert verify.effects(instance, effects) == effects

    wanted = {HARDENING[name].observed: True for name in switched} | {"jitless": False}
    require_effects(switched, wanted)
    require_effects([], dict.fromkeys(wanted, False))
    require_effects(["jitless"], {"jitless": True})


def reasons_for_skipping(summary):
    return {skipped["name"]: skipped["reason"] for skipped in summary["skipped"]}


def test_the_study_runs_what_the_build_has_and_skips_what_has_nothing_to_act_on(cli, work):
    summary = cli.json("matrix", "--browser", "node", "--study", "hardening", *ONCE)
    arms = by_name(summary)
    assert [arms[name]["observed"]["jitless"] for name in ("none", "jitless")] == [False, True]
    assert arms["none"]["observed"]["no_optimizer"] is False
    assert arms["no-optimizer"]["observed"]["no_optimizer"] is True
    assert "has no wasm" in reasons_for_skipping(summary)["wasm-bounds"]

    work.write_text(f"{WORK} new WebAssembly.Memory({{ initial: 1 }});")
    # Other tests can keep a compiler's thread off the CPUs until the warm-up is over.
    node = ("--browser", "node", "--flag=--no-concurrent-recompilation")
    summary = cli.json("matrix", *node, "--arms", "none,wasm-bounds,jitless", *ONCE)
    assert [arm["observed"]["wasm_bounds_checks"] for arm in summary["arms"]] == [False, True]
    [skipped] = summary["skipped"]
    assert skipped["name"] == "jitless"
    assert "no WebAssembly" in skipped["reason"]
    assert {warning["code"] for warning in summary["warning_details"]} <= {"disturbed"}


@pytest.mark.parametrize("shell", ["spidermonkey", "javascriptcore"])
def test_a_shell_is_seen_to_run_without_its_optimizers(surveyed, work, shell):
    arms = "none,no-optimizer,protection-keys"
    summary = surveyed.json("matrix", "--browser", shell, "--arms", arms, *ONCE)
    assert [arm["observed"]["no_optimizer"] for arm in summary["arms"]] == [False, True]
    assert "has no switch" in reasons_for_skipping(summary)["protection-keys"]


def test_the_canary_is_asked_about_an_arm_without_ion_only_if_that_has_guards(firefox):
    def is_inspected(*mitigations):
        arm = Arm("arm", firefox, frozenset(mitigations), Settings(), {"no_optimizer": True})
        return launching._needs_inspection(arm)

    assert not is_inspected("no-optimizer")
    assert is_inspected("no-optimizer", "index")


def test_an_optimizer_that_is_left_on_is_seen(chromium, monkeypatch):
    monkeypatch.setattr(hardening, "_PATIENCE_SECONDS", 1)
    only_maglev = Settings(flags=["--js-flags=--no-turbofan --liftoff-only"])
    with closing(chromium.launch(only_maglev)) as instance:
        instance.start()
        seen = verify.effects(instance, {"no_optimizer": True})
    assert seen == {"no_optimizer": "only JavaScript is optimised"}


def test_protection_keys_are_skipped_on_a_cpu_without_them(chromium, monkeypatch):
    monkeypatch.setattr(machine, "cpu_flags", lambda: {"sse2", "avx2"})
    reason = survey._try_switch(chromium, "protection-keys")
    assert reason.endswith("but it can have no effect: this CPU lacks pku.")


def test_a_switch_that_is_taken_and_does_nothing_gives_no_figure(cli, work):
    cli.prelude += """
from jitcost.study.mitigations import HARDENING
HARDENING["wasm-bounds"].spidermonkey.on[:] = ["--no-asmjs"]
from jitcost.arms import hardening
hardening._PATIENCE_SECONDS = 0.3"""
    study = ("--browser", "spidermonkey", "--arms", "none,wasm-bounds,all-jit")
    plan = cli.json("matrix", *study, *ONCE, "--dry-run")
    assert "does not show the effect" in plan["skipped"][0]["reason"]
    assert not {"wasm-bounds", "jitless"} & set(plan["arms"][1]["mitigations"])


def test_without_ion_the_shell_is_verified_by_baselines_caches(cli, work):
    shell = ("matrix", "--browser", "spidermonkey", "--flag=--no-ion", *ONCE)
    arms = by_name(cli.json(*shell, "--arms", "none,all-jit"))
    assert arms["none"]["observed"]["object_mitigations"] is False
    assert arms["all-jit"]["observed"]["object_mitigations"] is True
    assert arms["all-jit"]["mitigations"] == ["index", "jit-to-cxx", "object", "string"]
    assert "only Ion emits value" in cli.refuses(*shell, "--arms", "none,value")


def test_an_arms_own_flag_is_shown_and_is_read_in_the_baseline_too(cli, work):
    cli.write("s.toml", '[[arms]]\nname = "none"\n[[arms]]\nname = "lazy"\nflags = ["--max-lazy"]')
    done = cli.run("matrix", "--browser", "node", "--study", "s.toml", *ONCE, "--json")
    assert "lazy  --max-lazy" in done.stderr
    arms = json.loads(done.stdout)["arms"]
    assert [arm["observed"]["v8:max-lazy"] for arm in arms] == [False, True]
