import itertools
import json
import math

import numpy as np
import pytest

from helpers import synthetic
from helpers.cli import by_name
from helpers.reports import summary_of, verdict_of
from helpers.synthetic import launch, sample
from jitstats.kinds.common import shapley
from jitstats.kinds.costs import figures, sentences, tables
from jitstats.store.format import Limits


def one_round(samples, launches=None, **fields):
    launches = launches or [launch("none", 1), launch("index", 1)]
    return synthetic.in_memory(synthetic.manifest(("none", "index"), **fields), launches, samples)


def times(arm, first, second, **fields):
    return [sample(arm, 1, "A", first, **fields), sample(arm, 1, "B", second, **fields)]


def test_pairing_recovers_the_losses_from_a_drifting_machine(tmp_path):
    summary = summary_of(synthetic.study(tmp_path, rounds=30).results)
    for arm in summary["arms"]:
        assert arm["score_loss_pct"]["estimate"] == pytest.approx(
            synthetic.LOSSES[arm["name"]], abs=0.5
        )
    assert by_name(summary)["ssbd"]["added_pct"]["estimate"] == pytest.approx(15, abs=0.6)
    assert not summary["rough"]
    assert "ssbd costs 2" in sentences.answer(summary)


def test_one_round_has_no_interval_and_cannot_be_gated():
    results = one_round(times("none", 4, 8) + times("index", 5, 10))
    assert summary_of(results)["arms"][1]["score_loss_pct"] == {
        "estimate": pytest.approx(20),
        "low": None,
        "high": None,
    }
    assert verdict_of(results, Limits(cost={"index": 1}))["outcome"] == "cannot tell"


def test_a_higher_score_is_better():
    results = one_round(
        times("none", 100, 100, better="higher") + times("index", 90, 90, better="higher")
    )
    assert results.score_loss("index").estimate == pytest.approx(10)


def test_replicates_do_not_change_a_subtests_weight():
    again = [
        sample(arm, 1, "A", value, replicate=n)
        for n in (1, 2)
        for arm, value in (("none", 1), ("index", 4))
    ]
    assert one_round(times("none", 1, 1) + times("index", 4, 1) + again).score_loss(
        "index"
    ).estimate == pytest.approx(50)


def test_an_arm_is_paired_with_the_baseline_of_its_own_group():
    samples = times("none", 1, 1) + times("none", 8, 8, group=1) + times("index", 10, 10, group=1)
    assert one_round(samples).score_loss("index").estimate == pytest.approx(20)


@pytest.mark.parametrize("value", [0, math.inf, None])
def test_no_zero_or_infinite_sample_enters_an_estimate(value):
    summary = summary_of(one_round(times("none", 1, 1) + times("index", 2, value)))
    assert summary["arms"][1]["score_loss_pct"] is None
    assert tables.arm_table(summary).rows[1][1] == "unavailable"
    assert "missing, zero or out of range" in summary["warnings"][0]
    json.dumps(summary, allow_nan=False)


def test_an_unverified_launch_gives_no_number():
    launches = [launch("none", 1), launch("index", 1, outcome="mismatch", error="differs")]
    arm = summary_of(one_round(times("none", 1, 1) + times("index", 2, 2), launches))["arms"][1]
    assert (arm["verified"], arm["score_loss_pct"], arm["absolute"]) == (False, None, None)


def test_a_metric_that_was_never_counted_has_a_reason():
    memory = [sample(arm, 1, "A", None, metric="peak_memory") for arm in ("none", "index")]
    summary = summary_of(one_round(times("none", 1, 1) + times("index", 2, 2) + memory))
    assert "launcher" in summary["unavailable"]["peak_memory"]


@pytest.mark.parametrize(("loss", "warns"), [(0, False), (0.6, False), (3, True)])
def test_a_control_that_is_off_gets_a_warning(tmp_path, loss, warns):
    summary = summary_of(
        synthetic.study(tmp_path, {"none": 0, "control": loss}, noise=0.002).results
    )
    assert bool(summary["warnings"]) is warns


def test_cells_are_corrected_for_their_number(tmp_path):
    results = synthetic.study(
        tmp_path, {"none": 0, "same": 0, "slow": 10}, subtests=list(map(str, range(80)))
    ).results
    raw = results.estimates.query("arm == 'same' and subtest != 'total'")["p_value"]
    marked = {
        arm["name"]: [cell["differs_from_zero"] for cell in arm["subtests"].values()]
        for arm in summary_of(results)["arms"]
    }
    assert (raw < 0.05).any()
    assert not any(marked["same"])
    assert all(marked["slow"])


def test_the_gate_passes_and_fails_only_on_a_whole_interval(tmp_path):
    results = synthetic.study(tmp_path).results
    loss = results.score_loss("index")
    limits = loss.low - 0.01, loss.low + 0.01, loss.high - 0.01, loss.high + 0.01
    verdicts = [verdict_of(results, Limits(cost={"index": limit})) for limit in limits]
    assert [verdict["exit_code"] for verdict in verdicts] == [3, 125, 125, 0]


