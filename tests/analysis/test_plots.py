"""Every plot states its finding, labels its axes, and can be put on a slide."""

import io
import tarfile
from pathlib import Path

import pytest
from PIL import Image

import jitstats
from helpers import synthetic
from helpers.reports import summary_of
from jitstats.compare import document, figures, sources
from jitstats.kinds.costs import bars
from jitstats.kinds.costs import figures as cost_figures
from jitstats.kinds.registry import report_of
from jitstats.render import drawing
from jitstats.render.exports import drawings_in

TESTS = Path(__file__).parents[1]
FOLDERS = [
    *sorted((TESTS / "snapshots/folders").glob("*.tar.xz")),
    TESTS.parent / "docs/figures/stored/richards.tar.xz",
]


def assert_labelled(drawings):
    for drawn in drawings:
        axes = drawn.figure.axes[0]
        assert axes.get_xlabel() and axes.get_ylabel(), drawn.name
        assert drawn.title, drawn.name
        assert not {"nan", "nan%", "inf", "None"} & set(drawn.title.split()), drawn.title


@pytest.mark.slow
def test_every_plot_of_every_kind_of_folder_has_a_title_and_labelled_axes(tmp_path):
    drawings = []
    for file in FOLDERS:
        with tarfile.open(file) as archive:
            archive.extractall(tmp_path, filter="data")
        folder = tmp_path / file.name.removesuffix(".tar.xz")
        drawings += drawings_in(report_of(jitstats.load(folder)).page_sections())
    assert {"loss", "detectors", "cost-by-class", "time-won"} <= {each.name for each in drawings}
    assert_labelled(drawings)


def test_a_comparison_and_its_trend_state_what_they_show(tmp_path):
    entries = []
    for day, loss in enumerate([5, 5, 5, 9, 9, 9], 1):
        folder = tmp_path / f"2026-01-0{day}"
        study = synthetic.study(folder, {"none": 0, "all-jit": loss}, noise=0.0001, seed=day)
        entries.append(sources.entry_of(study.results))
    drawings = figures.draw(document.compare(entries))
    assert_labelled(drawings)
    assert [drawn.title for drawn in drawings] == [
        "The cost of all-jit rose by 4.0 points at 2026-01-04",
        "The estimated score losses range from 5.0% to 9.0%",
    ]


@pytest.mark.parametrize(
    ("title", "labels"),
    [("", {"xlabel": "x", "ylabel": "y"}), ("T", {"xlabel": "x"}), ("T", {"ylabel": "y"})],
)
def test_a_plot_without_a_title_or_an_axis_label_is_refused(title, labels):
    axes = drawing.canvas(1)
    axes.set(**labels)
    with pytest.raises(ValueError, match="needs a title and a label on each axis"):
        drawing.finish(axes, "plot", title, "")


@pytest.mark.parametrize(
    ("losses", "rounds", "title"),
    [
        ({"index": 4}, 12, "The score falls by 4.0% with index masking"),
        ({"index": -4}, 12, "The score rises by 4.0% with index masking"),
        ({"index": 0}, 12, "The score does not change significantly with index masking"),
        ({"index": 4}, 2, "The estimated score loss is 4.0% with index masking (no interval)"),
        (
            {"all-jit": 9, "ssbd": 24},
            12,
            "The score falls by 9.0% with all JIT mitigations, and by 24.0% with SSBD added",
        ),
    ],
)
def test_the_title_of_the_bars_claims_no_more_than_the_interval(tmp_path, losses, rounds, title):
    study = synthetic.study(tmp_path, {"none": 0, **losses}, rounds, noise=0.0001)
    assert bars.of_study(summary_of(study.results)).title == title


def test_withheld_costs_are_not_plotted(tmp_path):
    report = report_of(synthetic.study(tmp_path, {"none": 0, "index": 4, "control": 9}).results)
    assert report.summary["withheld"]
    assert cost_figures.draw(report.results, report.summary) == []


def test_a_png_is_a_slide_unless_its_rows_need_more_height():
    sizes = []
    for inches in (2, 8):
        with drawing.styled():
            axes = drawing.canvas(inches)
            axes.set(xlabel="x", ylabel="y")
            drawn = drawing.finish(axes, "plot", "A long title. " * 9, "")
        sizes.append(Image.open(io.BytesIO(drawing.as_png(drawn))).size)
    assert sizes[0] == (1920, 1080)
    assert sizes[1][0] == 1920 and sizes[1][1] > 1600
