"""Whole studies on the fake machine, beside scripted and recorded neighbours."""

import math
from statistics import fmean

import pytest

import jitstats
from helpers import recorded_gauge
from helpers.fake import COSTS, true_loss
from helpers.fake_core import FREE, SHARED, SSBD_HIDDEN
from helpers.reports import files_of, summary_of
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.events import Holding, Said
from jitstats.compare import baseline, document, sources
from jitstats.compare import tables as comparison_tables
from jitstats.kinds.costs import bars, sentences, tables
from jitstats.kinds.registry import report_of

pytestmark = pytest.mark.slow

SSBD = {"select": ["none", "ssbd"], "workload": "fake:A"}
ON_ITS_OWN = true_loss("ssbd")
WHEN_SHARED = 100 * -math.expm1(SSBD_HIDDEN - COSTS["ssbd"])


def free_for(share, period):
    return lambda now, cpu: FREE if now % period < share * period else SHARED


def loss(results):
    return results.score_loss("ssbd").estimate


def said(world):
    return " ".join(event.line for event in world.events if isinstance(event, Said))


@pytest.mark.parametrize(("share", "period"), [(0.65, 0.83), (0.3, 1.7), (0.4, 23)])
def test_the_cost_is_that_on_a_free_core_however_busy_the_host_is(world, tmp_path, share, period):
    world.core.rate = free_for(share, period)
    results = world.run(tmp_path / "out", **SSBD)
    core = summary_of(jitstats.load(tmp_path / "out"))["core"]
    assert loss(results) == pytest.approx(ON_ITS_OWN, abs=0.3)
    assert (core["state"], core["ghz"]) == ("own", 3.0)
    assert core["own_pct_while_measuring"] > 97
    assert core["own_pct_of_all_time"] == pytest.approx(100 * fmean(world.core.was_free), abs=2)


def test_the_same_holds_beside_recorded_neighbours(world, tmp_path):
    readings = recorded_gauge.readings("quiet")
    world.core.rate = lambda now, cpu: (
        FREE if readings[cpu][round(now / 0.005) % len(readings[cpu])] > 5.5 else SHARED
    )
    results = world.run(tmp_path / "out", **SSBD)
    assert loss(results) == pytest.approx(ON_ITS_OWN, abs=0.3)
    assert results.manifest.core.lost_seconds > 0.5


def test_ignoring_the_neighbours_gives_a_mixture_and_claims_no_state(world, tmp_path):
    world.core.rate = free_for(0.5, 0.13)
    results = world.run(tmp_path / "out", **SSBD, shared_core="ignore")
    core = summary_of(results)["core"]
    assert WHEN_SHARED + 2 < loss(results) < ON_ITS_OWN - 2
    assert (core["state"], core["waited_seconds"]) == ("unknown", 0)
    assert core["own_pct_while_measuring"] == pytest.approx(50, abs=5)


