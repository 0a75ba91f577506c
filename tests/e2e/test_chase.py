"""A real mitigation costs time, and a real what-if saves it, by far more than any noise."""

import pytest

from helpers.cli import WITHOUT_REPORT, WITHOUT_WAITING

#: Each load waits for the mask of the one before. Eight in a row leave the loop's layout no say.
CHASE = """const order = new Int32Array(1024).map((_, i) => (i * 37 + 1) % 1024);
function run() {
  const next = order;
  let at = 0;
  for (let i = 0; i < 1e4; i++) at = next[next[next[next[next[next[next[next[at]]]]]]]];
  return at;
}"""
#: In percent. Two cycles of mask on a load of four or five cost about a quarter.
CLEARLY = 10


@pytest.fixture
def options(cli):
    """Ion compiles on the main thread, since other tests can keep a helper thread off the CPUs."""
    engine = "--browser", "spidermonkey", "--flag=--ion-offthread-compile=off"
    return *engine, "--workload", cli.write("chase.js", CHASE), "--rounds", 3


def test_index_masking_costs_time_and_a_second_baseline_does_not(cli, options):
    cli.prelude = WITHOUT_WAITING + WITHOUT_REPORT
    _, index, control = cli.json("matrix", *options, "--arms", "none,index,control")["arms"]
    assert (
        index["score_loss_pct"]["estimate"] > CLEARLY > abs(control["score_loss_pct"]["estimate"])
    )


def test_removing_the_masks_saves_that_time_and_removing_nothing_does_not(cli, options):
    [subtest] = cli.json(
        "explain", *options, "--arm", "index", "--what-if", "index", "--no-counts"
    )["subtests"]
    index, control = (each["time_won_pct"]["estimate"] for each in subtest["what_if"])
    assert min(subtest["cost_pct"]["estimate"], index) > CLEARLY > abs(control)
