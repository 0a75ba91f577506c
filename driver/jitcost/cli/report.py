"""`jitcost report`."""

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
from jitstats import gate, terminal
from jitstats._renderers import on_terminal
from jitstats.change import stored
from jitstats.documents import Caution, Summary
from jitstats.format import CAPTURES, FORMAT, CodeChange, Damaged, Limits
from jitstats.guests import require_times
from jitstats.report.exports import EXPLANATION_FORMATS, FORMATS, Files
from jitstats.results import Results
from jitstats.summary import summarize

_FORMATS = FORMATS | EXPLANATION_FORMATS


def _code_change(before: Results, after: Results, arms: Sequence[str]) -> CodeChange:
    """Compares the captures that asm added to both folders, of the last arm that both have."""
    for arm in reversed(arms):
        folders = [document.arm_folder(each.folder / CAPTURES, arm) for each in (before, after)]
        old, new = (sorted(folder.glob("*.jitdump")) for folder in folders)
        if old and new:
            return functions.change_between(arm, old, new)
    return CodeChange(unavailable="it takes a capture in both folders, from asm --out DIR.")


def _as_asked(request: Report, results: Results, own: Summary, before: Results | None) -> Summary:
    """Returns the folder's own summary, or else that under the baseline and the limits that are given."""
    manifest = results.manifest
    given = gates.asked(request, manifest, has_before=bool(before or manifest.parents))
    if not before and given == Limits():
        return own
    summary = own
    limits = gates.added_up(manifest.limits, given)
    if given.has_arms or before:  # Of the stored gate, only the allowances then hold.
        limits = given.model_copy(update={"allow_lost": limits.allow_lost})
    if before:
        if before.manifest.identity == manifest.identity and before.sample_rows == results.sample_rows:
            raise BadInput(f"{results.folder} and its --baseline are the same results. Give an earlier study's folder.")
        summary = stored.since(before, results, own)
        arms = [each["arm"] for each in summary["cost_change"]]
        summary["change"]["code"] = _code_change(before, results, arms).model_dump()
        if lacking := limits.change.keys() - arms:
            raise BadInput(f"the baseline's study has no arm {lacking.pop()}, so its change cannot be gated.")
    return gate.judged(summary, limits)


def _files(names: Sequence[str], results: Results, summary: Summary) -> Files:
    return {file: content for name in names for file, content in _FORMATS[name](results, summary).items()}


def _export(request: Report, names: Sequence[str], results: Results, own: Summary, asked: Summary) -> list[Path]:
    """Returns the files that it wrote. Those in a folder with a stored verdict always carry that verdict."""
    if request.out:
        out = request.out / results.folder.absolute().name if len(request.folders) > 1 else request.out
        return showing.write_new(_files(names or ["html"], results, asked), out)
    summary = own if "verdict" in own else asked
    if names:
        return showing.write(_files(names, results, summary), results.folder)
    return showing.write_report(results, summary)


def _print(names: Sequence[str], results: Results, summary: Summary, written: Sequence[Path]) -> None:
    if names == ["review"]:  # Alone on stdout, so that it can be piped.
        terminal.show([], _files(names, results, summary)["review.md"].decode().splitlines())
        return
    sections = showing.sections_of(results, summary)
    if names:  # An export is its files, and whatever warning goes with them.
        sections = [each for each in sections if isinstance(each, Caution)]
    on_terminal([*sections, *named_files(written)])


def _load(request: Report, folder: Path) -> Results:
    """Under a gate, a damaged folder ends the command with "cannot tell"."""
    try:
        return jitstats.load(folder)
    except Damaged as damage:
        if gates.is_gated(request):
            verdict = gate.judge(damage, Limits())
            if request.json:
                print_json({"format": FORMAT, "out": str(folder), "verdict": verdict})
            gates.end_with(verdict, on_stderr=True)
        raise


def run_report(request: Report) -> None:
    asked = [name for text in request.format or [] for name in inputs.split_list(text, "--format")]
    names = [inputs.pick("format", name, _FORMATS) for name in asked]
    studies = [_load(request, folder) for folder in request.folders]
    if "review" in names:
        for results in studies:
            require_times(results.manifest, "--format review")
    before = _load(request, request.baseline) if request.baseline else None
    stored_summaries = [summarize(results) for results in studies]
    summaries = [_as_asked(request, *pair, before) for pair in zip(studies, stored_summaries, strict=True)]
    documents = []
    sentences = []
    for results, own, summary in zip(studies, stored_summaries, summaries, strict=True):
        written = _export(request, names, results, own, summary)
        document = {**showing.document_of(results, summary), "written": list(map(str, written))}
        if verdict := summary.get("verdict"):
            document["verdict"] = verdict
            sentences.append(f"{results.folder}: {verdict['sentence']}" if studies[1:] else verdict["sentence"])
        documents.append(document)
        if not request.json:
            _print(names, results, summary, written)
    if request.json:
        print_json(documents[0] if len(documents) == 1 else {"format": FORMAT, "results": documents})
        showing.warn(*(warning for each in documents for warning in cast(list[str], each["warnings"])))
    gates.say(sentences, on_stderr=request.json or names == ["review"])
    if gates.is_gated(request):
        gates.enforce([summary["verdict"] for summary in summaries])
