"""What is said of executed code is the same in the terminal, the JSON and the CSV."""

import json
import tarfile

import pandas as pd
import pytest

import jitstats
from helpers.assembler import INDEX, assemble, dump, sites_in
from jitasm.capture import executions, statistics
from jitasm.capture.analysis import Capture
from jitasm.capture.executions import Counted, Object, Reach, Work
from jitasm.capture.table import SitesTable
from jitasm.classify.rules import MASK
from jitasm.decode.jitdump import Blob
from jitcost.core.paths import ROOT
from jitstats.kinds.capture import migration, pairs, sentences
from jitstats.kinds.capture.stored import CapturedCode

MASKED = "cmp eax,256; jae out; and eax,255; mov rax,[rcx+rax*8]"


@pytest.fixture
def code(tmp_path):
    """In 1,000 instructions, 30 cmovs and 20 masks by `and` each feed the next load."""
    blobs = []
    objects = {}
    for number, (text, count) in enumerate([(INDEX, 30), (MASKED, 20)]):
        blobs.append(Blob("Ion: f (f.js:1:1)", 0x1000 * (number + 1), assemble(text)))
        select = (sites_in(text)[0].offset, 0, count, Reach("load", 1, "index", 1))
        objects[number] = Object(instructions=[(0, 500)], selects=[select])
    work = Work(iterations=[1], warm_up_iterations=[0], same_tier_pct=100)
    file = tmp_path / "a.jitdump"
    file.write_bytes(dump(blobs))
    counted = Counted(sizes=[1000], horizon=64, objects=objects, work=work)
    executions.beside(file).write_text(counted.model_dump_json())
    with SitesTable(tmp_path) as table:
        capture = Capture("arm", table=table)
        capture.add(file, "a")
    document = {"format": 4, "captures": [statistics.describe(capture)]}
    return CapturedCode(document, pd.read_parquet(tmp_path / "sites.parquet"))


def test_a_mask_by_and_is_a_guard_and_no_pair_in_every_output(code):
    per_1000 = code.document["captures"][0]["exact"]["per_1000"]
    rates = pairs.rates(code, "Suite")
    assert sentences.answer(code.document).endswith("30.00 cmov+load pairs per 1,000 instructions.")
    assert rates.query("load_distance <= 16")["per_1000"].sum() == per_1000["cmov_load"] == 30
    assert code.sites["then_load_per_1000"].sum() == 30
    assert rates["per_1000"].sum() == per_1000["classes"]["index"] == 50
    assert rates.set_index("idiom").loc[MASK, ["executions", "suite"]].tolist() == [20, "Suite"]


@pytest.fixture(scope="module")
def octane(tmp_path_factory):
    """The stored counts of all of Octane."""
    folder = tmp_path_factory.mktemp("octane")
    with tarfile.open(ROOT / "docs/figures/stored/simulated.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return jitstats.load(folder / "simulated")


@pytest.mark.slow
def test_octanes_hot_sites_are_counted_by_address(octane):
    guards = octane.sites.query("arm == 'all-jit' and `class` != 'other' and executions > 0")
    addresses = guards.groupby("subtest")["address"].nunique().to_dict()
    subtests = octane.captures["captures"][-1]["by_subtest"]
    assert {
        name: each["coverage"]["executed_sites"] for name, each in subtests.items()
    } == addresses


def test_an_older_folders_copies_of_a_function_are_counted_again_by_address(tmp_path):
    with tarfile.open(ROOT / "tests/snapshots/folders/capture.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    sites = jitstats.load(tmp_path / "capture").sites
    document = json.loads((tmp_path / "capture/captures/summary.json").read_text())
    richards = document["captures"][-1]["by_subtest"]["Richards"]
    merged = richards["coverage"]["executed_sites"]
    copies = sites.assign(address=sites["address"] + "0")

    assert migration.has_merged_coverage(document)
    migration.recount_coverage(document, pd.concat([sites, copies], ignore_index=True))

    assert richards["coverage"]["executed_sites"] == 2 * merged
