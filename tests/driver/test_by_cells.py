from collections import Counter
from types import SimpleNamespace

import numpy as np
import pytest

import jitstats
from helpers.fake import FakeEngine, true_loss
from helpers.reports import files_of, summary_of
from jitcost.core.errors import BadInput
from jitcost.core.events import Estimated
from jitcost.run import crews
from jitstats.compare import document, sources
from jitstats.kinds.costs import sentences
from jitstats.render.exports import FORMATS
from jitstats.stats import estimator

TWO = ["none", "index"]
EIGHT = {"workload": "fake:ABCDEFGH", "select": [*TWO, "object"]}


def with_spreads(world, usual=0.005, **spreads):
    chance = np.random.default_rng(1)
    world.noise = lambda page: chance.normal(0, spreads.get(page.subtest, usual))


def add_noise(world, more):
    earlier = world.noise
    world.noise = lambda page: earlier(page) + more(page)


def test_no_result_chooses_the_cells_and_every_subtest_keeps_its_weight(world, tmp_path):
    with_spreads(world, A=0.08)
    add_noise(world, lambda page: 0.4 if page.subtest == "A" and page.instance.cost else 0)
    results = world.run(tmp_path / "out", **EIGHT)
    counts = Counter(cell.subtest for cell in results.cells)
    assert (results.manifest.stopped, len(counts)) == ("precision", 8)
    assert set(counts.values()) == {results.rounds}
    loss = results.score_loss("index")
    assert loss.half_width <= 1
    assert loss.estimate == pytest.approx(100 * -np.expm1(-0.04 - 0.4 / 8), abs=1.5)


@pytest.mark.slow
def test_it_takes_five_cells_of_each_subtest_and_three_launches_even_where_a_cost_is_clear(
    world, tmp_path
):
    assert world.run(tmp_path / "exact", **EIGHT).rounds == 5
    assert world.run(tmp_path / "few", select=TWO).rounds == 3
    with_spreads(world, 0.06)
    results = world.run(tmp_path / "noisy", workload="fake:ABCDEFGH", select=["none", "ssbd"])
    assert (
        estimator.loss(results.cell_table.where(results.cell_table.round <= 3), {"ssbd": 1}).low > 0
    )
    assert len(results.cells) > 48


def test_an_arm_that_is_tight_enough_sits_out(world, tmp_path):
    chance = np.random.default_rng(1)
    world.noise = lambda page: chance.normal(0, 0.05 if page.instance.name == "object" else 0.003)
    results = world.run(tmp_path / "out", **EIGHT)
    counts = Counter(arm for cell in results.cells for arm in cell.costs)
    assert counts["none"] == counts["object"] > 2 * counts["index"]
    assert all(results.score_loss(arm).half_width <= 1 for arm in counts)


@pytest.mark.slow
def test_an_effect_of_the_launch_is_met_with_more_launches(world, tmp_path):
    with_spreads(world)
    plain = world.run(tmp_path / "plain", **EIGHT).rounds
    add_noise(world, lambda page: 0.02 * np.sin(world.started.index(page.instance) ** 2))
    assert world.run(tmp_path / "shared", **EIGHT).rounds > 3 * plain


