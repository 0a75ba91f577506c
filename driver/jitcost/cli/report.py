"""`jitcost report`."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import jitstats
from jitcost.capture import document, functions
from jitcost.cli import gates, showing
from jitcost.cli.common import named_files, print_json
from jitcost.cli.requests import Report
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitstats import terminal
from jitstats._renderers import on_terminal
from jitstats.change import stored, verdict
from jitstats.documents import Caution, Summary
from jitstats.explanation.profile import firefox_profile
from jitstats.format import CAPTURES, FORMAT, CodeChange
from jitstats.guests import require_times
from jitstats.report.exports import FORMATS, Files
from jitstats.results import Results
from jitstats.summary import summarize


def _profile(results: Results, summary: Summary) -> dict[str, bytes]:
    if not results.explanation:
        raise BadInput(
            f"{results.folder} has no samples of functions for firefox-profiler. Make a folder with explain."
        )
    return {"profile.json": json.dumps(firefox_profile(results.explanation)).encode()}


_FORMATS = FORMATS | {"firefox-profiler": _profile}


def _code_change(before: Results, after: Results, arms: Sequence[str]) -> CodeChange:
    """Compares the captures that asm added to both folders, of the last arm that both have."""
    for arm in reversed(arms):
        folders = [document.arm_folder(each.folder / CAPTURES, arm) for each in (before, after)]
        old, new = (sorted(folder.glob("*.jitdump")) for folder in folders)
        if old and new:
            return functions.change_between(arm, old, new)
    return CodeChange(unavailable="it takes a capture in both folders, from asm --out DIR.")


def _summary(request: Report, results: Results, before: Results | None) -> Summary:
    summary = summarize(results)
    if before:
        if before.manifest.identity == results.manifest.identity and before.sample_rows == results.sample_rows:
            raise BadInput(f"{results.folder} and its --baseline are the same results. Give an earlier study's folder.")
        summary = stored.since(before, results, summary)
        arms = [each["arm"] for each in summary["cost_change"]]
        summary["change"]["code"] = _code_change(before, results, arms).model_dump()
    return gates.judged(request, summary, results.manifest)


def _export(request: Report, names: Sequence[str], results: Results, summary: Summary) -> tuple[Files, list[Path]]:
    """Returns the files that were asked for, and where they were written."""
    if not (names or request.out):
        return {}, showing.write_report(results, summary)
    files = {file: content for name in names or ["html"] for file, content in _FORMATS[name](results, summary).items()}
    if not request.out:
        return files, showing.write(files, results.folder)
    own = request.out / results.folder.absolute().name if len(request.folders) > 1 else request.out
    return files, showing.write_new(files, own)


def run_report(request: Report) -> None:
    asked = [name for text in request.format or [] for name in inputs.split_list(text, "--format")]
    names = [inputs.pick("format", name, _FORMATS) for name in asked]
    studies = [jitstats.load(folder) for folder in request.folders]
    for results in studies:
        gates.limits(request.fail_above or [], results.manifest)
        if "review" in names:
            require_times(results.manifest, "--format review")
    before = jitstats.load(request.baseline) if request.baseline else None
    summaries, documents = [_summary(request, results, before) for results in studies], []
    for results, summary in zip(studies, summaries, strict=True):
        files, written = _export(request, names, results, summary)
        documents.append({**showing.document_of(results, summary), "written": list(map(str, written))})
        if names == ["review"] and not request.json:  # Alone on stdout, so that it can be piped.
            terminal.show([], files["review.md"].decode().splitlines())
        elif not request.json:
            sections = showing.sections_of(results, summary)
            if names:  # An export is its files, and whatever verdict or warning goes with them.
                sections = [each for each in sections if isinstance(each, Caution)]
                sections += verdict.gate_lines(summary)
            on_terminal([*sections, *named_files(written)])
    if request.json:
        print_json(documents[0] if len(documents) == 1 else {"format": FORMAT, "results": documents})
        showing.warn(*(warning for each in documents for warning in cast(list[str], each["warnings"])))
    gates.enforce_costs(request.fail_above or [], studies)
    for summary in summaries:
        gates.enforce_change(request, summary)
