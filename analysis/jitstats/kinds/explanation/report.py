"""The report on where a mitigation's cost lies."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import pandas as pd

from jitstats.kinds.common.summary import summarize
from jitstats.kinds.costs.report import CostsReport
from jitstats.kinds.costs.review import ReviewContent
from jitstats.kinds.explanation import frames, page, profile, review, sentences, stored
from jitstats.kinds.explanation.describing import describe
from jitstats.kinds.explanation.document import ExplanationDocument
from jitstats.kinds.explanation.record import Explanation
from jitstats.render.sections import Section
from jitstats.store.results import Results


@dataclass(frozen=True)
class ExplanationReport(CostsReport):
    """To the gate and in Perfherder, an explanation is a study of its two arms."""

    explanation: Explanation

    @classmethod
    def read(cls, results: Results) -> Self:
        return cls(results, summarize(results), None, stored.assemble(results))

    @cached_property
    def document(self) -> ExplanationDocument:
        return describe(self.explanation, str(self.results.folder))

    def title(self) -> str:
        return sentences.subject(self.document)

    def terminal_sections(self) -> list[Section]:
        return page.terminal_sections(self.document)

    def page_sections(self) -> list[Section]:
        return page.page_sections(self.explanation, self.document)

    def data(self) -> dict[str, pd.DataFrame]:
        return {**super().data(), **frames.frames(self.document)}

    def review_content(self) -> ReviewContent:
        return review.content_of(self.document, super().review_content())

    def firefox_profile(self) -> str:
        return json.dumps(profile.firefox_profile(self.explanation))
