import json
import shutil
from pathlib import Path

from helpers.cli import WITHOUT_REPORT

CHASE = """const order = new Int32Array(1024).map((_, i) => (i * 37 + 1) % 1024);
function run() { let at = 0; for (let i = 0; i < 1e5; i++) at = order[at]; return at; }"""
TWO_BUILDS = ("--browser", "obj/", "--against", "102")


def test_a_local_build_against_itself_without_a_mitigation(cli):
    cli.write("chase.js", CHASE)
    cli.write("obj/dist/bin/js", f'#!/bin/sh\nexec {shutil.which("js102")} "$@"')
    builds = (*TWO_BUILDS, "--against-env", "JIT_OPTION_spectreIndexMasking=false")
    gate = ("--fail-above-change", "all-jit=1")
    # Other tests can keep a compiler's thread off the CPUs until the warm-up is over.
    builds += ("--flag=--ion-offthread-compile=off",)
    work = ("--workload", "chase.js", "--rounds", 1, "--out", "out")
    done = cli.run("matrix", *builds, *gate, *work, "--json", code=125)
    summary = json.loads(done.stdout)
    expected = {
        "arm": "all-jit",
        "of": "change",
        "limit_pct": 1,
        "outcome": "too wide",
        "by_estimate": None,
    }
    assert summary["gates"] == [expected | {"cause": "rough"}]
    assert summary["arms"][1]["observed"]["index_masking"] is True
    assert summary["parent_arms"][1]["observed"]["index_masking"] is False
    (function,) = summary["change"]["code"]["functions"]
    assert (function["name"], function["file"], function["line"]) == ("run", "chase.js", 2)
    assert ("index" in function["before"], function["after"]["index"] > 0) == (False, True)
    pasted = cli.run("report", "out", "--format", "review", *gate, code=125).stdout
    assert pasted == (cli.folder / "out/review.md").read_text()
    assert "without the index mitigation" in pasted
    assert cli.json("report", "out")["verdict"] == summary["verdict"]


def test_a_jetstream_test_that_fails_only_in_the_patched_build_fails_the_gate(cli):
    cli.prelude += WITHOUT_REPORT
    suite = shutil.copytree(Path(__file__).with_name("suites") / "jetstream", cli.folder / "suite")
    source = (suite / "chase.js").read_text()
    (suite / "chase.js").write_text(
        source.replace('=== "Bad"', '=== "Bad" && os.getenv("PATCHED")')
    )
    cli.write("obj/dist/bin/js", f'#!/bin/sh\nPATCHED=1 exec {shutil.which("js102")} "$@"')
    builds = (*TWO_BUILDS, "--no-code", "--fail-above-change", "all-jit=99")
    summary = cli.json(
        "matrix", *builds, "--workload", f"jetstream3:{suite}", "--rounds", 1, code=3
    )
    assert summary["verdict"]["sentence"].startswith(
        "Fail: the parent passes Bad, but the patched build does not;"
    )
    named = ("matrix", "--workload", f"jetstream3:{suite}", "--subtests", "Bad")
    done = cli.run(*named, *builds, code=3)
    assert done.stdout.startswith("Fail: the parent passes Bad")
    assert "cannot run: it fails in" in done.stderr
    # Now it fails in the parent too, which is no fault of the patch.
    (suite / "chase.js").write_text(source)
    assert "cannot run: it fails in" in cli.run(*named, *builds, code=128).stderr
