"""The report on what each arm costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from jitstats.kinds.capture.report import code_sections
from jitstats.kinds.capture.stored import CapturedCode, code_of
from jitstats.kinds.common.document import Summary
from jitstats.kinds.common.report import Report
from jitstats.kinds.common.summary import summarize
from jitstats.kinds.costs import figures, perfherder, published, sentences, tables
from jitstats.kinds.costs.review import ReviewContent, content_of, review_text
from jitstats.render.drawing import Drawing
from jitstats.render.exports import Files
from jitstats.render.sections import Answer, Gallery, Heading, Section
from jitstats.store.format import ResultsError
from jitstats.store.results import Results

#: So many figures stand beside the answer. The others show the samples, further down.
_LEADING_FIGURES = 2
_OCTANE_SUBTESTS = 15


def _is_like_the_paper(summary: Summary) -> bool:
    workload = summary["workload"]
    in_firefox = all(arm["engine"].get("title") == "Firefox" for arm in summary["arms"])
    is_whole = len(workload["subtests"]) >= _OCTANE_SUBTESTS
    return in_firefox and workload["name"] == "Octane 2" and is_whole


@dataclass(frozen=True)
class CostsReport(Report):
    #: The capture that `asm --out` added to the study, if there is one.
    code: CapturedCode | None

    @classmethod
    def read(cls, results: Results) -> Self:
        return cls(results, summarize(results), code_of(results))

    def terminal_sections(self) -> list[Section]:
        """Returns the sections with the answer last, where a terminal leaves it in view."""
        summary = self.summary
        answer = Answer(sentences.answer(summary))
        return [*tables.study_tables(summary), *sentences.remarks(summary), answer]

    def opening(self) -> list[Section]:
        """Returns what a page says before its figures."""
        return [Answer(sentences.answer(self.summary))]

    def _costs(self, drawings: Sequence[Drawing]) -> list[Section]:
        summary = self.summary
        costs = tables.study_tables(summary)
        sections: list[Section] = [Gallery(drawings[:_LEADING_FIGURES])]
        sections += [*costs[:1], *sentences.remarks(summary), *costs[1:]]
        if _is_like_the_paper(summary):
            sections.append(published.table(published.read()))
        if drawings[_LEADING_FIGURES:]:
            sections += [Heading("Individual measurements"), Gallery(drawings[_LEADING_FIGURES:])]
        return sections

    def page_sections(self) -> list[Section]:
        sections: list[Section] = []
        if "verdict" in self.summary:
            sections.append(Answer(self.summary["verdict"]["sentence"]))
        sections += self.opening()
        sections += self._costs(figures.draw(self.results, self.summary))
        if self.code:
            sections += [Heading("Machine code"), *code_sections(self.code, self.summary)]
        return sections

    def data(self) -> dict[str, pd.DataFrame]:
        if self.results.samples.empty:
            raise ResultsError(f"{self.results.folder} has no samples to export.")
        samples = self.results.samples
        labels = {arm.name: arm.set_by_user for arm in self.results.manifest.arms}
        if any(labels.values()):
            samples = samples.assign(set_by_user=samples["arm"].map(labels))
        return {"samples": samples}

    def has_review(self) -> bool:
        return True

    def review_content(self) -> ReviewContent:
        return content_of(self.summary)

    def review(self) -> str:
        return review_text(self.summary, self.review_content(), self.terminal_sections())

    def perfherder(self) -> Files:
        return perfherder.artifacts(self.results, self.summary)
