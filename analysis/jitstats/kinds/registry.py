"""Finds the kind that a folder's manifest names. A new kind is a package and one line here."""

from typing import cast

from jitstats.gate import Verdict
from jitstats.kinds.capture.report import CaptureReport
from jitstats.kinds.change.report import ChangeReport
from jitstats.kinds.common.report import Report
from jitstats.kinds.costs.report import CostsReport
from jitstats.kinds.explanation.report import ExplanationReport
from jitstats.kinds.guards.report import GuardsReport
from jitstats.kinds.simulation.report import SimulationReport
from jitstats.store import scrutiny
from jitstats.store.format import FolderKind
from jitstats.store.results import Results

_KINDS: dict[FolderKind, type[Report]] = {
    "costs": CostsReport,
    "change": ChangeReport,
    "capture": CaptureReport,
    "explanation": ExplanationReport,
    "guards": GuardsReport,
    "simulation": SimulationReport,
}


def report_of(results: Results) -> Report:
    """Returns a folder's report, with its stored verdict, or else that of its stored limits."""
    manifest = results.manifest
    shown = scrutiny.fit_to_show(results, scrutiny.notices(results))
    report = _KINDS[manifest.kind].read(shown)
    return report.judged(manifest.limits, cast(Verdict | None, manifest.verdict))
