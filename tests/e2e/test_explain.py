"""These check what was named, patched and said. test_chase.py checks the time that is won."""

import json

import pytest

import jitstats
from helpers import surveys
from helpers.cli import BRIEFLY

PAYS = """// gather() is all index masks. roots() is slower, and has none.
const order = new Int32Array(1024).map((_, i) => (i * 7 + 1) % 1024);
function gather() {
  let at = 0;
  for (let i = 0; i < 20000; i++) at = order[at];
  return at;
}
function roots() {
  let x = 2;
  for (let i = 0; i < 8000; i++) x = Math.sqrt(x + 3) / 1.0001;
  return x;
}
function run() {
  with ({}) {} // Keeps the two from being inlined.
  return [gather(), roots()];
}
let expected = 0;
for (let i = 0; i < 20000; i++) expected = (expected * 7 + 1) % 1024;
function check([at]) { return at === expected; }
"""
INLINED = """const order = new Int32Array(4096).map((_, i) => (i * 7 + 1) % 4096);
function next(p) { return order[p]; }
function walk() { let p = 0; for (let i = 0; i < 40000; i++) p = next(p); return p; }
function run() { with ({}) {} return walk(); }
"""
#: A host that forbids these system calls, and for "mem" the opening of /proc/PID/mem.
FORBIDDING = """
import errno, os, pyseccomp
forbidden, real_open = "{}".split(","), os.open
rules = pyseccomp.SyscallFilter(pyseccomp.ALLOW)
for call in set(forbidden) - {{"mem"}}:
    rules.add_rule(pyseccomp.ERRNO(errno.EPERM), call)
rules.load()
def guarded(path, *rest, **more):
    if "mem" in forbidden and str(path).endswith("/mem"):
        raise PermissionError(errno.EACCES, "forbidden")
    return real_open(path, *rest, **more)
os.open = guarded
from specctl import host
host.probe.cache_clear()  # On an older kernel, a filter forces SSBD.
"""
#: No test here looks at the share of the garbage collector.
FEW_GARBAGE_SAMPLES = """
from jitcost.experiments.explain import abilities
abilities._GARBAGE_SAMPLES = 200
"""
#: A host with memory for only one process of the baseline and one of the arm.
SMALL_HOST = """
from jitcost.run import schedule
schedule.capacity = lambda arms, lanes=1: 2
"""
SHELL = ("--browser", "spidermonkey", "--workload", "pays.js")


@pytest.fixture(autouse=True)
def script(cli):
    cli.write("pays.js", PAYS)
    cli.prelude += FEW_GARBAGE_SAMPLES


def by_name(rows):
    return {row["name"]: row for row in rows}


def test_firefox_names_and_patches_a_script(cli):
    document = cli.json(
        "explain", "--workload", "pays.js", "--rounds", 1, "--no-counts", "--out", "out"
    )
    [subtest] = document["subtests"]
    functions, what_if = by_name(subtest["functions"]), by_name(subtest["what_if"])
    places = [(functions[name]["file"], functions[name]["line"]) for name in ("gather", "roots")]
    assert places == [("pays.js", 3), ("pays.js", 8)]
    assert ["index" in functions[name]["classes"] for name in ("gather", "roots")] == [True, False]
    assert list(what_if) == ["all", "index", "object", "string", "adjacent", "control"]
    assert all(
        bool(each["time_won_pct"]) == bool(each["sites"])
        for name, each in what_if.items()
        if name != "control"
    )
    assert what_if["all"]["sites"] > what_if["index"]["sites"] > what_if["control"]["sites"] == 0
    assert what_if["all"]["left_alone"] > 0
    assert [arm["launches"] for arm in document["arms"]] == [2, 2]
    assert "at = order[at];" in (cli.folder / "out/report.html").read_text()

    assert "all-jit costs" not in cli.run("report", "out", "--format", "firefox-profiler").stdout
    shown = cli.run("report", "out").stdout
    assert shown.startswith("pays: all-jit costs")
    assert "functions that were inlined into it" in shown
    assert (
        "gather"
        in json.loads((cli.folder / "out/profile.json").read_text())["shared"]["stringArray"]
    )


