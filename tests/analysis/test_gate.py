"""What the gate makes of results that are close to the limit, rough or unfit."""

import shutil
from pathlib import Path
from types import ModuleType

import pytest

import jitstats
from helpers import synthetic
from helpers.in_process import command_in
from helpers.reports import files_of, summary_of, verdict_of
from jitstats.compare import baseline
from jitstats.compare.document import compare
from jitstats.compare.sources import entry_of
from jitstats.kinds.costs import sentences
from jitstats.kinds.registry import report_of
from jitstats.store.format import Limits, Manifest
from jitstats.store.writing import Store
from jitstats.warnings import Notice, WarningType
from jitstats.warnings.samples import FLAGS

LOSSES = {"none": 0, "all-jit": 10}


def verdict(results, limit):
    return verdict_of(results, Limits(cost={"all-jit": limit}))


def assert_cannot_tell(results, cause, words):
    """Neither a limit far above the cost nor one far below it gives an answer."""
    report = report_of(results)
    for limit in (2, 50):
        found = report.judged(Limits(cost={"all-jit": limit})).summary["verdict"]
        assert (found["outcome"], found["exit_code"], found["cause"]) == ("cannot tell", 125, cause)
        assert words in found["sentence"]
        assert ". " not in found["sentence"]
        assert "; " in found["sentence"], "It says what to do next."


@pytest.mark.parametrize(
    ("noise", "limit", "code", "said"),
    [
        (0.01, 5, 3, "above the limit of 5%"),
        (0.01, 20, 0, "within the limit of 20%"),
        (0.01, 10, 125, "which includes the limit of 10%"),
        (0.3, 10, 125, "which includes the limit of 10%"),
    ],
)
def test_an_interval_that_holds_the_limit_never_passes(tmp_path, noise, limit, code, said):
    found = verdict(synthetic.study(tmp_path, LOSSES, noise=noise).results, limit)
    assert (found["exit_code"], said in found["sentence"]) == (code, True)


def test_one_failure_fails_and_a_pass_needs_every_limit(tmp_path):
    report = report_of(synthetic.study(tmp_path).results)
    by_limits = {(5, 30): 0, (4, 30): 125, (4, 20): 3, (5, 20): 3}
    for (index, ssbd), code in by_limits.items():
        judged = report.judged(Limits(cost={"index": index, "ssbd": ssbd}))
        assert judged.summary["verdict"]["exit_code"] == code


@pytest.mark.parametrize(
    ("stopped", "advice"), [("rounds", "at least 10 rounds"), ("budget", "a larger --budget")]
)
def test_a_rough_study_neither_passes_nor_fails(tmp_path, stopped, advice):
    assert_cannot_tell(
        synthetic.study(tmp_path, LOSSES, rounds=3, stopped=stopped).results, "rough", advice
    )


@pytest.mark.parametrize("stopped", [None, "interrupt", "failed"])
def test_a_study_that_did_not_end_neither_passes_nor_fails(tmp_path, stopped):
    assert_cannot_tell(
        synthetic.study(tmp_path, LOSSES, stopped=stopped).results, "unfinished", "--resume"
    )


def test_a_control_that_is_far_off_takes_the_figures_and_the_verdict_away(tmp_path):
    results = synthetic.study(tmp_path, LOSSES | {"control": 23}).results
    assert_cannot_tell(results, "control_off", "control repeats the baseline")
    summary = summary_of(results)
    assert not any(
        arm[key] for arm in summary["arms"] for key in ("score_loss_pct", "added_pct", "subtests")
    )
    assert sentences.answer(summary).startswith(
        "The costs are withheld, because control repeats the baseline"
    )
    sound = synthetic.study(tmp_path / "sound", LOSSES | {"control": 0}).results
    compared = compare([entry_of(sound), entry_of(results)])
    assert (compared["unpaired"], compared["results"][1]["arms"][1]["score_loss_pct"]) == ([], None)
    since = baseline.since(results, report_of(sound)).summary
    assert (since["cost_change"][0]["change_pct"], since["change"]["baseline_speed_pct"]) == (
        None,
        None,
    )
    assert b"withheld" in files_of(results, "html")["report.html"]


def test_python_gets_the_samples_behind_withheld_costs_and_no_cost(tmp_path):
    synthetic.study(tmp_path, LOSSES | {"control": 23})
    results = jitstats.load(tmp_path)
    assert (len(results.estimates), results.cells, len(results.samples)) == (0, [], 72)
    assert_cannot_tell(results, "control_off", "control repeats the baseline")


@pytest.mark.slow
def test_report_and_compare_name_the_cause_of_withheld_costs(tmp_path, monkeypatch, capsys):
    run = command_in(tmp_path, monkeypatch, capsys)
    synthetic.study(tmp_path / "off", LOSSES | {"control": 23})
    synthetic.study(tmp_path / "sound", LOSSES | {"control": 0}, seed=2)
    for words in (
        ("report", "off"),
        ("report", "sound", "--baseline", "off"),
        ("compare", "sound", "off"),
    ):
        done = run(*words)
        assert (done.code, "The costs are withheld" in done.out + done.err) == (0, True), words


def test_the_manual_lists_every_warning_that_stops_a_gate():
    manual = (Path(__file__).parents[2] / "docs/results.md").read_text()
    types = list(FLAGS.values())
    for catalogue in vars(jitstats.warnings).values():
        if isinstance(catalogue, ModuleType):
            types += [entry for entry in vars(catalogue).values() if isinstance(entry, WarningType)]
    codes = [warning_type.code for warning_type in types if warning_type().unfit]
    assert "control_off" in codes
    assert [code for code in codes if f"`{code}`" not in manual] == []


