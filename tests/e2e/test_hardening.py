"""The hardening that today's engines switch, and arms with flags of their own."""

import json
from types import SimpleNamespace

import pytest

from helpers.cli import by_name
from jitcost.arms import verify
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.engines.base import Settings
from jitcost.engines.shell import require_accepted
from jitcost.study.mitigations import HARDENING

WORK = "function run() { let sum = 0; for (let i = 0; i < 9999; i++) sum += i % 7; return sum; }"
ONCE = ("--workload", "work.js", "--rounds", 1)


@pytest.fixture
def work(cli):
    return cli.write("work.js", WORK)


@pytest.mark.parametrize(
    ("browser", "switched"),
    [("firefox", ["wasm-bounds", "write-protect"]), ("chromium", ["wasm-bounds"])],
)
def test_each_effect_shows_in_a_browser_with_its_switch_and_not_without(browser, switched):
    with Surveyor(install=True) as surveyor:
        engine = surveyor.engine(browser)
        wanted = {HARDENING[name].observed: True for name in switched} | {"jitless": False}
        for settings, effects in [
            ([engine.switch(HARDENING[name]).on for name in switched], wanted),
            ([], dict.fromkeys(wanted, False)),
            ([engine.switch(HARDENING["jitless"]).on], {"jitless": True}),
        ]:
            together = Settings()
            for each in settings:
                together = together.plus(each)
            instance = engine.launch(together)
            try:
                instance.start()
                assert verify.effects(instance, effects) == effects
            finally:
                instance.close()


def test_the_study_runs_what_the_build_has_and_skips_what_has_nothing_to_act_on(cli, work):
    summary = cli.json("matrix", "--browser", "node", "--study", "hardening", *ONCE)
    arms = by_name(summary)
    assert [arms[name]["observed"]["jitless"] for name in ("none", "jitless")] == [False, True]
    assert "has no wasm" in next(
        each["reason"] for each in summary["skipped"] if each["name"] == "wasm-bounds"
    )
    work.write_text(f"{WORK} new WebAssembly.Memory({{ initial: 1 }});")
    plan = cli.json("matrix", "--browser", "node", "--arms", "none,wasm-bounds,jitless", *ONCE)
    assert [arm["observed"]["wasm_bounds_checks"] for arm in plan["arms"]] == [False, True]
    assert [(each["name"], "no WebAssembly" in each["reason"]) for each in plan["skipped"]] == [
        ("jitless", True)
    ]
    assert {each["code"] for each in plan["warning_details"]} <= {"disturbed"}


def test_a_switch_that_is_taken_and_does_nothing_gives_no_figure(cli, work):
    cli.prelude += """
from jitcost.study.mitigations import HARDENING
HARDENING["wasm-bounds"].spidermonkey.on[:] = ["--no-asmjs"]
from jitcost.arms import hardening
hardening._PATIENCE_SECONDS = 0.3"""
    plan = cli.json(
        "matrix",
        "--browser",
        "spidermonkey",
        "--arms",
        "none,wasm-bounds,all-jit",
        *ONCE,
        "--dry-run",
    )
    assert "does not show the effect" in plan["skipped"][0]["reason"]
    assert not {"wasm-bounds", "jitless"} & set(plan["arms"][1]["mitigations"])


def test_without_ion_the_shell_is_verified_by_baselines_caches(cli, work):
    shell = ("matrix", "--browser", "spidermonkey", "--flag=--no-ion", *ONCE)
    arms = by_name(cli.json(*shell, "--arms", "none,all-jit"))
    assert [arms[name]["observed"]["object_mitigations"] for name in ("none", "all-jit")] == [
        False,
        True,
    ]
    assert arms["all-jit"]["mitigations"] == ["index", "jit-to-cxx", "object", "string"]
    assert "only Ion emits value" in cli.refuses(*shell, "--arms", "none,value")


def test_an_arms_own_flag_is_shown_and_is_read_in_the_baseline_too(cli, work):
    cli.write("s.toml", '[[arms]]\nname = "none"\n[[arms]]\nname = "lazy"\nflags = ["--max-lazy"]')
    done = cli.run("matrix", "--browser", "node", "--study", "s.toml", *ONCE, "--json")
    assert "lazy  --max-lazy" in done.stderr
    assert [arm["observed"]["v8:max-lazy"] for arm in json.loads(done.stdout)["arms"]] == [
        False,
        True,
    ]


def test_a_flag_that_crashes_a_shell_is_named_alone_with_the_cause(cli):
    crash = "printf '#\\n# Fatal error in , line 0\\n# Check failed: x.\\n#\\n' >&2; exit 133"
    shell = cli.write("shell", f'#!/bin/sh\ncase "$*" in *--bad*) {crash};; esac; echo ok')
    engine = SimpleNamespace(binary=shell, title="Node", version="20")
    with pytest.raises(
        BadInput, match=r"refuses --bad: Fatal error in , line 0: Check failed: x\.$"
    ):
        require_accepted(engine, ["--good", "--bad", "--fine"])
