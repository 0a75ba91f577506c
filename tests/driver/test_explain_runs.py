"""Whole runs of `explain` on the scripted engine: their budget, and their waits for the core."""

import threading

import pytest

from helpers.fake import FakeEngine
from helpers.fake_core import FREE, SHARED
from jitcost.arms.arm import Arm
from jitcost.core.errors import LaunchFailure
from jitcost.core.readings import Reading
from jitcost.experiments.capture.valgrind import Valgrind
from jitcost.experiments.explain import abilities, counts, loads, study
from jitcost.experiments.explain.protocol import ExplainOptions
from jitcost.harness.page import Content
from jitcost.neighbours.stretch import LEAST_SHARE
from jitcost.protocols.base import Measurement
from jitcost.run.runner import Runner
from jitstats.store.writing import Store

PLANNING_SECONDS = 10
NOTHING_BUT_TIMES = dict.fromkeys(["names", "samples", "what_if"], "It is only a script.")


class SlowValgrind:
    """Takes `seconds` of the scripted clock for each subtest, unless its launch is closed."""

    slowdown = Valgrind.slowdown

    def __init__(self, world, monkeypatch):
        self.world = world
        self.seconds = 5
        self.begun = []
        monkeypatch.setattr(study.ExplainPlan, "_valgrind", lambda *_, **__: self)
        monkeypatch.setattr(counts.CountingGuards, "_find_layout", lambda *_: None)
        monkeypatch.setattr(counts.study.Capturing, "measure", self._as_count())
        monkeypatch.setattr(loads.TracingStores, "_trace", self._as_trace())

    def prepared(self, arm):
        return arm

    def _as_count(self):
        return lambda protocol, cell, sessions: self._work(protocol, sessions[0], cell.subtest)

    def _as_trace(self):
        return lambda protocol, session, subtest: self._work(protocol, session, subtest)

    def _work(self, protocol, session, subtest):
        self.begun.append(subtest)
        session.open(Content(), subtest)
        seconds_left = protocol._seconds_left()
        if self.seconds <= seconds_left:
            self.world.now += self.seconds
            return [Measurement(session, subtest, [Reading(protocol.metric, "count", 1)], [])]
        closed = threading.Event()
        session.instance.resources.callback(closed.set)
        self.world.now += seconds_left + 0.01
        if not closed.wait(timeout=5):  # Nothing has ended it, so it takes all its time.
            self.world.now += self.seconds
        raise LaunchFailure("the process died")


@pytest.fixture
def valgrind(world, monkeypatch):
    able = abilities.Abilities(NOTHING_BUT_TIMES, reads_code=False)
    monkeypatch.setattr(abilities, "find", lambda *_: able)
    monkeypatch.setattr(Arm, "sequences", lambda arm: sorted(arm.mitigations - {"ssbd"}))
    monkeypatch.setattr(FakeEngine, "page_argument", "page")
    monkeypatch.setattr("jitcost.run.launching._needs_inspection", lambda arm: False)
    world.noise = lambda page: 0.3 * (page.pid % 7)
    return SlowValgrind(world, monkeypatch)


@pytest.fixture
def explain(world, valgrind, tmp_path):
    """Returns a function that runs a study, and gives its results and the command's seconds."""

    def run(arm="index", workload="fake:AB", set_up_seconds=0, **options):
        usual = world.plan(select=["none", arm], workload=workload, **options)
        plan = study.explaining(usual, ExplainOptions(), None, install=False)
        folder = tmp_path / "out"
        if folder.exists():
            store = Store.reopen(folder)
        else:
            store = Store.create(folder, plan.manifest([]))
        began = world.now
        runner = Runner(plan, store, world.events.append, lambda: world.now)
        runner.run(PLANNING_SECONDS + set_up_seconds, set_up_seconds)
        return store.results, PLANNING_SECONDS + world.now - began

    return run


def done(results, metric):
    return {row.subtest for row in results.verified_rows if row.metric == metric}


@pytest.mark.parametrize("budget", [65, 67, 69, 71])
def test_the_budget_holds_the_planning_the_counts_and_the_last_cell(explain, budget):
    results, seconds = explain(budget=f"{budget}s")
    assert results.manifest.stopped == "budget"
    assert budget - 8 < seconds <= budget
    assert done(results, "counted_instructions") == done(results, "cpu_time") == {"A", "B"}
    assert "counts" not in results.manifest.unavailable


def test_set_up_takes_nothing_from_the_budget(explain):
    results, seconds = explain(budget="70s", set_up_seconds=500)
    assert 62 < seconds <= 70
    assert done(results, "counted_instructions") == {"A", "B"}


def test_counting_that_takes_too_long_is_cut_short_and_names_what_it_left(explain, valgrind):
    valgrind.seconds = 20
    results, seconds = explain(budget="80s")
    counted, left_out = valgrind.begun
    assert seconds <= 80
    assert done(results, "counted_instructions") == {counted}
    assert f"no time to count {left_out}." in results.manifest.unavailable["counts"]
    assert done(results, "cpu_time") == {"A", "B"}
    assert not any(launch.error for launch in results.launch_rows)


def test_counting_that_cannot_fit_is_not_begun(explain, valgrind):
    results, seconds = explain(budget="50s")
    assert seconds <= 50
    assert not valgrind.begun
    assert "needs a --budget of 2 min or more" in results.manifest.unavailable["counts"]


def test_the_trace_has_its_share_of_the_budget(explain):
    results, seconds = explain("ssbd", budget="60s")
    assert (results.manifest.stopped, seconds <= 60) == ("budget", True)
    assert done(results, "traced_instructions") == {"A", "B"}


def test_a_trace_that_was_cut_short_is_named_until_a_resume_makes_it(explain, valgrind):
    valgrind.seconds = 1000
    results, seconds = explain("ssbd", workload="fake:A", budget="45s")
    assert seconds == pytest.approx(45, abs=0.1)
    assert "no time to trace A." in results.manifest.unavailable["trace"]
    valgrind.seconds = 5
    results, _ = explain("ssbd", workload="fake:A", budget="45s")
    assert done(results, "traced_instructions") == {"A"}
    assert "trace" not in results.manifest.unavailable


def test_a_burst_of_neighbours_costs_a_stretch_and_not_the_cell(explain, world):
    def rate(now, cpu):
        is_in_burst = now % 1.1 < 0.35
        return SHARED if is_in_burst and now % 0.025 < 0.005 else FREE

    world.core.rate = rate
    world.noise = lambda page: 0
    results, _ = explain(workload="fake:A", rounds=8)
    timed = [row for row in results.verified_rows if row.metric == "cpu_time"]
    assert world.opened.count(("none", "A")) == 2 * 8
    assert min(row.own_share for row in timed) >= LEAST_SHARE
    assert results.manifest.core.state == "own"


def test_a_core_that_is_never_free_for_long_ends_the_repeats(explain, world):
    world.core.rate = lambda now, cpu: SHARED if now % 0.025 < 0.005 else FREE
    results, seconds = explain(workload="fake:A", budget="60s")
    assert seconds <= 60
    assert results.manifest.core.state == "unknown"
    assert done(results, "cpu_time") == {"A"}


def test_a_budget_that_is_spent_at_the_start_still_gives_one_cell(explain):
    results, _ = explain(budget="1s")
    assert len([row for row in results.verified_rows if row.arm == "index"]) == 1
