import json
import re
import shutil
import subprocess
from pathlib import Path

from jitcost.core.paths import NODE
from jitcost.study.mitigations import data
from jitstats.render.numbers import tenths

OPEN_PAGE = Path(__file__).parents[1] / "helpers/open-page.cjs"
NAME = "<script>x</script>"


def opened(cli, file):
    command = [NODE, OPEN_PAGE, shutil.which("chromium"), file, *data("chromium")["quiet_flags"]]
    page = json.loads(
        subprocess.check_output(command, env=cli.env | {"HOME": str(cli.scratch)}, timeout=120)
    )
    assert [url for url in page["requests"] if not url.startswith("data:")] == [file.as_uri()]
    assert (page["errors"], page["scripts"], page["overflow"]) == ([], 0, False)
    return page


def test_a_real_report_opens_offline_and_shows_what_json_says(cli):
    cli.write(
        "mine.toml",
        f'[[arms]]\nname = "none"\n[[arms]]\nname = "{NAME}"\nmitigations = ["all-jit"]',
    )
    study = ["--browser", "spidermonkey", "--study", "mine.toml"]
    study += ["--subtests", "Crypto,NavierStokes", "--out", "out"]
    summary = cli.json("matrix", *study, "--rounds", 4)
    assert (cli.folder / "out/report.html").exists()
    none, mitigated = cli.json("asm", *study, "--step", "--samples", 4)["captures"]
    assert [name for name, count in none["classes"].items() if count] == ["other"]
    assert mitigated["by_subtest"]["Crypto"]["classes"]["index"] > 100
    moved = (cli.folder / "out").rename(cli.folder / "moved")
    (moved / "report.html").unlink()
    cli.run("report", moved)

    page, arm = opened(cli, moved / "report.html"), summary["arms"][1]
    estimate, low, high = (
        tenths(arm["score_loss_pct"][key]) for key in ("estimate", "low", "high")
    )
    assert page["rows"][1][:3] == [NAME, f"{estimate}%", f"{low} to {high}"]
    assert {NAME, f"{estimate}%"} <= set(page["figures"]["loss"])
    cells = [
        text.strip("()")
        for text in page["figures"]["subtests"]
        if re.fullmatch(r"\(?-?[\d.]+\)?", text)
    ]
    assert cells == [tenths(cell["estimate"]) for cell in arm["subtests"].values()]
    assert {
        "samples",
        "narrowing",
        "distances",
        "detectors",
        "coverage",
        "cost-against-sequences",
    } <= page["figures"].keys()
    assert all(
        text in page["text"]
        for text in ("requested / reported", "first use", f"--seed {summary['seed']}")
    )

    shutil.copytree(moved, cli.folder / "copy")
    cli.run("compare", "moved", "copy", "--by", "CPU", "--published", "--out", "both")
    compared = opened(cli, cli.folder / "both/comparison.html")
    assert compared["figures"]["comparison"].count(f"{estimate}%") == 2
