"""A live study under a gate, on the scripted engine: how long it goes on, and what is stored."""

import json
import math
import os
from collections import Counter

import numpy as np
import pytest
from scipy import stats

import jitstats
from helpers import synthetic
from helpers.fake import true_loss
from helpers.reports import summary_of
from jitcost.core.events import Estimated
from jitcost.run import deciding
from jitcost.run.runner import Runner
from jitstats.kinds.common.report import Report
from jitstats.store.format import Limits
from jitstats.store.writing import Store
from jitstats.warnings import builds, samples

ALL = true_loss("index", "object", "string")
FAKE = ["matrix", "--browser", "fake", "--workload", "fake", "--arms", "none,all-jit"]
FAKE += ["--out", "out"]
STUDIES = int(os.environ.get("JITCOST_STUDIES", 20))


def gated(world, folder, limits, seed=1, warnings=(), **options):
    chance = np.random.default_rng(seed)
    world.noise = lambda page: chance.normal(0, 0.01)
    plan = world.plan(**{"select": ["none", "all-jit"], "seed": seed} | options)
    store = Store.create(folder, plan.manifest([]))
    store.update(limits=limits, warnings=list(warnings))
    Runner(plan, store, lambda event: None, lambda: world.now).run()
    return store.results


@pytest.mark.slow
def test_a_study_goes_on_until_it_can_tell_and_only_the_gated_arm_stays(world, tmp_path):
    arms = ["none", "index", "all-jit"]
    plain = gated(world, tmp_path / "plain", Limits(), select=arms)
    assert plain.score_loss("all-jit").contains(ALL + 0.4)
    results = gated(world, tmp_path / "gated", Limits(cost={"all-jit": ALL + 0.4}), select=arms)
    rounds = results.samples.groupby("arm")["round"].max()
    without_gate = plain.samples.groupby("arm")["round"].max()
    assert rounds["all-jit"] > without_gate["all-jit"]
    assert rounds["index"] == without_gate["index"]
    assert (summary_of(results)["verdict"]["outcome"], results.manifest.stopped) == (
        "pass",
        "precision",
    )


def test_a_cost_at_its_limit_ends_with_the_budget(world, tmp_path):
    summary = summary_of(gated(world, tmp_path, Limits(cost={"all-jit": ALL}), budget="60s"))
    assert (summary["stopped"], summary["verdict"]["cause"]) == ("budget", "too wide")


def test_a_study_that_is_unfit_does_not_go_on_for_its_gate(world, tmp_path):
    debug = builds.SPECIAL_BUILD(binary="js", traits="debug")
    summary = summary_of(gated(world, tmp_path, Limits(cost={"all-jit": ALL}), warnings=[debug]))
    assert (summary["stopped"], summary["verdict"]["cause"]) == ("precision", "special_build")


def test_progress_shows_no_cost_that_is_withheld(world, tmp_path):
    for warnings, is_shown in (([], True), ([samples.SAME_SCORES(count=4)], False)):
        plan = world.plan(select=["none", "all-jit"], rounds=3)
        store = Store.create(tmp_path / str(is_shown), plan.manifest([]))
        store.update(warnings=warnings)
        told = []
        Runner(plan, store, told.append, lambda: world.now).run()
        assert (
            any(any(event.losses.values()) for event in told if isinstance(event, Estimated))
            == is_shown
        )


@pytest.mark.slow
def test_a_build_against_itself_passes_a_limit_of_two_points(world, tmp_path):
    limits = Limits(change={"all-jit": 2})
    studies = [gated(world, tmp_path / str(seed), limits, seed, against={}) for seed in range(10)]
    assert [summary_of(results)["verdict"]["outcome"] for results in studies] == ["pass"] * 10


@pytest.mark.slow
def test_repeated_looks_at_a_cost_on_its_limit_seldom_pass_or_fail(world, tmp_path):
    """Every verdict here but "cannot tell" is chance. JITCOST_STUDIES makes it a measurement."""
    limits = Limits(cost={"all-jit": ALL})
    outcomes = Counter()
    for seed in range(STUDIES):
        results = gated(world, tmp_path / str(seed), limits, seed, budget="60s")
        outcomes[summary_of(results)["verdict"]["outcome"]] += 1
    print(f"\n{dict(outcomes)}")
    assert max(outcomes["pass"], outcomes["fail"]) / STUDIES <= 0.05 + 2 * math.sqrt(
        0.05 * 0.95 / STUDIES
    )


