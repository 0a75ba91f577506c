"""`jitcost report`."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from jitcost.cli import gates, showing
from jitcost.cli.common import named_files, print_json
from jitcost.cli.requests import Report as Request
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.experiments.capture import document, functions
from jitstats import gate
from jitstats.compare import baseline
from jitstats.kinds import loading
from jitstats.kinds.common.emulation import require_times
from jitstats.kinds.common.report import Report
from jitstats.kinds.registry import report_of
from jitstats.render.exports import FORMATS
from jitstats.render.sections import Caution
from jitstats.render.terminal import on_terminal
from jitstats.store.format import CAPTURES, FORMAT, CodeChange, Damaged, Limits
from jitstats.store.results import Results


def _code_change(before: Results, after: Results, arms: Sequence[str]) -> CodeChange:
    """Compares the captures that asm added to both folders, of the last arm that both have."""
    for arm in reversed(arms):
        folders = [document.arm_folder(each.folder / CAPTURES, arm) for each in (before, after)]
        old, new = (sorted(folder.glob("*.jitdump")) for folder in folders)
        if old and new:
            return functions.change_between(arm, old, new)
    return CodeChange(unavailable="it takes a capture in both folders, from asm --out DIR.")


def _since(before: Results, own: Report, limits: Limits) -> Report:
    """Returns the report with its change since the results that --baseline names."""
    results = own.results
    is_same_study = before.manifest.identity == results.manifest.identity
    if is_same_study and before.sample_rows == results.sample_rows:
        raise BadInput(
            f"{results.folder} and its --baseline are the same results. "
            "Give an earlier study's folder."
        )
    report = baseline.since(before, own)
    arms = [change["arm"] for change in report.summary["cost_change"]]
    report.summary["change"]["code"] = _code_change(before, results, arms).model_dump()
    if lacking := limits.change.keys() - arms:
        raise BadInput(
            f"the baseline's study has no arm {lacking.pop()}, so its change cannot be gated."
        )
    return report


def _as_asked(request: Request, own: Report, before: Results | None) -> Report:
    """Returns the folder's own report, or else that under the baseline and limits that are given."""
    manifest = own.results.manifest
    given = gates.asked(request, manifest, has_before=bool(before or manifest.parents))
    if not before and given == Limits():
        return own
    limits = gates.added_up(manifest.limits, given)
    if given.has_arms or before:  # Of the stored gate, only the allowances then hold.
        limits = given.model_copy(update={"allow_lost": limits.allow_lost})
    report = _since(before, own, limits) if before else own
    return report.judged(limits)


def _export(request: Request, formats: Sequence[str], own: Report, asked: Report) -> list[Path]:
    """Writes the files. Those in a folder with a stored verdict always carry that verdict."""
    folder = own.results.folder
    if request.out:
        out = request.out / folder.absolute().name if len(request.folders) > 1 else request.out
        return showing.write_new(asked.export(formats or ["html"]), out)
    report = own if "verdict" in own.summary else asked
    if formats:
        return showing.write(report.export(formats), folder)
    return showing.write_report(report)


def _print(formats: Sequence[str], report: Report, written: Sequence[Path]) -> None:
    if formats == ["review"]:  # Alone on stdout, so that it can be piped.
        on_terminal(report.export(formats)["review.md"].decode().splitlines())
        return
    sections = report.terminal_sections()
    if formats:  # An export is its files, and whatever warning goes with them.
        sections = [section for section in sections if isinstance(section, Caution)]
    on_terminal([*sections, *named_files(written)])


def _read(request: Request, folder: Path) -> Report:
    """Reads a folder. Under a gate, a damaged one ends the command with "cannot tell"."""
    try:
        return report_of(loading.load(folder))
    except Damaged as damage:
        if gates.is_gated(request):
            verdict = gate.judge(gate.evidence_of_damage(damage), Limits())
            if request.json:
                print_json({"format": FORMAT, "out": str(folder), "verdict": verdict})
            gates.end_with(verdict, on_stderr=True)
        raise


def _print_documents(documents: Sequence[dict[str, object]]) -> None:
    print_json(documents[0] if len(documents) == 1 else {"format": FORMAT, "results": documents})
    for printed in documents:
        showing.warn(*cast(list[str], printed["warnings"]))


def run_report(request: Request) -> None:
    names = [name for text in request.format or [] for name in inputs.split_list(text, "--format")]
    formats = [inputs.pick("format", name, FORMATS) for name in names]
    stored = [_read(request, folder) for folder in request.folders]
    if "review" in formats:  # Refuse before any folder's files are written.
        for report in stored:
            require_times(report.results.manifest, "--format review")
    before = _read(request, request.baseline).results if request.baseline else None
    asked = [_as_asked(request, report, before) for report in stored]
    documents = []
    sentences = []
    for own, report in zip(stored, asked, strict=True):
        written = _export(request, formats, own, report)
        printed = {**report.document, "written": list(map(str, written))}
        if verdict := report.summary.get("verdict"):
            printed["verdict"] = verdict
            label = f"{report.results.folder}: " if len(stored) > 1 else ""
            sentences.append(label + verdict["sentence"])
        documents.append(printed)
        if not request.json:
            _print(formats, report, written)
    if request.json:
        _print_documents(documents)
    gates.say(sentences, on_stderr=request.json or formats == ["review"])
    if gates.is_gated(request):
        gates.enforce([report.summary["verdict"] for report in asked])
