import io
import json
from xml.etree import ElementTree

import pandas as pd
import pytest
from markdown_it import MarkdownIt

from helpers import synthetic
from helpers.reports import files_of
from jitstats import ResultsError
from jitstats.kinds.registry import report_of
from jitstats.render.exports import FORMATS
from jitstats.warnings.builds import SPECIAL_BUILD

MARKUP, FORMULA = "<b>|*x*[a](b)$y$", "=SUM(A1)"


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Exports one study in any format. Its figures are drawn only once."""
    losses = {"none": 0, MARKUP: 5, FORMULA: 9}
    results = synthetic.study(tmp_path_factory.mktemp("study"), losses).results
    public = report_of(results).public()
    return lambda name: FORMATS[name](public)


def test_csv_has_a_row_for_each_sample_and_no_formula(export):
    table = pd.read_csv(io.BytesIO(export("csv")["samples.csv"]))
    assert len(table) == 12 * 3 * 2
    assert set(table["arm"]) == {"none", MARKUP, f"'{FORMULA}"}


def test_parquet_keeps_names_as_they_are(export):
    table = pd.read_parquet(io.BytesIO(export("parquet")["samples.parquet"]))
    assert set(table["arm"]) == {"none", MARKUP, FORMULA}


def test_markdown_shows_names_as_text(export):
    page = MarkdownIt("commonmark").enable("table").render(export("md")["report.md"].decode())
    assert "<td>&lt;b&gt;|*x*[a](b)$y$</td>" in page
    assert not any(tag in page for tag in ("<b>", "<em>", "<a "))


def test_html_shows_names_as_text(export):
    page = export("html")["report.html"].decode()
    assert "&lt;b&gt;|*x*[a](b)$y$" in page
    assert "<b>" not in page


def test_figures_are_svg_files_whose_names_stay_text(export):
    files = export("svg")
    assert {
        "loss.svg",
        "subtests.svg",
        "rounds.svg",
        "narrowing.svg",
        "samples.svg",
    } == files.keys()
    assert all(
        MARKUP in "".join(ElementTree.fromstring(content).itertext()) for content in files.values()
    )


def test_perfherder_has_a_suite_for_each_arm(export):
    none, _, slow = json.loads(export("perfherder")["perfherder.json"])["suites"]
    assert (none["unit"], none["lowerIsBetter"], len(none["subtests"][0]["replicates"])) == (
        "ms",
        True,
        12,
    )
    assert 1 - none["value"] / slow["value"] == pytest.approx(0.09, abs=0.01)


def perfherder_of(folder, engines, **fields):
    results = synthetic.study(folder, {"none": 0, "all-jit": 9}, rounds=3, **fields).results
    for arm, (title, version) in zip(results.manifest.arms, engines, strict=True):
        arm.engine = {"title": title, "version": version}
    files = files_of(results, "perfherder")
    return {name: json.loads(content) for name, content in files.items()}


def test_perfherder_keeps_a_series_from_one_version_to_the_next(tmp_path):
    series = []
    for version in ("140.0", "157.0"):
        artifact = perfherder_of(tmp_path / version, [("Firefox", version)] * 2)["perfherder.json"]
        assert artifact["application"] == {"name": "firefox", "version": version}
        series.append([(suite["name"], suite["extraOptions"]) for suite in artifact["suites"]])
    assert series[0] == series[1] == [("Work", ["none", "paired"]), ("Work", ["all-jit", "paired"])]


def test_perfherder_gives_no_figure_the_name_of_another_build_or_of_a_whole_suite(tmp_path):
    files = perfherder_of(
        tmp_path / "out", [("SpiderMonkey", "102.15.1"), ("Node", "20.1.0")], partial=True
    )
    assert [file["application"] for file in files.values()] == [
        {"name": "sm", "version": "102.15.1"},
        {"name": "node", "version": "20.1.0"},
    ]
    assert [suite["name"] for file in files.values() for suite in file["suites"]] == [
        "A, B of Work"
    ] * 2


def test_perfherder_gets_no_figure_of_an_unfit_result(tmp_path):
    debug_build = SPECIAL_BUILD(binary="js", traits="debug")
    with pytest.raises(
        ResultsError, match=f"{tmp_path}/out is unfit for Perfherder. js is a special build"
    ):
        perfherder_of(tmp_path / "out", [("Node", "20")] * 2, warnings=[debug_build])
