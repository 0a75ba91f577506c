import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest

import jitstats
from helpers.cli import ANY_CORE, WITHOUT_REPORT, wait_for
from jitcost.host import machine
from specctl import procs

TWO_ARMS = ("matrix", "--arms", "none,control", *ANY_CORE)
FIREFOX = (*TWO_ARMS, "--subtests", "Crypto,NavierStokes", "--protocol", "turns")
SHELL = (*TWO_ARMS, "--browser", "node", "--subtests", "NavierStokes", "--out", "out")
NODE_ALONE = ("matrix", "--browser", "node", "--arms", "none", *ANY_CORE)


@pytest.fixture
def cli(cli):
    cli.prelude += WITHOUT_REPORT
    return cli


def state(pid):
    return machine.fields(Path(f"/proc/{pid}/status"))


def named(pids, name):
    return [pid for pid in pids if state(pid).get("Name", "").startswith(name)]


def resumed(cli, rounds):
    summary = cli.json("matrix", "--resume", "--out", "out", "--rounds", rounds)
    return summary["rounds"], summary["stopped"]


@pytest.fixture
def bystander(cli):
    with subprocess.Popen(["sleep", "600"]) as process:
        cli.spared.add(process.pid)
        yield
        assert state(process.pid)["State"].startswith("S")
        process.kill()


def when_frozen(running, after, name="Isolated Web"):
    """Returns in the first subtest after that line, while a page's process stands frozen."""
    running.wait_until_said(after)
    return wait_for(
        lambda: [
            pid for pid in named(running.pids(), name) if state(pid).get("State", "")[:1] == "T"
        ]
    )


def test_a_killed_page_or_driver_costs_one_attempt_and_a_killed_jitcost_leaves_no_browser(
    cli, bystander, firefox
):
    once = ("--rounds", 1, "--out", "out")
    # A driver's end is noticed at the next subtest, so some have to be left whenever it comes.
    running = cli.start(
        *FIREFOX, "--subtests", "Crypto,NavierStokes,DeltaBlue,RayTrace,Richards", *once
    )
    for victim in ("Isolated Web", "geckodriver"):
        frozen = when_frozen(running, "Expected time")
        drivers = named(running.pids(), "geckodriver")
        procs.send((drivers if victim == "geckodriver" else frozen)[:1], signal.SIGKILL)
        wait_for(lambda gone=(*drivers, *frozen): not any(map(procs.alive, gone)))
    when_frozen(running, "Expected time")
    os.kill(running.pids()[0], signal.SIGKILL)
    cli.assert_clean()
    running.process.communicate()
    failed = jitstats.load(cli.folder / "out").launches.query("outcome == 'failed'")
    assert sorted(failed["attempt"].unique()) == [1, 2]


def test_sigkill_of_the_whole_group_leaves_nothing_and_loses_no_round(cli, bystander):
    running = cli.start(*FIREFOX, "--browser", "node", "--rounds", 5, "--out", "out")
    when_frozen(running, "round 1", "node")
    os.killpg(running.process.pid, signal.SIGKILL)
    cli.assert_clean()
    running.process.communicate()
    rounds = jitstats.load(cli.folder / "out").rounds
    assert rounds >= 1
    assert resumed(cli, rounds + 1) == (rounds + 1, "rounds")


def test_ctrl_c_prints_the_finished_rounds(cli):
    running = cli.start(*SHELL, "--rounds", 99)
    running.wait_until_said("round 1")
    os.killpg(running.process.pid, signal.SIGINT)
    assert "95% interval" in running.finish(130)
    assert "--resume --out out" in running.log.read_text()
    rounds = jitstats.load(cli.folder / "out").rounds
    assert resumed(cli, rounds + 1) == (rounds + 1, "rounds")


def test_killing_the_node_entry_ends_the_study(cli):
    running = cli.start(*SHELL, "--rounds", 99)
    running.wait_until_said("round 1")
    running.process.kill()
    running.process.communicate(timeout=60)
    assert jitstats.load(cli.folder / "out").manifest.stopped == "interrupt"


HANGS = """const run = () => Array.from({ length: 99 }, Math.random);
function setup() {
  while (jitcost.garbage) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
}"""


def test_a_page_that_hangs_is_retried_a_bounded_number_of_times(cli):
    """Only a measured page is primed, so the trial before the study passes."""
    cli.write("hangs.js", HANGS)
    done = cli.run(*NODE_ALONE, "--workload", "hangs.js", "--timeout", "4s", "--out", "out", code=1)
    assert "the page hung" in done.stderr
    assert list(jitstats.load(cli.folder / "out").launches["outcome"]) == ["failed"] * 3


def test_a_browser_that_never_starts(cli):
    cli.write(
        "firefox", '#!/bin/sh\n[ "$1" = --version ] && echo Mozilla Firefox 157.0 || sleep 600'
    )
    done = cli.run("matrix", "--binary", "./firefox", "--timeout", "2s", code=1)
    assert "did not start in 3 attempts" in done.stderr


def test_a_full_disk_loses_nothing(cli):
    running = cli.fork(*SHELL, "--rounds", 99)
    running.wait_until_said("round 1")
    limit = (cli.folder / "out/launches.jsonl").stat().st_size + 3000
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (limit, limit))
    assert "95% interval" in running.finish(1)
    assert "Free some disk space" in running.log.read_text()
    results = jitstats.load(cli.folder / "out")
    assert (results.rounds > 0, results.warnings) == (True, [])
    assert resumed(cli, results.rounds + 1) == (results.rounds + 1, "rounds")


def test_a_build_that_is_upgraded_in_mid_study_is_not_pooled(cli):
    shell = cli.write("js", '#!/bin/sh\nexec js102 "$@"\n')
    running = cli.fork(*SHELL, "--browser", "spidermonkey", "--binary", shell, "--rounds", 99)
    running.wait_until_said("round 1")
    with shell.open("a") as stream:
        stream.write("# upgraded\n")
    assert "score loss" in running.finish(2)
    assert "changed during the study" in running.log.read_text()
    assert "different binary" in cli.refuses("matrix", "--resume", "--out", "out")


def test_a_second_study_is_refused_or_queued_and_a_stale_lock_blocks_nobody(cli):
    first = cli.start("exec", "--", "sleep", "600")
    first.wait_until_said("Expected time")
    message = cli.refuses("exec", "--", "true")
    assert "sleep 600" in message
    assert f"process {first.pids()[0]}" in message
    assert all("--wait" in cli.refuses(*words) for words in (["doctor"], ["matrix", "--dry-run"]))
    queued = cli.fork("exec", "--wait", "--rounds", 1, "--", "true")
    queued.wait_until_said("Waiting")
    os.killpg(first.process.pid, signal.SIGKILL)
    first.process.communicate()
    assert "score loss" in queued.finish(0)


def test_a_hang_up_without_a_terminal_is_survived_and_an_edited_workload_is_not_pooled(cli):
    script = cli.write(
        "mine.js", "function run() { return Array.from({ length: 99 }, Math.random); }"
    )
    running = cli.start(*NODE_ALONE, "--workload", script, "--rounds", 99)
    running.wait_until_said("round 1")
    os.killpg(running.process.pid, signal.SIGHUP)
    running.wait_until_said("round 2")
    cli.write("mine.js", "function run() { return Date.now(); }")
    running.finish(2)
    assert "mine.js changed during the study" in running.log.read_text()
