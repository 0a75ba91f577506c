"""`simulate` on a real shell under Valgrind.

ChampSim cannot be fetched in a test, so a stand-in reads its traces.
"""

import json
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from helpers.champsim import STAND_IN
from helpers.cli import BRIEFLY
from jitasm.traces import read_trace
from jitcost.core.paths import ROOT
from jitcost.setup import python_env

#: A trace of the beginning would hold only `first`, which has no guards.
PHASES = """const order = new Int32Array(1024).map((_, i) => (i * 7) % 1024);
function first() {
  let x = 1;
  for (let i = 0; i < 100000; i++) x = (x * 3 + i) | 0;
  return x;
}
function second() {
  let sum = 0;
  for (let i = 0; i < 100000; i++) sum = (sum + order[order[i & 1023]]) | 0;
  return sum;
}
function run() {
  with ({}) {}
  return first() + second();
}
"""
DETECTOR, RECIPE = re.findall(r"```python\n(.*?)```", (ROOT / "docs/simulate.md").read_text(), re.S)
#: A prelude that takes the stand-in for the build that jitcost would make.
BUILT = """
from pathlib import Path
from jitcost.experiments.simulate import champsim
champsim.built = lambda install: Path("champsim").absolute()"""
#: The example in docs/simulate.md reads this folder.
OUT = "results/simulated-richards"


@pytest.fixture(scope="module")
def study(make_cli, tmp_path_factory):
    """Traces PHASES once, and then resumes the folder to simulate it."""
    cli = make_cli(tmp_path_factory.mktemp("simulate"))
    cli.prelude = BRIEFLY
    work = ("--browser", "spidermonkey", "--workload", cli.write("phases.js", PHASES))
    lengths = ("--regions", 6, "--instructions", 300_000)
    traced = cli.json("simulate", *work, *lengths, "--traces-only", "--standalone", "--out", OUT)
    stored = (cli.folder / OUT / "simulation.json").read_text()
    shutil.copytree(cli.folder / OUT, cli.folder / "swept")
    champsim = ("--champsim", cli.write("champsim", STAND_IN))
    what_if = ("--what-if", "adjacent", "--what-if", "index", "--what-if", "string")
    simulated = cli.json("simulate", "--resume", "--out", OUT, *champsim, *what_if)
    yield SimpleNamespace(
        cli=cli, folder=cli.folder, traced=traced, stored=stored, simulated=simulated
    )
    cli.assert_clean()


def test_the_regions_stand_for_every_phase_and_hold_equal_work(study):
    [subtest] = study.traced["subtests"]
    assert study.traced["warnings"] == []
    assert subtest["simulated_loss_pct"] is None
    assert OUT not in study.stored
    assert sum(region["weight"] for region in subtest["regions"]) == pytest.approx(1)
    traced = {function["name"] for function in subtest["functions"] if function["traced_pct"] > 10}
    assert {"first", "second"} <= traced
    # The other regions are in the engine's own code.
    in_loops = [region for region in subtest["regions"] if region["weight"] > 0.05]
    assert sum(region["weight"] for region in in_loops) > 0.85
    for region in in_loops:  # Both arms go round them equally often.
        taken = [
            int(read_trace(study.folder / file, region["warm_up"][arm]).records["taken"].sum())
            for arm, file in region["traces"].items()
        ]
        assert taken[0] == pytest.approx(taken[1], rel=0.02)


def test_a_what_if_saves_part_of_the_simulated_loss(study):
    [subtest] = study.simulated["subtests"]
    adjacent, index, string = (what_if["simulated_won_pct"] for what_if in subtest["what_if"])
    assert 0 < adjacent < index <= subtest["simulated_loss_pct"] + 1
    assert string is None
    assert study.simulated["simulator"]["error"] is None


