"""`simulate` on a real shell under Valgrind. ChampSim cannot be fetched in a test, so a stand-in reads its traces."""

import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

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
#: A record takes one cycle, and one more if it reads the flags.
CHAMPSIM = """#!/usr/bin/env python3
import json, lzma, sys
options = dict(word[2:].split("=") for word in sys.argv[2:-1])
data = (lzma.open if sys.argv[-1].endswith(".xz") else open)(sys.argv[-1], "rb").read()
first, count = int(options["warmup-instructions"]), int(options["simulation-instructions"])
assert len(data) == 64 * (first + count)
cycles = count + sum(25 in data[at + 12 : at + 16] for at in range(64 * first, len(data), 64))
json.dump([{"roi": {"cores": [{"instructions": count, "cycles": cycles}]}}], open(options["json"], "w"))
print(sys.argv[-1], file=open(sys.argv[0] + ".calls", "a"))
"""


def test_from_a_script_to_traces_to_a_result_to_a_detector_of_ones_own(cli):
    cli.prelude, out = BRIEFLY, ("--out", "results/simulated-richards")
    work = (
        "--browser",
        "spidermonkey",
        "--workload",
        cli.write("phases.js", PHASES),
        "--regions",
        6,
    )
    traced = cli.json(
        "simulate", *work, "--instructions", 300_000, "--traces-only", "--standalone", *out
    )
    [subtest] = traced["subtests"]
    assert (traced["warnings"], subtest["simulated_loss_pct"]) == ([], None)
    assert out[1] not in (cli.folder / out[1] / "simulation.json").read_text()
    assert sum(region["weight"] for region in subtest["regions"]) == pytest.approx(1)
    assert {"first", "second"} <= {
        each["name"] for each in subtest["functions"] if each["traced_pct"] > 10
    }
    in_loops = [
        region for region in subtest["regions"] if region["weight"] > 0.05
    ]  # The rest is the engine's own.
    assert sum(region["weight"] for region in in_loops) > 0.85
    for region in in_loops:  # Both arms go round them equally often.
        taken = [
            int(read_trace(cli.folder / file, region["warm_up"][arm]).records["taken"].sum())
            for arm, file in region["traces"].items()
        ]
        assert taken[0] == pytest.approx(taken[1], rel=0.02)

    champsim = cli.write("champsim", CHAMPSIM)
    asked = (
        "--champsim",
        champsim,
        "--what-if",
        "adjacent",
        "--what-if",
        "index",
        "--what-if",
        "string",
    )
    [subtest] = (found := cli.json("simulate", "--resume", *out, *asked))["subtests"]
    adjacent, index, string = subtest["what_if"]
    assert (
        0
        < adjacent["simulated_won_pct"]
        < index["simulated_won_pct"]
        <= subtest["simulated_loss_pct"] + 1
    )
    assert (string["simulated_won_pct"], found["simulator"]["error"]) == (None, None)
    calls = (cli.folder / "champsim.calls").read_text()
    assert "has not been measured" in cli.run("simulate", "--resume", *out).stdout
    assert (cli.folder / "champsim.calls").read_text() == calls

    (recipe,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/simulate.md").read_text(), re.S)
    assert len(recipe.splitlines()) <= 15
    said = subprocess.check_output(
        [sys.executable, "-c", recipe], cwd=cli.folder, env=python_env.variables(), text=True
    )
    assert (
        len(said.splitlines()) == len(list(cli.folder.glob("mine-*.xz"))) == len(subtest["regions"])
    )

    [folder] = found["standalone"]
    said = subprocess.check_output(["sh", cli.folder / folder / "all-jit.sh"], cwd="/", text=True)
    assert ("jitcost-mark:end" in said, '"error' in said) == (True, False)

    cli.run("report", out[1], "--format", "csv,tex,pdf", "--out", "paper")
    rates = pd.read_csv(cli.folder / "paper/rates.csv").query(
        "arm == 'all-jit' and `class` == 'index'"
    )
    assert np.isclose(
        rates["per_1000"].sum(), subtest["classes"]["index"]["exact_per_1000"], rtol=0.01
    )
    assert pd.read_csv(cli.folder / "paper/sites.csv")["listing"][0].startswith(
        ".intel_syntax noprefix\n"
    )
    runs = pd.read_csv(cli.folder / "paper/regions.csv").query("region == 0 and what_if.isna()")
    assert runs.set_index("arm")["simulated_cycles"].to_dict() == pytest.approx(
        subtest["regions"][0]["simulated_cycles"]
    )
    assert all(
        file.read_bytes().startswith(b"%PDF")
        for file in [*cli.folder.glob("paper/*.pdf")] or [champsim]
    )
    assert r"loss of all-jit, \%" in (cli.folder / "paper/tables.tex").read_text()
    compared = json.loads(
        cli.run("compare", out[1], out[1], "--json", "--format", "csv", "--out", "both").stdout
    )
    [pairs] = compared["results"][0]["pairs"]
    assert sum(pairs["classes"].values()) == pytest.approx(pairs["per_1000"]["estimate"], rel=0.01)


def test_the_hint_to_resume_keeps_traces_only(cli):
    cli.prelude = """from jitcost.experiments.simulate.study import Simulating
def interrupted(*_): raise KeyboardInterrupt
Simulating.measure = interrupted"""
    options = (
        "--browser",
        "spidermonkey",
        "--subtests",
        "Richards",
        "--traces-only",
        "--out",
        "out",
    )
    assert "--resume --out out --traces-only" in cli.run("simulate", *options, code=130).stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--what-if", "all=lfence"], "no fences"),
        (["--instructions", 1000], "has to lie between"),
        (["--champsim", "nowhere"], "is no program"),
    ],
)
def test_what_cannot_be_simulated_is_refused_before_anything_runs(cli, words, said):
    assert said in cli.refuses("simulate", *words)
    assert not (cli.folder / "results").exists()
