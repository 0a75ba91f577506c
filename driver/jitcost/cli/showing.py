"""Prints a study's results."""

from jitcost.cli.common import print_json
from jitstats import tables, terminal
from jitstats.results import Results
from jitstats.summary import summarize


def show_results(results: Results, as_json: bool) -> None:
    summary = summarize(results)
    if as_json:
        print_json(summary)
        terminal.show(
            [], [f"Warning: {line}" for line in summary["warnings"]], on=terminal.console(stderr=True)
        )
    else:
        terminal.show(tables.study_tables(summary), [*tables.remarks(summary), f"Results: {results.folder}"])
