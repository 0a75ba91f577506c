"""What counts as a lost guard, and what the gates make of it."""

from dataclasses import replace

import pytest

from helpers import synthetic
from helpers.reports import verdict_of_guards
from jitcost.core.errors import for_bisection
from jitcost.engines import jit_options
from jitstats.compare import baseline
from jitstats.kinds.change import sentences
from jitstats.kinds.guards import comparing, waiving
from jitstats.kinds.guards import sentences as guard_sentences
from jitstats.kinds.registry import report_of
from jitstats.store.format import Limits
from jitstats.warnings import builds


def build(checks, guarded, branches=9):
    code = {"branches": branches, "classes": {"object": {"checks": checks, "guarded": guarded}}}
    operations = {"read": {"IonIC": None if guarded is None else code}}
    return {"engine": {}, "operations": operations, "seen_off": [], "absent": []}


@pytest.mark.parametrize(
    ("after", "outcome"),
    [
        (build(4, 3), None),
        (build(4, 4), "gained"),
        (build(4, 2), "lost"),
        # Without its guard, that check is not recognised. Its branch is still there.
        (build(3, 2), "lost"),
        (build(4, 2, branches=5), "lost"),
        (build(5, 3, branches=10), "lost"),
        (build(6, 4, branches=11), "lost"),
        (build(3, 2, branches=8), "removed"),
        (build(None, None), "unknown"),
    ],
)
def test_what_became_of_three_guards_of_four(after, outcome):
    found = comparing.describe("all-jit", after, build(4, 3))
    assert [key for key in ("lost", "gained", "removed", "unknown") if found[key]] == (
        [outcome] if outcome else []
    )
    assert bool(guard_sentences.alarm(found)) == (outcome in ("lost", "unknown"))


@pytest.mark.parametrize(
    ("patched", "problem"),
    [
        ({"read": build(4, 2)}, "Guards were lost: "),
        ({"read": build(5, 3, branches=10)}, "New checks have no guard: "),
        (
            {"read": build(4, 2), "write": build(5, 3, branches=10)},
            "Guards were lost, and new checks are unguarded",
        ),
    ],
)
def test_a_new_check_without_a_guard_is_not_called_a_lost_guard(patched, problem):
    before, after = build(4, 3), build(4, 3)
    before["operations"] = {name: build(4, 3)["operations"]["read"] for name in patched}
    after["operations"] = {name: one["operations"]["read"] for name, one in patched.items()}
    assert guard_sentences.alarm(comparing.describe("all-jit", after, before)).startswith(problem)


def test_a_probe_that_the_parent_did_not_reach_lets_no_gate_pass():
    found = comparing.describe("all-jit", build(4, 3), build(None, None))
    assert found["lost"] == found["gained"] == []
    assert verdict_of_guards(found)["sentence"].startswith(
        "Cannot tell: 1 probe did not compile in the parent (read in IonIC); "
    )


@pytest.mark.parametrize("order", [1, -1], ids=["in the parent", "in the patched build"])
def test_an_operation_that_a_build_is_known_not_to_have_is_not_unknown(order):
    both = [build(4, 3), build(None, None) | {"absent": ["read"]}]
    assert verdict_of_guards(comparing.describe("all-jit", *both[::order]))["exit_code"] == 0


@pytest.mark.parametrize(("reached", "code"), [(9, 0), (0, 125)])
def test_what_neither_build_compiles_passes_only_in_a_tier_that_works(reached, code):
    both = build(None, None)
    both["operations"] |= {
        str(number): build(4, 3)["operations"]["read"] for number in range(reached)
    }
    assert verdict_of_guards(comparing.describe("all-jit", both, both))["exit_code"] == code


@pytest.mark.parametrize(
    ("notice", "code"),
    [
        (builds.UNSEEN_VARIABLES(names="X"), 125),
        (builds.SPECIAL_BUILD(binary="js", traits="debug"), 0),
    ],
)
def test_only_a_warning_that_bears_on_code_stops_the_gate_of_guards(notice, code):
    found = comparing.with_warnings(
        comparing.describe("all-jit", build(4, 3), build(4, 3)), [notice]
    )
    assert (verdict_of_guards(found)["exit_code"], found["warnings"]) == (code, [str(notice)])


def test_only_the_losses_that_are_named_are_allowed():
    found = comparing.describe("all-jit", build(4, 0), build(4, 3))
    assert (found["lost"][0]["before_pct"], found["lost"][0]["after_pct"]) == (75, 0)
    meant = ["object", "object:IonIC", "all", "object:Ion", "index"]
    limits = [Limits(allow_lost=[named]) for named in meant]
    is_allowed = [not waiving.as_allowed(found, limit)["lost"] for limit in limits]
    assert is_allowed == [True, True, True, False, False]