def test_work_moves_to_the_cpu_that_is_free(world, tmp_path):
    world.core.rate = lambda now, cpu: FREE if cpu == int(now // 4) % 2 else SHARED
    results = world.run(tmp_path / "out", **SSBD)
    assert loss(results) == pytest.approx(ON_ITS_OWN, abs=0.1)
    assert results.manifest.core.lost_seconds < 0.05 * results.manifest.core.watched_seconds


def test_progress_says_why_it_waits(world, tmp_path):
    world.core.rate = lambda now, cpu: SHARED if now < 15 else FREE
    world.run(tmp_path / "out", **SSBD)
    waits = [event for event in world.events if isinstance(event, Holding)]
    assert {event.wanted for event in waits} == {"own"}
    assert 8 < waits[-1].seconds < 15


@pytest.mark.parametrize("budget", [None, "100s"])
def test_a_core_that_is_hardly_ever_free_is_measured_as_shared_and_never_mixed(
    world, tmp_path, budget
):
    world.core.rate = lambda now, cpu: FREE if now < 5 or now % 9 < 0.2 else SHARED
    world.run(tmp_path / "out", **SSBD, budget=budget)
    results = jitstats.load(tmp_path / "out")
    summary = summary_of(results)
    assert {row.core for row in results.sample_rows} == {"own", "shared"}
    assert set(results.samples["core"]) == {summary["core"]["state"]} == {"shared"}
    assert loss(results) == pytest.approx(WHEN_SHARED, abs=0.3)
    assert "on a SHARED core" in sentences.answer(summary)
    assert "on a SHARED core" in tables.arm_table(summary).title
    assert not summary["warnings"]
    assert b"shared-core" in files_of(results, "perfherder")["perfherder.json"]
    assert "SHARED" in bars.of_study(summary).subtitles[0]
    assert world.now < (105 if budget else 200)


@pytest.mark.parametrize(
    ("schedule", "free_until"), [("cells", 40), ("rounds", 60), ("rounds", 190)]
)
def test_a_firm_result_is_kept_and_the_budget_ends_the_wait(world, tmp_path, schedule, free_until):
    world.core.rate = lambda now, cpu: FREE if now < free_until else SHARED
    world.noise = lambda page: 0.01 * math.sin(page.pid)
    results = world.run(tmp_path / "out", **SSBD, precision=0.01, budget="200s", schedule=schedule)
    assert (results.manifest.stopped, results.manifest.core.state) == ("budget", "own")
    assert loss(results) == pytest.approx(ON_ITS_OWN, abs=0.5)
    assert world.now < 202


def test_a_result_that_the_rest_of_the_budget_could_not_replace_is_kept(world, tmp_path):
    world.core.rate = free_for(0.2, 2)
    results = world.run(tmp_path / "out", **SSBD | {"workload": "fake:ABCDEFGH"}, budget="100s")
    assert (results.manifest.core.state, results.rounds > 1) == ("own", True)
    assert loss(results) == pytest.approx(ON_ITS_OWN, abs=0.3)


def test_a_core_that_is_free_often_but_only_briefly_is_measured_as_shared(world, tmp_path):
    briefly_free = free_for(0.8, 0.03)
    world.core.rate = lambda now, cpu: briefly_free(now, cpu) if now % 1 < 0.7 else SHARED
    results = world.run(tmp_path / "out", **SSBD)
    core = summary_of(results)["core"]
    assert core["own_pct_of_all_time"] > 50
    assert core["state"] == "shared"
    assert loss(results) == pytest.approx(WHEN_SHARED, abs=0.3)
    assert "never free for long" in said(world)


def test_such_a_core_is_measured_as_its_own_once_the_neighbour_has_gone(world, tmp_path):
    briefly_free = free_for(0.7, 0.025)
    world.core.rate = lambda now, cpu: briefly_free(now, cpu) if now < 55 else FREE
    results = world.run(tmp_path / "out", **SSBD)
    assert "free again" in said(world)
    assert results.manifest.core.state == "own"
    assert loss(results) == pytest.approx(ON_ITS_OWN, abs=0.3)


@pytest.mark.parametrize("share", [0.4, 0.7])
def test_a_core_that_changes_faster_than_work_can_be_held_ends_as_unknown(world, tmp_path, share):
    world.core.rate = free_for(share, 0.025)
    results = world.run(tmp_path / "out", **SSBD)
    core = summary_of(results)["core"]
    assert (core["state"], results.manifest.stopped) == ("unknown", "precision")
    assert "Too few samples" in core["reason"]
    assert "free again" not in said(world)


@pytest.mark.parametrize("stays", [8, 25])
def test_cells_beside_a_steady_neighbour_are_measured_again(world, tmp_path, stays):
    """The longer neighbour outlasts the whole first study, so only the calibration can find it."""
    world.core.rate = lambda now, cpu: SHARED if now < stays else FREE
    world.core.forget()
    world.run(tmp_path / "out", **SSBD | {"rounds": None})
    results = jitstats.load(tmp_path / "out")
    assert min(row.core_level for row in results.sample_rows) == SHARED
    assert set(results.samples["core_level"]) == {FREE}
    assert loss(results) == pytest.approx(ON_ITS_OWN, abs=0.1)
    assert (results.rounds >= 3, summary_of(results)["core"]["state"]) == (True, "own")
    assert "will be repeated" in said(world)


def test_a_study_that_ends_before_the_calibration_claims_no_free_core(world, tmp_path):
    world.core.rate = lambda now, cpu: SHARED
    world.core.forget()
    core = summary_of(world.run(tmp_path / "out", **SSBD, budget="10s"))["core"]
    assert (core["state"], core["own_pct_while_measuring"]) == ("unknown", None)
    assert "before it could tell a free core" in core["reason"]


def test_without_a_gauge_the_state_is_unknown_and_nothing_waits(world, tmp_path):
    world.core.has_gauge = False
    core = summary_of(world.run(tmp_path / "out", **SSBD))["core"]
    assert core == dict.fromkeys(core) | {"state": "unknown", "reason": "The script has no gauge."}
    with pytest.raises(JitcostError, match="only cannot be used here"):
        world.run(tmp_path / "only", **SSBD, shared_core="only")


def test_only_measures_the_shared_state_or_says_that_there_is_none(world, tmp_path):
    with pytest.raises(JitcostError, match="hardly ever shared"):
        world.core.rate = lambda now, cpu: FREE
        world.run(tmp_path / "quiet", **SSBD, shared_core="only")
    world.core.rate = free_for(0.5, 1.3)
    results = world.run(tmp_path / "busy", **SSBD, shared_core="only")
    assert results.manifest.core.state == "shared"
    assert loss(results) == pytest.approx(WHEN_SHARED, abs=0.3)


def test_a_resumed_study_keeps_its_mode(world, tmp_path):
    world.run(tmp_path / "out", **SSBD)
    with pytest.raises(BadInput, match='shared_core: was "wait", is "ignore"'):
        world.run(tmp_path / "out", **SSBD, shared_core="ignore")
    with pytest.raises(BadInput, match="Did you mean ignore"):
        world.plan(shared_core="ignor")


def test_one_state_is_never_set_against_another(world, tmp_path):
    world.core.rate = free_for(0.5, 1.3)
    own = world.run(tmp_path / "own", **SSBD)
    shared = world.run(tmp_path / "shared", **SSBD, shared_core="only")
    entries = [sources.entry_of(jitstats.load(results.folder)) for results in (own, shared)]
    comparison = document.compare(entries)
    assert (comparison["differences"], comparison["unpaired"]) == (["core"], [])
    rows = comparison_tables.tables(comparison)[0].rows
    assert [row[:2] for row in rows] == [["own", "own"], ["shared", "shared"]]
    since = baseline.since(own, report_of(shared)).summary
    assert "core own, now shared" in since["change"]["unsound"][0]
    assert since["change"]["baseline_speed_pct"] is None
    assert since["cost_change"][0]["change_pct"] is None
