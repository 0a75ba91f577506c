"""The report on a folder of `guards`, which holds the code of a workload."""

from dataclasses import dataclass, replace
from typing import Self

from jitstats.gate import Verdict
from jitstats.kinds.capture.report import CaptureReport
from jitstats.kinds.guards.summary import GuardedSummary, summarize_with_guards, with_allowances
from jitstats.store.format import Limits
from jitstats.store.results import Results


@dataclass(frozen=True)
class GuardsReport(CaptureReport):
    summary: GuardedSummary

    @classmethod
    def read(cls, results: Results) -> Self:
        return cls(results, summarize_with_guards(results), cls.finished_code(results))

    def judged(self, limits: Limits, stored: Verdict | None = None) -> Self:
        report = super().judged(limits, stored)
        return replace(report, summary=with_allowances(report.summary, limits))