def test_shapley_shares_split_an_interaction_evenly_and_add_up():
    def cost(on):
        return (
            0.02 * ("a" in on)
            + 0.04 * ("b" in on)
            + 0.10 * ("c" in on)
            + 0.06 * ({"a", "b"} <= set(on))
        )

    launches, samples = [], []
    ladders = [each for order in itertools.permutations("abc") for each in (order, order[::-1])]
    for number, order in enumerate(ladders, 1):
        for on in (order[:end] for end in range(4)):
            name = {0: "none", 3: "all"}.get(len(on), "+".join(sorted(on)))
            launches.append(launch(name, number, mitigations=list(on)))
            samples.append(sample(name, number, "A", math.exp(cost(on))))
    results = synthetic.in_memory(
        synthetic.manifest(("none", "all"), ["A"], attribution=list("abc")), launches, samples
    )
    shares, total = shapley.shares(results), results.score_loss("all").estimate
    assert [shares[name].estimate for name in "abc"] == pytest.approx(
        total * np.array([5, 7, 10]) / 22
    )
    # Each ladder and its reverse give "a" the same mean step, so no width is left.
    assert (shares["a"].low, shares["a"].high) == pytest.approx((shares["a"].estimate,) * 2)
    noisy = [
        row.model_copy(update={"value": row.value * 1.01 ** (row.round * (row.arm == "a"))})
        for row in samples
    ]
    share = shapley.shares(synthetic.in_memory(results.manifest, launches, noisy))["a"]
    assert share.high - share.low > 1
    assert share.contains(shares["a"].estimate)


def test_energy_is_marked_where_it_parts_from_time(tmp_path):
    store = synthetic.study(tmp_path, {"none": 0, "ssbd": 20})
    chance = np.random.default_rng(3)
    joules = [
        row.model_copy(
            update={
                "metric": "package_energy",
                "unit": "J",
                "value": row.value * saved * chance.lognormal(0, 0.01),
            }
        )
        for row in store.results.sample_rows
        for saved in [0.85 if (row.arm, row.subtest) == ("ssbd", "B") else 1]
    ]
    store.add([], joules)
    summary = summary_of(store.results)
    assert {point["subtest"]: point["diverges"] for point in summary["energy"]} == {
        "A": False,
        "B": True,
    }
    assert "diverges" in next(
        each.svg for each in figures.draw(store.results, summary) if each.name == "energy"
    )


def test_a_sample_without_its_launch_is_left_out():
    summary = summary_of(
        one_round(
            times("none", 1, 1) + times("index", 2, 2), [launch("none", 1), launch("index", 0)]
        )
    )
    assert summary["arms"][1]["score_loss_pct"] is None
    assert "no record of a verified launch" in summary["warnings"][0]


@pytest.mark.parametrize("seen", ["unavailable: Yama forbids it.", {"index_masking": None}])
def test_a_canary_that_saw_nothing_is_reported(seen):
    summary = summary_of(one_round([], [launch("none", 0, observed={"canary": seen})]))
    assert "the check of the machine code" in summary["unavailable"]


@pytest.mark.parametrize(("other_threads", "differs"), [(0, False), (0.01, False), (1, True)])
def test_the_whole_process_stands_beside_the_thread_and_in_the_verdict_if_it_differs(
    tmp_path, other_threads, differs
):
    """The other threads do the same work in both arms, so they dilute the cost."""
    store = synthetic.study(tmp_path / "out", {"none": 0, "all-jit": 10})
    baseline = {
        (row.round, row.subtest): row.value
        for row in store.results.sample_rows
        if row.arm == "none"
    }
    rows = []
    for row in store.results.sample_rows:
        value = row.value + other_threads * baseline[row.round, row.subtest]
        rows.append(row.model_copy(update={"metric": "process_cpu_time", "value": value}))
    store.add([], rows)
    summary = summary_of(store.results)
    expected = 100 * (1 - (1 + other_threads) / (1 / 0.9 + other_threads))
    assert summary["arms"][1]["process_loss_pct"]["estimate"] == pytest.approx(expected, abs=0.6)
    assert "loss on all threads, %" in tables.arm_table(summary).header
    assert (
        "Counting all threads of the process, all-jit costs 5." in sentences.answer(summary)
    ) == differs


def test_many_real_losses_of_few_cells_are_each_told_from_zero(world, tmp_path):
    """With four degrees of freedom, a bound on any false finding among them would hide most."""
    chance = np.random.default_rng(1)
    world.noise = lambda page: chance.normal(0, 0.009)
    results = world.run(
        tmp_path / "out",
        workload="fake:ABCDEFGHIJKLMNO",
        select=["none", "index", "object", "control"],
    )
    told = {
        arm["name"]: [cell["differs_from_zero"] for cell in arm["subtests"].values()]
        for arm in summary_of(results)["arms"]
    }
    assert (sum(told["index"] + told["object"]) >= 28, sum(told["control"]) <= 2) == (True, True)


def test_the_answer_begins_with_a_reenabled_arm_even_if_another_costs_more(tmp_path):
    store = synthetic.study(tmp_path, {"stock": 0, "reenabled": 4, "all-jit": 9})
    store.results.manifest.arms[1].reenables = ["index"]
    answer = sentences.answer(summary_of(store.results))
    assert answer.index("switching the mitigations back on") < answer.index("all-jit costs")
