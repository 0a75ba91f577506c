"""`explain` and `asm` keep their finished cells however they end, and go on from them."""

import json
import signal

import pytest

import jitstats
from helpers import interface
from helpers.cli import BRIEFLY, SKETCHILY, WITHOUT_REPORT, wait_for
from jitstats.store.files import DRAFT

LOOP = """const order = new Int32Array(99);
export function run() { let at = 0; for (let i = 0; i < 9999; i++) at = order[at]; return at; }"""
SHELL = ("--browser", "spidermonkey", "--out", "out")


def stop_after_a_cell(cli, running, number):
    """Returns the samples that were stored by then."""
    samples = cli.folder / "out/samples.jsonl"
    wait_for(
        lambda: running.process.poll() is not None or (samples.exists() and samples.stat().st_size)
    )
    running.process.send_signal(number)
    running.finish(-number if number == signal.SIGKILL else 130)
    cli.assert_clean()
    return samples.read_bytes()


def test_explain_killed_half_way_resumes_and_finishes(cli):
    """A module is staged in a folder of its own, which has to go too."""
    cli.prelude = SKETCHILY + WITHOUT_REPORT
    work = ("--workload", cli.write("loop.mjs", LOOP))
    options = (*work, "--what-if", "index", "--rounds", 3, "--no-counts")
    stored = stop_after_a_cell(cli, cli.fork("explain", *SHELL, *options), signal.SIGKILL)
    assert 0 < len(jitstats.load(cli.folder / "out").explanation.subtests[0].cells) < 3

    [subtest] = cli.json("explain", "--resume", "--out", "out")["subtests"]
    assert (subtest["cells"], subtest["stopped"], subtest["rough"]) == (3, "rounds", False)
    assert [what_if["name"] for what_if in subtest["what_if"]] == ["index", "control"]
    assert (cli.folder / "out/samples.jsonl").read_bytes().startswith(stored)
    assert not list(cli.folder.rglob(f"*{DRAFT}"))


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT], ids=["killed", "Ctrl-C"])
def test_exact_counts_that_were_stopped_resume_and_have_every_promised_key(cli, number):
    cli.prelude = BRIEFLY + WITHOUT_REPORT
    options = ("--arms", "index", "--subtests", "Richards,Crypto", "--exact", "--samples", 4)
    running = cli.fork("asm", *SHELL, *options)
    stored = stop_after_a_cell(cli, running, number)
    assert len({json.loads(line)["subtest"] for line in stored.splitlines()}) == 1
    assert (" --resume --out out" in running.log.read_text()) == (number == signal.SIGINT)

    capture = cli.json("asm", "--resume", "--out", "out")
    assert list(capture["by_subtest"]) == ["Richards", "Crypto"]
    assert capture["exact"]["per_1000"]["classes"]["index"] > 1
    assert interface.missing_keys("asm", capture) == []
    assert (cli.folder / "out/samples.jsonl").read_bytes().startswith(stored)


def test_a_capture_joins_only_a_study_of_its_own_workload(cli):
    cli.prelude += WITHOUT_REPORT
    options = (*SHELL, "--arms", "none,index")
    cli.run("matrix", *options, "--subtests", "Crypto", "--rounds", 1)
    assert "ran another workload" in cli.refuses(
        "asm", *options, "--workload", cli.write("loop.mjs", LOOP)
    )
    assert not (cli.folder / "out/captures").exists()
    cli.run("asm", *options, "--subtests", "Crypto")
    results = jitstats.load(cli.folder / "out")
    assert (results.rounds, set(results.sites["arm"])) == (1, {"none", "index"})
