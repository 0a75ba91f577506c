import json
import re
import tomllib
from pathlib import Path

import pytest

import jitstats
from helpers import synthetic
from helpers.cli import ANY_CORE, WITHOUT_WAITING, by_name
from jitcost.arms.survey import Surveyor
from jitcost.core.paths import ROOT
from jitcost.engines import jit_options
from jitcost.host.cores import cpu_list
from specctl import host

SHORT = ("--subtests", "Crypto", "--rounds", 1, *ANY_CORE)
#: With --expose-gc it does four times the work, which is a loss of 75%.
MORE_WORK_WITH_A_FLAG = """
const count = typeof gc === "function" ? 40000 : 10000;
function run() {
  let sum = 1;
  for (let i = 0; i < count; i++) sum = Math.imul(sum ^ i, 77);
  return sum;
}
"""


@pytest.mark.parametrize(
    ("browser", "key"),
    [
        ("spidermonkey", "index_masking"),
        ("node@14", "untrusted_code_mitigations"),
        ("javascriptcore", "gigacage"),
    ],
)
def test_the_default_arms(cli, ssbd, browser, key):
    arms = by_name(cli.json("matrix", "--browser", browser, *SHORT))
    states = {name: (arm["observed"][key], arm["observed"]["ssbd"]) for name, arm in arms.items()}
    assert states == {
        "none": (False, False),
        "all-jit": (True, False),
        "all-jit+ssbd": (True, True),
        "control": (False, False),
    }


def test_two_lanes_by_cells_with_a_real_shell(cli, two_cpus):
    siblings = Path("/sys/devices/system/cpu").glob("cpu*/topology/core_cpus_list")
    physical_cores = {min(cpu_list(file)) for file in siblings}
    if len(physical_cores) < 2:
        pytest.skip("It needs two physical cores.")
    cli.prelude += "\nfrom jitcost.protocols.base import Protocol; Protocol.least_in_round = 2"
    options = ("--arms", "none,index", "--subtests", "Crypto", "--precision", "50%", "--lanes", 2)
    summary = cli.json("matrix", "--browser", "spidermonkey", *options)
    assert (summary["stopped"], summary["schedule"]) == ("precision", "cells")
    assert summary["rough"] is False
    assert summary["arms"][1]["observed"]["gc:incrementalGCEnabled"] == 0
    assert summary["off_thread_pct"] is not None


def test_v8s_poison_is_found_live(cli):
    none, mitigated = cli.json("asm", "--browser", "node@14", "--subtests", "Crypto")["captures"]
    assert (none["mitigations"], mitigated["mitigations"]) == ([], ["poison"])
    assert mitigated["growth_pct"]["poison"]["instructions"] > 0


def test_a_build_that_ignores_a_setting_is_caught_by_its_code(cli):
    cli.write("js", '#!/bin/sh\nJIT_OPTION_spectreIndexMasking=false exec js102 "$@"')
    message = cli.refuses(
        "matrix", "--browser", "spidermonkey", "--binary", "./js", "--arms", "none,index", *SHORT
    )
    assert "index_masking true false <- differs" in " ".join(message.split())


def test_a_jsc_that_ignores_the_cages_switch_is_caught_by_its_code(cli):
    cli.write("jsc", '#!/bin/sh\nGIGACAGE_ENABLED=1 exec jsc "$@"')
    message = cli.refuses(
        "matrix", "--browser", "javascriptcore", "--binary", "./jsc", "--arms", "none", *SHORT
    )
    assert "gigacage false true <- differs" in " ".join(message.split())


def test_the_documented_new_mitigation_leaves_a_shell_without_it_working(monkeypatch):
    (example,) = re.findall(r"```toml\n(.*?)```", (ROOT / "docs/development.md").read_text(), re.S)
    entry = jit_options.JitOption(**tomllib.loads(example)["mitigations"]["stack"])
    monkeypatch.setitem(jit_options.CATALOGUE, "stack", entry)
    with Surveyor(install=True) as surveyor:
        mitigations = list(surveyor.engine("spidermonkey").mitigations)
    assert mitigations == ["index", "object", "string", "value", "jit-to-cxx"]


def test_under_forced_ssbd_no_arm_is_called_off(cli, ssbd):
    summary = cli.json(
        "matrix", "--browser", "spidermonkey", *SHORT, before=host.wrapper_command("force")
    )
    states = [(arm["observed"]["ssbd"], arm["notes"]) for arm in summary["arms"]]
    assert states == [(True, ["under SSBD"])] * 3
    assert summary["skipped"][0]["name"] == "all-jit+ssbd"
    assert "seccomp=unconfined" in summary["skipped"][0]["reason"]


def test_with_seccomp_the_filter_is_what_is_named_and_verified(cli, ssbd):
    options = ("--browser", "spidermonkey", "--ssbd", "seccomp", "--arms", "none,all-jit+ssbd")
    arm = cli.json("matrix", *options, *SHORT)["arms"][1]
    implied = host.judge_ssbd().seccomp_implies
    assert arm["name"] == "all-jit+seccomp"
    assert (arm["observed"]["seccomp_filter"], arm["observed"]["ssbd"]) == (True, implied)
    assert arm["notes"] == ["the filter turned SSBD on" if implied else "SSBD stayed off"]


def test_an_official_run_has_all_17_scores(cli):
    scores = cli.json(
        "matrix", "--browser", "node", "--protocol", "official", "--arms", "none", "--rounds", 1
    )
    assert len(scores["arms"][0]["absolute"]["subtests"]) == 17


def test_extra_work_in_a_users_function_is_found_and_trips_the_gate(cli):
    cli.prelude = WITHOUT_WAITING
    cli.write("mine.js", MORE_WORK_WITH_A_FLAG)
    arms = '[[arms]]\nname = "less"\n[[arms]]\nname = "more"\nflags = ["--expose-gc"]'
    cli.write("mine.toml", arms)
    study = ("--browser", "node", "--study", "mine.toml", "--workload", "mine.js")
    gate = ("--precision", 20, "--fail-above", "more=10%")
    done = cli.run("matrix", *study, *gate, "--out", "out", "--json", code=3)
    loss = json.loads(done.stdout)["arms"][1]["score_loss_pct"]
    assert loss["estimate"] == pytest.approx(75, abs=10)
    cli.run("report", "out", "--format", "csv", "--fail-above", "more=95")


def test_a_dry_run_writes_nothing_and_a_resume_refuses_what_differs(cli):
    study = ("matrix", "--browser", "node", "--arms", "none,control", *SHORT, "--out", "out")
    assert cli.json(*study, "--dry-run")["expected_seconds"] > 0
    assert not (cli.folder / "out").exists()
    cli.run(*study)
    resume = ("matrix", "--resume", "--out", "out")
    assert "different study" in cli.refuses(*resume, "--subtests", "Box2D")
    of_another_build = cli.refuses(*resume, "--browser", "node@14")
    assert "different binary" in of_another_build
    assert "Give the same build" in of_another_build
    file = cli.folder / "out/manifest.json"
    manifest = json.loads(file.read_text())
    file.write_text(json.dumps(manifest | {"machine": manifest["machine"] | {"kernel": "2.6"}}))
    synthetic.reseal(file.parent)
    assert 'kernel: was "2.6"' in cli.refuses(*resume)
    assert jitstats.load(cli.folder / "out").rounds == 1
