import json
import random

import numpy as np
import pytest

import jitstats
from helpers.explained import TIMES, WON, cell, counted
from jitstats.kinds.explanation import frames, page, sentences, tables
from jitstats.kinds.explanation.describing import describe
from jitstats.kinds.explanation.estimates import Estimates, saved_over_subtests
from jitstats.kinds.explanation.profile import firefox_profile
from jitstats.kinds.explanation.record import (
    CodeLine,
    Explanation,
    ProfiledFunction,
    Sites,
    Subtest,
    WhatIfTrial,
)
from jitstats.render.html import as_html
from jitstats.stats import intervals
from jitstats.store.format import SINGLE_FILE, ArmInfo, Launch, Manifest, ResultsError, WorkloadInfo

HOSTILE = "<script>alert(1)</script>"


def subtest(cells, name="one"):
    code = [CodeLine(0, "cmovae eax,r11d", "index", 3)]
    functions = {
        "pays": ProfiledFunction(
            name=HOSTILE, file=HOSTILE, line=3, column=1, tier="Ion", code=code, source=[HOSTILE]
        ),
        "slow": ProfiledFunction(name="slow", file="a.js", line=9, column=1),
    }
    tried = [
        WhatIfTrial(name=key, key=key, view=view)
        for key, view in {"all": "sequence", "adjacent": "cmov"}.items()
    ]
    in_rounds = [each.model_copy(update={"round": number}) for number, each in enumerate(cells, 1)]
    return Subtest(name=name, functions=functions, experiments=tried, cells=in_rounds)


def explanation(*subtests):
    arms = [ArmInfo(name="none"), ArmInfo(name="all-jit")]
    workload = WorkloadInfo(name="a.js", subtests=[each.name for each in subtests])
    manifest = Manifest(
        kind="explanation", protocol="explain", metric="cpu_time", workload=workload, arms=arms
    )
    return Explanation(
        manifest=manifest,
        launches=[Launch(id=arm.name, round=1, arm=arm.name, outcome="ok") for arm in arms],
        subtests=list(subtests),
    )


def html_of(stored):
    document = describe(stored, "")
    return as_html(sentences.subject(document), page.page_sections(stored, document))


@pytest.fixture
def noisy():
    chance = random.Random(1)
    return explanation(
        *(subtest([cell(chance, 0.004) for _ in range(6)], name) for name in ("one", "two"))
    )


@pytest.mark.parametrize("affordable", [99, 1])
def test_the_truth_is_found_whatever_the_speed_of_the_core(affordable):
    exact = cell(random.Random(1), 0, affordable)
    [found] = describe(explanation(subtest([exact])), "")["subtests"]
    near = {"abs": 1e-4}
    assert found["cost_pct"] == {"estimate": pytest.approx(10, **near), "low": None, "high": None}
    shares = [(each["line"], each["cost_pct"]["estimate"]) for each in found["functions"]]
    assert shares == [(3, pytest.approx(10, **near)), (9, pytest.approx(0, **near))]
    won = {each["name"]: each["time_won_pct"]["estimate"] for each in found["what_if"]}
    assert won == pytest.approx({"all": 8, "adjacent": 2, "control": 0}, **near)
    everything = found["what_if"][0]
    assert everything["views"]["cmov"]["estimate"] == pytest.approx(6, **near)
    assert everything["not_won_pct"]["estimate"] == pytest.approx(2, **near)
    assert found["unnamed_pct"] == pytest.approx(100 * 4 / 174)


def test_shares_add_up_to_the_cost_over_cells_and_benchmarks():
    chance, other = random.Random(2), {"pays": (5, 9), "runtime": (7, 6)}
    cells = [cell(chance, 0.03) for _ in range(5)]
    for each in cells:
        each.parts += cell(chance, 0.03, times=other).parts
    [found] = describe(explanation(subtest(cells)), "")["subtests"]
    shares = found["functions"] + found["rest"]
    assert sum(each["cost_pct"]["estimate"] for each in shares) == pytest.approx(
        found["cost_pct"]["estimate"]
    )
    assert sum(each["time_pct"] for each in shares) == pytest.approx(100)


