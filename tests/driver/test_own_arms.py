"""Arms of `exec` with their own command, variables and check."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

import jitstats
from helpers.cli import by_name
from helpers.exported import readable
from helpers.in_process import command_in
from helpers.reports import files_of
from jitcost.core import defaults
from jitcost.core.errors import BadInput
from jitcost.core.paths import ROOT
from jitcost.fleet import parcel

pytestmark = pytest.mark.engine

EXAMPLE = ROOT / "docs/examples/wasmtime"
LABEL = "not verified by jitcost"
#: Its score is the product of its argument and of a variable, so a figure shows that both arrived.
SCORE = "echo score $(($1 * ${FACTOR:-1}))"
STUDY = """
[command]
metric = 'score (\\d+)'

[[arms]]
name = "off"
argv = ["sh", "score.sh", 100]

[[arms]]
name = "on"
argv = ["sh", "score.sh", 40]
env = { FACTOR = 2 }
"""
CHECK = 'check = ["sh", "-c", "test ${FACTOR:-1} = %d"]\n'


def with_checks(off, on):
    return STUDY.replace("100]\n", "100]\n" + CHECK % off) + CHECK % on


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(defaults, "SHARED_CORE", "ignore")
    return command_in(tmp_path, monkeypatch, capsys)


@pytest.fixture
def run(run_command, tmp_path):
    """Runs a command in this process, on a study file in another folder than the current one."""
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/score.sh").write_text(SCORE)

    def run_study(text, *options, name="exec"):
        (tmp_path / "mine/study.toml").write_text(text)
        return run_command(name, "--study", "mine/study.toml", "--out", "out", "--json", *options)

    return run_study


@pytest.fixture
def without_report(monkeypatch):
    monkeypatch.setattr("jitcost.cli.showing.write_report", lambda report: [])


def test_an_arm_without_a_check_is_labelled_everywhere_and_no_gate_passes(
    run, run_command, without_report
):
    done = run(STUDY, "--rounds", 3, "--fail-above", "on=50")

    summary = json.loads(done.out)
    assert by_name(summary)["on"]["score_loss_pct"]["estimate"] == pytest.approx(20)
    for arm in summary["arms"]:
        assert (arm["verified"], arm["set_by_user"]) == (False, "unverified")
    assert (done.code, summary["verdict"]["cause"]) == (125, "unchecked_arm")
    assert LABEL in done.err
    files = files_of(jitstats.load("out"), "html", "md", "review", "tex", "svg", "csv")
    assert b"unverified" in files.pop("samples.csv")
    shutil.copytree("out", "copy")
    compared = run_command("compare", "out", "copy", "--format", "csv,svg,tex", "--out", "both")
    assert compared.code == 0, compared.err
    files |= {f"both-{file.name}": file.read_bytes() for file in Path("both").iterdir()}
    assert b"unverified" in files.pop("both-losses.csv")
    for name, content in files.items():
        assert LABEL in readable(name, content), name
        assert b"Every launch behind a figure was verified" not in content


def test_arms_that_pass_their_checks_are_judged_by_the_gate(run, without_report):
    done = run(with_checks(off=1, on=2), "--rounds", 10, "--fail-above", "on=50")

    summary = json.loads(done.out)
    assert (done.code, summary["verdict"]["outcome"]) == (0, "pass")
    for arm in summary["arms"]:
        assert (arm["verified"], arm["set_by_user"]) == (True, "checked")
        assert arm["observed"]["check"] == "passed"


def test_a_failing_check_gives_no_figure(run):
    done = run(with_checks(off=1, on=3), "--rounds", 1)
    assert (done.code, done.out) == (2, "")
    assert "arm on failed verification, so it is not measured. Its check" in done.err


def test_the_plain_baseline_of_an_own_arm_is_unverified_too(run):
    study = '[[arms]]\nname = "none"\n[[arms]]\nname = "on"\nenv = { A = 1 }\ncheck = ["true"]'
    plan = json.loads(run(study, "--dry-run", "--", "true").out)
    assert [arm["set_by_user"] for arm in plan["arms"]] == ["unverified", "checked"]


def test_an_arm_that_repeats_the_baseline_is_skipped(run):
    study = STUDY.replace("40]\nenv = { FACTOR = 2 }", "100]")
    [skipped] = json.loads(run(study, "--dry-run").out)["skipped"]
    assert "same command and variables as the baseline" in skipped["reason"]


def test_an_arms_own_path_chooses_its_program(run, tmp_path):
    program = tmp_path / "mine/new/true"
    program.parent.mkdir()
    program.touch(0o755)
    study = '[command]\nargv = ["true"]\n[[arms]]\nname = "new"\nenv = { PATH = "new" }'
    [arm] = json.loads(run(study, "--dry-run").out)["arms"]
    assert arm["engine"]["binary"] == str(program)


def test_a_resume_goes_on_unless_an_arm_or_its_script_has_changed(run, without_report, tmp_path):
    run(STUDY, "--rounds", 1)
    assert json.loads(run(STUDY, "--resume", "--rounds", 2).out)["rounds"] == 2

    for changed in (STUDY.replace("FACTOR = 2", "FACTOR = 3"), STUDY.replace("40", "41")):
        assert "cannot be resumed with a different study" in run(changed, "--resume").err
    (tmp_path / "mine/score.sh").write_text("echo score 1")
    assert "cannot be resumed with a different script" in run(STUDY, "--resume").err


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            '["sh", "score.sh", 40]',
            '"sh score.sh"',
            "line 11: argv: the command runs without a shell",
        ),
        ('["sh", "score.sh", 40]', '["--guard"]', "with the program as its first word"),
        ('["sh", "score.sh", 40]', '["no-such-tool"]', "cannot run no-such-tool"),
        ('argv = ["sh", "score.sh", 40]', "", "arm on has no command"),
        ("[command]", '[command]\nargv = ["true"]', "no arm would run true"),
        ("[command]", '[command]\ncheck = ["true"]', '"check" belongs to an arm'),
        ("env = { FACTOR = 2 }", 'check = ["no-such-tool"]', "cannot run no-such-tool"),
        ("env = { FACTOR = 2 }", 'binary = "sh"', "Give the arm's program in argv"),
        ("FACTOR = 2", 'FACTOR = "\\u0000"', "NUL"),
    ],
)
def test_a_mistake_in_the_file_is_named(run, old, new, said):
    done = run(STUDY.replace(old, new), "--dry-run")
    assert done.code == 2
    assert said in done.err


def test_only_exec_takes_such_arms(run):
    assert "which only exec supports" in run(STUDY, name="matrix").err


def test_fleet_refuses_a_script_that_it_would_not_send(run, tmp_path):
    study = tmp_path / "mine/study.toml"
    command = ["exec", "--study", str(study)]
    study.write_text(STUDY)
    with pytest.raises(BadInput, match=r"runs score\.sh from its own folder"):
        parcel.make(command, tmp_path / "parcel.zip")

    study.write_text(STUDY.replace("score.sh", "/opt/score.sh"))
    assert parcel.make(command, tmp_path / "parcel.zip")["command"][-1].endswith("study.toml")


def test_the_manuals_study_of_wasmtime_runs_and_its_check_reads_the_code(
    run, without_report, monkeypatch, tmp_path
):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    study = (EXAMPLE / "study.toml").read_text()
    assert study in (ROOT / "docs/os.md").read_text()
    script = (EXAMPLE / "guard.py").read_text()
    (tmp_path / "mine/guard.py").write_text(script)

    done = run(study, "--rounds", 1)

    assert done.code == 0, done.err
    off, on = json.loads(done.out)["arms"]
    assert (off["observed"]["check"], on["observed"]["check"]) == ("passed", "passed")
    assert on["score_loss_pct"]

    # With guard pages, the switch is taken and changes no code.
    (tmp_path / "out").rename(tmp_path / "first")
    (tmp_path / "mine/guard.py").write_text(script.replace("config.memory_", "unused_"))
    done = run(study, "--rounds", 1)
    assert done.code == 2
    assert "in the code: no bounds check" in done.err
