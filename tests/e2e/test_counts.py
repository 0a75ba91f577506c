"""Real engines under Valgrind or QEMU, on scripts whose counts are known, with a short warm-up."""

import csv
import gzip
import json

import numpy as np
import pytest

import jitstats
from helpers.cli import BRIEFLY
from jitasm.execution.champsim import RECORD
from jitasm.traces import read_trace
from jitstats.kinds.capture import tables

#: Most instructions and all index masks are in gather, and much of the time is in roots.
TWO_LOOPS = """const order = new Int32Array(1024).map((_, i) => (i * 7) % 1024);
function gather() {
  let sum = 0;
  for (let i = 0; i < 2000; i++) sum = (sum + order[order[i & 1023]]) | 0;
  return sum;
}
function roots() {
  let x = 2;
  for (let i = 0; i < 400; i++) x = Math.sqrt(x + 3) / 1.0001;
  return x;
}
function run() {
  with ({}) {}
  return gather() + roots();
}
"""
#: A trace of the beginning would hold only the first loop, which has no guards.
PHASES = """const order = new Int32Array(1024).map((_, i) => (i * 7) % 1024);
function run() {
  let x = 1;
  for (let i = 0; i < 200000; i++) x = (x * 3 + i) | 0;
  for (let i = 0; i < 100000; i++) x = (x + order[order[i & 1023]]) | 0;
  return x;
}
"""
#: Each store's address comes from a load, and the load after it needs nothing from that store.
LATE_STORES = """const places = new Int32Array(1024).map((_, i) => (i * 7) % 1024);
const out = new Int32Array(1024);
function run() {
  for (let i = 0; i < 20000; i++) out[places[places[i & 1023]]] = i;
  return out[5];
}
"""
FIRST_MARK = {"record": 0, "benchmark": 0, "iteration": 0}


@pytest.fixture
def brief(cli):
    cli.prelude += f"\n{BRIEFLY}"
    return cli


def test_firefox_s_counts_are_those_of_the_source_and_its_trace_agrees_with_them(brief):
    brief.write("two.js", TWO_LOOPS)
    options = ("--workload", "two.js", "--trace", "t.gz", "--instructions", 100_000, "--out", "out")
    found = brief.json("asm", "--browser", "firefox@157", *options)
    exact, masks = found["exact"], 2 * 2000 * found["exact"]["iterations"][0]
    assert (found["arm"], found["verified"], exact["method"]) == ("all-jit", True, "valgrind")
    assert exact["same_tier_pct"] > 99
    assert exact["functions"][0]["name"] == "gather"
    assert exact["functions"][0]["classes"]["index"] == masks
    interval = found["dynamic"]["per_1000"]["cmov_load"]
    assert interval["low"] < exact["per_1000"]["cmov_load"] < interval["high"]
    sites = jitstats.load(brief.folder / "out").sites
    for distances in sites.nlargest(2, "executions")["load_distances"]:
        assert sum(json.loads(distances).values()) == masks // 2
    assert len(sites) >= 2
    assert sites["then_load_per_1000"].sum() == pytest.approx(exact["per_1000"]["cmov_load"])

    records = np.frombuffer(gzip.decompress((brief.folder / "t.gz").read_bytes()), RECORD)
    with (brief.folder / found["trace"]["map"]).open() as rows:
        masking = [int(row["start"], 16) for row in csv.DictReader(rows) if row["class"] == "index"]
    assert len(records) == found["trace"]["instructions"] == 100_000
    assert found["trace"]["marks"][0]["record"] == 0
    assert found["trace"]["marks"][-1]["record"] < 100_000
    # A JIT has shorter code for addresses that fit in 32 bits, and natively none does.
    read = records["read"][np.isin(records["address"] >> 12, np.array(masking, np.uint64) >> 12)]
    assert read[read > 0].min() >= 1 << 32
    rate = 1000 * np.isin(records["address"], masking).mean()
    assert rate == pytest.approx(exact["per_1000"]["classes"]["index"], rel=0.05)
    rows = [
        cell for table in tables.tables({"captures": [found]}) for row in table.rows for cell in row
    ]
    assert {f"{exact['instructions']:,}", f"{masks:,}"} <= set(rows)


def test_the_arm64_shells_counts_are_those_of_the_source_and_have_no_time(brief):
    work = ("--workload", brief.write("two.js", TWO_LOOPS), "--arms", "all-jit", "--out", "out")
    found = brief.json("asm", "--exact", "--browser", "spidermonkey-arm64", *work)
    exact = found["exact"]
    masks = 2 * 2000 * exact["iterations"][0]
    assert (found["architecture"], found["verified"], exact["method"]) == ("arm64", True, "qemu")
    assert exact["functions"][0]["name"] == "gather"
    assert exact["counts"]["classes"]["index"] == pytest.approx(masks, rel=0.01)
    assert exact["cmov_load_by_class"]["index"] == pytest.approx(masks, rel=0.01)
    assert exact["gadgets"]["by_class"]["index"]["loads_per_guard"] == pytest.approx(1, abs=0.01)
    samples = jitstats.load(brief.folder / "out").sample_rows
    assert {sample.unit for sample in samples} == {"bytes", "count"}


@pytest.mark.parametrize(
    ("script", "first_iteration"), [(PHASES, None), (TWO_LOOPS, 0)], ids=["phases", "even"]
)
def test_a_trace_is_the_beginning_only_if_that_is_like_the_work(brief, script, first_iteration):
    work = ("--workload", brief.write("work.js", script))
    options = (*work, "--trace", "t.gz", "--instructions", 600_000)
    found = brief.json("asm", "--browser", "spidermonkey", *options)
    assert found["trace"]["marks"][0] == FIRST_MARK | {"iteration": first_iteration}
    trace = read_trace(brief.folder / "t.gz")
    assert len(trace) == 600_000
    masks = found["exact"]["gadgets"]["by_class"]["index"]
    assert masks["loads_per_guard"] == pytest.approx(1, abs=0.01)
    assert masks["pc_table"][-1]["hit_pct"] > 99.9
    rate = 1000 * (trace.kind == "index").mean()
    assert rate == pytest.approx(found["exact"]["per_1000"]["classes"]["index"], rel=0.05)


def test_explain_finds_the_load_that_waits_for_a_store(brief, ssbd):
    brief.write("late.js", LATE_STORES)
    work = ("--browser", "spidermonkey", "--workload", "late.js")
    options = (*work, "--arm", "ssbd", "--rounds", 1, "--out", "out")
    (subtest,) = brief.json("explain", *options)["subtests"]
    # Which load gets the samples depends on the CPU. One outside the loop can lead by chance.
    top = next(
        load for load in subtest["loads"] if load["stores"] and load["stores"]["executions"] > 1000
    )
    assert top["function"] == "run"
    assert top["stores"]["behind_unknown_store_pct"] > 90
    assert top["stores"]["dependent_pct"] == 0
    assert subtest["trace"]["modelled_cost_pct"] > 20
    assert "cost by load" in (brief.folder / "out/report.html").read_text()


def test_a_trace_of_many_subtests_is_refused_and_leaves_nothing(cli):
    assert "--subtests Richards" in cli.refuses(
        "asm", "--trace", "t.xz", "--browser", "spidermonkey", "--out", "out"
    )
    assert [file.name for file in cli.folder.iterdir() if file.suffix != ".log"] == []
