"""Ordinary mistakes and mishaps, each of which once gave a wrong figure, a hang or a loss."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import jitstats
from helpers import synthetic
from helpers.cli import wait_for
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.host import machine
from jitcost.run.plan import prepare
from jitcost.study.model import Study

NODE = (
    "matrix",
    "--browser",
    "node",
    "--arms",
    "none,control",
    "--rounds",
    1,
    "--workload",
    "mine.js",
)
WORK = "const run = () => Array.from({ length: 99 }, Math.random);"
ALONE = ("exec", "--arms", "none", "--rounds", 1)


@pytest.fixture
def tried(tmp_path):
    """Plans a study of that script, as the command line would, without the seconds that its start takes."""

    def plan(source, browser="node"):
        (file := tmp_path / "mine.js").write_text(source)
        with Surveyor(install=True) as surveyor:
            return prepare(
                Study(browser=browser, select=["none"], workload=str(file)), surveyor
            ).protocol.workload

    return plan


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "const table = new Int32Array(64); function run() { table[5] * table[6]; }",
            "than an empty function",
        ),
        (
            "function run(size) { let sum = 0; for (let i = 0; i < size; i++) sum += i; return sum; }",
            "parameter",
        ),
        (
            "const left = Array(20000).fill(1); "
            "function run() { let n = 0; for (let i = 0; i < 999 && left.length; i++) n += left.pop(); return n; }",
            "than an empty function",
        ),
        ("function run() {\n  return missing;\n}", "mine.js:2"),
        ("function* run() { yield Math.random(); }", "generator"),
        (f"{WORK} const check = (found) => console.assert(!found, 'wrong sum');", "wrong sum"),
    ],
    ids=["optimised away", "takes a size", "runs dry", "throws", "a generator", "asserts"],
)
def test_work_that_is_not_there_has_no_cost(tried, source, message):
    with pytest.raises(BadInput, match=re.escape(message)):
        tried(source)


@pytest.mark.parametrize("browser", ["node", "spidermonkey", "javascriptcore"])
def test_an_error_behind_a_missing_await_is_not_measured(tried, browser):
    with pytest.raises(BadInput, match="wrong sum, in a promise"):
        tried(
            WORK
            + "const verify = async () => { throw Error('wrong sum'); }; function check() { verify(); }",
            browser,
        )


def test_a_workload_that_waits_ends_and_says_so(cli):
    cli.write("mine.js", "const run = () => new Promise((done) => setTimeout(done, 100));")
    summary = cli.json(*NODE, "--out", "out")
    assert "mostly waits" in " ".join(summary["warnings"])
    assert jitstats.load(cli.folder / "out").samples["iterations"].max() < 50


@pytest.mark.parametrize("browser", ["spidermonkey", "javascriptcore"])
def test_print_and_console_log_work_in_the_shells(tried, browser):
    assert tried('print("a"); console.log("b");' + WORK, browser).subtests == ["mine"]


def test_a_wrapper_that_starts_another_shell_stops_the_study(cli):
    cli.write("js", f'#!/bin/sh\nexec {cli.folder}/current "$@"')
    (cli.folder / "current").symlink_to(shutil.which("js102"))
    study = (
        "--browser",
        "spidermonkey",
        "--binary",
        "./js",
        "--arms",
        "none",
        "--subtests",
        "Crypto",
        "--rounds",
        99,
    )
    running = cli.fork("matrix", *study)
    running.wait_until_said("round 1")
    os.replace(shutil.copy(shutil.which("js102"), cli.folder / "other"), cli.folder / "current")
    running.finish(2)
    assert "program" in running.log.read_text()


def test_a_script_that_is_replaced_is_never_pooled(cli):
    cli.write("job.sh", "echo 'sleep 0' > job.sh")
    assert "job.sh changed during the study" in cli.refuses(
        *ALONE, "--out", "out", "--", "sh", "job.sh"
    )
    assert "different script" in cli.refuses("exec", "--resume", "--out", "out")


def test_what_a_run_leaves_behind_is_ended_before_the_next(cli):
    script = 'kill -0 "$(cat pid)" && exit 9; setsid sleep 600 & echo $! > pid'
    summary = cli.json("exec", "--arms", "none", "--rounds", 3, "--", "sh", "-c", script)
    (warning,) = (each for each in summary["warnings"] if "disturbed" not in each)
    assert (summary["failures"], "3 of 3" in warning, "left processes" in warning) == (
        [],
        True,
        True,
    )


def test_a_server_that_prepare_starts_is_spared_and_its_files_may_change(cli):
    prepare = "sh -c '[ -e pid ] || { sleep 600 >/dev/null 2>&1 & echo $! > pid; }; echo kill -0 $(cat pid) > job.sh'"
    cli.write("job.sh", "")
    summary = cli.json(
        "exec", "--arms", "none", "--rounds", 1, "--prepare", prepare, "--", "sh", "job.sh"
    )
    assert (
        summary["failures"],
        [each for each in summary["warnings"] if "disturbed" not in each],
    ) == ([], [])


def test_variables_reach_the_twin_that_verifies_node_and_never_vanish_in_exec(cli):
    options = ("--browser", "node", "--arms", "none", "--subtests", "Crypto", "--rounds", 1)
    assert (
        cli.json("matrix", *options, "--env", "NODE_OPTIONS=--jitless")["arms"][0]["observed"][
            "jit"
        ]
        is False
    )
    cli.write("mine.toml", '[[arms]]\nname = "none"\nenv = { TUNING = "1" }')
    assert "env is for an engine" in cli.refuses("exec", "--study", "mine.toml", "--", "true")


def test_a_figure_is_found_before_any_amount_of_output_and_none_goes_to_disk(cli):
    script = "echo rate 7; yes | head -c 9000000; echo rate 1 >&2; yes | head -c 40000000 >&2"
    limited = ["prlimit", "--fsize=8000000"]
    summary = cli.json(*ALONE, "--metric", r"rate (\d+)", "--", "sh", "-c", script, before=limited)
    assert summary["arms"][0]["absolute"]["total"] == pytest.approx(7)


@pytest.mark.parametrize("figure", ["1,234.5", "1.5e-03"])
def test_half_a_number_is_no_figure(cli, figure):
    assert (
        "cut off"
        in cli.run(
            *ALONE, "--metric", r"rate ([\d.]+)", "--", "echo", "rate", figure, code=1
        ).stderr
    )


def test_a_reader_that_goes_away_fails_nothing(cli):
    words = [*cli.entry, *map(str, ALONE), "--out", "out", "--", "true"]
    with subprocess.Popen(
        words, cwd=cli.folder, env=cli.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as study:
        study.stdout.close()
    assert (study.returncode, jitstats.load(cli.folder / "out").rounds) == (0, 1)


INTERRUPTED = """
from jitstats.kinds.common.report import Report
def export(*_): raise {}
Report.export = export
"""


@pytest.mark.parametrize(("error", "code"), [("KeyboardInterrupt", 130), ("MemoryError", 1)])
def test_the_table_comes_before_the_report_is_drawn(cli, error, code):
    cli.prelude = INTERRUPTED.format(error)
    assert "baseline" in cli.run(*ALONE, "--", "true", code=code).stdout


def test_a_full_disk_leaves_the_old_report(cli):
    folder = synthetic.study(cli.folder / "out").results.folder
    (folder / "report.html").write_text("old")
    assert "not written" in cli.run("report", "out", before=["prlimit", "--fsize=9000"]).stderr
    assert [file.read_text() for file in cli.folder.glob("out/report.*")] == ["old"]


SUSPENDS = """
import os, signal, time
from jitcost.core import interrupts
interrupts.install()
clocks = time.monotonic(), interrupts.clock()
os.kill(os.getpid(), signal.SIGTSTP)
print((time.monotonic() - clocks[0]) - (interrupts.clock() - clocks[1]))
"""


def test_the_budgets_clock_stands_still_under_ctrl_z():
    with subprocess.Popen([sys.executable, "-c", SUSPENDS], stdout=subprocess.PIPE) as child:
        wait_for(lambda: machine.fields(Path(f"/proc/{child.pid}/status"))["State"].startswith("T"))
        time.sleep(1)
        child.send_signal(signal.SIGCONT)
        assert float(child.stdout.read()) > 0.5


def test_too_few_open_files_get_the_right_advice(cli):
    assert "ulimit -n" in cli.refuses(*ALONE, "--", "true", before=["prlimit", "--nofile=30"])


def test_escape_bytes_never_reach_the_terminal(cli):
    assert "\x1b" not in cli.refuses("matrix", "--subtests", "\x1b[2Jx")
    assert (
        "\x1b"
        not in cli.run(*ALONE, "--", "sh", "-c", r"printf '\033[2J' >&2; exit 1", code=1).stderr
    )
