"""Ordinary mistakes and mishaps, each of which once gave a wrong figure, a hang or a loss."""

import os
import re
import shutil
import subprocess

import pytest

import jitstats
from helpers import synthetic
from helpers.cli import ANY_CORE, WITHOUT_REPORT
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput
from jitcost.run.plan import prepare
from jitcost.study.model import Study

NODE = ("matrix", "--browser", "node", "--arms", "none,control", "--rounds", 1)
WORK = "const run = () => Array.from({ length: 99 }, Math.random);"
ALONE = ("exec", "--arms", "none", "--rounds", 1, *ANY_CORE)


@pytest.fixture
def cli(cli):
    cli.prelude += WITHOUT_REPORT
    return cli


@pytest.fixture(scope="module")
def surveyor():
    with Surveyor(install=True) as shared:
        yield shared


@pytest.fixture
def tried(surveyor, tmp_path):
    """Plans a study of a script, as a command would, and returns its workload."""

    def plan(source, browser="node"):
        file = tmp_path / "mine.js"
        file.write_text(source)
        study = Study(browser=browser, select=["none"], workload=str(file))
        return prepare(study, surveyor).protocol.workload

    return plan


def other_warnings(summary):
    """Returns the warnings but for those about this machine's load."""
    return [warning for warning in summary["warnings"] if "disturbed" not in warning]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (
            "const table = new Int32Array(64); function run() { table[5] * table[6]; }",
            "than an empty function",
        ),
        (
            "function run(size) {"
            " let sum = 0; for (let i = 0; i < size; i++) sum += i; return sum; }",
            "parameter",
        ),
        (
            "const left = Array(20000).fill(1); function run() {"
            " let n = 0; for (let i = 0; i < 999 && left.length; i++) n += left.pop(); return n; }",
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
    verify = "const verify = async () => { throw Error('wrong sum'); };"
    with pytest.raises(BadInput, match="wrong sum, in a promise"):
        tried(WORK + verify + "function check() { verify(); }", browser)


def test_a_workload_that_waits_ends_and_says_so(cli):
    cli.write("mine.js", "const run = () => new Promise((done) => setTimeout(done, 100));")
    summary = cli.json(*NODE, "--workload", "mine.js", "--out", "out")
    assert "mostly waits" in " ".join(summary["warnings"])
    assert jitstats.load(cli.folder / "out").samples["iterations"].max() < 50


@pytest.mark.parametrize("browser", ["spidermonkey", "javascriptcore"])
def test_print_and_console_log_work_in_the_shells(tried, browser):
    assert tried('print("a"); console.log("b");' + WORK, browser).subtests == ["mine"]


def test_a_wrapper_that_starts_another_shell_stops_the_study(cli):
    cli.write("js", f'#!/bin/sh\nexec {cli.folder}/current "$@"')
    (cli.folder / "current").symlink_to(shutil.which("js102"))
    build = ("--browser", "spidermonkey", "--binary", "./js")
    running = cli.fork("matrix", *build, "--arms", "none", "--subtests", "Crypto", "--rounds", 99)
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
    [warning] = other_warnings(summary)
    assert summary["failures"] == []
    assert "3 of 3" in warning
    assert "left processes" in warning


def test_a_server_that_prepare_starts_is_spared_and_its_files_may_change(cli):
    start_once = "[ -e pid ] || { sleep 600 >/dev/null 2>&1 & echo $! > pid; }"
    prepare = f"sh -c '{start_once}; echo kill -0 $(cat pid) > job.sh'"
    cli.write("job.sh", "")
    summary = cli.json(*ALONE, "--prepare", prepare, "--", "sh", "job.sh")
    assert (summary["failures"], other_warnings(summary)) == ([], [])


def test_variables_reach_the_twin_that_verifies_node_and_never_vanish_in_micro(cli):
    options = ("--browser", "node", "--arms", "none", "--subtests", "Crypto", "--rounds", 1)
    summary = cli.json("matrix", *options, "--env", "NODE_OPTIONS=--jitless")
    assert summary["arms"][0]["observed"]["jit"] is False
    cli.write("mine.toml", '[[arms]]\nname = "none"\nenv = { TUNING = "1" }')
    assert "env applies only to a JavaScript engine" in cli.refuses("micro", "--study", "mine.toml")


def test_a_figure_is_found_before_any_amount_of_output_and_none_goes_to_disk(cli):
    script = "echo rate 7; yes | head -c 9000000; echo rate 1 >&2; yes | head -c 40000000 >&2"
    limited = ["prlimit", "--fsize=8000000"]
    summary = cli.json(*ALONE, "--metric", r"rate (\d+)", "--", "sh", "-c", script, before=limited)
    assert summary["arms"][0]["absolute"]["total"] == pytest.approx(7)


@pytest.mark.parametrize("figure", ["1,234.5", "1.5e-03"])
def test_half_a_number_is_no_figure(cli, figure):
    done = cli.run(*ALONE, "--metric", r"rate ([\d.]+)", "--", "echo", "rate", figure, code=1)
    assert "cut off" in done.stderr


def test_a_reader_that_goes_away_fails_nothing(cli):
    words = [*cli.entry, *map(str, ALONE), "--out", "out", "--", "true"]
    with subprocess.Popen(
        words, cwd=cli.folder, env=cli.env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as study:
        study.stdout.close()
    assert (study.returncode, jitstats.load(cli.folder / "out").rounds) == (0, 1)


def test_a_full_disk_leaves_the_old_report(cli):
    folder = synthetic.study(cli.folder / "out").results.folder
    (folder / "report.html").write_text("old")
    assert "not written" in cli.run("report", "out", before=["prlimit", "--fsize=9000"]).stderr
    assert [file.read_text() for file in cli.folder.glob("out/report.*")] == ["old"]


def test_too_few_open_files_get_the_right_advice(cli):
    assert "ulimit -n" in cli.refuses(*ALONE, "--", "true", before=["prlimit", "--nofile=30"])


def test_escape_bytes_in_a_programs_output_never_reach_the_terminal(cli):
    done = cli.run(*ALONE, "--", "sh", "-c", r"printf '\033[2J' >&2; exit 1", code=1)
    assert "\x1b" not in done.stderr
