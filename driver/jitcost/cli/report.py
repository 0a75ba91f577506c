"""`jitcost report`."""

from collections.abc import Sequence

import jitstats
from jitcost.capture import difference, document
from jitcost.cli import explanations, judging, showing
from jitcost.cli.common import print_json
from jitcost.cli.requests.results import Report
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitstats import terminal
from jitstats.change import stored
from jitstats.documents import Summary
from jitstats.format import CAPTURES, CodeChange
from jitstats.guests import require_times
from jitstats.report.exports import FORMATS
from jitstats.results import Results
from jitstats.summary import summarize


def _of_explanation(request: Report, names: list[str]) -> None:
    if len(request.folders) > 1 or request.fail_above or request.fail_above_change or request.baseline:
        raise BadInput("a folder from explain is reported alone, and gates and --baseline are for studies.")
    explanations.show(explanations.write(request.folders[0], names, request.out), request.json)


def _code_change(before: Results, after: Results, arms: Sequence[str]) -> CodeChange:
    """From the captures that asm added to both folders, of the last arm that both have."""
    for arm in reversed(arms):
        old, new = (
            sorted(document.arm_folder(each.folder / CAPTURES, arm).glob("*.jitdump")) for each in (before, after)
        )
        if old and new:
            return difference.between(arm, old, new)
    return CodeChange(unavailable="it takes a capture in both folders, from asm --out DIR.")


def _summary(request: Report, results: Results, before: Results | None) -> Summary:
    summary = summarize(results)
    if before:
        if before.manifest.identity == results.manifest.identity and before.sample_rows == results.sample_rows:
            raise BadInput(f"{results.folder} and its --baseline are the same results. Give an earlier study's folder.")
        summary = stored.since(before, results, summary)
        arms = [each["arm"] for each in summary["cost_change"]]
        summary["change"]["code"] = _code_change(before, results, arms).model_dump()
    return judging.judged(request, summary, results.manifest)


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
        if results.manifest.protocol == "capture" and {"csv", "parquet"}.intersection(names):
            showing.warn(f"a capture has no samples to export. Its sites are tables in {results.folder / CAPTURES}.")
        for name in {"review", "svg", "perfherder"}.intersection(names):
            require_times(results.manifest, f"--format {name}")
    before = jitstats.load(request.baseline) if request.baseline else None
    summaries: list[Summary] = []
    for results, summary in [(results, _summary(request, results, before)) for results in studies]:
        files = {}
        if names or out:
            files = {
                file: content for name in names or ["html"] for file, content in FORMATS[name](results, summary).items()
            }
            own = out / results.folder.absolute().name if out and len(studies) > 1 else out
            written = showing.write_new(files, own) if own else showing.write(files, results.folder)
        else:
            written = showing.write_report(results, summary)
        summaries.append({**summary, "written": list(map(str, written))})
        if names == ["review"] and not request.json:  # Alone on stdout, so that it can be piped.
            terminal.show([], files["review.md"].decode().splitlines())
        elif not request.json:
            showing.show_tables(results, summary, written)
    if request.json:
        print_json(summaries[0] if len(summaries) == 1 else {"format": summaries[0]["format"], "results": summaries})
        showing.warn(*(warning for summary in summaries for warning in summary["warnings"]))
    showing.enforce(gates, studies)
    for summary in summaries:
        judging.enforce(request, summary)
