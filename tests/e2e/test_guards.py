"""`guards` on real engines, and on copies of the shell that have lost guards."""

import json
import re
import shutil
from pathlib import Path

import pytest

from benchmarks.guards import reads_in, without
from helpers import interface
from helpers.cli import BRIEFLY

CHASE = """const order = new Int32Array(1024).map((_, i) => (i * 37 + 1) % 1024);
function run() { let at = 0; for (let i = 0; i < 1e5; i++) at = order[at]; return at; }"""
PARENT = ("--against", "spidermonkey@102")
#: This read of the object option is for Ion's inline caches alone, which the canary does not see.
IN_IONS_CACHES = 11
#: This read of the fence's option is for a native getter in those caches.
FOR_NATIVE_GETTERS = 4


@pytest.fixture(scope="module")
def shell():
    return Path(shutil.which("js102")).read_bytes()


def copy_without(cli, shell, option, which):
    reads = [read for read in reads_in(shell) if read.option == option]
    return ("--browser", without(shell, reads[which], cli.folder / "js"))


def guarded(document, operation, tier, kind):
    return document["operations"][operation][tier]["classes"].get(kind, {"guarded": 0})["guarded"]


@pytest.mark.parametrize(
    ("option", "number", "tier", "operation"),
    [
        ("index", 53, "BaselineIC", "string index"),
        ("object", IN_IONS_CACHES, "IonIC", "property read"),
        ("string", 1, "Ion", "substring"),
        ("value", 0, "Ion", "double, boxed"),
        ("fence", FOR_NATIVE_GETTERS, "IonIC", "call into C++, getter"),
    ],
)
def test_a_copy_with_one_read_off_has_lost_that_guard(cli, shell, option, number, tier, operation):
    found = cli.json(
        "guards", *copy_without(cli, shell, option, slice(number, number + 1)), *PARENT, code=3
    )
    assert {each["class"] for each in found["lost"]} == {option}
    [lost] = (each for each in found["lost"] if each["tier"] == tier)
    assert operation in lost["operations"]
    assert lost["after"] < lost["before"]
    assert lost["after_pct"] == 100 * lost["after"] / lost["checks_after"]
    assert found["gained"] == found["unknown"] == []
    assert interface.missing_keys("guards", found) == []
    assert "// guard" in lost["evidence"][0]["before"]
    # Those two checks are recognised only by their whole guard, so only their place can be shown.
    note = "// the most similar place" if option in ("index", "string") else "// unguarded"
    assert note in lost["evidence"][0]["after"]
    assert lost["finding"] in (cli.folder / found["out"] / "review.md").read_text()


def test_a_whole_mitigation_that_was_dropped_is_a_bad_commit_unless_that_is_meant(cli, shell):
    build = (*copy_without(cli, shell, "string", slice(None)), *PARENT)
    assert "allowed by --allow-lost" in cli.run("guards", *build, "--allow-lost", "string").stdout
    study = (
        "--workload",
        cli.write("chase.js", CHASE),
        "--rounds",
        1,
        "--fail-above-change",
        "all-jit=99",
    )
    verdict = cli.run("matrix", *build, *study, code=3).stderr.splitlines()[-1]
    assert verdict.startswith("Fail: guards were lost")
    assert "findings about string guards" in verdict


def test_a_lost_guard_fails_the_gate_of_a_study_and_comes_first_in_its_verdict(cli, shell):
    cli.prelude += f"\n{BRIEFLY}"
    build, gate = (
        (*copy_without(cli, shell, "object", slice(IN_IONS_CACHES, IN_IONS_CACHES + 1)), *PARENT),
        "--fail-above-change=all-jit=99",
    )
    study = ("--workload", cli.write("chase.js", CHASE), "--rounds", 1, "--exact", "--out", "out")
    summary = cli.json("matrix", *build, *study, gate, code=3)
    assert (summary["gates"][0]["cause"], summary["guards"]["lost"][0]["class"]) == (
        "lost guards",
        "object",
    )
    review = (cli.folder / "out/review.md").read_text()
    assert review.startswith("**jitcost: fail (lost guards).** Guards were lost")
    assert "> cmovne" in review
    before, after = (
        summary["change"]["code"][f"executed_{side}"]["Ion"] for side in ("before", "after")
    )
    assert after["classes"]["index"] == before["classes"]["index"] > 1e5
    meant = cli.run("report", "out", gate, "--allow-lost", "object", code=125).stdout
    assert ("equal work (counts, not times)" in meant, "Fail" in meant) == (True, False)


