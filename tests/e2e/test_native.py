import re
import subprocess
import sys

import pytest

import jitstats
from helpers.cli import by_name
from jitcost.workloads import micro
from specctl import host, status

ALONE = ("exec", "--arms", "none", "--rounds", 1)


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


def test_arguments_are_passed_as_given_and_prepare_comes_first(cli):
    words = ["a b", "$(touch x)", "*", "--json", ""]
    script = "import sys; print(sys.argv[1:], open('ready').read(), file=open('seen', 'w')); data = b'x' * (80 << 20)"
    summary = cli.json(
        *ALONE, "--prepare", "touch ready", "--", sys.executable, "-c", script, *words
    )
    assert (cli.folder / "seen").read_text().strip() == str(words)
    assert 80 << 20 < summary["arms"][0]["other_metrics"]["peak_memory"]["total"] < 120 << 20


@pytest.mark.parametrize(("better", "loss"), [("higher", 20), ("lower", -25)])
def test_a_score_is_taken_from_the_output(cli, ssbd, better, loss):
    script = "grep -q 'thread mitigated' /proc/self/status && echo rate: 80,0 || echo rate: 100"
    options = ("--arms", "none,ssbd", "--rounds", 2, "--metric", r"rate: (\S+)", "--better", better)
    assert cli.json("exec", *options, "--", "sh", "-c", script)["arms"][1]["score_loss_pct"][
        "estimate"
    ] == pytest.approx(loss)


def test_a_comma_in_a_score_is_asked_about_once_and_then_read(cli):
    command = (
        "--metric",
        r"x ([\d,.]+) ops/sec",
        "--",
        "sh",
        "-c",
        "echo >> runs; echo parse x 48,213 ops/sec",
    )
    assert "--decimal-mark point" in cli.refuses(*ALONE, *command)
    assert (cli.folder / "runs").read_text() == "\n"
    cli.run(*ALONE, "--decimal-mark", "point", "--out", "out", *command)
    assert jitstats.load(cli.folder / "out").samples.query("metric == 'score'")[
        "value"
    ].tolist() == [48213]


def test_cores_are_a_factor(cli, two_cpus):
    cli.run(*ALONE, "--cores", "1,2", "--metric", r"\d+", "--out", "out", "--", "nproc")
    scores = jitstats.load(cli.folder / "out").samples.query("metric == 'score'")
    assert dict(zip(scores["factors"], scores["value"], strict=True)) == {
        "cores=1": 1,
        "cores=2": 2,
    }


def test_a_failure_is_shown_and_is_never_a_fast_sample(cli):
    done = cli.run(
        *ALONE, "--out", "out", "--", "sh", "-c", "echo out of $((1 + 1)) >&2; exit 4", code=1
    )
    assert "exited with 4" in done.stderr
    assert "out of 2" in done.stderr
    assert jitstats.load(cli.folder / "out").samples.empty


def test_a_command_that_leaves_its_state_is_refused(cli, ssbd):
    assert "changed its own ssbd state" in cli.refuses(
        "exec", "--arms", "ssbd", "--", *host.wrapper_command("off"), "true"
    )


def test_micro_runs_every_benchmark(cli, two_cpus):
    summary = cli.json("micro", "--arms", "none", "--rounds", 2)
    arm = summary["arms"][0]
    for found in (arm["absolute"], arm["other_metrics"]["tsc_cycles"]):
        assert len(found["intervals"]) == 11 + 5 + 10 + 1
        assert all(0 < each["estimate"] <= each["high"] for each in found["intervals"].values())
    assert len(summary["differences"]) == 3
    for each in summary["differences"]:
        assert bool(each["tsc_cycles"]) != (each["name"] in summary["unavailable"])
    assert summary["differences"][0]["without_tsc_cycles"]["low"] > 100


def test_a_trained_branch_is_faster_than_one_trained_to_another_target(cli):
    summary = cli.json(
        "micro", "--arms", "none", "--subtests", "getppid", "--rounds", 1, "--predictor"
    )
    assert [each["across"] for each in summary["predictor"]] == [
        "nothing",
        "system call",
        "sleep",
        "process switch",
    ]
    control = summary["predictor"][0]
    assert control["trained_cycles"]["estimate"] < control["untrained_cycles"]["estimate"]
    assert control["survives"] is True


SEQUENCES = {
    "load": r"mov r8,QWORD PTR \[rsi\+r8\*8\]; dec",
    "masked_load": r"cmp r8,rdx; jae [^;]+; cmovae r8,r11; mov r8,QWORD PTR \[rsi\+r8\*8\]",
    "object_guard": r"cmp QWORD PTR \[r8\],r9; jne [^;]+; cmovne r8,r11; mov r8,QWORD PTR \[r8\+0x8\]",
    "lfence": "lfence; dec",
    "indirect_call": "call rax; dec",
    "retpoline": r"call [^;]+; pause; lfence; jmp [^;]+; mov QWORD PTR \[rsp\],rax; ret",
    "lfence_retpoline": "lfence; jmp rax",
    "verw": "verw WORD PTR",
    "return_stack_fill": "(call [^;]+; int3; ){32}add rsp,0x100",
    "store_then_load": r"imul r8,r8; mov QWORD PTR \[rsi\+r8\*1\+0x1000\],r9; mov r8,QWORD PTR",
    "arithmetic": "(imul r8,r8; ){4}dec",
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_each_sequence_survives_the_compiler(name):
    command = [
        "objdump",
        "-Mintel",
        "--no-show-raw-insn",
        f"--disassemble=sequence_{name}",
        micro.compiled(True),
    ]
    lines = re.findall(r"^ +\w+:\t(.*)", subprocess.check_output(command, text=True), re.M)
    assert re.search(SEQUENCES[name], "; ".join(" ".join(line.split()) for line in lines))


def test_the_command_that_repeats_a_study_keeps_the_users_words(cli):
    summary = cli.json(
        "exec", "--ssbd", "seccomp", "--rounds", 1, "--seed", 5, "echo", "--out", "x", "--"
    )
    assert summary["command"][-7:] == ["--seed", "5", "--", "echo", "--out", "x", "--"]
    assert "ssbd" not in by_name(summary)
