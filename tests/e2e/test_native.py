"""`exec` and `micro` on the real kernel."""

import json
import sys

import pytest

import jitstats
from helpers.cli import by_name
from helpers.in_process import command_in
from jitcost.cli import showing
from jitcost.core import defaults
from specctl import host, status

ALONE = ("exec", "--arms", "none", "--rounds", 1)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in this process, without the report that a study draws."""
    monkeypatch.setattr(showing, "write_report", lambda *_: [])
    monkeypatch.setattr(defaults, "SHARED_CORE", "ignore")
    command = command_in(tmp_path, monkeypatch, capsys)

    def run(*words, code=0):
        done = command(*words)
        assert done.code == code, done.err
        return done

    return run


@pytest.fixture
def summary_of(run):
    return lambda command, *words: json.loads(run(command, "--json", *words).out)


def test_each_arm_runs_the_command_in_its_own_state_in_random_order(cli, ssbd):
    summary = cli.json(
        "exec", "--rounds", 4, "--seed", 1, "--", "sh", "-c", "cat /proc/self/status >> seen"
    )
    states = [status.parse(text) for text in (cli.folder / "seen").read_text().split("Name:")[1:]]
    names = list(by_name(summary))
    assert {*names, *(arm["name"] for arm in summary["skipped"])} == {
        "none",
        "ssbd",
        "stibp",
        "seccomp",
    }
    assert len(states) == 4 * len(names)
    places = [
        place % len(names)
        for place, state in enumerate(states)
        if state.ssbd_text == "thread mitigated"
    ]
    assert len(places) == 4
    assert len(set(places)) > 1


def test_arguments_are_passed_as_given_and_prepare_comes_first(summary_of, tmp_path):
    words = ["a b", "$(touch x)", "*", "--json", ""]
    script = (
        "import sys; print(sys.argv[1:], open('ready').read(), file=open('seen', 'w'));"
        "data = b'x' * (80 << 20)"
    )
    command = (sys.executable, "-c", script, *words)
    summary = summary_of(*ALONE, "--prepare", "touch ready", "--", *command)
    assert (tmp_path / "seen").read_text().strip() == str(words)
    assert 80 << 20 < summary["arms"][0]["other_metrics"]["peak_memory"]["total"] < 120 << 20


@pytest.mark.parametrize(("better", "loss"), [("higher", 20), ("lower", -25)])
def test_a_score_is_taken_from_the_output(summary_of, ssbd, better, loss):
    script = "grep -q 'thread mitigated' /proc/self/status && echo rate: 80,0 || echo rate: 100"
    options = ("--arms", "none,ssbd", "--rounds", 2, "--metric", r"rate: (\S+)", "--better", better)
    summary = summary_of("exec", *options, "--", "sh", "-c", script)
    assert summary["arms"][1]["score_loss_pct"]["estimate"] == pytest.approx(loss)


def test_a_comma_in_a_score_is_asked_about_once_and_then_read(run, tmp_path):
    script = "echo >> runs; echo parse x 48,213 ops/sec"
    command = ("--metric", r"x ([\d,.]+) ops/sec", "--", "sh", "-c", script)
    refused = run(*ALONE, *command, code=2)
    assert "--decimal-mark point" in refused.err
    assert not refused.out
    assert (tmp_path / "runs").read_text() == "\n"
    run(*ALONE, "--decimal-mark", "point", "--out", "out", *command)
    scores = jitstats.load("out").samples.query("metric == 'score'")
    assert scores["value"].tolist() == [48213]


def test_cores_are_a_factor(run, two_cpus):
    run(*ALONE, "--cores", "1,2", "--metric", r"\d+", "--out", "out", "--", "nproc")
    scores = jitstats.load("out").samples.query("metric == 'score'")
    by_factor = dict(zip(scores["factors"], scores["value"], strict=True))
    assert by_factor == {"cores=1": 1, "cores=2": 2}


def test_a_failure_is_shown_and_is_never_a_fast_sample(run):
    script = "echo out of $((1 + 1)) >&2; exit 4"
    failed = run(*ALONE, "--out", "out", "--", "sh", "-c", script, code=1)
    assert "exited with 4" in failed.err
    assert "out of 2" in failed.err
    assert jitstats.load("out").samples.empty


def test_a_command_that_leaves_its_state_is_refused(run, ssbd):
    refused = run("exec", "--arms", "ssbd", "--", *host.wrapper_command("off"), "true", code=2)
    assert "changed its own ssbd state" in refused.err
    assert not refused.out


def test_micro_runs_every_benchmark(cli, two_cpus):
    summary = cli.json("micro", "--arms", "none", "--rounds", 3)
    arm = summary["arms"][0]
    for metric in (arm["absolute"], arm["other_metrics"]["tsc_cycles"]):
        assert len(metric["intervals"]) == 11 + 5 + 10 + 1
        assert all(0 < row["estimate"] <= row["high"] for row in metric["intervals"].values())
    assert len(summary["differences"]) == 3
    for row in summary["differences"]:
        assert bool(row["tsc_cycles"]) != (row["name"] in summary["unavailable"])
    assert summary["differences"][0]["without_tsc_cycles"]["low"] > 100


def test_a_trained_branch_is_faster_than_one_trained_to_another_target(summary_of):
    summary = summary_of(
        "micro", "--arms", "none", "--subtests", "getppid", "--rounds", 1, "--predictor"
    )
    assert [row["across"] for row in summary["predictor"]] == [
        "nothing",
        "system call",
        "sleep",
        "process switch",
    ]
    control = summary["predictor"][0]
    assert control["trained_cycles"]["estimate"] < control["untrained_cycles"]["estimate"]
    assert control["survives"] is True


def test_the_command_that_repeats_a_study_keeps_the_users_words(summary_of):
    summary = summary_of(
        "exec", "--ssbd", "seccomp", "--rounds", 1, "--seed", 5, "echo", "--out", "x", "--"
    )
    assert summary["command"][-7:] == ["--seed", "5", "--", "echo", "--out", "x", "--"]
    assert "ssbd" not in by_name(summary)
