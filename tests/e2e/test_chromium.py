import os

import pytest

from helpers.cli import by_name

SHORT = ("--browser", "chromium", "--subtests", "Crypto", "--rounds", 1)
#: It starts Chromium only if it was given a flag and a variable for the sandbox.
NEEDS_ITS_SANDBOX = """#!/bin/sh
case "$* $CHROME_DEVEL_SANDBOX" in --version*|*--disable-gpu-sandbox*/my/helper) ;; *) exit 1;; esac
unset CHROME_DEVEL_SANDBOX
exec chromium "$@"
"""


def test_the_default_study_measures_ssbd_and_says_what_v8_lacks(cli, ssbd):
    flags = [
        "--flag=--js-flags=--no-sparkplug",
        "--flag=--js-flags=--stack-size=900",
        "--flag=--disable-features=Translate",
    ]
    done = cli.run("matrix", *SHORT, *flags, "--out", "out")
    assert "no Spectre V1 JIT switch" in done.stderr
    arms = by_name(cli.json("report", "out"))
    has_ssbd = {name: arm["observed"]["ssbd"] for name, arm in arms.items()}
    assert has_ssbd == {"none": False, "ssbd": True, "control": False}
    assert arms["ssbd"]["notes"] == [
        "flags passed on, but not verifiable: --disable-features=Translate"
    ]
    observed = arms["ssbd"]["observed"]
    assert (observed["v8:sparkplug"], observed["v8:stack-size"]) == (False, "900")
    assert observed["sandbox"] == (os.geteuid() != 0)


@pytest.mark.usefixtures("chromium")
def test_the_official_protocol_and_an_arm_that_v8_lacks(surveyed):
    summary = surveyed.json("matrix", *SHORT, "--arms", "none,all-jit", "--protocol", "official")
    assert (summary["protocol"], summary["rounds"]) == ("official", 1)
    assert summary["skipped"][0]["name"] == "all-jit"


def test_what_a_sandbox_needs_reaches_every_launch(cli):
    cli.write("chromium", NEEDS_ITS_SANDBOX)
    cli.env["CHROME_DEVEL_SANDBOX"] = "/my/helper"
    build = ("--binary", "./chromium", "--flag=--disable-gpu-sandbox")
    assert cli.json("matrix", *SHORT, *build, "--dry-run", "--timeout", "20s")["dry_run"]


@pytest.mark.usefixtures("chromium")
def test_an_unknown_v8_flag_is_refused_by_name(surveyed):
    message = surveyed.refuses("matrix", *SHORT, "--flag=--js-flags=--sparkplugg")
    assert "Did you mean --sparkplug?" in message


@pytest.mark.usefixtures("chromium")
def test_site_isolation_is_verified_by_the_process_of_each_frame(surveyed):
    study = ("--study", "site-isolation", "--arms", "none,site-isolation", "--rounds", 1)
    none, isolated = surveyed.json("matrix", *study)["arms"]
    assert none["observed"]["site_isolation"] is False
    assert isolated["observed"]["site_isolation"] is True
    assert isolated["overhead_pct"]["browser_memory"]["estimate"] > 0


@pytest.mark.usefixtures("chromium")
def test_site_isolation_is_not_compared_with_a_stock_browser_that_has_it(surveyed):
    study = ("--study", "site-isolation", "--arms", "stock,site-isolation,control")
    [skipped] = surveyed.json("matrix", *study, "--dry-run")["skipped"]
    assert "already runs with site-isolation on in the arm stock" in skipped["reason"]
    unrelated = "--flag=--mute-audio"
    assert surveyed.json("matrix", *study, unrelated, "--dry-run")["skipped"] == [skipped]
    switched_off = "--flag=--disable-features=SitePerProcess"
    assert surveyed.json("matrix", *study, switched_off, "--dry-run")["skipped"] == []


@pytest.mark.usefixtures("chromium")
def test_its_code_has_no_mitigation_sequence(surveyed):
    capture = surveyed.json("asm", "--browser", "chromium", "--subtests", "Crypto")
    assert capture["by_tier"]["Turbofan"]["instructions"] > 1000
    assert (capture["mitigations"], capture["classes"]["poison"]) == ([], 0)
    assert capture["truncated"] is False
