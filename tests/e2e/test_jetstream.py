"""Which of JetStream's iterations are timed, and what the figure is called."""

from pathlib import Path

import jitstats

JETSTREAM = f"jetstream3:{Path(__file__).with_name('suites') / 'jetstream'}"
ONCE = ("matrix", "--workload", JETSTREAM, "--arms", "none", "--rounds", 1, "--out", "out")


def test_paired_times_all_iterations_after_the_first_and_says_how_many_tests_ran(cli):
    notes = cli.json(*ONCE, "--browser", "node")["notes"]
    rows = jitstats.load(cli.folder / "out").verified_rows
    # Each benchmark of the stand-in has four iterations, and Group has two benchmarks.
    assert {row.subtest: (row.warm_up, row.iterations) for row in rows} == {
        "Good": (1, 3),
        "Group": (2, 6),
    }
    assert "This study covers 2 of the 5 tests that JetStream runs." in notes


def test_official_keeps_the_score_that_paired_stands_for(cli):
    cli.run(*ONCE, "--browser", "chromium", "--subtests", "Good", "--protocol", "official")
    rows = jitstats.load(cli.folder / "out").verified_rows
    assert {row.metric: row.value for row in rows} == {"score": 20, "average_score": 40}
