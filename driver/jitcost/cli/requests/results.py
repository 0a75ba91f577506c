"""The commands that read results."""

from pathlib import Path

from typer import Argument, Option

from jitcost.cli.requests.groups import (
    BY,
    Gating,
    Judging,
    Printing,
    Text,
    Texts,
    option,
    switch,
)


class Report(Judging, Gating):
    """Show stored results, and write their report or an export."""

    runs_in = "report"
    folders: list[Path] = Argument(..., metavar="DIR...", help="Results folders.")
    format: Texts = option("NAME", "html (default), review, md, csv, parquet, svg, perfherder or firefox-profiler.")
    baseline: Path | None = option("DIR", "Stored results to give the change from.")
    out: Path | None = option("DIR", "Write here, not into the results. Nothing is overwritten.")


class Compare(Printing):
    """Set results side by side, across machines, boots, kernels or versions. Nothing is pooled."""

    runs_in = "compare"
    paths: list[Path] = Argument(..., metavar="A B...", help="Results folders, or JSON from hyperfine or pyperf.")
    by: Text = Option(None, metavar="FIELD", help=BY)
    published: bool = switch("--published", "Draw the published figures too, marked as such.")
    out: Path | None = option("DIR", "For the page. Default: a new folder in results/.")
