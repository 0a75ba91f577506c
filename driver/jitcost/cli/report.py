"""`jitcost report`."""

import jitstats
from jitcost.cli import explanations, showing
from jitcost.cli.common import print_json
from jitcost.cli.requests.results import Report
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitstats.documents import Summary
from jitstats.report.exports import FORMATS
from jitstats.summary import summarize


def _of_explanation(request: Report, names: list[str]) -> None:
    if len(request.folders) > 1 or request.fail_above:
        raise BadInput("a folder from explain is reported alone, and --fail-above is for studies.")
    explanations.show(explanations.write(request.folders[0], names, request.out), request.json)


def run_report(request: Report) -> None:
    out, gates = request.out, request.fail_above or []
    names = [
        inputs.pick("format", name, [*FORMATS, *explanations.FORMATS])
        for text in request.format or []
        for name in inputs.split_list(text, "--format")
    ]
    if any(map(explanations.is_explanation, request.folders)):
        _of_explanation(request, names)
        return
    studies = [jitstats.load(folder) for folder in request.folders]
    if lacking := [name for name in names if name not in FORMATS]:
        raise BadInput(
            f"{request.folders[0]} has no samples of functions for {lacking[0]}. Make a folder with explain."
        )
    for results in studies:
        showing.limits(gates, results.manifest)
    summaries: list[Summary] = []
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
        summaries.append({**summary, "written": list(map(str, written))})
        if not request.json:
            showing.show_tables(results, summary, written)
    if request.json:
        print_json(summaries[0] if len(summaries) == 1 else {"format": summaries[0]["format"], "results": summaries})
        showing.warn(*(warning for summary in summaries for warning in summary["warnings"]))
    showing.enforce(gates, studies)
