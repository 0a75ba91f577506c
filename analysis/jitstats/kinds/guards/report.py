"""The report on a folder of `guards`: what the probes found, and any workload's code."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd

from jitstats import gate
from jitstats.gate import Evidence, Finding, Verdict
from jitstats.kinds.capture.report import CaptureReport, code_sections
from jitstats.kinds.capture.stored import CapturedCode
from jitstats.kinds.common import repeating, titles
from jitstats.kinds.common.emulation import why_no_times
from jitstats.kinds.common.report import Report
from jitstats.kinds.guards import judging, sections, sentences, tables
from jitstats.kinds.guards.document import PROBES_ALONE, Guards
from jitstats.kinds.guards.summary import GuardedSummary, summarize_with_guards, with_allowances
from jitstats.render.exports import Files
from jitstats.render.review import Fold, Review, as_review
from jitstats.render.sections import Answer, CommandLine, Heading, Section
from jitstats.render.text import with_capital
from jitstats.store.format import Limits, ResultsError
from jitstats.store.results import Results


@dataclass(frozen=True)
class GuardsReport(Report):
    summary: GuardedSummary
    #: None where only the probes ran.
    code: CapturedCode | None

    @classmethod
    def read(cls, results: Results) -> Self:
        summary = summarize_with_guards(results)
        if "guards" not in summary:
            raise ResultsError(f"the probes of {results.folder} did not finish. Run guards again.")
        if results.manifest.protocol == PROBES_ALONE:
            return cls(results, summary, None)
        return cls(results, summary, CaptureReport.finished_code(results))

    @property
    def guards(self) -> Guards:
        return self.summary["guards"]

    def title(self) -> str:
        title = f"Guards of {titles.engine_title(self.guards['engine'])}"
        if parent := self.guards["parent"]:
            title += f" compared with its parent, {titles.engine_title(parent['engine'])}"
        return title

    def _builds(self) -> str:
        change = self.summary["change"]
        before = titles.build_name(change["before"])
        return f"Parent: {before}. Patched: {titles.build_name(change['after'])}."

    def terminal_sections(self) -> list[Section]:
        return sections.on_terminal(self.guards)

    def _comparison(self) -> list[Section]:
        guards = self.guards
        overview = [tables.findings(guards), tables.accepted(guards)]
        shown: list[Section] = [self._builds(), *(table for table in overview if table.rows)]
        shown += [*sections.remarks(guards), *sections.findings_on_page(guards)]
        counts = [tables.differences(guards), *tables.inventory(guards), *tables.operations(guards)]
        return [*shown, Heading("All counts"), *(table for table in counts if table.rows)]

    def page_sections(self) -> list[Section]:
        guards = self.guards
        shown: list[Section]
        if guards["parent"]:
            shown = [Answer(self.summary["verdict"]["sentence"]), *self._comparison()]
        else:
            answer = Answer(sentences.answer(guards))
            shown = [answer, *sections.remarks(guards), *tables.inventory(guards)]
        if self.code:
            shown += [
                Heading("Machine code of the workload"),
                *code_sections(self.code, self.summary),
            ]
        return shown

    def data(self) -> dict[str, pd.DataFrame]:
        data = {"guards": tables.as_data(self.guards)}
        if self.code:
            data |= CaptureReport(self.results, self.summary, self.code).data()
        return data

    def has_review(self) -> bool:
        return self.guards["parent"] is not None

    def review(self) -> str:
        if not self.has_review():
            raise ResultsError(
                f"--format review needs two builds, but {self.results.folder} has only one. "
                "Run guards with --against."
            )
        guards = self.guards
        verdict = self.summary["verdict"]
        command = repeating.repeat_command(self.summary)
        shown: list[Section] = [tables.findings(guards), tables.accepted(guards)]
        shown += sections.remarks(guards)
        method = [self._builds(), repeating.how_to_repeat(command), CommandLine(command)]
        folds = sections.findings_in_review(guards)
        folds += [Fold("How it was checked", method), Fold("Counts", [tables.differences(guards)])]
        answer = verdict["sentence"].partition(": ")[2]
        return as_review(Review(titles.verdict_words(verdict), with_capital(answer), shown, folds))

    def perfherder(self) -> Files:
        raise why_no_times(self.results.manifest, "--format perfherder")

    def evidence(self, limits: Limits) -> Evidence:
        evidence = judging.evidence_of(self.guards, limits)
        if self.results.manifest.ran_to_its_end:
            return evidence
        reason = "the workload did not finish"
        unfinished = Finding("cannot tell", "unfinished", reason, "continue it with --resume")
        return Evidence([*evidence.findings, unfinished])

    def judged(self, limits: Limits, stored: Verdict | None = None) -> Self:
        """Two builds always have a verdict, since a lost guard needs no limit to fail."""
        if self.guards["parent"] and not stored:
            stored = gate.judge(self.evidence(limits), limits)
        report = super().judged(limits, stored)
        return replace(report, summary=with_allowances(report.summary, limits))
