"""Folders that were changed after their study, and words that would mislead."""

import json
import shutil
from itertools import product
from pathlib import Path

import pytest

import jitstats
from helpers import synthetic
from helpers.reports import files_of, summary_of
from jitstats.kinds.common.titles import subject
from jitstats.kinds.costs import tables
from jitstats.render.numbers import plus_minus
from jitstats.store.writing import Store, require_unoccupied

TWO = ["none", "index"]


@pytest.fixture
def folder(world, tmp_path):
    """It has no checksum, so that the other checks are all there is."""
    folder = world.run(tmp_path / "out", rounds=3, select=TWO).folder
    synthetic.as_format_3(folder)
    return folder


def rewrite(file, change):
    rows = change([json.loads(line) for line in file.read_text().splitlines()])
    file.write_text("".join(json.dumps(row) + "\n" for row in rows))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: rows * 2, "twice"),
        (lambda rows: rows + [row | {"round": 4} for row in rows], "names a launch"),
    ],
)
def test_duplicated_rounds_are_refused(folder, change, message):
    rewrite(folder / "samples.jsonl", change)
    with pytest.raises(jitstats.ResultsError, match=message):
        jitstats.load(folder)


def test_rows_of_another_study_are_refused(world, folder, tmp_path):
    other = world.run(tmp_path / "other", rounds=5, select=TWO, seed=2).folder
    for name in ("launches.jsonl", "samples.jsonl"):
        later = [
            row
            for row in map(json.loads, (other / name).read_text().splitlines())
            if row["round"] > 3
        ]
        rewrite(folder / name, lambda rows, later=later: rows + later)
    with pytest.raises(jitstats.ResultsError, match="another study"):
        jitstats.load(folder)


@pytest.mark.parametrize("value", [False, None])
def test_verified_is_worked_out_from_the_states(folder, value):
    rewrite(
        folder / "launches.jsonl",
        lambda rows: [
            row
            | {"observed": row["observed"] | {"index": value if row["arm"] == "index" else False}}
            for row in rows
        ],
    )
    summary = summary_of(jitstats.load(folder))
    assert (summary["arms"][1]["verified"], summary["arms"][1]["score_loss_pct"]) == (False, None)
    assert "do not have the state of index" in " ".join(summary["warnings"])


def test_two_unknowns_in_a_stored_launch_do_not_match():
    assert not synthetic.launch(
        "index", 1, wanted={"index": None}, observed={"index": None}
    ).verified


@pytest.mark.parametrize("released", [False, True])
def test_rounds_that_were_cut_off_are_named(folder, tmp_path, released):
    if released:
        folder = shutil.copytree(
            Path(__file__).with_name("fixtures") / "format-1", tmp_path / "old"
        )
    rewrite(folder / "samples.jsonl", lambda rows: [row for row in rows if row["round"] == 1])
    summary = summary_of(jitstats.load(folder))
    assert ("damaged" in summary["warnings"][0], summary["stopped"]) == (True, "interrupt")


@pytest.mark.parametrize("value", [1e308, 1e29])
def test_an_absurd_sample_and_a_null_canary_give_a_report(folder, value):
    rewrite(folder / "samples.jsonl", lambda rows: [rows[0] | {"value": value}, *rows[1:]])
    rewrite(
        folder / "launches.jsonl",
        lambda rows: [row | {"observed": row["observed"] | {"canary": None}} for row in rows],
    )
    summary = summary_of(results := jitstats.load(folder))
    json.dumps(summary, allow_nan=False)
    assert summary["rounds"] == (2 if value > 1e30 else 3)
    assert files_of(results, "html")["report.html"]


def test_only_an_empty_folder_is_unoccupied(tmp_path):
    require_unoccupied(tmp_path)
    (tmp_path / "notes.txt").touch()
    with pytest.raises(jitstats.ResultsError):
        require_unoccupied(tmp_path)


def test_a_few_subtests_are_not_called_octane():
    summary = summary_of(jitstats.load(Path(__file__).with_name("fixtures") / "format-1"))
    assert subject(summary).startswith("Octane 2 (NavierStokes) on")


@pytest.mark.parametrize(
    ("arms", "ladder"), [(["index", "object"], False), (["index", "index+object"], True)]
)
def test_only_a_ladder_has_steps(world, tmp_path, arms, ladder):
    table = tables.arm_table(
        summary_of(world.run(tmp_path / "out", rounds=1, select=["none", *arms]))
    )
    assert ("step adds, points" in table.header) is ladder


def test_a_lopsided_interval_is_shown_by_its_ends():
    assert plus_minus({"estimate": 10, "low": -40, "high": 42}) == "10.0 (-40.0 to 42.0)"
    assert plus_minus({"estimate": 10, "low": 8.8, "high": 11}) == "10.0 ±1.1"
    assert plus_minus({"estimate": 7.7, "low": -0.1, "high": 14.9}) == "7.7 (-0.1 to 14.9)"


@pytest.mark.parametrize(("scores", "warnings"), [([7, 7], 1), ([7, 8], 0)])
def test_a_score_that_never_moves_is_doubted(tmp_path, scores, warnings):
    store = Store.create(
        tmp_path / "out", synthetic.manifest(("none", "ssbd"), ["A"], metric="score")
    )
    for (number, score), arm in product(enumerate(scores, 1), ("none", "ssbd")):
        store.add(
            [synthetic.launch(arm, number)],
            [synthetic.sample(arm, number, "A", score, metric="score")],
        )
    assert ["are identical" in each for each in summary_of(store.results)["warnings"]] == [
        True
    ] * warnings
