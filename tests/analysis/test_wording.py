"""What a study prints can be read without the manual."""

import pytest

from helpers import synthetic
from helpers.cli import by_name
from helpers.reports import summary_of
from helpers.synthetic import launch, sample
from jitstats.kinds import loading
from jitstats.kinds.common.repeating import typed_line
from jitstats.kinds.costs import figures, sentences
from jitstats.kinds.registry import report_of
from jitstats.render.sections import without_details
from jitstats.store import scrutiny


def words(sections):
    return " ".join(
        each if isinstance(each, str) else getattr(each, "title", "") for each in sections
    )


def test_a_command_prints_the_answer_and_its_warnings_and_the_report_has_the_rest(tmp_path):
    report = report_of(synthetic.study(tmp_path).results)
    summary = report.summary
    summary["unavailable"] |= {"energy": "There is no RAPL.", "ssbd": "The kernel forbids it."}
    summary["warnings"] = ["The machine was busy."]
    printed = words(without_details(report.terminal_sections()))
    reported = words(report.page)
    for essential in (
        "compared with no mitigations",
        "The machine was busy.",
        "The kernel forbids it.",
    ):
        assert essential in printed and essential in reported
    for detail in ("RAPL", "by subtest"):
        assert detail in reported and detail not in printed


def test_a_score_that_fell_is_not_shown_as_a_rise():
    samples = [sample(arm, 1, "A", time) for arm, time in (("none", 100), ("index", 125))]
    samples += [
        sample(arm, 1, "A", n, metric="score", better="higher")
        for arm, n in (("none", 100), ("index", 80))
    ]
    manifest = synthetic.manifest(("none", "index"), ("A",))
    index = by_name(
        summary_of(synthetic.in_memory(manifest, [launch("none", 1), launch("index", 1)], samples))
    )["index"]
    assert index["score_loss_pct"]["estimate"] == pytest.approx(20)
    assert index["overhead_pct"]["score"]["estimate"] == pytest.approx(-20)


def test_one_point_makes_no_plot(tmp_path):
    drawn = []
    for rounds in (2, 12):
        results = synthetic.study(tmp_path / str(rounds), rounds=rounds).results
        drawn.append(bool(figures.narrowing(results, summary_of(results))))
    assert drawn == [False, True]


def test_the_baseline_is_named_in_words(tmp_path):
    assert sentences.answer(summary_of(synthetic.study(tmp_path).results)).startswith(
        "Compared with no mitigations, "
    )


def test_a_benchmark_is_repeated_through_npm():
    assert typed_line(["bench"]) == "npm run bench"
    assert typed_line(["bench", "--paper"]) == "npm run bench -- --paper"


def test_a_report_scans_its_rows_for_warnings_once(tmp_path, monkeypatch):
    synthetic.study(tmp_path)
    scanned = []
    monkeypatch.setattr(scrutiny, "_CHECKS", [lambda results: scanned.append(results) or []])
    report_of(loading.load(tmp_path))
    assert len(scanned) == 1
