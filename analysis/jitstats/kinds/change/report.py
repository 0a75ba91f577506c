"""The report on how the costs changed from one build to another."""

from dataclasses import dataclass, replace
from typing import Self

from jitstats.gate import Evidence, Verdict
from jitstats.kinds.capture.stored import code_of
from jitstats.kinds.change import sentences, tables
from jitstats.kinds.change.review import content_of
from jitstats.kinds.costs import pool_tables
from jitstats.kinds.costs import sentences as cost_sentences
from jitstats.kinds.costs import tables as cost_tables
from jitstats.kinds.costs.report import CostsReport
from jitstats.kinds.costs.review import ReviewContent, review_text
from jitstats.kinds.guards import judging
from jitstats.kinds.guards import sections as guard_sections
from jitstats.kinds.guards.summary import GuardedSummary, summarize_with_guards, with_allowances
from jitstats.render.sections import Answer, Heading, Section, as_detail
from jitstats.store.format import Limits
from jitstats.store.results import Results


@dataclass(frozen=True)
class ChangeReport(CostsReport):
    summary: GuardedSummary

    @classmethod
    def read(cls, results: Results) -> Self:
        return cls(results, summarize_with_guards(results), code_of(results))

    def _sections(self, findings: list[Section]) -> list[Section]:
        """Returns the sections with the change last, where a terminal leaves it in view."""
        summary = self.summary
        return [
            *map(as_detail, cost_tables.study_tables(summary)[:1]),
            *pool_tables.by_run(summary),
            *cost_sentences.remarks(summary),
            *reversed(tables.tables(summary)),
            *findings,
            *sentences.remarks(summary),
        ]

    def terminal_sections(self) -> list[Section]:
        guards = self.summary.get("guards")
        return self._sections(guard_sections.findings_on_terminal(guards) if guards else [])

    def review(self) -> str:
        """Its findings have folds of their own, and so are not among the details."""
        return review_text(self.summary, self.review_content(), self._sections([]))

    def opening(self) -> list[Section]:
        answer = sentences.answer(self.summary)
        changes = tables.tables(self.summary)
        remarks = [remark for remark in sentences.remarks(self.summary) if remark != answer]
        after = Heading("Cost after the change")
        guards = self.summary.get("guards")
        findings = guard_sections.findings_on_page(guards) if guards else []
        return [Answer(answer), *changes[:1], *remarks, *changes[1:], *findings, after]

    def review_content(self) -> ReviewContent:
        return content_of(self.summary)

    def evidence(self, limits: Limits) -> Evidence:
        of_costs = super().evidence(limits)
        if "guards" not in self.summary:
            return of_costs
        of_guards = judging.findings(self.summary["guards"], limits)
        return replace(of_costs, findings=[*of_guards, *of_costs.findings])

    def judged(self, limits: Limits, stored: Verdict | None = None) -> Self:
        report = super().judged(limits, stored)
        return replace(report, summary=with_allowances(report.summary, limits))
