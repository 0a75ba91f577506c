"""The report on captured machine code."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from jitstats.kinds.capture import figures, gadgets, pairs, sentences, tables
from jitstats.kinds.capture.document import OTHER, richest
from jitstats.kinds.capture.listings import site_heading
from jitstats.kinds.capture.stored import CapturedCode, code_of
from jitstats.kinds.common.document import Summary
from jitstats.kinds.common.emulation import why_no_times
from jitstats.kinds.common.report import Report
from jitstats.kinds.common.summary import summarize
from jitstats.render.exports import Files
from jitstats.render.sections import Answer, Gallery, Listing, Section
from jitstats.store.format import ResultsError
from jitstats.store.results import Results

_LISTINGS_OF_A_CLASS = 2


def _hottest_sites(code: CapturedCode) -> list[Listing]:
    capture = richest(code.document)
    if not capture:
        return []
    listings = []
    for guard_class, sites in capture["hottest"].items():
        if guard_class == OTHER:
            continue
        for site in sites[:_LISTINGS_OF_A_CLASS]:
            lines = [(line, False) for line in site["listing"].splitlines()]
            listings.append(Listing(f"{guard_class}: {site_heading(site)}", lines))
    return listings


def code_sections(code: CapturedCode, summary: Summary) -> list[Section]:
    """Returns the sections of a page that describe machine code. Other kinds show them too."""
    return [
        Gallery(figures.draw(code, summary)),
        *sentences.remarks(code.document),
        *tables.tables(code.document),
        Gallery(listings=_hottest_sites(code)),
    ]


@dataclass(frozen=True)
class CaptureReport(Report):
    code: CapturedCode

    @staticmethod
    def finished_code(results: Results) -> CapturedCode:
        code = code_of(results)
        if not code:
            raise ResultsError(
                f"{results.folder} holds an unfinished capture. "
                "Finish it with: asm --resume --out DIR"
            )
        return code

    @classmethod
    def read(cls, results: Results) -> Self:
        return cls(results, summarize(results), cls.finished_code(results))

    def terminal_sections(self) -> list[Section]:
        return tables.sections(self.code.document)

    def page_sections(self) -> list[Section]:
        answer = Answer(sentences.answer(self.code.document))
        return [answer, *code_sections(self.code, self.summary)]

    def data(self) -> dict[str, pd.DataFrame]:
        if self.code.sites.empty:
            raise ResultsError(f"{self.results.folder} has no sites to export.")
        data = {"sites": self.code.sites}
        suite = self.summary["workload"]["name"]
        rates = pairs.rates(self.code, suite)
        if not rates.empty:
            data["rates"] = rates
        for name, records in gadgets.data(self.code.document, suite).items():
            data[name] = pd.DataFrame(records)
        return data

    def review(self) -> str:
        raise why_no_times(self.results.manifest, "--format review")

    def perfherder(self) -> Files:
        raise why_no_times(self.results.manifest, "--format perfherder")