@pytest.mark.slow
def test_intervals_cover():
    chance, covered, totals = random.Random(3), [], []
    for _ in range(150):
        pair = [
            Estimates(subtest([cell(chance, noise) for _ in range(4)])) for noise in (0.01, 0.03)
        ]
        covered += [pair[0].cost().contains(10), pair[1].shares()["pays"].contains(10)]
        covered += [pair[1].saved(name).contains(truth) for name, truth in WON.items()]
        totals.append(saved_over_subtests(pair, "cmov all").contains(6))
    assert 0.92 <= np.mean(covered) <= 0.98
    assert 0.9 <= np.mean(totals) < 1


@pytest.mark.slow
def test_each_variant_covers_from_three_cells_of_its_own():
    chance, among_others, alone, covered = random.Random(6), [], [], {name: [] for name in WON}
    for _ in range(500):
        # What a variant wins differs between processes, in proportion to its size.
        truths = [
            {name: won * chance.gauss(1, 0.12) for name, won in WON.items()} for _ in range(3)
        ]
        estimates = Estimates(subtest([cell(chance, 0.008, won=won) for won in truths]))
        among_others.append(estimates.saved("control").half_width)
        alone.append(intervals.score_loss(estimates.gains("control")).half_width)
        for name, truth in WON.items():
            covered[name].append(estimates.saved(name).contains(truth))
    assert min(map(np.mean, covered.values())) >= 0.93
    assert among_others == pytest.approx(alone)


def test_a_collection_in_another_stretch_wins_nothing_and_the_compilers_gain_is_found():
    measured = cell(random.Random(7))
    [part] = measured.parts
    baseline = [run.cpu_ns for run in part.runs if not run.process]
    part.other_runs = {
        "baseline": baseline,
        "object": [round(time * 100 / 90 * 0.93) for time in baseline],
    }
    late = next(at for at, run in enumerate(part.runs) if run.variant == "control")
    pause = part.runs[late].cpu_ns // 4
    part.runs[late] = part.runs[late]._replace(cpu_ns=part.runs[late].cpu_ns + pause)
    assert Estimates(subtest([measured])).saved("control").estimate < -5
    part.paused_ns = [pause * (at == late) for at in range(len(part.runs) + 2 * len(baseline))]
    estimates = Estimates(subtest([measured]))
    assert estimates.saved("control").estimate == pytest.approx(0, abs=0.01)
    assert estimates.saved("compiler object").estimate == pytest.approx(7, abs=1)


@pytest.mark.parametrize(
    ("pays", "order", "said"),
    [
        (30, ["cost", "executed guards"], "The first clearly costs most"),
        (20, ["executed guards"] * 2, "ordered by executed"),
    ],
)
def test_functions_are_ranked_by_cost_where_that_separates_them_and_else_by_executed_guards(
    pays, order, said
):
    chance = random.Random(8)
    stored = subtest([cell(chance, 0.004, times=TIMES | {"pays": (20, pays)}) for _ in range(4)])
    counted(stored, [("object", "IonIC", "slow", 156), ("index", "Ion", "pays", 4)])
    document = describe(explanation(stored), "")
    [found] = document["subtests"]
    assert [each["ranked_by"] for each in found["functions"]] == order
    assert found["functions"][0]["key"] == ("pays" if "cost" in order else "slow")
    assert found["by_tier"][0] == {"tier": "IonIC", "class": "object", "executed_per_1000": 15.6}
    assert said in tables.subtest_tables(document, found)[0].title
    exported = frames.frames(document)
    assert exported["functions"].set_index("key").loc["slow", "executed_per_1000_object"] == 15.6
    assert {"subtest", "time_won_pct_low", "views_cmov_estimate"} <= set(exported["what_if"])


