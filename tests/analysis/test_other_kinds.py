"""The folders of explain and asm are checked, exported and compared as those of a study are."""

import json
import re
import shutil
from pathlib import Path

import pytest

import jitstats
from helpers.reports import summary_of
from jitasm import CaptureError
from jitasm.capture import executions
from jitstats.compare import document, sources
from jitstats.render.exports import FORMATS

FIXTURES = Path(__file__).with_name("fixtures")


def doubled_cells(text):
    stored = json.loads(text)
    stored["subtests"][0]["cells"] *= 2
    return json.dumps(stored)


def opened(folder):
    results = jitstats.load(folder)
    return results.explanation or results.captures


@pytest.mark.parametrize(
    ("fixture", "pattern", "damage", "said"),
    [
        ("explanation-2", "explanation.json", doubled_cells, "twice"),
        (
            "explanation-2",
            "explanation.json",
            lambda text: text.replace('"ok"', '"mismatch"', 1),
            "verified",
        ),
        (
            "explanation-2",
            "explanation.json",
            lambda text: re.sub(r'("unread":)[^,]*', r"\1NaN", text),
            "finite",
        ),
        ("explanation-3", "samples.jsonl", lambda text: text * 2, "twice"),
        (
            "explanation-3",
            "cells/*",
            lambda text: text.replace('"iterations":', '"iterations":1'),
            "damaged",
        ),
        (
            "format-2",
            "captures/summary.json",
            lambda text: text.replace('"verified": true', '"verified": false'),
            "verif",
        ),
        (
            "format-2",
            "captures/summary.json",
            lambda text: re.sub(r'("cmov": )\d+', r"\1NaN", text),
            "NaN",
        ),
        (
            "format-2",
            "captures/summary.json",
            lambda text: text.replace('"by_tier"', '"other"'),
            "lacks",
        ),
        (
            "format-3",
            "captures/summary.json",
            lambda text: text.replace('"cmov": ', '"cmov": 1'),
            "damaged",
        ),
        (
            "format-3",
            "captures/launches.jsonl",
            lambda text: text.replace('"ok"', '"mismatch"'),
            "not verified",
        ),
    ],
)
def test_damage_is_refused(fixture, pattern, damage, said, tmp_path):
    folder = shutil.copytree(FIXTURES / fixture, tmp_path / "out")
    assert opened(folder)
    [file] = folder.glob(pattern)
    file.write_text(damage(file.read_text()))
    with pytest.raises(jitstats.ResultsError, match=said):
        opened(folder)


def test_a_cell_of_a_launch_that_was_not_in_force_is_left_out_and_named(tmp_path):
    folder = shutil.copytree(FIXTURES / "explanation-3", tmp_path / "out")
    rows = (folder / "launches.jsonl").read_text().splitlines()
    (folder / "launches.jsonl").write_text(
        "\n".join([*rows[:-1], rows[-1].replace('"ok"', '"mismatch"'), ""])
    )
    explanation = jitstats.load(folder).explanation
    assert explanation.subtests == []
    assert "left out" in str(explanation.manifest.warnings[-1])


def test_a_window_that_is_smaller_than_what_ran_in_it_is_refused(tmp_path):
    counted = {"sizes": [1], "horizon": 64, "objects": {0: {"instructions": [[0, 500]]}}}
    (file := tmp_path / "a.trace.json").write_text(json.dumps(counted))
    with pytest.raises(CaptureError, match="damaged"):
        executions.read(file)


LACKING = {
    "explanation-2": {"perfherder": "no time for every subtest"},
    "explanation-3": {},
    "format-3/captures": {"perfherder": "a capture has none", "review": "no cost"},
}


@pytest.mark.parametrize("fixture", LACKING)
def test_every_format_has_content_or_says_what_the_folder_lacks(fixture):
    summary = summary_of(results := jitstats.load(FIXTURES / fixture))
    for name, export in FORMATS.items():
        if lack := LACKING[fixture].get(name):
            with pytest.raises(jitstats.ResultsError, match=lack):
                export(results, summary)
        else:
            assert min(map(len, export(results, summary).values())) > 150, name


def test_compare_takes_an_explanation():
    found = document.compare(
        [sources.entry_of(jitstats.load(FIXTURES / name)) for name in ("format-3", "explanation-3")]
    )
    assert [each["arms"][1]["name"] for each in found["results"]] == ["index", "all-jit"]
    assert all(each["arms"][1]["score_loss_pct"] for each in found["results"])