def test_a_detector_is_swept_in_one_command_and_no_result_is_lost(study, monkeypatch):
    monkeypatch.setattr(study.cli, "prelude", BRIEFLY + BUILT)
    resume = ("simulate", "--resume", "--out", "swept")
    folder = study.folder / "swept"
    detector = ("--detector", study.cli.write("mine.py", DETECTOR.replace("& follows_branch", "")))
    first = study.cli.json(*resume, *detector, "--set", "rob_size=64,256")
    [subtest] = first["subtests"]
    small, default = subtest["sweep"]
    assert (small["core"], default["core"]) == ({"rob_size": 64}, {"rob_size": 256})
    assert default["simulated_loss"] == subtest["simulated_loss"]
    won = [point["what_if"][0]["simulated_won"] for point in (small, default)]
    assert won[0]["high"] >= won[0]["estimate"] > won[1]["estimate"] > 0
    table = pd.read_csv(folder / "simulated.csv").query("what_if == 'mine.py'")
    assert table["rob_size"].tolist() == [64, 256]
    assert table["estimate_pct"].tolist() == pytest.approx([point["estimate"] for point in won])
    assert len(list(folder.glob("sweep-rob_size-*.svg"))) == 1
    assert first["earlier"] == []

    study.cli.write("mine.py", "def detect(trace): return trace.kind == 'string'")
    printed = study.cli.run(*resume, "--set", "rob_size=256").stdout
    assert re.search(r"rob_size=64 +\d", printed)
    assert "No figure for mine.py" in printed
    kept = json.loads((folder / "simulation-1.json").read_text())
    assert kept["subtests"][0]["sweep"] == subtest["sweep"]
    assert "is_cmov" in (folder / kept["detectors"]["mine.py"]).read_text()


def test_nothing_is_simulated_twice(study):
    calls = (study.folder / "champsim.calls").read_text()
    assert "has not been measured" in study.cli.run("simulate", "--resume", "--out", OUT).stdout
    assert (study.folder / "champsim.calls").read_text() == calls


def test_the_documented_recipe_writes_a_trace_for_each_region(study):
    assert len(RECIPE.splitlines()) <= 15
    said = subprocess.check_output(
        [sys.executable, "-c", RECIPE], cwd=study.folder, env=python_env.variables(), text=True
    )
    [subtest] = study.simulated["subtests"]
    written = list(study.folder.glob("mine-*.xz"))
    assert len(said.splitlines()) == len(written) == len(subtest["regions"])


def test_the_standalone_folder_runs_from_anywhere(study):
    [folder] = study.simulated["standalone"]
    said = subprocess.check_output(["sh", study.folder / folder / "all-jit.sh"], cwd="/", text=True)
    assert "jitcost-mark:end" in said
    assert '"error' not in said


def test_the_exports_agree_with_the_document(study):
    [subtest] = study.simulated["subtests"]
    study.cli.run("report", OUT, "--format", "csv,tex,pdf", "--out", "paper")
    paper = study.folder / "paper"
    rates = pd.read_csv(paper / "rates.csv").query("arm == 'all-jit' and `class` == 'index'")
    exact_rate = subtest["classes"]["index"]["exact_per_1000"]
    assert np.isclose(rates["per_1000"].sum(), exact_rate, rtol=0.01)
    assert pd.read_csv(paper / "sites.csv")["listing"][0].startswith(".intel_syntax noprefix\n")
    runs = pd.read_csv(paper / "regions.csv").query("region == 0 and what_if.isna()")
    cycles = runs.set_index("arm")["simulated_cycles"].to_dict()
    assert cycles == pytest.approx(subtest["regions"][0]["simulated_cycles"])
    assert {file.read_bytes()[:4] for file in paper.glob("*.pdf")} == {b"%PDF"}
    assert r"loss of all-jit, \%" in (paper / "tables.tex").read_text()


def test_a_simulation_can_be_compared(study):
    done = study.cli.run("compare", OUT, OUT, "--json", "--format", "csv", "--out", "both")
    [pairs] = json.loads(done.stdout)["results"][0]["pairs"]
    assert sum(pairs["classes"].values()) == pytest.approx(pairs["per_1000"]["estimate"], rel=0.01)
    [executed] = json.loads(done.stdout)["results"][0]["executed"]
    assert executed["gadgets"]["loads_per_guard"] == pytest.approx(1, abs=0.01)


def test_the_hint_to_resume_keeps_traces_only(cli):
    cli.prelude = """from jitcost.experiments.simulate.study import Simulating
def interrupted(*_): raise KeyboardInterrupt
Simulating.measure = interrupted"""
    work = ("--browser", "spidermonkey", "--subtests", "Richards")
    done = cli.run("simulate", *work, "--traces-only", "--out", "out", code=130)
    assert "--resume --out out --traces-only" in done.stderr