def test_the_shell_s_guards_are_counted_and_what_never_runs_gets_no_figure(cli):
    cli.prelude += f"\n{BRIEFLY}"
    cli.write("inlined.js", INLINED)
    asked = ["function:next", "string", "index", "index+tier:Ion=lfence", "index+tier:IonIC"]
    work = ("--browser", "spidermonkey", "--workload", "inlined.js")
    options = (*work, "--rounds", 1, "--compiler", "--out", "out")
    document = cli.json("explain", *options, *(f"--what-if={each}" for each in asked))
    [subtest] = document["subtests"]
    what_if = by_name(subtest["what_if"])
    measured = [name for name in asked if what_if[name]["time_won_pct"]]
    assert measured == ["index", "index+tier:Ion=lfence"]
    assert "inlined into walk" in what_if["function:next"]["unavailable"]
    assert what_if["index"]["compiler_won_pct"]
    assert what_if["index+tier:Ion=lfence"]["cost_with_fences_pct"]
    without = [arm for arm in document["arms"] if arm["name"] == "all-jit without index"]
    assert [
        (arm["observed"]["index_masking"], arm["observed"]["object_mitigations"]) for arm in without
    ] == [(False, True)]
    most, walk = subtest["by_tier"][0], subtest["functions"][0]
    assert (most["tier"], most["class"], walk["name"]) == ("Ion", "index", "walk")
    assert walk["executed_per_1000"]["index"] == pytest.approx(most["executed_per_1000"])
    cli.run("report", "out", "--format", "csv,svg")
    assert {"by_tier.csv", "cost-by-class.svg"} <= {
        file.name for file in (cli.folder / "out").iterdir()
    }


def test_v8_gets_names_and_shares_even_without_perf_and_a_reason_for_the_rest(cli):
    cli.prelude += SMALL_HOST + FORBIDDING.format("perf_event_open")
    node = ("--browser", "node", "--flag=--no-turbo-inlining")  # V8 inlines in spite of `with`.
    document = cli.json(
        "explain", *node, "--arm", "control", "--workload", "pays.js", "--rounds", 1
    )
    [subtest] = document["subtests"]
    gather = by_name(subtest["functions"])["gather"]
    assert (gather["line"], gather["time_pct"] > 5) == (3, True)
    assert document["sampler"] == "ptrace"
    assert {(each["time_won_pct"], each["sites"]) for each in subtest["what_if"]} == {(None, None)}
    assert "only from SpiderMonkey's code" in document["unavailable"]["what_if"]


@pytest.mark.parametrize(
    ("browser", "forbidden", "sampler", "lacking", "fix"),
    [
        ("spidermonkey", "pwrite64", "perf_event_open", {"what_if"}, "proc_mem.force_override"),
        (
            "firefox",
            "perf_event_open,ptrace,mem",
            None,
            {"names", "samples", "what_if"},
            "perf_event_paranoid",
        ),
    ],
)
def test_a_strict_host_gets_the_fix_and_whatever_still_works(
    cli, browser, forbidden, sampler, lacking, fix
):
    cli.prelude += SMALL_HOST + FORBIDDING.format(forbidden)
    del cli.env[surveys.VARIABLE]  # The survey is made on that host too, and serves no other test.
    options = ("--rounds", 1, "--what-if", "function:gather", "--no-counts")
    document = cli.json("explain", "--browser", browser, "--workload", "pays.js", *options)
    [subtest] = document["subtests"]
    assert document["unavailable"].keys() == lacking
    assert fix in " ".join(document["unavailable"].values())
    assert document["sampler"] in (sampler, sampler and "ptrace")
    assert subtest["cost_pct"]
    assert ("gather" in by_name(subtest["functions"])) == ("names" not in lacking)
    assert bool(subtest["what_if"][0]["sites"]) == ("what_if" not in lacking)


def test_a_replacement_that_changes_the_result_gives_no_figure(cli):
    """An `and` in place of the mov keeps every index in bounds, and wrong."""
    cli.prelude += (
        SMALL_HOST
        + """
from jitasm.patching import replacements
from jitcost.core import defaults
replacements._MOV, defaults.ATTEMPTS = b'\\x23', 1"""
    )
    done = cli.run(
        "explain",
        *SHELL,
        "--what-if",
        "index",
        "--no-counts",
        "--rounds",
        1,
        "--out",
        "out",
        code=1,
    )
    assert "with its code patched" in done.stderr
    assert "check() returned false" in done.stderr
    assert not done.stdout
    assert not jitstats.load(cli.folder / "out").sample_rows


def test_an_unknown_function_gives_the_nearest(cli):
    cli.prelude += SMALL_HOST
    assert "The closest names are 'gather'" in cli.refuses(
        "explain", *SHELL, "--no-counts", "--what-if", "function:gathr"
    )
    assert not list(cli.folder.glob("results/*"))


def test_asm_names_the_code_and_lists_a_function(cli):
    document = cli.json("asm", *SHELL, "--function", "gather", "--out", "out")
    marked, plain = ([line["class"] for line in each["code"]] for each in document["functions"])
    assert "index" in marked
    assert not any(plain)
    assert any(
        "gather (pays.js:3:" in site["function"]
        for site in document["captures"][1]["hottest"]["index"]
    )
    file = "out/captures/all-jit/pays.jitdump"
    assert "gather (pays.js:3:16), Ion" in cli.run("asm", file, "--function", "gather").stdout
    assert "The closest names are 'gather'" in cli.refuses("asm", file, "--function", "gathr")
