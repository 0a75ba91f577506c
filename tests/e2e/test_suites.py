"""Speedometer and JetStream, on small stand-ins in suites/ that have their interfaces."""

from pathlib import Path

import pytest

from helpers.cli import BRIEFLY, WITHOUT_WAITING, by_name
from helpers.trials import launched, tried
from jitcost.core.errors import BadInput, LaunchFailure

SUITES = Path(__file__).with_name("suites")
SPEEDOMETER = f"speedometer3:{SUITES / 'speedometer'}"
JETSTREAM = f"jetstream3:{SUITES / 'jetstream'}"
ONE_ATTEMPT = "from jitcost.core import defaults; defaults.ATTEMPTS = 1"
ONCE_IN_CHROMIUM = ("--browser", "chromium", "--arms", "none", "--rounds", 1)
GOOD_IN_A_SHELL = ("--browser", "spidermonkey", "--workload", JETSTREAM, "--subtests", "Good")


def test_a_whole_run_gives_the_suites_own_scores_and_a_failed_test_gives_none():
    def scores(session, suite, subtests):
        workload = tried(session, f"{suite}:{SUITES / suite}", subtests)
        session.open(workload.whole_content(workload.subtests), suite)
        readings = workload.run_whole(session.page)
        return {name: readings[name][0].value for name in workload.score_names()}

    with launched("chromium") as session:
        for suite in ("speedometer", "jetstream"):
            assert scores(session, suite, []) == {"Good": pytest.approx(20)}
            with pytest.raises(LaunchFailure, match="Bad broke"):
                scores(session, suite, ["good", "bad"])


def test_a_study_of_whole_runs_shows_those_scores_and_not_speedometers_total(cli):
    workload = f"speedometer:{SUITES / 'speedometer'}"
    [arm] = cli.json("matrix", *ONCE_IN_CHROMIUM, "--workload", workload)["arms"]
    assert arm["absolute"]["subtests"] == {"Good": pytest.approx(20)}


def test_explain_sees_speedometers_steps_and_not_its_loading_and_splits_the_runtime(cli):
    document = cli.json("explain", "--workload", SPEEDOMETER, "--no-counts", "--rounds", 1)
    [subtest] = document["subtests"]
    functions = {row["name"]: row for row in subtest["functions"]}
    assert (functions["compute"]["file"], functions["compute"]["line"]) == ("resources/app.html", 7)
    assert "whileLoading" not in functions
    origins = {
        row["origin"]: row["time_pct"]
        for row in subtest["runtime"]
        if row["library"] == "libxul.so"
    }
    assert (
        min(origins["style and layout"], origins["called from JIT code"])
        > 3
        > origins.get("caller unknown", 0)
    )
    [runtime] = (row for row in subtest["rest"] if row["name"] == "runtime")
    assert sum(row["time_pct"] for row in subtest["runtime"]) == pytest.approx(runtime["time_pct"])
    assert sum(row["cost_pct"]["estimate"] for row in subtest["runtime"]) == pytest.approx(
        runtime["cost_pct"]["estimate"]
    )
    assert "compiles its code again" in document["unavailable"]["what_if"]


def test_a_step_of_speedometer_that_throws_gives_no_number(cli):
    cli.prelude = WITHOUT_WAITING + ONE_ATTEMPT
    study = (*ONCE_IN_CHROMIUM, "--workload", SPEEDOMETER, "--protocol", "turns")
    failed = cli.run("matrix", *study, "--subtests", "bad", code=1)
    assert ("tests.mjs:5" in failed.stderr, failed.stdout) == (True, "")


def test_jetstream_in_a_browser_names_what_it_leaves_out_and_measures_workers(cli):
    summary = cli.json("matrix", *ONCE_IN_CHROMIUM, "--workload", JETSTREAM)
    assert (summary["workload"]["subtests"], summary["partial"]) == (
        ["Good", "Group", "Threads"],
        True,
    )
    notes = " ".join(summary["notes"])
    assert all(words in notes for words in ("lacks their files: Gone.", ": Bad.", "Average score"))
    [arm] = summary["arms"]
    assert (
        arm["absolute"]["subtests"]["Threads"]
        == arm["other_metrics"]["process_cpu_time"]["subtests"]["Threads"]
    )


@pytest.mark.parametrize("shell", ["node", "spidermonkey", "javascriptcore"])
def test_a_shell_runs_the_tests_that_need_no_browser(shell, tmp_path, monkeypatch):
    causes = {"Bad": "Bad broke", "Threads": "needs a browser", "Gone": "gone.js is missing"}
    with launched(shell) as session:
        monkeypatch.setenv("JITCOST_CACHE", str(tmp_path))
        assert tried(session, JETSTREAM).subtests == ["Good", "Group"]
        for name, cause in causes.items():
            with pytest.raises(BadInput, match=cause):
                tried(session, JETSTREAM, [name])


def test_exact_counts_leave_out_the_preparation(cli):
    cli.prelude = BRIEFLY
    exact = cli.json("asm", *GOOD_IN_A_SHELL, "--arms", "index", "--exact", "--samples", 4)["exact"]
    functions = {row["name"]: row for row in exact["functions"]}
    assert "prepareForNextIteration" not in functions
    assert functions["runIteration"]["file"] == "chase.js"
    steps = 1e6 * sum(exact["iterations"])
    assert exact["counts"]["classes"]["index"] == pytest.approx(steps, rel=0.01)
    assert exact["instructions"] < 20 * steps


def test_cold_times_the_first_iteration_alone(cli):
    options = (*GOOD_IN_A_SHELL, "--arms", "none,index")
    summary = cli.json("matrix", *options, "--cold", "--rounds", 1, "--out", "out")
    assert (summary["workload"]["name"], "First score" in summary["notes"][0]) == (
        "JetStream 3 (first runs)",
        True,
    )
    assert by_name(summary)["index"]["process_loss_pct"]
    assert (cli.folder / "out/samples.jsonl").read_text().count('"iterations":1,') == 4
