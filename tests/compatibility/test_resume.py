import json
import shutil
from pathlib import Path

import jitstats


def test_a_study_that_format_1_left_unfinished_resumes(cli, ssbd):
    """A resume insists on the same machine and build, so the fixture is given those that are here."""
    folder = shutil.copytree(Path(__file__).with_name("unfinished-1"), cli.folder / "out")
    here = cli.json("matrix", "--browser", "spidermonkey", "--arms", "none", "--dry-run")
    manifest = json.loads((folder / "manifest.json").read_text()) | {"machine": here["machine"]}
    for arm in manifest["arms"]:
        arm["engine"] = here["arms"][0]["engine"]
        arm["settings"]["stibp"] = here["arms"][0]["settings"]["stibp"]
    (folder / "manifest.json").write_text(json.dumps(manifest))
    arms, launches = (
        {arm["name"]: arm for arm in manifest["arms"]},
        (folder / "launches.jsonl").read_text().splitlines(),
    )
    rows = [row | {key: arms[row["arm"]][key] for key in ("engine", "settings")} for row in map(json.loads, launches)]
    (folder / "launches.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    before, stored = jitstats.load(folder), (folder / "samples.jsonl").read_bytes()
    assert (before.manifest.format, before.rounds, before.launch_rows[0].purpose) == (1, 1, "samples")

    assert cli.json("matrix", "--resume", "--out", "out")["rounds"] == 2
    after = jitstats.load(folder)
    assert (folder / "samples.jsonl").read_bytes().startswith(stored)
    assert after.round_costs.loc[1].equals(before.round_costs.loc[1])
    assert (after.manifest.format, list(after.samples.groupby("round")["iterations"].count())) == (3, [0, 8])
