import subprocess
import sys

import pytest

from helpers.assembler import INDEX, assemble, dump
from jitasm.decode.jitdump import Blob
from specctl import host

NODE = ["matrix", "--browser", "node"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["matrix", "--browser", "firefx"], "Did you mean firefox?"),
        (["matrix", "--subtests", "Cripto"], "Did you mean Crypto?"),
        (["matrix", "--study", "ladr"], "Did you mean ladder?"),
        (["matrix", "--study", "broken.toml"], "line 2"),
        (["matrix", "--out", "taken"], "never overwritten"),
        (["matrix", "--rounds", "0"], "--rounds"),
        (["matrix", "--budget", "20"], "unit"),
        (["matrix", "--binary", "./firefox"], "is a Snap"),
        (["matrix", "--browser", "taken"], "write ./taken"),
        (["matrix", "--resume"], "no study to resume"),
        ([*NODE, "--arms", "none,sbd"], "Did you mean ssbd?"),
        ([*NODE, "--flag=--sparkplugg"], "no flag --sparkplugg"),
        ([*NODE, "--workload", "empty.js"], "defines no global function run()"),
        (["matrix", "--binary", "~nobody-at-all/firefox"], "does not exist"),
        (
            [
                "matrix",
                "--browser",
                "spidermonkey",
                "--study",
                "attribution",
                "--arms",
                "value,index+object",
            ],
            "shares",
        ),
        (["exec", "--", "cat", "caf\udce9"], "not UTF-8"),
        (["asm", "empty.js"], "the file is empty"),
        (["report", "taken"], "has no manifest.json"),
        (["compare", "broken.toml", "taken"], "hyperfine or pyperf"),
        (["exec", "--", "ls -l"], "no shell"),
        (["fleet", "start", "--inventory", "none.ini", "--", "matrix"], "does not exist"),
    ],
)
def test_bad_input_gets_exit_2_and_its_cause(cli, arguments, message):
    cli.write("taken/notes.txt", "mine")
    cli.write("broken.toml", "[[arms]]\nname = none\n")
    cli.write("empty.js", "")
    (cli.folder / "firefox").symlink_to(cli.write("snap", "#!/bin/sh"))
    assert message in cli.refuses(*arguments)
    assert [file.name for file in (cli.folder / "taken").iterdir()] == ["notes.txt"]


def test_doctor_judges_another_machine_from_its_files_alone(cli):
    cli.write("other/proc/cmdline", "mitigations=off")
    cli.write("other/sys/devices/system/cpu/vulnerabilities/spec_store_bypass", "Vulnerable")
    found = cli.json("doctor", "--sysroot", "other")["ssbd"]
    assert (found["controllable"], "mitigations=off" in found["reason"]) == (False, True)


def test_doctor_tries_ssbd_here(cli, ssbd):
    found = cli.json("doctor", "--browser", "node")
    assert found["ssbd"]["controllable"]
    effect = found["ssbd"]["effect"]
    assert effect["real"] is (effect["store_load_ratio"] > 1.3 * effect["arithmetic_ratio"])
    assert found["ssbd"]["seccomp_implies_ssbd"] is host.judge_ssbd().seccomp_implies
    assert all(probe["available"] or probe["reason"] for probe in found["probes"].values())


@pytest.mark.parametrize(
    "arguments", [["--help"], ["asm", "code.dump"], ["doctor", "--sysroot", "."]]
)
def test_a_command_without_a_study_does_not_import_pandas(tmp_path, arguments):
    (tmp_path / "code.dump").write_bytes(dump([Blob("Ion: f", 0x1000, assemble(INDEX))]))
    command = [sys.executable, "-X", "importtime", "-m", "jitcost", *arguments]
    imported = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=True
    ).stderr.split()
    assert "typer" in imported
    assert "pandas" not in imported


ELSEWHERE = """
import os, runpy, sys
import matplotlib.figure, pandas, pyarrow.parquet, rich.console, scipy.stats, typer
sys.platform = "darwin"
del os.sched_getaffinity, os.sched_setaffinity
sys.modules.update(dict.fromkeys(["fcntl", "pwd", "prctl", "pyseccomp", "rattler", "selenium"]))
runpy.run_module("jitcost", run_name="__main__")
"""


def test_reading_needs_nothing_of_linux_and_measuring_says_that_it_does(tmp_path):
    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-c", ELSEWHERE, *arguments],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )

    (tmp_path / "code.dump").write_bytes(dump([Blob("Ion: f", 0x1000, assemble(INDEX))]))
    (tmp_path / "times.json").write_text('{"results": [{"times": [1, 2]}]}')
    assert "cmovae" in run("asm", "code.dump", "--show", "index", "--out", "out").stdout
    assert "report.html" in run("report", "out").stdout
    assert "1.5 s" in run("compare", "times.json").stdout
    assert "needs Linux" in run("matrix").stderr
