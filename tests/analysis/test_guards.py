"""What counts as a lost guard, and what the gates make of it."""

import pytest

from helpers import synthetic
from jitcost.cli import gates
from jitcost.core.errors import for_bisection
from jitcost.engines import jit_options
from jitstats import _guard_tables, _guards
from jitstats.change import stored, verdict
from jitstats.report.review import review
from jitstats.summary import summarize


def build(checks, guarded, branches=9):
    code = {"branches": branches, "classes": {"object": {"checks": checks, "guarded": guarded}}}
    return {"engine": {}, "operations": {"read": {"IonIC": None if guarded is None else code}}, "seen_off": []}


@pytest.mark.parametrize(
    ("after", "outcome"),
    [
        (build(4, 3), None),
        (build(4, 4), "gained"),
        (build(4, 2), "lost"),
        (build(3, 2), "lost"),  # Without its guard, that check is not recognised. Its branch is still there.
        (build(4, 2, branches=5), "lost"),
        (build(3, 2, branches=8), "removed"),
        (build(None, None), "unknown"),
    ],
)
def test_what_became_of_three_guards_of_four(after, outcome):
    found = _guards.describe("all-jit", after, build(4, 3))
    assert [key for key in ("lost", "gained", "removed", "unknown") if found[key]] == ([outcome] if outcome else [])
    assert bool(_guard_tables.alarm(found)) == (outcome in ("lost", "unknown"))


def test_a_probe_that_the_parent_did_not_reach_is_neither_lost_nor_gained():
    found = _guards.describe("all-jit", build(4, 3), build(None, None))
    assert found["lost"] == found["gained"] == found["unknown"] == []


def test_only_the_losses_that_are_named_are_allowed():
    found = _guards.describe("all-jit", build(4, 0), build(4, 3))
    assert (found["lost"][0]["before_pct"], found["lost"][0]["after_pct"]) == (75, 0)
    meant = [("object", None), ("object", "IonIC"), (None, None), ("object", "Ion"), ("index", None)]
    assert [not _guards.allowing(found, [each], "")["lost"] for each in meant] == [True, True, True, False, False]


@pytest.mark.parametrize(("checks", "guarded", "is_lost"), [(2700, 2690, False), (3000, 4, True), (20, 0, False)])
def test_in_a_workload_the_share_counts_and_not_the_number(checks, guarded, is_lost):
    def shares(checks, guarded):
        return {"name": "Work", "tiers": {"IonIC": {"object": {"checks": checks, "guarded": guarded}}}}

    same = _guards.describe("all-jit", build(4, 3), build(4, 3))
    assert bool(_guards.with_workload(same, shares(checks, guarded), shares(3010, 3003))["lost"]) == is_lost


def unchanged(tmp_path, sha256="b", **options):
    before, after = (
        synthetic.study(tmp_path / name, {"none": 0, "all-jit": 9}, seed=ord(name), **options) for name in "ab"
    )
    for store, own in ((before, "a"), (after, sha256)):
        for arm in store.results.manifest.arms:
            arm.engine["sha256"] = own
    return stored.since(before.results, after.results, summarize(after.results))


def gated(summary, limit):
    return {**summary, "gates": verdict.judge(summary, {"all-jit": limit})}


@pytest.mark.parametrize(("after", "code"), [(build(4, 3), 0), (build(4, 0), 3), (build(None, None), 125)])
def test_guards_overrule_a_cost_that_would_pass(tmp_path, after, code):
    summary = gated({**unchanged(tmp_path), "guards": _guards.describe("all-jit", after, build(4, 3))}, 9)
    assert gates.exit_code(summary) == code
    assert verdict.answer(summary).startswith("Guards were lost: object in IonIC") == (code == 3)


def test_guards_that_could_not_be_read_let_no_gate_pass(tmp_path):
    summary = {**unchanged(tmp_path), "unavailable": {"guards": "This host forbids reading a child's memory."}}
    assert gates.exit_code(gated(summary, 9)) == 125


def test_the_same_build_on_both_sides_is_the_first_thing_said(tmp_path):
    summary = gated(unchanged(tmp_path, sha256="a"), 9)
    assert verdict.answer(summary).startswith("Both sides are the same build")
    assert review(summary).startswith("**jitcost: the same build on both sides")


def test_a_rough_or_wide_result_never_reads_like_a_pass(tmp_path):
    rough, wide = gated(unchanged(tmp_path / "a", rounds=3), 50), gated(unchanged(tmp_path / "b", noise=0.2), 1)
    for summary in (rough, wide):
        said = " ".join([review(summary), *verdict.gate_lines(summary)]).lower()
        assert (gates.exit_code(summary), "too wide to tell" in said) == (125, True)
        assert not any(words in said for words in ("no change was seen", "pass"))


@pytest.mark.parametrize(
    ("noise", "limit", "code", "said"),
    [(0.01, 5, 3, "tripped"), (0.01, 20, 0, "held"), (0.01, 9, 0, "Too close to tell"), (0.3, 9, 125, "TOO WIDE")],
)
def test_the_gate_on_a_cost_says_when_it_cannot_tell(tmp_path, capsys, noise, limit, code, said):
    results = synthetic.study(tmp_path / "a", {"none": 0, "all-jit": 9}, noise=noise).results
    with pytest.raises(SystemExit) as ending:
        gates.enforce_costs([f"all-jit={limit}"], [results])
        raise SystemExit(0)
    assert (ending.value.code, said in capsys.readouterr().err) == (code, True)


def test_an_unexpected_exception_stops_a_bisection():
    with pytest.raises(SystemExit, match="128"), for_bisection(["guards", "--against=../good"]):
        raise KeyError


def test_a_debug_sanitizer_or_simulator_build_is_recorded_and_warned_of(world):
    configuration = {"debug": True, "asan": True, "tsan": False, "arm64-simulator": True, "x64": True}
    assert jit_options.build({"x64": True, "debug": False}) == {}
    world.override = lambda page: jit_options.build(configuration)
    assert "special build (debug, asan, arm64-simulator)" in str(world.plan().warnings[0])
