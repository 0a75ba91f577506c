"""`jitcost report`: prints stored results, and writes their report or exports."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from jitcost.cli import gates, showing
from jitcost.cli.printing import named_files, print_json, warn
from jitcost.cli.requests import ReportRequest
from jitcost.core import inputs
from jitcost.core.errors import BadInput
from jitcost.core.folders import new_folder
from jitcost.experiments.capture import document
from jitcost.experiments.limits import added_up
from jitstats import gate
from jitstats.compare import baseline, pool
from jitstats.kinds import loading
from jitstats.kinds.common import repeating
from jitstats.kinds.common.report import Report
from jitstats.kinds.registry import report_of
from jitstats.render.exports import FORMATS
from jitstats.render.sections import Caution
from jitstats.render.terminal import on_terminal
from jitstats.store.format import CAPTURES, FORMAT, CodeChange, Damaged, Limits, ResultsError
from jitstats.store.results import Results


def _read(request: ReportRequest, folder: Path) -> Report:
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


def _pool(request: ReportRequest) -> Report:
    runs = [_read(request, folder).results for folder in request.folders]
    return report_of(pool.pooled(runs, request.out or new_folder("pool")))


def _jitdumps(results: Results, arm: str) -> list[Path]:
    return sorted(document.arm_folder(results.folder / CAPTURES, arm).glob("*.jitdump"))


def _code_change(before: Results, after: Results, arms: Sequence[str]) -> CodeChange:
    """Compares the captures that asm added to both folders, of the last arm that both have."""
    for arm in reversed(arms):
        old_code = _jitdumps(before, arm)
        new_code = _jitdumps(after, arm)
        if old_code and new_code:
            # It imports every engine, which no other report should wait for.
            from jitcost.experiments.capture import code_change

            return code_change.change_between(arm, old_code, new_code)
    return CodeChange(unavailable="both folders need a capture. Add one with asm --out DIR.")


def _since(before: Results, stored: Report, limits: Limits) -> Report:
    """Returns the report with its change since the results that --baseline names."""
    results = stored.results
    is_same_study = before.manifest.identity == results.manifest.identity
    if is_same_study and before.sample_rows == results.sample_rows:
        raise BadInput(
            f"{results.folder} and its --baseline are the same results. "
            "Give --baseline the folder of an earlier study."
        )
    report = baseline.since(before, stored)
    arms = [change["arm"] for change in report.summary["cost_change"]]
    report.summary["change"]["code"] = _code_change(before, results, arms).model_dump()
    for arm in limits.change:
        if arm not in arms:
            raise BadInput(f"the --baseline study has no arm {arm}, so its change cannot be gated.")
    return report


def _with_allowances_in_command(request: ReportRequest, report: Report) -> Report:
    """Returns the report with a repeat command that accepts the same findings as this one."""
    manifest = report.results.manifest
    if not (manifest.guards and manifest.parents):
        return report
    command = list(report.summary["command"])
    if request.waivers:
        command = repeating.without_option(command, "--waivers")
        command += ["--waivers", str(request.waivers)]
    for allowance in request.allow_lost or []:
        command += ["--allow-lost", allowance]
    summary = report.summary.copy()
    summary["command"] = command
    return replace(report, summary=summary)


def _as_asked(request: ReportRequest, stored: Report, before: Results | None) -> Report:
    """Returns the report under the baseline and the limits that are given, if there are any."""
    manifest = stored.results.manifest
    given = gates.asked(request, manifest, has_before=bool(before or manifest.parents))
    if request.waivers and (before or not (manifest.guards and manifest.parents)):
        raise BadInput(
            "--waivers needs a folder from guards --against or matrix --against, "
            "and cannot be combined with --baseline."
        )
    if not before and given == Limits():
        return stored
    limits = added_up(manifest.limits, given)
    if given.has_arms or before:  # Of the stored gate, only the allowances then hold.
        allowances = {"allow_lost": limits.allow_lost, "waivers": limits.waivers}
        limits = given.model_copy(update=allowances)
    if before:
        return _since(before, stored, limits).judged(limits)
    return _with_allowances_in_command(request, stored).judged(limits)


def _export(
    request: ReportRequest, formats: Sequence[str], stored: Report, asked: Report
) -> list[Path]:
    """Writes the files. Those in a folder with a stored verdict always carry that verdict."""
    folder = stored.results.folder
    if request.pool:  # Its folder is a new one, or --out.
        if request.json and not (formats or request.out):
            return []
        return showing.write_new(asked.export(formats or ["html", "review"]), folder)
    if request.out:
        out = request.out
        if len(request.folders) > 1:
            out /= folder.absolute().name
        return showing.write_new(asked.export(formats or ["html"]), out)
    report = stored if "verdict" in stored.summary else asked
    if formats:
        return showing.write(report.export(formats), folder)
    return showing.write_report(report)


def _export_if_possible(
    request: ReportRequest, formats: Sequence[str], stored: Report, asked: Report
) -> list[Path]:
    """Writes the files. Where a gate has not passed, its exit code outranks a failed export."""
    try:
        return _export(request, formats, stored, asked)
    except ResultsError as error:
        if not (gates.is_gated(request) and asked.summary["verdict"]["exit_code"]):
            raise
        warn(f"nothing was written: {error}")
        return []


def _file_lines(
    request: ReportRequest, stored: Report, asked: Report, written: Sequence[Path]
) -> list[str]:
    """Names the files that were written, unless they hold another verdict than the one shown."""
    is_in_the_folder = not (request.out or request.pool)
    if is_in_the_folder and "verdict" in stored.summary and asked is not stored:
        return [
            f"The files in {stored.results.folder} still show the stored verdict. "
            "To save this new verdict, add --format html,review --out DIR."
        ]
    return named_files(written)


def _print(formats: Sequence[str], report: Report, file_lines: Sequence[str]) -> None:
    if formats == ["review"]:  # Alone on stdout, so that it can be piped.
        on_terminal(report.export(formats)["review.md"].decode().splitlines())
        return
    sections = report.terminal_sections()
    if formats:  # An export is its files, and whatever warning goes with them.
        sections = [section for section in sections if isinstance(section, Caution)]
    on_terminal([*sections, *file_lines])


def _document_of(report: Report, written: Sequence[Path]) -> dict[str, object]:
    printed = {**report.document, "written": list(map(str, written))}
    if verdict := report.summary.get("verdict"):
        printed["verdict"] = verdict
    return printed


def _print_documents(documents: Sequence[dict[str, object]]) -> None:
    if len(documents) == 1:
        print_json(documents[0])
    else:
        print_json({"format": FORMAT, "results": documents})
    for printed in documents:
        warn(*cast(list[str], printed["warnings"]))


def _verdict_lines(reports: Sequence[Report]) -> list[str]:
    lines = []
    for report in reports:
        if verdict := report.summary.get("verdict"):
            label = f"{report.results.folder}: " if len(reports) > 1 else ""
            lines.append(label + verdict["sentence"])
    return lines


def run_report(request: ReportRequest) -> None:
    formats = inputs.pick_formats(request.format or [], FORMATS)
    if request.pool:
        stored_reports = [_pool(request)]
    else:
        stored_reports = [_read(request, folder) for folder in request.folders]
    if "review" in formats:  # Refuse before any folder's files are written.
        for stored in stored_reports:
            stored.review()
    before = _read(request, request.baseline).results if request.baseline else None
    reports = [_as_asked(request, stored, before) for stored in stored_reports]
    documents = []
    for stored, report in zip(stored_reports, reports, strict=True):
        written = _export_if_possible(request, formats, stored, report)
        if request.json:
            documents.append(_document_of(report, written))
        else:
            _print(formats, report, _file_lines(request, stored, report, written))
    if request.json:
        _print_documents(documents)
    gates.say(_verdict_lines(reports), on_stderr=request.json or formats == ["review"])
    if gates.is_gated(request):
        gates.enforce([report.summary["verdict"] for report in reports])
    elif request.waivers:  # A study of costs that had no gate has no verdict.
        verdicts = [report.summary.get("verdict") for report in reports]
        gates.enforce([verdict for verdict in verdicts if verdict])