def test_the_forecast_follows_the_schedule(world, tmp_path):
    with_spreads(world, 0.025)
    ends = []
    world.events = SimpleNamespace(append=lambda event: ends.append((event, world.now)))
    world.run(tmp_path / "out", workload="fake:ABCDEFGHIJKLMNO", precision=0.7)
    totals = [
        now + event.seconds_left
        for event, now in ends
        if isinstance(event, Estimated) and event.rounds >= 3
    ]
    assert len(totals) > 20
    assert 0.5 * world.now < min(totals) <= max(totals) < 2 * world.now
    second_half = totals[len(totals) // 2 :]
    assert second_half == pytest.approx([world.now] * len(second_half), rel=0.25)


def test_an_interrupted_study_is_rough_and_resumes_to_its_precision(world, tmp_path):
    with_spreads(world)
    world.fail(11, error=KeyboardInterrupt())
    summary = summary_of(world.run(tmp_path / "out", **EIGHT))
    assert (summary["cells"], summary["rough"], summary["stopped"]) == (10, True, "interrupt")
    summary = summary_of(world.run(tmp_path / "out", **EIGHT))
    assert (summary["rough"], summary["stopped"]) == (False, "precision")
    assert summary["seconds"] == pytest.approx(world.now, abs=3)


@pytest.mark.parametrize("cells", [0, 3, 8])
@pytest.mark.slow
def test_a_study_cut_short_gives_no_total_without_every_subtest(world, tmp_path, cells):
    world.fail(cells + 1, error=KeyboardInterrupt())
    results = world.run(tmp_path / "out", **EIGHT)
    summary = summary_of(results)
    loss = (
        {"estimate": pytest.approx(true_loss("index")), "low": None, "high": None}
        if cells == 8
        else None
    )
    assert summary["arms"][1]["score_loss_pct"] == loss
    assert files_of(results, "html")["report.html"]


@pytest.mark.slow
def test_every_export_and_a_comparison_take_a_study_by_cells(world, tmp_path):
    with_spreads(world, A=0.03)
    world.run(tmp_path / "a", **EIGHT)
    world.run(tmp_path / "b", **EIGHT, collector="shipped")
    results = jitstats.load(tmp_path / "a")
    summary = summary_of(results)
    assert all(files_of(results, *FORMATS.keys() - {"firefox-profiler"}).values())
    ending, work = sentences.remarks(summary)[:2]
    assert f"The study ran {results.rounds} rounds" in ending
    assert f"for {len(results.cells)} measurements" in work
    assert summary["off_thread_pct"] == 0
    found = document.compare([sources.entry_of(jitstats.load(tmp_path / name)) for name in "ab"])
    assert (found["differences"], found["unpaired"]) == (["collector"], [])
    assert "did not measure the same work" in found["warnings"][0]
    assert (
        len(document.compare([sources.entry_of(jitstats.load(tmp_path / "a"))] * 2)["unpaired"])
        == 3
    )
    with pytest.raises(BadInput, match='collector: was "pinned", is "shipped"'):
        world.run(tmp_path / "a", **EIGHT, collector="shipped")


def test_arms_in_groups_each_get_their_cells(world, tmp_path):
    with_spreads(world)
    world.memory = 2 * FakeEngine.memory_bytes
    arms = summary_of(world.run(tmp_path / "out", **EIGHT))["arms"]
    assert [arm["score_loss_pct"]["estimate"] for arm in arms[1:]] == pytest.approx(
        [true_loss("index")] * 2, abs=1
    )
    assert all(arm["added_pct"]["low"] is not None for arm in arms)


@pytest.mark.parametrize(("options", "stopped"), [({"rounds": 3}, "rounds"), ({}, "precision")])
def test_lanes_run_rounds_side_by_side(world, tmp_path, options, stopped):
    results = world.run(tmp_path / "out", lanes=2, **EIGHT, **options)
    assert results.manifest.stopped == stopped
    assert results.rounds in (3, 6)
    assert results.rounds == options.get("rounds", results.rounds)
    assert jitstats.load(tmp_path / "out").score_loss("index").estimate == pytest.approx(
        true_loss("index")
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lanes": 3}, "this process may use only 2"),
        ({"lanes": 2, "protocol": "turns"}, "needs the protocol paired"),
        ({"schedule": "cells", "protocol": "official"}, "needs the protocol paired or turns"),
        ({"collector": "pined"}, "Did you mean pinned"),
    ],
)
def test_what_cannot_go_together_is_refused(world, options, message):
    with pytest.raises(BadInput, match=message):
        world.plan(**options)


def test_only_official_leaves_the_collector_as_shipped(world):
    collectors = [
        world.plan(protocol=name).study.collector for name in ("paired", "turns", "official")
    ]
    assert collectors == ["pinned", "pinned", "shipped"]


@pytest.mark.parametrize(("shared_core", "with_ssbd"), [("wait", 3), ("ignore", 10)])
def test_an_arm_with_ssbd_stays_for_ten_rounds_unless_the_core_is_its_own(
    world, tmp_path, shared_core, with_ssbd
):
    results = world.run(tmp_path / "out", select=["none", "index", "ssbd"], shared_core=shared_core)
    rounds = results.samples.groupby("arm")["round"].max().to_dict()
    assert rounds == {"none": with_ssbd, "index": 3, "ssbd": with_ssbd}
    assert (results.manifest.stopped, summary_of(results)["rough"]) == ("precision", False)


def test_a_second_crew_shares_the_cells_and_the_launch_of_the_first(world, tmp_path, monkeypatch):
    monkeypatch.setattr(crews, "_LEAST_CELLS", 8)
    world.fail(11)
    results = world.run(tmp_path / "out", **EIGHT)
    assert set(Counter(cell.subtest for cell in results.cells).values()) == {5}
    assert len(results.launch_rows) == 3 * (5 + 1), "one record for each arm and attempt"
    assert len(world.started) >= 2 * 3 * 5
    assert [row.outcome for row in results.launch_rows].count("failed") == 1
    assert jitstats.load(tmp_path / "out").score_loss("index").estimate == pytest.approx(
        true_loss("index")
    )