@pytest.mark.parametrize(
    ("checks", "guarded", "is_lost"), [(2700, 2690, False), (3000, 4, True), (20, 0, False)]
)
def test_in_a_workload_the_share_counts_and_not_the_number(checks, guarded, is_lost):
    def shares(checks, guarded):
        return {
            "name": "Work",
            "tiers": {"IonIC": {"object": {"checks": checks, "guarded": guarded}}},
        }

    same = comparing.describe("all-jit", build(4, 3), build(4, 3))
    listings = {"operation": "Work", "before": "cmov", "after": "nop"}
    builds = shares(checks, guarded), shares(3010, 3003)
    found = comparing.with_workload(same, *builds, lambda tier, guard_class: listings)
    assert [row["evidence"] for row in found["lost"]] == ([[listings]] if is_lost else [])
    resumed = comparing.with_workload(found, *builds, lambda tier, guard_class: listings)
    assert resumed == found


def unchanged(tmp_path, sha256="b", **options):
    before, after = (
        synthetic.study(tmp_path / name, {"none": 0, "all-jit": 9}, seed=ord(name), **options)
        for name in "ab"
    )
    for store, own in ((before, "a"), (after, sha256)):
        for arm in store.results.manifest.arms:
            arm.engine["sha256"] = own
    return baseline.since(before.results, report_of(after.results))


def gated(report, limit, **more):
    """Judges a report, with more keys in its summary."""
    report = replace(report, summary={**report.summary, **more})
    return report.judged(Limits(change={"all-jit": limit}))


@pytest.mark.parametrize(
    ("after", "code"), [(build(4, 3), 0), (build(4, 0), 3), (build(None, None), 125)]
)
def test_guards_overrule_a_cost_that_would_pass(tmp_path, after, code):
    guards = comparing.describe("all-jit", after, build(4, 3))
    summary = gated(unchanged(tmp_path), 9, guards=guards).summary
    assert summary["verdict"]["exit_code"] == code
    assert sentences.answer(summary).startswith("Guards were lost: object in IonIC") == (code == 3)


@pytest.mark.parametrize(
    ("limit", "state", "is_within"),
    [
        (9, {}, True),
        (0.01, {}, False),
        (9, {"unavailable": {"guards": "There is no capture."}}, True),
        (9, {"rough": True}, False),
        (9, {"stopped": "interrupt"}, False),
    ],
)
def test_beside_lost_guards_the_answer_says_if_the_cost_is_within_its_limit(
    tmp_path, limit, state, is_within
):
    guards = comparing.describe("all-jit", build(4, 0), build(4, 3))
    answer = sentences.answer(gated(unchanged(tmp_path), limit, guards=guards, **state).summary)
    assert ("That interval is within the limit" in answer) == is_within


def test_an_interval_within_its_overruled_limit_is_not_called_too_wide(tmp_path):
    guards = comparing.describe("all-jit", build(4, 0), build(4, 3))
    report = gated(unchanged(tmp_path), 9, guards=guards, precision_pct=0.001)
    assert "did not change significantly" in sentences.answer(report.summary)


def test_guards_that_could_not_be_read_let_no_gate_pass(tmp_path):
    unavailable = {"guards": "This host forbids reading a child's memory."}
    report = gated(unchanged(tmp_path), 9, unavailable=unavailable)
    assert report.summary["verdict"]["exit_code"] == 125


def test_the_same_build_on_both_sides_is_the_first_thing_said(tmp_path):
    report = gated(unchanged(tmp_path, sha256="a"), 9)
    assert sentences.answer(report.summary).startswith("Before and after are the same build")
    assert report.review().startswith("**jitcost: same build before and after")


def test_a_rough_or_wide_result_never_reads_like_a_pass(tmp_path):
    rough = gated(unchanged(tmp_path / "a", rounds=3), 50)
    wide = gated(unchanged(tmp_path / "b", noise=0.2), 1)
    for report in (rough, wide):
        said = report.review().lower()
        assert (report.summary["verdict"]["exit_code"], "cannot tell" in said) == (125, True)
        assert not any(words in said for words in ("did not change significantly", "pass"))


def test_an_unexpected_exception_stops_a_bisection():
    with pytest.raises(SystemExit, match="128"), for_bisection(["guards", "--against=../good"]):
        raise KeyError


def test_a_debug_sanitizer_or_simulator_build_is_recorded_and_warned_of(world):
    configuration = {
        "debug": True,
        "asan": True,
        "tsan": False,
        "arm64-simulator": True,
        "x64": True,
    }
    assert jit_options.build({"x64": True, "debug": False}) == {}
    world.override = lambda page: jit_options.build(configuration)
    [warning] = world.plan().manifest([]).warnings
    assert "special build (debug, asan, arm64-simulator)" in str(warning)
    assert warning.unfit
