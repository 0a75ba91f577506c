import json
import shutil
from pathlib import Path

import jitstats
from helpers.cli import SKETCHILY


def as_if_made_here(cli, manifest, launches):
    """A resume insists on the same machine and build, so a fixture is given those that are here."""
    here = cli.json("matrix", "--browser", "spidermonkey", "--arms", "none", "--dry-run")
    manifest["machine"] = here["machine"]
    for row in [*manifest["arms"], *launches]:
        row["engine"] = here["arms"][0]["engine"]
        row["settings"]["stibp"] = here["arms"][0]["settings"]["stibp"]


def unfinished_study(cli, name):
    folder = shutil.copytree(Path(__file__).with_name(name), cli.folder / "out")
    manifest = json.loads((folder / "manifest.json").read_text())
    launches = list(map(json.loads, (folder / "launches.jsonl").read_text().splitlines()))
    as_if_made_here(cli, manifest, launches)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "launches.jsonl").write_text("".join(json.dumps(row | {"study": None}) + "\n" for row in launches))
    return folder


def test_a_study_that_format_1_left_unfinished_resumes(cli, ssbd):
    folder = unfinished_study(cli, "unfinished-1")
    before, stored = jitstats.load(folder), (folder / "samples.jsonl").read_bytes()
    assert (before.manifest.format, before.rounds, before.launch_rows[0].purpose) == (1, 1, "samples")

    assert cli.json("matrix", "--resume", "--out", "out")["rounds"] == 2
    after = jitstats.load(folder)
    assert (folder / "samples.jsonl").read_bytes().startswith(stored)
    assert after.round_costs.loc[1].equals(before.round_costs.loc[1])
    assert (after.manifest.format, list(after.samples.groupby("round")["iterations"].count())) == (3, [0, 8])


def test_a_study_by_cells_that_format_2_left_unfinished_resumes(cli):
    folder = unfinished_study(cli, "unfinished-2")
    stored = (folder / "samples.jsonl").read_bytes()
    summary = cli.json("matrix", "--resume", "--out", "out")
    assert (summary["format"], summary["stopped"], summary["rough"]) == (3, "precision", False)
    assert (folder / "samples.jsonl").read_bytes().startswith(stored)


def test_an_explanation_that_format_2_left_unfinished_resumes(cli):
    cli.prelude = SKETCHILY
    stored = json.loads((Path(__file__).parents[1] / "analysis/fixtures/explanation-2/explanation.json").read_text())
    as_if_made_here(cli, stored["manifest"], stored["launches"])
    stored["launches"] = [row | {"study": None} for row in stored["launches"]]
    cli.write("out/explanation.json", json.dumps(stored))
    [before] = jitstats.load(cli.folder / "out").explanation.subtests

    document = cli.json("explain", "--resume", "--out", "out")
    assert [(each["name"], each["cells"] >= 2) for each in document["subtests"]] == [
        ("Richards", True),
        ("Crypto", True),
    ]
    assert jitstats.load(cli.folder / "out").explanation.subtests[0].cells[:2] == before.cells
