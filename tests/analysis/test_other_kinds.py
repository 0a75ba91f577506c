"""The folders of explain and asm are checked, exported and compared as those of a study are."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest

import jitstats
from jitasm import CaptureError
from jitasm.capture import executions
from jitstats.compare import document, sources
from jitstats.kinds.guards.stored import guards_of
from jitstats.kinds.registry import report_of
from jitstats.kinds.simulation.stored import simulation_of
from jitstats.render.exports import FORMATS
from jitstats.store import files

FIXTURES = Path(__file__).with_name("fixtures")
SNAPSHOTS = Path(__file__).parents[1] / "snapshots" / "folders"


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


def replaced(document, path, value):
    """Sets what lies at a dotted path in a JSON document. With the value ..., it is deleted."""
    *parents, last = [int(key) if key.isdecimal() else key for key in path.split(".")]
    inner = document
    for key in parents:
        inner = inner[key]
    if value is ...:
        del inner[last]
    else:
        inner[last] = value
    return document


def with_changed_summary(fixture, tmp_path, changes):
    folder = shutil.copytree(FIXTURES / fixture, tmp_path / "out")
    file = folder / "captures/summary.json"
    summary = json.loads(file.read_text())
    for path, value in changes.items():
        replaced(summary, path, value)
    file.write_text(json.dumps(summary))
    return jitstats.load(folder)


@pytest.mark.parametrize(
    ("path", "value", "said"),
    [
        ("captures", [], "no capture"),
        ("captures.0", 7, "not subscriptable"),
        ("captures.0.cmov", "7", "cmov: Input should be a valid integer"),
        ("captures.0.wanted", ..., "it lacks .*wanted"),
        ("captures.0.hottest", ..., "it lacks .*hottest"),
        ("captures.0.distances.static", None, "distances.static"),
        ("captures.0.distances.static.at", {"near": 1}, "not a number"),
        ("captures.0.workload.classes.other", ..., "different classes"),
        ("captures.0.dynamic.by_tier.native", ..., "native code"),
        ("captures.0.dynamic.instructions", 0, "no instructions"),
    ],
)
def test_a_summary_with_no_digest_is_held_to_its_types(path, value, said, tmp_path):
    results = with_changed_summary("format-1", tmp_path, {path: value})
    with pytest.raises(jitstats.ResultsError, match=said):
        report_of(results)


def test_an_old_summary_gains_the_keys_that_it_lacks_and_keeps_all_others(tmp_path):
    results = with_changed_summary("format-1", tmp_path, {"captures.0.later": 1})
    stored = json.loads((results.folder / "captures/summary.json").read_text())["captures"][0]
    capture = results.captures["captures"][0]
    assert list(capture) == [*stored, "csdb", "wasm", "exact"]
    assert (capture["csdb"], capture["wasm"], capture["exact"]) == (0, None, None)
    assert capture["dynamic"]["weighted_by"] == "time"
    assert json.dumps(capture["detectors"]) == json.dumps(stored["detectors"])


def test_the_barriers_of_an_old_arm64_capture_are_not_called_lfence(tmp_path):
    changes = {"captures.0.architecture": "arm64", "captures.0.lfence": 5}
    capture = with_changed_summary("format-1", tmp_path, changes).captures["captures"][0]
    assert (capture["csdb"], capture["lfence"]) == (5, 0)


def snapshot(kind, tmp_path):
    with tarfile.open(SNAPSHOTS / f"{kind}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return jitstats.load(tmp_path / kind)


@pytest.mark.parametrize("kind", ["change", "guards"], ids=["format 3", "format 4"])
@pytest.mark.parametrize(("key", "value"), [("lost", ...), ("operations", []), ("parent", 7)])
def test_malformed_guards_are_refused(kind, key, value, tmp_path):
    manifest = snapshot(kind, tmp_path).manifest
    assert guards_of(manifest)
    replaced(manifest.guards, key, value)
    with pytest.raises(jitstats.ResultsError, match=f"guards in manifest.json are damaged.*{key}"):
        guards_of(manifest)


@pytest.mark.parametrize(
    ("path", "value"), [("subtests.0.regions.0.weight", ...), ("simulated_loss_pct", "12")]
)
def test_a_malformed_simulation_is_refused_even_with_the_right_digest(path, value, tmp_path):
    results = snapshot("simulation", tmp_path)
    stored = json.loads((results.folder / "simulation.json").read_text())
    content = json.dumps(replaced(stored, path, value)).encode()
    results.manifest.files |= files.attach(results.folder, {"simulation.json": content})
    with pytest.raises(jitstats.ResultsError, match=f"simulation.json is damaged.*{path}"):
        simulation_of(results)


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


#: What a folder says in place of each format that it cannot give.
LACKING = {
    "explanation-2": {"perfherder": "lacks a measurement of some subtests"},
    "explanation-3": {},
    "format-3/captures": {
        "perfherder": "has only machine code",
        "review": "needs costs, but this folder has only machine code",
        "firefox-profiler": "no profile to export",
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("fixture", LACKING)
def test_every_format_has_content_or_says_what_the_folder_lacks(fixture):
    report = report_of(jitstats.load(FIXTURES / fixture)).public()
    for name, export in FORMATS.items():
        if lack := LACKING[fixture].get(name):
            with pytest.raises(jitstats.ResultsError, match=lack):
                export(report)
        else:
            assert min(map(len, export(report).values())) > 150, name


def test_compare_takes_an_explanation():
    found = document.compare(
        [sources.entry_of(jitstats.load(FIXTURES / name)) for name in ("format-3", "explanation-3")]
    )
    assert [each["arms"][1]["name"] for each in found["results"]] == ["index", "all-jit"]
    assert all(each["arms"][1]["score_loss_pct"] for each in found["results"])
