"""Speedometer and JetStream, on small stand-ins in suites/ that have their interfaces."""

import subprocess
from contextlib import nullcontext
from pathlib import Path

import pytest

from helpers.cli import BRIEFLY, by_name
from jitcost import workloads
from jitcost.arms.session import plain_session
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput, JitcostError
from jitcost.setup.repositories import Repository

SUITES = Path(__file__).with_name("suites")
SPEEDOMETER, JETSTREAM = (
    f"speedometer3:{SUITES / 'speedometer'}",
    f"jetstream3:{SUITES / 'jetstream'}",
)
ONE_ATTEMPT = "from jitcost.core import defaults; defaults.ATTEMPTS = 1"


@pytest.mark.parametrize("suite", ["speedometer", "jetstream"])
def test_a_whole_run_gives_the_suites_own_scores_and_a_failed_test_gives_none(cli, suite):
    study = (
        "--browser",
        "chromium",
        "--workload",
        f"{suite}:{SUITES / suite}",
        "--arms",
        "none",
        "--rounds",
        1,
    )
    assert cli.json("matrix", *study)["arms"][0]["absolute"]["subtests"] == {
        "Good": pytest.approx(20)
    }
    cli.prelude = ONE_ATTEMPT
    failed = cli.run("matrix", *study, "--subtests", "good,bad", code=1)
    assert ("Bad broke" in failed.stderr, failed.stdout) == (True, "")


def test_explain_sees_speedometers_steps_and_not_its_loading_and_splits_the_runtime(cli):
    document = cli.json("explain", "--workload", SPEEDOMETER, "--no-counts", "--rounds", 1)
    [subtest] = document["subtests"]
    functions = {each["name"]: each for each in subtest["functions"]}
    assert (functions["compute"]["file"], functions["compute"]["line"]) == ("resources/app.html", 7)
    assert "whileLoading" not in functions
    origins = {
        each["origin"]: each["time_pct"]
        for each in subtest["runtime"]
        if each["library"] == "libxul.so"
    }
    assert (
        min(origins["style and layout"], origins["called from JIT code"])
        > 3
        > origins.get("caller unknown", 0)
    )
    [runtime] = (each for each in subtest["rest"] if each["name"] == "runtime")
    assert sum(each["time_pct"] for each in subtest["runtime"]) == pytest.approx(
        runtime["time_pct"]
    )
    assert sum(each["cost_pct"]["estimate"] for each in subtest["runtime"]) == pytest.approx(
        runtime["cost_pct"]["estimate"]
    )
    assert "anew" in document["unavailable"]["what_if"]


def test_a_step_of_speedometer_that_throws_gives_no_number(cli):
    cli.prelude = ONE_ATTEMPT
    study = (
        "--browser",
        "chromium",
        "--workload",
        SPEEDOMETER,
        "--arms",
        "none",
        "--rounds",
        1,
        "--protocol",
        "turns",
    )
    failed = cli.run("matrix", *study, "--subtests", "bad", code=1)
    assert ("tests.mjs:5" in failed.stderr, failed.stdout) == (True, "")


def test_jetstream_in_a_browser_names_what_it_leaves_out_and_measures_workers(cli):
    summary = cli.json(
        "matrix", "--browser", "chromium", "--workload", JETSTREAM, "--arms", "none", "--rounds", 1
    )
    assert (summary["workload"]["subtests"], summary["partial"]) == (
        ["Good", "Group", "Threads"],
        True,
    )
    notes = " ".join(summary["notes"])
    assert all(words in notes for words in ("lacks their files: Gone.", ": Bad.", "score Average"))
    [arm] = summary["arms"]
    assert (
        arm["absolute"]["subtests"]["Threads"]
        == arm["other_metrics"]["process_cpu_time"]["subtests"]["Threads"]
    )


@pytest.mark.parametrize("shell", ["node", "spidermonkey", "javascriptcore"])
def test_a_shell_runs_the_tests_that_need_no_browser(shell, tmp_path, monkeypatch):
    with Surveyor(install=True) as surveyor, plain_session(surveyor.engine(shell)) as session:
        monkeypatch.setenv("JITCOST_CACHE", str(tmp_path))
        (workload := workloads.create(JETSTREAM, [])).try_on(lambda: nullcontext(session))
        assert workload.subtests == ["Good", "Group"]
        for name, said in {
            "Bad": "Bad broke",
            "Threads": "needs a browser",
            "Gone": "gone.js is missing",
        }.items():
            with pytest.raises(BadInput, match=said):
                workloads.create(JETSTREAM, [name]).try_on(lambda: nullcontext(session))


def test_exact_counts_leave_out_the_preparation(cli):
    cli.prelude = BRIEFLY
    options = (
        "--browser",
        "spidermonkey",
        "--workload",
        JETSTREAM,
        "--subtests",
        "Good",
        "--arms",
        "index",
    )
    exact = cli.json("asm", *options, "--exact", "--samples", 4)["exact"]
    functions = {each["name"]: each for each in exact["functions"]}
    assert "prepareForNextIteration" not in functions
    assert functions["runIteration"]["file"] == "chase.js"
    steps = 1e6 * sum(exact["iterations"])
    assert exact["counts"]["classes"]["index"] == pytest.approx(steps, rel=0.01)
    assert exact["instructions"] < 20 * steps


def test_cold_times_the_first_iteration_alone(cli):
    options = (
        "--browser",
        "spidermonkey",
        "--workload",
        JETSTREAM,
        "--subtests",
        "Good",
        "--arms",
        "none,index",
    )
    summary = cli.json("matrix", *options, "--cold", "--rounds", 1, "--out", "out")
    assert (summary["workload"]["name"], "score First" in summary["notes"][0]) == (
        "JetStream 3 (first runs)",
        True,
    )
    assert by_name(summary)["index"]["process_loss_pct"]
    assert (cli.folder / "out/samples.jsonl").read_text().count('"iterations":1,') == 4


def test_a_checkout_of_another_branch_is_told_which_one_works(tmp_path):
    (tmp_path / "index.html").touch()
    for name in ("speedometer", "speedometer3"):
        with pytest.raises(BadInput, match=r"branch release/3\.1"):
            workloads.create(f"{name}:{tmp_path}", [])


def test_a_suite_is_fetched_at_its_pinned_commit_from_a_mirror_and_checked(tmp_path, monkeypatch):
    def git(*words):
        command = [
            "git",
            "-c",
            "user.name=a",
            "-c",
            "user.email=a@localhost",
            "-c",
            "commit.gpgSign=false",
            *words,
        ]
        return subprocess.run(
            command, cwd=mirror, check=True, capture_output=True, text=True
        ).stdout.strip()

    (mirror := tmp_path / "mirror").mkdir()
    git("init")
    for text in ("pinned", "later"):
        (mirror / "index.html").write_text(text)
        git("add", ".")
        git("commit", "-m", text)
    suite = Repository("Suite", str(tmp_path / "unreachable"), "main", git("rev-parse", "HEAD~"))
    monkeypatch.setenv("JITCOST_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    with pytest.raises(JitcostError, match="Set JITCOST_SUITE_MIRROR"):
        suite.checkout()
    monkeypatch.setenv("JITCOST_SUITE_MIRROR", str(mirror))
    page = suite.checkout() / "index.html"
    assert page.read_text() == "pinned"
    page.write_text("edited")
    with pytest.raises(BadInput, match="Delete that folder"):
        suite.checkout()