def test_a_study_of_only_a_control_says_so(tmp_path):
    answer = sentences.answer(
        summary_of(synthetic.study(tmp_path, {"none": 0, "control": 0}).results)
    )
    assert answer.startswith(
        "Only a control was measured, so there is no cost to show. control repeats the baseline"
    )


def test_a_control_that_may_be_off_by_chance_leaves_the_figures(tmp_path):
    results = synthetic.study(tmp_path, LOSSES | {"control": 1.6}).results
    assert_cannot_tell(results, "control_misses", "may be chance")
    assert summary_of(results)["arms"][1]["score_loss_pct"]["estimate"] == pytest.approx(10, abs=1)


@pytest.mark.parametrize(
    ("flag", "words"), [("hidden", "the page was hidden"), ("unsteady", "work is not constant")]
)
def test_one_hidden_or_unsteady_sample_makes_a_study_unfit(tmp_path, flag, words):
    results = synthetic.study(tmp_path, LOSSES).results
    results.sample_rows[5].flags = [flag]
    assert_cannot_tell(results, flag, words)


def test_a_busy_machine_leaves_a_paired_study_fit(tmp_path):
    results = synthetic.study(tmp_path, LOSSES).results
    results.sample_rows[5].flags = ["disturbed"]
    assert verdict(results, 50)["outcome"] == "pass"


@pytest.mark.parametrize(
    ("sentence", "cause", "words"),
    [
        (
            "/obj/js is a special build (debug, asan). Its costs are not those of a shipped one.",
            "special_build",
            "/obj/js is a special build (debug, asan)",
        ),
        (
            "Nothing shows that the parent obeys A, B. If it does not, no change can be seen.",
            "unseen_variables",
            "A, B had any effect on the parent",
        ),
    ],
)
def test_a_sentence_that_an_older_format_stored_makes_it_unfit(tmp_path, sentence, cause, words):
    synthetic.study(tmp_path, LOSSES)
    synthetic.as_format_3(tmp_path)
    assert verdict(jitstats.load(tmp_path), 50)["outcome"] == "pass"
    synthetic.rewrite_manifest(tmp_path, warnings=[sentence])
    assert_cannot_tell(jitstats.load(tmp_path), cause, words)


@pytest.mark.parametrize(
    ("sentence", "unfit"),
    [
        (
            "Octane 2 has no wasm, so wasm-bounds has nothing to act on. Its figure is only noise.",
            True,
        ),
        ("Your shell's {X} did not reach the engine. Pass one on with --env NAME=VALUE.", False),
    ],
)
def test_any_other_stored_sentence_keeps_its_words(sentence, unfit):
    [warning] = Manifest.model_validate(
        synthetic.manifest().model_dump() | {"warnings": [sentence]}
    ).warnings
    assert (str(warning).startswith(sentence), warning.unfit) == (True, unfit)


def test_the_limits_of_an_older_folder_come_from_its_command(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("fixtures") / "format-3", tmp_path / "old")
    assert "verdict" not in summary_of(jitstats.load(folder))
    synthetic.rewrite_manifest(
        folder, command=["matrix", "--fail-above", "INDEX=2,5 %", "--", "--fail-above=x"]
    )
    found = summary_of(jitstats.load(folder))["verdict"]
    assert (found["limits"]["cost"], found["outcome"]) == ({"index": 2.5}, "fail")


def test_a_new_type_of_warning_needs_only_its_definition(tmp_path):
    too_hot = WarningType(
        "too_hot", "the CPU reached {degrees} degrees", advice="cool it", unfit=True
    )
    synthetic.study(tmp_path, LOSSES, warnings=[too_hot(degrees=99)])
    summary = summary_of(jitstats.load(tmp_path))
    assert summary["warnings"] == ["The CPU reached 99 degrees. Cool it."]
    assert summary["warning_details"] == [
        {"code": "too_hot", "values": {"degrees": 99}, "unfit": True}
    ]
    assert (
        verdict(jitstats.load(tmp_path), 50)["sentence"]
        == "Cannot tell: the CPU reached 99 degrees; cool it."
    )


def test_an_unfit_warning_of_a_later_release_stops_the_gate(tmp_path):
    results = synthetic.study(tmp_path, LOSSES, warnings=[Notice(code="later", unfit=True)]).results
    assert verdict(results, 50)["cause"] == "later"


def without_mitigations(store):
    arms = [arm.model_copy(update={"mitigations": []}) for arm in store.results.manifest.arms]
    store.update(arms=arms)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (Store.update, None),
        (without_mitigations, "other_mitigations"),
        (lambda store: store.update(format=3), "other_method"),
        (lambda store: store.update(stopped="interrupt"), "unfinished_baseline"),
        (lambda store: store.update(warnings=[Notice(code="later", unfit=True)]), "later"),
    ],
)
def test_a_stored_baseline_has_to_be_fit_and_alike(tmp_path, change, cause):
    before = synthetic.study(tmp_path / "before", LOSSES)
    after = synthetic.study(tmp_path / "after", LOSSES, seed=2).results
    change(before)
    report = baseline.since(before.results, report_of(after))
    found = report.judged(Limits(change={"all-jit": 9}, decide=True)).summary["verdict"]
    assert (found["cause"], found["exit_code"]) == (cause, 125 if cause else 0)


def test_a_review_of_the_stored_verdict_is_not_offered_for_another(tmp_path, monkeypatch, capsys):
    shutil.copytree(Path(__file__).parent / "fixtures" / "study-4", tmp_path / "out")
    run = command_in(tmp_path, monkeypatch, capsys)
    assert "To paste into a review" in run("report", "out", "--format", "review,md").out
    printed = run("report", "out", "--format", "review,md", "--fail-above", "index=90").out
    assert "To paste into a review" not in printed
    assert "still show the stored verdict" in printed