def test_a_variant_without_sites_has_no_figure_and_adds_nothing_to_the_mean(noisy):
    for each in noisy.subtests[1].cells:
        each.sites["adjacent"] = Sites(of=8)
    document = describe(noisy, "")
    with_sites, without = (each["what_if"][1] for each in document["subtests"])
    assert without["time_won_pct"] is None
    assert without["views"]["sequence"] is None
    assert without["not_won_pct"] is None
    assert "no matching site" in without["unavailable"]
    mean = document["total"]["what_if"][1]["time_won_pct"]["estimate"]
    assert mean == pytest.approx(with_sites["time_won_pct"]["estimate"] / 2, rel=0.02)


@pytest.mark.slow
def test_detectors_are_drawn_against_executed_guards_where_those_were_counted(noisy):
    assert "Static sites detected" in html_of(noisy)
    for each in noisy.subtests:
        counted(each, [("object", "Ion", "pays", 300)])
        each.experiments[0].executed, each.experiments[1].executed = 300, 201
    document = describe(noisy, "")
    assert document["total"]["what_if"][1]["executed_pct"] == pytest.approx(67)
    html = html_of(noisy)
    assert (
        html.index('id="cost-by-class"')
        < html.index(": cost by function")
        < html.index("Executed guards detected")
    )


def test_the_profile_has_the_time_in_guards_under_its_function(noisy):
    for part in (part for each in noisy.subtests[0].cells for part in each.parts):
        part.in_guards = {"pays": 100}
    profile = firefox_profile(noisy)
    shared, samples = profile["shared"], profile["threads"][1]["samples"]
    guards = [each["name"] for each in profile["meta"]["categories"]].index("Spectre guards")
    at = shared["frameTable"]["category"].index(guards)
    weights = dict(zip(samples["stack"], samples["weight"], strict=True))
    caller = at - shared["stackTable"]["prefixOffset"][at]
    assert shared["stringArray"][shared["funcTable"]["name"][caller]] == HOSTILE
    assert weights[at] / weights[caller] == pytest.approx(100 / 200)


def test_what_was_not_tried_is_null_with_a_reason(noisy):
    noisy.subtests[1].cells = [cell(random.Random(4), won={})]
    document = describe(noisy, "")
    untried = document["subtests"][1]["what_if"][0]
    assert (untried["time_won_pct"], untried["sites"], untried["not_won_pct"]) == (None, None, None)
    assert untried["unavailable"].startswith("The study ended before this was timed.")
    assert untried["unavailable"] in "".join(
        sentences.subtest_remarks(document, document["subtests"][1])
    )
    assert document["total"]["what_if"][0]["time_won_pct"] is None


def test_a_what_if_whose_sites_were_patched_but_never_timed_blames_the_code(noisy):
    noisy.subtests[1].cells = [cell(random.Random(4), won={})]
    noisy.subtests[1].cells[0].sites["all"] = Sites(replaced=3, of=3)
    unsteady = describe(noisy, "")["subtests"][1]["what_if"][0]
    assert unsteady["unavailable"].startswith("The code kept being recompiled")


def test_a_failure_a_busy_machine_and_a_control_that_wins_are_warnings():
    chance = random.Random(5)
    biased = subtest([cell(chance, 0.002, won=WON | {"control": 3}) for _ in range(5)])
    biased.cells[0].parts[0].disturbed = True
    stored = explanation(biased)
    stored.launches.append(
        Launch(id="x", round=1, arm="all-jit", outcome="failed", error="it crashed")
    )
    failure, busy, control = describe(stored, "")["warnings"]
    assert "it crashed" in failure
    assert busy.startswith("In 1 of the measurements") and "busy" in busy
    assert "the control" in control