def test_waivers_are_stored_so_that_report_gives_the_same_verdict(cli, shell):
    build = (*copy_without(cli, shell, "value", slice(None)), *PARENT)
    printed = cli.run("guards", *build, code=3).stdout
    (name,) = re.findall(r"^value:\S+", printed, re.M)
    waivers = cli.write("waivers.toml", f'[[waivers]]\nfinding = "{name}"\nreason = "Needless."')
    found = cli.json("guards", *build, "--waivers", waivers, "--out", "out")
    (cli.folder / "waivers.toml").unlink()
    stored = cli.json("report", "out")
    assert stored["verdict"] == found["verdict"]
    assert stored["guards"]["allowed"][0]["because"] == "Needless."
    assert (
        "a finished run of the probes"
        in cli.run("guards", "--resume", "--out", "out", code=128).stderr
    )


def test_in_firefox_each_class_is_seen_in_each_tier(cli):
    found = cli.json("guards", "--browser", "firefox@157")
    for tier in ("BaselineIC", "IonIC", "Ion"):
        assert guarded(found, "element read, array", tier, "index")
        assert guarded(found, "property read", tier, "object")
        assert guarded(found, "string index", tier, "string")
    for call in ("call into C++", "call into C++, DOM method", "call into C++, DOM getter"):
        assert guarded(found, call, "Ion", "fence")
    for tier in ("Wasm", "WasmBaseline"):  # Its cmov lies on the way to the trap.
        index = found["operations"]["wasm memory64 read"][tier]["classes"]["index"]
        assert index == {"checks": 1, "guarded": 0, "ineffective": 1}
    assert found["operations"]["asm.js heap read"] == {"Wasm": None}  # This version has no asm.js.
    assert found["absent"] == ["asm.js heap read", "asm.js heap write"]


@pytest.mark.parametrize(
    ("browser", "tier", "kind"),
    [("spidermonkey-arm64", "IonIC", "index"), ("node@14", "Turbofan", "poison")],
)
def test_arm64_and_the_poison(cli, browser, tier, kind):
    assert guarded(cli.json("guards", "--browser", browser), "element read, array", tier, kind)


def test_a_mitigation_that_the_user_switched_off_is_no_loss_and_its_checks_are_seen_bare(cli):
    switch = "JIT_OPTION_spectreIndexMasking"
    found = cli.json(
        "guards",
        "--browser",
        "spidermonkey",
        "--env",
        f"{switch}=false",
        "--against-env",
        f"{switch}=true",
    )
    assert (found["lost"], {each["class"] for each in found["allowed"]}) == ([], {"index"})
    assert interface.missing_keys("guards with an allowed loss", found) == []
    for tier in ("BaselineIC", "IonIC", "Ion"):
        assert found["operations"]["element read, array"][tier]["classes"]["index"] == {
            "checks": 1,
            "guarded": 0,
        }


def test_a_parent_without_ion_cannot_show_that_no_guard_was_lost(cli):
    found = cli.json("guards", "--browser", "spidermonkey", "--against-flag=--no-ion", code=125)
    assert {(each["tier"], each["build"]) for each in found["unknown"]} >= {
        ("Ion", "parent"),
        ("IonIC", "parent"),
    }
    assert "did not compile in the parent" in found["verdict"]["sentence"]


def test_a_workloads_shares_of_sites_and_of_executions(cli):
    cli.prelude += f"\n{BRIEFLY}"
    options = (
        "--browser",
        "spidermonkey",
        *PARENT,
        "--workload",
        cli.write("chase.js", CHASE),
        "--exact",
    )
    found = cli.json("guards", *options)
    assert interface.missing_keys("guards in a workload", found) == []
    index = found["tiers"]["Ion"]["index"]
    assert (
        index["executed_checks"]
        == index["executed_guarded"]
        == pytest.approx(index["executed_guarded_loads"], rel=0.01)
    )
    assert (found["operations"], "same build" in found["warnings"][0]) == (
        found["parent"]["operations"],
        True,
    )
    assert found["parent"]["tiers"]["Ion"]["index"]["executed_guarded"] == index["executed_guarded"]
    assert 1e5 < index["executed_guarded_loads"] < found["workload"]["executed_loads"]
    assert (
        json.loads((cli.folder / found["out"] / "manifest.json").read_text())["guards"]["arm"]
        == "all-jit"
    )


def test_no_fault_of_jitcosts_own_is_taken_for_a_bad_commit(cli):
    assert (
        "Give true or false"
        in cli.run(
            "guards",
            "--browser",
            "spidermonkey",
            "--against-env",
            "JIT_OPTION_spectreIndexMasking=off",
            code=128,
        ).stderr
    )
    for words in (("guards", *PARENT), ("matrix", *PARENT, "--fail-above-change=all-jit=1")):
        assert (
            "needs Python"
            in cli.run(*words, env={"JITCOST_PYTHON": "/nonexistent"}, code=128).stderr
        )
