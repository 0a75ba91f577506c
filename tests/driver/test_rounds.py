import random
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import speed
from helpers import synthetic
from jitasm.decode.jitdump import Blob
from jitcost.arms import canary
from jitcost.core.errors import LaunchFailure
from jitcost.run import schedule
from jitcost.run.ladders import Ladders
from jitcost.run.launching import Attempt
from jitcost.workloads.base import checked_scores
from jitcost.workloads.octane import Octane
from jitstats.store.results import Results


@given(st.integers(1, 64), st.integers(2, 8), st.randoms())
def test_groups_share_the_baseline_and_hold_each_other_arm_once(count, size, chance):
    groups = schedule.split(range(count), size, chance)
    assert all(group[0] == 0 and len(group) <= size for group in groups)
    assert sorted(arm for group in groups for arm in group[1:]) == list(range(1, count))


def test_the_seed_fixes_the_order_and_each_round_has_its_own():
    def order(seed, number):
        return Attempt("samples", seed, number, 1).random.sample(range(12), 12)

    assert order(1, 1) == order(1, 1)
    assert order(1, 2) != order(1, 1) != order(2, 1)


def test_a_ladder_is_followed_by_its_reverse():
    def arm(names):
        return SimpleNamespace(mitigations=frozenset(names))

    def order(finished):
        arms = Ladders(arm(""), arm("abcdef"), 1, arm).of_round(finished)
        return [min(arms[place + 1].mitigations - arms[place].mitigations) for place in range(6)]

    assert order(0) == order(1)[::-1] != order(2)


@pytest.mark.parametrize(
    "third",
    [{"C": "Skipped"}, {"C": "error: wrong"}, {"C": "NaN"}, {"C": 0}, {"C": "Infinity"}, {}],
)
def test_a_run_with_one_bad_score_has_no_total(third):
    reported = {"A": "1000", "B": 1000} | third
    with pytest.raises(LaunchFailure, match="invalid: C gave"):
        checked_scores(reported, ["A", "B", "C"])
    assert checked_scores(reported, ["A", "B"]) == {"A": 1000, "B": 1000}


def test_octane_has_15_subtests_and_17_scores():
    octane = Octane("", [])
    assert (len(octane.subtests), len(octane.score_names())) == (15, 17)


def test_zlib_is_not_comparable_across_asm_js():
    mixed = {"Firefox 93": True, "Firefox 157": False}
    assert "only Firefox 93" in str(Octane("", []).cautions(mixed)[0])
    assert (
        Octane("", []).cautions({"Firefox 157": False})
        == Octane("", ["Crypto"]).cautions(mixed)
        == []
    )


def test_a_canary_that_was_never_optimised_is_unknown_and_not_off():
    code = bytes.fromhex("350171051cc3")
    assert [
        canary.has_sequence([Blob(tier, 0, code)], "index") for tier in ("Baseline", "Ion")
    ] == [None, False]


def test_the_benchmarks_ratio_is_variance_times_seconds():
    def results(metric, spread, seconds):
        chance, rounds, arms = random.Random(4), range(1, 401), ("none", "all-jit")
        launches = [
            synthetic.launch(arm, number, seconds=seconds) for number in rounds for arm in arms
        ]
        samples = [
            synthetic.sample(
                row.arm, row.round, "A", chance.lognormvariate(0, spread), metric=metric
            )
            for row in launches
        ]
        return Results(None, synthetic.manifest(arms, ["A"], metric=metric), launches, samples)

    two = speed.Timed(results("cpu_time", 0.01, 20), 400 * 20)
    ratio = speed.against_whole_runs([results("score", 0.1, 60)], two).rows[0][1]
    assert float(ratio.split()[0]) == pytest.approx(300, rel=0.15)


@pytest.mark.parametrize(("losses", "holds"), [([9, 9, 9, 9], True), ([9, 9, 9, 11], False)])
def test_studies_that_scatter_more_than_they_claim_are_found_out(tmp_path, losses, holds):
    studies = [
        synthetic.study(tmp_path / str(n), {"none": 0, "index": loss}, seed=n)
        for n, loss in enumerate(losses)
    ]
    assert speed.scatter([study.results for study in studies]).holds == holds