@pytest.mark.parametrize(
    ("control", "code"),
    [(0.8, "control_won"), (5, "what_if_control_off"), (-5, "what_if_control_off")],
)
def test_a_control_that_is_off_beyond_chance_withholds_the_what_ifs(control, code):
    chance = random.Random(5)
    biased = subtest([cell(chance, 0.002, won=WON | {"control": control}) for _ in range(5)])
    counted(biased, [("object", "Ion", "pays", 300)])
    document = describe(explanation(biased), "")
    [described] = document["subtests"]
    *what_ifs, of_control = described["what_if"]
    assert [warning["code"] for warning in document["warning_details"]] == [code]
    assert of_control["time_won_pct"]["estimate"] == pytest.approx(control, abs=0.3)
    assert described["cost_pct"]["estimate"] == pytest.approx(10, abs=1)
    is_withheld = code == "what_if_control_off"
    for what_if in what_ifs:
        assert (what_if["time_won_pct"] is None) == is_withheld
        assert ("withheld" in (what_if["unavailable"] or "")) == is_withheld
    assert (what_ifs[0]["not_won_pct"] is None) == is_withheld
    assert ("Removing" in sentences.verdict(document, described)) != is_withheld
    assert "No class of guard" not in sentences.verdict(document, described)
    assert ("add --compiler" in " ".join(sentences.remarks(document))) != is_withheld


def test_the_page_shows_code_source_and_plot_and_keeps_text_as_text(noisy):
    html = html_of(noisy)
    assert "<script" not in html
    assert "    3  &lt;script&gt;" in html
    assert "cmovae eax,r11d  ; index</mark>" in html
    assert "adjacent load</text>" in html


def test_a_part_of_a_workload_is_titled_as_one(noisy):
    assert " in a.js on" in sentences.subject(describe(noisy, ""))
    noisy.manifest.partial = True
    assert " in a.js (one, two) on" in sentences.subject(describe(noisy, ""))
    assert firefox_profile(noisy)["meta"]["product"].startswith("a.js (one, two) on")


def test_the_profile_is_consistent_and_weighs_equal_work(noisy):
    profile = json.loads(json.dumps(firefox_profile(noisy)))
    shared, weights = profile["shared"], []
    for table in [*shared.values(), *(thread["samples"] for thread in profile["threads"])]:
        columns = table.values() if isinstance(table, dict) else []
        assert all(len(column) == table["length"] for column in columns if isinstance(column, list))

    def name(stack):
        return shared["stringArray"][
            shared["funcTable"]["name"][shared["frameTable"]["func"][stack]]
        ]

    for thread in profile["threads"]:
        samples = zip(thread["samples"]["stack"], thread["samples"]["weight"], strict=True)
        weights.append(
            {
                (name(at - shared["stackTable"]["prefixOffset"][at]), name(at)): ms
                for at, ms in samples
            }
        )
    assert [thread["name"] for thread in profile["threads"]] == ["none", "all-jit"]
    assert weights[1]["two", HOSTILE] / weights[0]["two", HOSTILE] == pytest.approx(1.5, rel=0.02)
    assert weights[1]["one", "slow"] / weights[0]["one", "slow"] == pytest.approx(1, rel=0.02)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: text.replace('"reference"', '"other"'), "reference are missing"),
        (lambda text: text.replace('"ok"', '"mismatch"'), "no verified launch"),
        (lambda text: text.replace('"format":', '"format":9'), "Upgrade"),
    ],
)
def test_a_damaged_record_is_refused(noisy, tmp_path, damage, said):
    for stored in noisy.subtests:  # A single file has the cells of one launch.
        stored.cells = [each.model_copy(update={"round": 1}) for each in stored.cells]
    file = tmp_path / SINGLE_FILE
    file.write_text(noisy.model_dump_json())
    assert Explanation.model_validate_json(file.read_text()) == noisy
    loaded = jitstats.load(tmp_path).explanation
    assert describe(loaded, "")["subtests"] == describe(noisy, "")["subtests"]
    file.write_text(damage(file.read_text()))
    with pytest.raises(ResultsError, match=said):
        jitstats.load(tmp_path)
