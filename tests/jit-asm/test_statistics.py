import csv
import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from helpers.assembler import INDEX, INLINE_CHARACTERS, OBJECT, assemble, dump, sites_in
from jitasm.capture import executions, rates, statistics
from jitasm.capture.analysis import Capture
from jitasm.capture.executions import Window
from jitasm.capture.table import SitesTable
from jitasm.decode.jitdump import Blob


@pytest.fixture
def described(tmp_path):
    """One hot index mask, two cold object guards, a look-alike and a trampoline."""
    index, guard = 0x1000 + sites_in(INDEX)[0].offset, 0x2000 + sites_in(OBJECT)[0].offset
    blobs = [
        Blob("Ion: =hot()", 0x1000, assemble(INDEX)),
        Blob("Baseline: cold", 0x2000, assemble(OBJECT)),
        Blob("Baseline: never", 0x3000, assemble(OBJECT)),
        Blob("=look-alike", 0x4000, assemble(INLINE_CHARACTERS)),
        Blob("Trampoline", 0x5000, assemble("lfence; lfence")),
    ]
    file = tmp_path / "code.jitdump"
    file.write_bytes(dump(blobs))
    windows = [
        Window(time=1, counts={index: 40 + step, guard: 2, 0x1000: 858 - step, 0x9000: 100})
        for step in (-2, 2)
    ]
    executions.beside(file).write_text(json.dumps([window.model_dump() for window in windows]))
    with SitesTable(tmp_path) as table:
        capture = Capture("arm", table=table)
        capture.add(file, "A")
    return statistics.describe(capture)


def test_static_counts_keep_trampolines_apart(described):
    keys = ("cmov", "cmov_load", "cmov_load_adjacent", "lfence")
    assert [described[key] for key in keys] == [4, 4, 2, 2]
    assert described["classes"] == {"index": 1, "object": 2, "other": 1} | dict.fromkeys(
        ["string", "value", "poison", "bounds"], 0
    )
    assert (described["workload"]["lfence"], described["mitigations"]) == (0, ["index", "object"])
    assert described["distances"]["static"]["at"] == {"1": 1, "2": 2}


def test_executions_weigh_what_static_counts_cannot(described):
    dynamic = described["dynamic"]
    by_class = dynamic["per_1000"]["classes"]
    assert (by_class["index"]["estimate"], by_class["object"]["estimate"]) == (40, 2)
    assert dynamic["by_tier"]["native"]["instructions"] == 200
    assert described["by_subtest"]["A"]["coverage"]["sites_for_pct"] == {"50": 1, "90": 1, "99": 2}
    assert described["hottest"]["object"][0]["function"] == "Baseline: cold"


def test_detectors(described):
    assert described["detectors"]["adjacent pair"] == {
        "static": {"precision": 1 / 2, "recall": 1 / 3},
        "dynamic": {"precision": 1, "recall": 80 / 84},
    }
    assert described["detectors"]["branch, then cmov"]["static"] == {"precision": 1, "recall": 1}


def test_the_sites_table_keeps_names_as_text(described, tmp_path):
    table = pd.read_parquet(tmp_path / "sites.parquet")
    assert list(table["executions"]) == [80, 4, 0, 0]
    assert table["function"].iloc[-1] == "=look-alike"
    with (tmp_path / "sites.csv").open(newline="") as stream:
        assert list(csv.DictReader(stream))[-1]["function"] == "'=look-alike"


def test_with_equal_windows_a_rates_interval_is_scipys():
    hits = np.array([30, 41, 28, 52, 37])
    found = rates.rate([(hits, np.full(5, 1000))])
    assert (found["low"], found["high"]) == pytest.approx(
        stats.ttest_1samp(hits, 0).confidence_interval()
    )


def test_an_address_belongs_to_the_code_that_was_there_at_the_time():
    blobs = [Blob("old", 0x100, bytes(16), 10), Blob("new", 0x104, bytes(16), 30)]
    windows = [Window(time=time, counts={0x108: time}) for time in (5, 20, 40)]
    assert executions.attribute(windows, blobs).by_blob == {0: [(8, 1, 20)], 1: [(4, 2, 40)]}


def test_growth_counts_only_what_a_mitigation_adds(described):
    """Each fused sequence adds its xor and its cmov. The trampoline's fences do not count."""
    rest = described["workload"]["instructions"] - 6
    assert {kind: each["instructions"] for kind, each in described["growth_pct"].items()} == {
        "index": 200 / rest,
        "object": 400 / rest,
    }
    assert sites_in("xor edx,edx; cmp rax,rbx; cmovb rdx,rax")[0].added == (3, 2 + 3 + 4)
