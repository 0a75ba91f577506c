import os

import pytest

from helpers.cli import by_name

SHORT = ("--browser", "chromium", "--subtests", "Crypto", "--rounds", 1)


def test_the_default_study_measures_ssbd_and_says_what_v8_lacks(cli, ssbd):
    flags = [
        "--flag=--js-flags=--no-sparkplug",
        "--flag=--js-flags=--stack-size=900",
        "--flag=--disable-features=Translate",
    ]
    done = cli.run("matrix", *SHORT, *flags, "--out", "out")
    assert "no Spectre V1 JIT switch" in done.stderr
    arms = by_name(cli.json("report", "out"))
    assert {name: arm["observed"]["ssbd"] for name, arm in arms.items()} == {
        "none": False,
        "ssbd": True,
        "control": False,
    }
    assert arms["ssbd"]["notes"] == ["passed on, but not verifiable: --disable-features=Translate"]
    observed = arms["ssbd"]["observed"]
    assert (observed["v8:sparkplug"], observed["v8:stack-size"], observed["sandbox"]) == (
        False,
        "900",
        os.geteuid() != 0,
    )


def test_the_official_protocol_and_an_arm_that_v8_lacks(cli):
    summary = cli.json("matrix", *SHORT, "--arms", "none,all-jit", "--protocol", "official")
    assert (summary["protocol"], summary["rounds"], summary["skipped"][0]["name"]) == ("official", 1, "all-jit")


def test_what_a_sandbox_needs_reaches_every_launch(cli):
    check = 'case "$* $CHROME_DEVEL_SANDBOX" in --version*|*--disable-gpu-sandbox*/my/helper) ;; *) exit 1;; esac'
    cli.write("chromium", f'#!/bin/sh\n{check}\nunset CHROME_DEVEL_SANDBOX\nexec chromium "$@"')
    options = ("--binary", "./chromium", "--flag=--disable-gpu-sandbox", "--dry-run", "--timeout", "20s")
    assert cli.json("matrix", *SHORT, *options, env={"CHROME_DEVEL_SANDBOX": "/my/helper"})["dry_run"]


def test_an_unknown_v8_flag_is_refused_by_name(cli):
    assert "Did you mean --sparkplug?" in cli.refuses("matrix", *SHORT, "--flag=--js-flags=--sparkplugg")


def test_site_isolation_is_verified_by_the_process_of_each_frame(cli):
    none, isolated = cli.json("matrix", "--study", "site-isolation", "--arms", "none,site-isolation", "--rounds", 1)[
        "arms"
    ]
    assert (none["observed"]["site_isolation"], isolated["observed"]["site_isolation"]) == (False, True)
    assert isolated["overhead_pct"]["browser_memory"]["estimate"] > 0


def test_its_code_has_no_mitigation_sequence(cli):
    found = cli.json("asm", "--browser", "chromium", "--subtests", "Crypto")
    assert found["by_tier"]["Turbofan"]["instructions"] > 1000
    assert (found["mitigations"], found["classes"]["poison"], found["truncated"]) == ([], 0, False)


SPEEDOMETER = {
    "resources/tests.mjs": 'export const Suites = [{ name: "Good" }, { name: "Bad", disabled: true }];',
    "index.html": """<head></head><script>window.benchmarkClient = { start() {
        if (location.search.includes("Bad")) this.handleError(new Error("Bad broke"));
        else this.didFinishLastIteration({ Good: { mean: 50 }, Score: { mean: 20 } });
    } }</script>""",
}
JETSTREAM = {
    "index.html": '<head><script src="JetStreamDriver.js"></script></head>',
    "JetStreamDriver.js": """
        const benchmarksByName = new Map([
            ["Good", { name: "Good", score: 20 * crossOriginIsolated }], ["Bad", { name: "Bad", score: 9 }]]);
        const chosen = new URLSearchParams(location.search).get("test") ?? "Good";
        const benchmarks = chosen.split(",").map((name) => benchmarksByName.get(name));
        window.JetStream = { isReady: true, start() {}, benchmarks,
            errors: chosen.includes("Bad") ? [{ benchmark: "Bad", error: "Bad broke" }] : [] };
    """,
}


@pytest.mark.parametrize(("suite", "files"), [("speedometer", SPEEDOMETER), ("jetstream", JETSTREAM)])
def test_a_suite_gives_its_own_scores_and_a_failed_test_gives_none(cli, suite, files):
    """The checkouts here are stand-ins with the real suites' interfaces."""
    for name, text in files.items():
        cli.write(f"suite/{name}", text)
    study = ("matrix", "--browser", "chromium", "--workload", f"{suite}:suite", "--arms", "none", "--rounds", 1)
    assert cli.json(*study)["arms"][0]["absolute"]["subtests"] == {"Good": pytest.approx(20)}
    cli.prelude = "from jitcost.core import defaults; defaults.ATTEMPTS = 1"
    failed = cli.run(*study, "--subtests", "good,bad", code=1)
    assert ("Bad broke" in failed.stderr, failed.stdout) == (True, "")
