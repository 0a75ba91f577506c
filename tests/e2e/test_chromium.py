import os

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
    assert (summary["protocol"], summary["rounds"], summary["skipped"][0]["name"]) == (
        "official",
        1,
        "all-jit",
    )


def test_what_a_sandbox_needs_reaches_every_launch(cli):
    check = 'case "$* $CHROME_DEVEL_SANDBOX" in --version*|*--disable-gpu-sandbox*/my/helper) ;; *) exit 1;; esac'
    cli.write("chromium", f'#!/bin/sh\n{check}\nunset CHROME_DEVEL_SANDBOX\nexec chromium "$@"')
    options = (
        "--binary",
        "./chromium",
        "--flag=--disable-gpu-sandbox",
        "--dry-run",
        "--timeout",
        "20s",
    )
    assert cli.json("matrix", *SHORT, *options, env={"CHROME_DEVEL_SANDBOX": "/my/helper"})[
        "dry_run"
    ]


def test_an_unknown_v8_flag_is_refused_by_name(cli):
    assert "Did you mean --sparkplug?" in cli.refuses(
        "matrix", *SHORT, "--flag=--js-flags=--sparkplugg"
    )


def test_site_isolation_is_verified_by_the_process_of_each_frame(cli):
    none, isolated = cli.json(
        "matrix", "--study", "site-isolation", "--arms", "none,site-isolation", "--rounds", 1
    )["arms"]
    assert (none["observed"]["site_isolation"], isolated["observed"]["site_isolation"]) == (
        False,
        True,
    )
    assert isolated["overhead_pct"]["browser_memory"]["estimate"] > 0


def test_its_code_has_no_mitigation_sequence(cli):
    found = cli.json("asm", "--browser", "chromium", "--subtests", "Crypto")
    assert found["by_tier"]["Turbofan"]["instructions"] > 1000
    assert (found["mitigations"], found["classes"]["poison"], found["truncated"]) == ([], 0, False)
