import json
import tarfile
from pathlib import Path

import pytest

import jitstats
from helpers import synthetic
from helpers.reports import summary_of
from jitstats.kinds.registry import report_of
from jitstats.render.exports import FORMATS
from jitstats.store.writing import Store

FIXTURES = Path(__file__).with_name("fixtures")


@pytest.fixture
def folder(tmp_path):
    return synthetic.study(tmp_path / "study", rounds=3).results.folder


def test_a_cut_last_line_loses_only_that_line_and_is_mended_by_a_resume(folder):
    synthetic.as_if_killed(folder)
    file = folder / "samples.jsonl"
    file.write_bytes(file.read_bytes()[:-20])
    results = jitstats.load(folder)
    assert (len(results.samples), results.rounds) == (3 * 8 - 1, 2)
    assert "is incomplete" in str(results.warnings[0])
    Store.reopen(folder).add([synthetic.launch("none", 4)], [synthetic.sample("none", 4, "A", 1.0)])
    assert (len(jitstats.load(folder).samples), jitstats.load(folder).warnings) == (3 * 8, [])


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("samples.jsonl", lambda text: text.replace("{", "", 1), "line 1 is damaged"),
        ("launches.jsonl", lambda text: text.replace('"ok"', '"fine"'), "outcome"),
        ("manifest.json", lambda text: text[:50], "damaged"),
        ("manifest.json", lambda text: "[]", "damaged"),
        (
            "manifest.json",
            lambda text: text.replace('"format": ', '"format": 9'),
            "Upgrade jitcost",
        ),
    ],
)
def test_damage_is_named(folder, name, damage, message):
    (folder / name).write_text(damage((folder / name).read_text()))
    with pytest.raises(jitstats.ResultsError, match=message):
        jitstats.load(folder)


def test_an_occupied_folder_is_never_written(folder):
    before = {file: file.read_bytes() for file in folder.iterdir()}
    with pytest.raises(jitstats.ResultsError, match="is not empty"):
        Store.create(folder, synthetic.manifest())
    assert before == {file: file.read_bytes() for file in folder.iterdir()}


def assert_same_point_and_no_narrower(now, then, rounds):
    assert now["estimate"] == pytest.approx(then["estimate"])
    if rounds < 3:
        assert (now["low"], now["high"]) == (None, None)
    elif then["low"] is not None:
        assert now["high"] - now["low"] >= then["high"] - then["low"] - 1e-9


@pytest.mark.slow
@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("format-*")), ids=lambda path: path.name)
def test_every_released_format_opens_whole(fixture):
    results, printed = jitstats.load(fixture), json.loads((fixture / "printed.json").read_text())
    report = report_of(results)
    summary = report.summary
    assert len(results.samples) == len((fixture / "samples.jsonl").read_text().splitlines())
    assert (
        len(results.sites) == sum(capture["cmov"] for capture in results.captures["captures"]) > 0
    )
    assert printed.keys() <= summary.keys()
    for now, then in zip(summary["arms"], printed["arms"], strict=True):
        assert then.keys() <= now.keys()
        assert_same_point_and_no_narrower(
            now["score_loss_pct"], then["score_loss_pct"], results.rounds
        )
        assert now["observed"] == then["observed"]
    with pytest.raises(jitstats.ResultsError, match="no profile to export"):
        report.export(["firefox-profiler"])
    formats = FORMATS.keys() - {"firefox-profiler"}
    if results.manifest.chose_its_cells:
        with pytest.raises(jitstats.ResultsError, match="unfit for Perfherder"):
            report.export(["perfherder"])
        formats.remove("perfherder")
    assert all(report.export(formats).values())


def points(document, path=""):
    """Yields the path and the estimate of every interval in a document."""
    if isinstance(document, dict) and "estimate" in document:
        yield path, document["estimate"]
    elif isinstance(document, dict | list):
        for key, each in document.items() if isinstance(document, dict) else enumerate(document):
            yield from points(each, f"{path}/{key}")


@pytest.mark.parametrize("fixture", sorted(FIXTURES.glob("*-[0-9]")), ids=lambda path: path.name)
def test_every_released_point_estimate_stays(fixture):
    printed = dict(points(json.loads((fixture / "printed.json").read_text())))
    now = dict(points(report_of(jitstats.load(fixture)).document))
    assert len(printed) > 3
    assert {path: now.get(path) for path in printed} == pytest.approx(printed)


def test_a_gated_study_of_two_builds_in_format_3_opens_whole_and_is_judged_by_the_one_gate(
    tmp_path,
):
    """It printed a pass, although nothing showed that its parent was another build."""
    with tarfile.open(FIXTURES / "gated-3.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    folder = tmp_path / "gated-3"
    printed = json.loads((folder / "printed.json").read_text())
    summary = summary_of(jitstats.load(folder))
    assert printed.keys() <= summary.keys()
    assert dict(points(summary)) == pytest.approx(dict(points(printed)))
    assert summary["guards"]["operations"] == printed["guards"]["operations"]
    assert summary["guards"]["unknown"] == []
    assert (printed["gates"][0]["outcome"], summary["verdict"]["cause"]) == (
        "pass",
        "unseen_variables",
    )
    assert summary["verdict"]["limits"]["change"] == {"all-jit": 50}


def test_a_gated_study_in_format_4_opens_with_its_checksum_its_core_and_its_verdict():
    printed = json.loads((FIXTURES / "study-4" / "printed.json").read_text())
    summary = summary_of(jitstats.load(FIXTURES / "study-4"))
    assert printed.keys() <= summary.keys()
    assert (summary["core"], summary["verdict"]) == (printed["core"], printed["verdict"])
    assert (summary["core"]["state"], summary["verdict"]["outcome"]) == ("own", "pass")
