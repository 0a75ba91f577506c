"""Every Python example in the manual runs on stored results."""

import json
import lzma
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from helpers.champsim import write_loop
from jitasm.execution.champsim import RECORD
from jitasm.traces import read_trace
from jitcost.core.paths import ROOT
from jitcost.experiments.simulate import detectors

FIXTURES = ROOT / "tests/analysis/fixtures"


def examples():
    """Returns the code of each example, by its page."""
    pages = [ROOT / "README.md", ROOT / "data/README.md", *(ROOT / "docs").rglob("*.md")]
    by_page = {}
    for page in pages:
        if blocks := re.findall(r"```python\n(.*?)```", page.read_text(), re.S):
            by_page[page.relative_to(ROOT).as_posix()] = blocks
    return by_page


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a page's last example in an empty folder, and returns the lines that it printed."""
    monkeypatch.chdir(tmp_path)

    def run_example(page):
        code = examples()[page][-1]
        exec(compile(code, page, "exec"), {})
        return capsys.readouterr().out.splitlines()

    return run_example


def test_each_example_has_a_test_here():
    counts = {page: len(blocks) for page, blocks in examples().items()}
    assert counts == {"docs/asm.md": 1, "docs/results.md": 1, "docs/simulate.md": 2}


def test_the_example_of_results_prints_costs_times_and_sites(run):
    shutil.copytree(FIXTURES / "format-3", "results/firefox")
    printed = "\n".join(run("docs/results.md"))
    assert re.search(r"estimate +low +high", printed)
    assert re.search(r"^loop +[\d.e+]+ +[\d.e+]+", printed, re.M)
    assert re.search(r"^index +index +\d+$", printed, re.M)


def test_the_example_of_asm_prints_each_site_and_its_instructions(run):
    file = Path("results/code/captures/all-jit/Crypto.jitdump")
    file.parent.mkdir(parents=True)
    shutil.copy(FIXTURES / "format-3/captures/index/loop.jitdump", file)
    printed = run("docs/asm.md")
    summary = json.loads((FIXTURES / "format-3/captures/summary.json").read_text())
    sites = [line for line in printed if line.startswith(str(file))]
    assert len(sites) == summary["captures"][0]["cmov"]
    assert any("cmovae" in line for line in printed)


def test_the_first_example_of_simulate_is_a_detector(tmp_path):
    (tmp_path / "mine.py").write_text(examples()["docs/simulate.md"][0])
    write_loop(tmp_path / "loop.xz", 1)
    chosen = detectors.load(tmp_path / "mine.py").choose(read_trace(tmp_path / "loop.xz"), "loop")
    assert chosen.tolist() == [False, True, False, False, False]


def test_the_second_example_of_simulate_writes_each_region_without_its_cmovs(run):
    with tarfile.open(ROOT / "docs/figures/stored/simulated-richards.tar.xz") as archive:
        archive.extractall("results", filter="data")
    folder = Path("results/simulated-richards")
    stored = (folder / "simulation.json").read_text()
    regions = json.loads(stored)["subtests"][0]["regions"]
    for region in regions:
        write_loop(folder / region["traces"]["all-jit"], 1)

    printed = run("docs/simulate.md")

    assert printed == [f"{region['weight']} {region['warm_up']['all-jit']} 1" for region in regions]
    for number in range(len(regions)):
        records = np.frombuffer(lzma.decompress(Path(f"mine-{number}.xz").read_bytes()), RECORD)
        assert records["reads"].any(axis=1).tolist() == [False, False, False, True, True]
