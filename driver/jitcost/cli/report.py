"""`jitcost report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from jitcost import inputs
from jitcost.cli import common as option

_FORMAT = Option(metavar="NAME", help="html (the default), md, csv, parquet, svg or perfherder. Repeatable.")
_OUT = Option(metavar="DIR", help="Write here, and not into the results folder. Nothing here is overwritten.")


def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Results folders.")],
    format: Annotated[list[str] | None, _FORMAT] = None,
    out: Annotated[Path | None, _OUT] = None,
    fail_above: option.FailAbove = None,
    json: option.Json = False,
) -> None:
    """Show stored results, and write their report or an export."""
    import jitstats
    from jitcost.cli import showing
    from jitstats.report.exports import FORMATS
    from jitstats.summary import summarize

    names = [
        inputs.pick("format", name, FORMATS) for text in format or [] for name in inputs.split_list(text, "--format")
    ]
    studies = [jitstats.load(folder) for folder in folders]
    for results in studies:
        showing.limits(fail_above or [], results.manifest)
    summaries = []
    for results in studies:
        summary = summarize(results)
        if names or out:
            files = {
                file: content for name in names or ["html"] for file, content in FORMATS[name](results, summary).items()
            }
            own = out / results.folder.absolute().name if out and len(studies) > 1 else out
            written = showing.write_new(files, own) if own else showing.write(files, results.folder)
        else:
            written = showing.write_report(results)
        summaries.append(summary | {"written": list(map(str, written))})
        if not json:
            showing.show_tables(results, summary, written)
    if json:
        option.print_json(
            summaries[0] if len(summaries) == 1 else {"format": summaries[0]["format"], "results": summaries}
        )
        showing.warn(*(warning for summary in summaries for warning in summary["warnings"]))
    showing.enforce(fail_above or [], studies)
