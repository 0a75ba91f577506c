"""A finished folder that was altered is refused, and no gate passes on it."""

import json
import random
import shutil

import pytest

import jitstats
from helpers import synthetic
from helpers.in_process import command_in
from helpers.reports import summary_of
from jitstats.store import writing

GATE = ("--fail-above", "index=50", "--format", "csv")
DAMAGED_COPIES = 200


@pytest.fixture
def folder(world, tmp_path):
    world.noise = lambda page: 0.002 * (page.pid % 7)
    return world.run(tmp_path / "sound", rounds=12, select=["none", "index"]).folder


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    return command_in(tmp_path, monkeypatch, capsys)


def some(lines, chance):
    """Returns a stretch of at least one line."""
    start = chance.randrange(len(lines))
    return slice(start, chance.randint(start + 1, len(lines)))


def cut(file, chance):
    content = file.read_bytes().rstrip()
    file.write_bytes(content[: chance.randrange(len(content))])


def drop(file, chance):
    lines = file.read_text().splitlines(keepends=True)
    del lines[some(lines, chance)]
    file.write_text("".join(lines))


def repeat(file, chance):
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(lines + lines[some(lines, chance)]))


def scale(file, chance):
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    factor = chance.choice([0.5, 0.9, 0.999, 1.1])
    for row in rows[some(rows, chance)]:
        row["value"] *= factor
    file.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in rows))


def edit(file, chance):
    """Changes one field of the manifest, or takes it out."""
    manifest = json.loads(file.read_text())
    edits = {
        "checksum": None,
        "stopped": chance.choice([None, "precision"]),
        "samples": None,
        "precision_pct": 30,
        "schedule": "cells",
        "format": 3,
        "arms": manifest["arms"][::-1],
        "verdict": {"outcome": "pass", "exit_code": 0},
    }
    key = chance.choice(list(edits))
    manifest[key] = edits[key]
    if chance.random() < 0.3:
        del manifest[key]
    file.write_text(json.dumps(manifest))


def remove(file, chance):
    file.unlink()


DAMAGES = {
    "samples.jsonl": [cut, drop, repeat, scale, scale, remove],
    "launches.jsonl": [cut, drop, repeat, remove],
    "manifest.json": [cut, drop, repeat, edit, edit],
}


@pytest.mark.slow
def test_no_gate_passes_on_a_damaged_folder(folder, tmp_path, run):
    assert run("report", folder, *GATE).code == 0
    for seed in range(DAMAGED_COPIES):
        chance = random.Random(seed)
        copy = shutil.copytree(folder, tmp_path / "copy", dirs_exist_ok=True)
        for name in chance.sample(list(DAMAGES), chance.choice([1, 1, 2])):
            chance.choice(DAMAGES[name])(copy / name, chance)
        done = run("report", copy, *GATE)
        printed = done.out + done.err
        assert (done.code, "Cannot tell: " in printed) == (125, True), f"seed {seed}: {done}"


@pytest.mark.slow
def test_no_gate_passes_on_missing_or_repeated_samples_without_a_checksum(folder, tmp_path, run):
    synthetic.as_format_3(folder)
    for seed in range(30):
        chance = random.Random(seed)
        copy = shutil.copytree(folder, tmp_path / "copy", dirs_exist_ok=True)
        chance.choice([cut, drop, repeat])(copy / "samples.jsonl", chance)
        assert run("report", copy, *GATE).code == 125, f"seed {seed}"


def test_one_arms_samples_multiplied_are_refused(folder, run):
    file = folder / "samples.jsonl"
    rows = [json.loads(line) for line in file.read_text().splitlines()]
    scaled = [row | {"value": 0.9 * row["value"]} if row["arm"] == "index" else row for row in rows]
    file.write_text("".join(json.dumps(row, separators=(",", ":")) + "\n" for row in scaled))
    done = run("report", folder)
    assert (done.code, done.out, "does not match its checksum" in done.err) == (2, "", True)
    with pytest.raises(jitstats.ResultsError, match="checksum"):
        writing.Store.reopen(folder)


@pytest.mark.parametrize("has_checksum", [True, False])
def test_samples_cut_in_half_cannot_tell(folder, run, has_checksum):
    if not has_checksum:
        synthetic.as_format_3(folder)
    content = (folder / "samples.jsonl").read_bytes()
    (folder / "samples.jsonl").write_bytes(content[: len(content) // 2])
    done = run("report", folder, *GATE, "--json")
    assert (done.code, "is damaged" in json.loads(done.out)["verdict"]["sentence"]) == (125, True)


def test_other_line_ends_are_no_damage(folder):
    for file in folder.iterdir():
        file.write_bytes(file.read_bytes().replace(b"\n", b"\r\n"))
    assert jitstats.load(folder).rounds == 12


def test_a_killed_study_opens_and_passes_no_gate_until_it_is_resumed(world, folder, run):
    synthetic.as_if_killed(folder)
    assert summary_of(jitstats.load(folder))["arms"][1]["score_loss_pct"]
    assert run("report", folder, *GATE).code == 125
    assert world.run(folder, rounds=12, select=["none", "index"]).manifest.checksum
    assert run("report", folder, *GATE).code == 0


def test_a_kill_while_a_row_is_added_to_a_finished_folder_does_not_damage_it(tmp_path, monkeypatch):
    finished = synthetic.study(tmp_path, rounds=2)
    monkeypatch.setattr(writing.Store, "update", lambda self: None)
    finished.add([synthetic.launch("none", 3)])
    assert jitstats.load(tmp_path).manifest.stopped is None
