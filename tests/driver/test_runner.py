import random
import re
from types import SimpleNamespace

import pytest

import jitstats
from helpers import synthetic
from helpers.fake import FakeEngine, true_loss
from helpers.reports import summary_of
from jitcost.core.errors import BadInput, JitcostError, Unverified
from jitcost.core.events import Said
from jitstats.public import rules

TWO = ["none", "index"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def baselines(world):
    return "".join(subtest for arm, subtest in world.opened if arm == "none")


@pytest.mark.parametrize("protocol", ["paired", "turns"])
def test_a_study_finds_the_true_losses_and_stores_its_work(world, out, protocol):
    results = world.run(out, rounds=2, protocol=protocol)
    losses = {
        arm["name"]: arm["score_loss_pct"]["estimate"]
        for arm in summary_of(jitstats.load(out))["arms"]
    }
    assert losses["index"] == pytest.approx(true_loss("index"))
    assert losses["all-jit+ssbd"] == pytest.approx(true_loss("index", "object", "string", "ssbd"))
    assert (results.rounds, len(world.started), list(results.launches["cells"])) == (
        2,
        12,
        [3] * 12,
    )
    last = results.sample_rows[-1]
    page = max(world.pages.values(), key=lambda page: (page.instance.name == "none", page.pid))
    assert page.cpu_ns() == pytest.approx((last.iterations + last.warm_up) * 0.03e9)


def test_the_seed_fixes_the_order_and_each_round_has_its_own(world, tmp_path):
    def order(name, seed):
        world.opened.clear()
        world.run(tmp_path / name, rounds=2, workload="fake:ABCDEFGH", select=TWO, seed=seed)
        return list(world.opened)

    first = order("a", 1)
    assert first == order("b", 1) != order("c", 2)
    assert sorted(first[:16]) == sorted(first[16:])
    assert [subtest for _, subtest in first[:16]] != [subtest for _, subtest in first[16:]]
    assert {arm for arm, _ in first[::2]} == set(TWO)


def test_a_failure_costs_one_cell_and_keeps_those_before_it(world, out):
    world.fail(2)
    world.run(out, rounds=1, select=TWO)
    results, order = jitstats.load(out), baselines(world)
    assert (len(order), order[1]) == (4, order[2])
    assert sorted(
        results.samples.query("arm == 'index' and metric == 'cpu_time'")["subtest"]
    ) == list("ABC")
    outcomes = {(row.attempt, row.arm): (row.outcome, row.cells) for row in results.launch_rows}
    assert outcomes == {
        (1, "none"): ("failed", 1),
        (1, "index"): ("ok", 1),
        (2, "none"): ("ok", 2),
        (2, "index"): ("ok", 2),
    }
    assert (results.rounds, summary_of(results)["warnings"]) == (1, [])


def test_only_failures_in_a_row_end_a_study(world, tmp_path):
    world.fail(1, 2, 4, 5)
    assert world.run(tmp_path / "a", rounds=1, select=TWO).rounds == 1
    assert [event.line.split()[1] for event in world.events if isinstance(event, Said)] == list(
        "1212"
    )
    world.fail(2, 3, 4)
    with pytest.raises(JitcostError, match=r"failed 3 times.*scripted"):
        world.run(tmp_path / "b", rounds=1, select=TWO)
    assert jitstats.load(tmp_path / "b").manifest.stopped == "failed"


def test_a_resume_finishes_the_round_that_was_interrupted(world, out):
    world.fail(5, error=KeyboardInterrupt())
    stopped = world.run(out, rounds=3, select=TWO)
    assert (stopped.rounds, stopped.manifest.stopped) == (1, "interrupt")
    results = world.run(out, rounds=3, select=TWO)
    counts = results.samples.query("metric == 'cpu_time'").groupby(["round", "subtest"]).size()
    assert (results.rounds, list(counts), len(baselines(world))) == (3, [2] * 9, 10)


def test_a_cell_that_was_cut_on_disk_is_measured_again(world, out):
    world.run(out, rounds=1, select=TWO)
    synthetic.as_if_killed(out)
    lines = (out / "samples.jsonl").read_text().splitlines(keepends=True)
    (out / "samples.jsonl").write_text("".join(lines[:-2]) + lines[-2][:30])
    results = world.run(out, rounds=1, select=TWO)
    assert (results.rounds, len(baselines(world))) == (1, 4)
    assert results.score_loss("index").estimate == pytest.approx(true_loss("index"))


def test_a_state_that_differs_stops_the_study_and_takes_its_launch_with_it(world, out):
    world.override = lambda page: {"index": False} if len(world.opened) >= 4 else {}
    with pytest.raises(Unverified, match="arm index failed verification") as refusal:
        world.run(out, rounds=1, select=TWO)
    assert rules.cause_of(str(refusal.value)) == "failed verification"  # Reports may show it.
    assert set(jitstats.load(out).samples["arm"]) == {"none"}


def test_two_unknown_states_do_not_verify(world, out):
    world.override = lambda page: {"index": None}
    assert "cannot tell whether" in world.plan(select=["none", "stock"]).skipped[0].reason
    with pytest.raises(Unverified, match="unknown"):
        world.run(out, select=["none"])


def test_an_unknown_kernel_state_is_named_and_never_claimed(world, out):
    world.ssbd_text = "unknown"
    arm = summary_of(world.run(out, rounds=1, select=TWO))["arms"][1]
    assert ("ssbd" in arm["wanted"], arm["notes"]) == (
        False,
        ["state unknown on this machine: ssbd"],
    )


def test_little_memory_makes_groups_and_too_little_ends_the_study(world, out):
    world.memory = 2 * FakeEngine.memory_bytes
    results = world.run(out, rounds=1, select=[*TWO, "object"])
    assert set(results.samples.query("arm == 'none'")["group"]) == {0, 1}
    assert results.score_loss("object").estimate == pytest.approx(true_loss("object"))
    world.memory = 1 << 20
    with pytest.raises(JitcostError, match="not enough memory"):
        world.run(out, rounds=2, select=[*TWO, "object"])
    assert (jitstats.load(out).rounds, jitstats.load(out).manifest.stopped) == (1, "failed")


def test_the_budget_ends_a_study_that_stays_wide(world, out):
    world.noise = lambda page: 0.3 * (page.pid % 7)
    results = world.run(out, select=TWO, budget="60s")
    assert (results.manifest.stopped, 60 <= world.now < 66) == ("budget", True)


@pytest.mark.parametrize(
    ("options", "noise", "said"),
    [
        (
            {"select": TWO, "budget": "300s"},
            0.15,
            "take about .* To finish sooner, use: --precision",
        ),
        (
            {"workload": "fake:ABCDEFGHIJKLMNOP", "budget": "60s"},
            0,
            "take at least .* fewer --arms; fewer --subtests",
        ),
        ({"select": TWO, "budget": "300s"}, 0, None),
    ],
)
@pytest.mark.slow
def test_a_budget_that_cannot_reach_the_precision_is_said_early_and_once(
    world, out, options, noise, said
):
    chance, times = random.Random(1), []
    world.noise = lambda page: chance.gauss(0, noise)
    world.events = SimpleNamespace(
        append=lambda event: isinstance(event, Said) and times.append((world.now, event))
    )
    world.run(out, **options)
    assert len(times) == bool(said)
    for when, event in times:
        assert (when < world.now / 2, bool(re.search(said, event.line))) == (True, True)


def test_cold_runs_one_iteration_and_no_warm_up(world, out):
    results = world.run(out, select=TWO, rounds=1, cold=True)
    assert {(row.iterations, row.warm_up, *row.flags) for row in results.sample_rows} == {(1, 0)}
    assert results.score_loss("index").estimate == pytest.approx(true_loss("index"))
    with pytest.raises(BadInput, match="different study"):
        world.run(out, select=TWO, rounds=2)
    with pytest.raises(BadInput, match="needs the protocol paired or turns"):
        world.plan(cold=True, protocol="official")


def test_neither_a_preparation_nor_a_command_is_in_the_time(world, out):
    world.preparation_seconds, world.command_seconds = 0.05, 0.01
    results = world.run(out, select=TWO, rounds=1)
    assert results.score_loss("index").estimate == pytest.approx(true_loss("index"))
    assert [row.value for row in results.sample_rows if row.arm == "none"] == [
        pytest.approx(0.03e9)
    ] * 6


def test_shares_of_an_attribution_are_the_true_ones(world, out):
    shares = summary_of(
        world.run(out, rounds=6, attribution=True, select=["none", "index+string"])
    )["attribution"]
    assert shares["index"]["estimate"] == pytest.approx(0.8 * true_loss("index", "string"))
    assert sum(share["estimate"] for share in shares.values()) == pytest.approx(
        true_loss("index", "string")
    )
    assert [name for name, share in shares.items() if share["low"] is not None] == [
        "index",
        "string",
    ]