@pytest.mark.parametrize("most_rounds", [30, 1000])
def test_the_stricter_interval_keeps_false_passes_under_one_in_twenty(most_rounds):
    """This is the rule alone, on normal rounds whose mean is the limit, with a look after each."""
    rounds = np.arange(1, most_rounds + 1)
    values = np.random.default_rng(1).normal(size=(4000, most_rounds))
    means = values.cumsum(axis=1) / rounds
    squares = (values**2).cumsum(axis=1) - rounds * means**2
    looks = rounds[2:]
    scores = means[:, 2:] / np.sqrt(squares[:, 2:] / (looks - 1) / looks)
    needed = stats.t.ppf([(1 + deciding.confidence(number)) / 2 for number in looks], looks - 1)
    needed[-1] = stats.t.ppf(0.975, most_rounds - 1)
    is_clear = np.abs(scores) > needed
    first = scores[np.arange(len(scores)), is_clear.argmax(axis=1)]
    passes = np.mean(is_clear.any(axis=1) & (first < 0))
    print(f"\n{passes:.1%} pass within {most_rounds} rounds")
    assert 0.02 < passes < 0.05


def test_an_arm_with_ssbd_is_rough_for_as_long_as_it_would_have_to_stay(world, tmp_path):
    schedule = world.plan(select=["none", "ssbd"]).schedule
    needed = schedule.least_rounds("ssbd")
    world.fail(len(schedule.cells(1)) * (needed - 1) + 1, error=KeyboardInterrupt())
    summary = summary_of(world.run(tmp_path / "out", select=["none", "ssbd"]))
    assert (summary["rounds"], summary["rounds_needed"], summary["rough"]) == (
        needed - 1,
        needed,
        True,
    )
    assert not summary_of(world.run(tmp_path / "out", select=["none", "ssbd"]))["rough"]


@pytest.mark.slow
def test_reading_keeps_the_data_and_the_verdict_of_a_failed_gate(run_here, tmp_path):
    done = run_here(
        *FAKE, "--against-env", "INDEX=false", "--no-code", "--fail-above-change", "all-jit=1"
    )
    sentence = done.out.splitlines()[-1]
    assert done.code == 3
    assert sentence.startswith("Fail: the cost of all-jit changed by between +3.")
    stored = {
        file: file.read_bytes() for file in (tmp_path / "out").iterdir() if file.suffix != ".html"
    }
    assert stored[tmp_path / "out/review.md"].startswith(b"**jitcost: fail")

    read = run_here("report", "out", "--json")
    assert (read.code, json.loads(read.out)["verdict"]["sentence"]) == (0, sentence)
    other = run_here("report", "out", "--format", "review", "--fail-above-change", "all-jit=9")
    assert (other.code, other.out.startswith("**jitcost: pass")) == (0, True)
    assert stored == {file: file.read_bytes() for file in stored}
    assert sentence in (tmp_path / "out/report.html").read_text()


@pytest.mark.slow
def test_a_review_that_report_gave_a_verdict_is_not_replaced_by_one_without(
    world, run_here, tmp_path
):
    world.run(tmp_path / "out", against={"env": {"INDEX": "false"}})
    assert run_here("report", "out", "--fail-above-change", "all-jit=1").code == 3
    assert run_here("report", "out").code == 0
    assert run_here("report", "out", "--format", "review").out.startswith("**jitcost.**")
    assert (tmp_path / "out/review.md").read_text().startswith("**jitcost: fail")


@pytest.mark.slow
def test_a_resumed_study_keeps_its_limits(world, run_here, tmp_path):
    world.fail(3, error=KeyboardInterrupt())
    assert run_here(*FAKE, "--fail-above", "all-jit=2").code == 130
    assert jitstats.load(tmp_path / "out").manifest.verdict["cause"] == "unfinished"
    assert run_here("matrix", "--resume", "--out", "out").code == 3
    assert jitstats.load(tmp_path / "out").manifest.verdict["outcome"] == "fail"


def test_of_several_folders_one_failure_fails(run_here, tmp_path):
    for name, loss in (("a", 9), ("b", 13), ("c", 11)):
        synthetic.study(tmp_path / name, {"none": 0, "all-jit": loss})
    done = run_here("report", "a", "c", "b", "--format", "csv", "--fail-above", "all-jit=11")
    outcomes = [line.split(": ")[:2] for line in done.out.splitlines()[-3:]]
    assert (done.code, outcomes) == (3, [["a", "Pass"], ["c", "Cannot tell"], ["b", "Fail"]])


def test_a_rise_since_a_stored_baseline_fails(run_here, tmp_path):
    for name, loss in (("old", 9), ("new", 13)):
        synthetic.study(tmp_path / name, {"none": 0, "all-jit": loss})
    gate = ("--fail-above-change", "all-jit=1")
    done = run_here("report", "new", "--baseline", "old", "--format", "csv", *gate)
    assert (done.code, "Fail: " in done.out) == (3, True)


@pytest.mark.parametrize(("error", "code"), [(KeyboardInterrupt, 130), (MemoryError, 1)])
def test_the_table_comes_before_the_report_is_drawn(run_here, monkeypatch, error, code):
    def export(*_):
        raise error

    monkeypatch.setattr(Report, "export", export)
    done = run_here(*FAKE, "--rounds", 1)
    assert (done.code, "baseline" in done.out) == (code, True)
