"""`jitcost report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from jitcost.cli import common as option


def report(folder: Annotated[Path, Argument(metavar="DIR")], json: option.Json = False) -> None:
    """Show stored results."""
    import jitstats
    from jitcost.cli.showing import show_results

    show_results(jitstats.load(folder), json)
