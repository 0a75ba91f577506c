"""The base of every kind's report: one folder, read once, with all that is shown of it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import pandas as pd

from jitstats import gate
from jitstats.gate import Evidence, Verdict
from jitstats.kinds.common import evidence, judging, repeating, titles
from jitstats.kinds.common.document import Summary
from jitstats.public.redactor import Redactor
from jitstats.render.drawing import Drawing
from jitstats.render.exports import FORMATS, Files, drawings_in
from jitstats.render.sections import CommandLine, Heading, Section
from jitstats.store.format import Limits, ResultsError
from jitstats.store.results import Results

#: A public report has this in place of its folder, so that nothing can read a file through it.
_NO_FOLDER = Path("<results>")


@dataclass(frozen=True)
class Report(ABC):
    """All that is shown of one folder.

    A kind keeps all that it reads in fields, because the public view is a copy of those.
    """

    results: Results
    summary: Summary

    @classmethod
    @abstractmethod
    def read(cls, results: Results) -> Self:
        """Reads what this kind keeps beside the rows, and makes its document."""

    @property
    def document(self) -> Mapping[str, object]:
        """What `--json` prints."""
        return self.summary

    @abstractmethod
    def terminal_sections(self) -> list[Section]:
        """Returns all that a terminal can show of it."""

    @abstractmethod
    def page_sections(self) -> list[Section]:
        """Returns its sections for a page, with figures and listings, and without the evidence."""

    @abstractmethod
    def data(self) -> dict[str, pd.DataFrame]:
        """Returns its tables of plain values, by name."""

    @abstractmethod
    def review(self) -> str:
        """Returns the Markdown that is pasted into a code review."""

    @abstractmethod
    def perfherder(self) -> Files:
        """Returns the artifacts that Mozilla's Perfherder takes."""

    def firefox_profile(self) -> str:
        """Returns the samples of its functions, as the Firefox Profiler takes them."""
        raise ResultsError(
            f"{self.results.folder} has no profile to export for firefox-profiler. "
            "Run explain to record one."
        )

    def has_review(self) -> bool:
        """Tells whether review.md is written beside report.html, without being asked for."""
        return False

    def title(self) -> str:
        return titles.subject(self.summary)

    @cached_property
    def page(self) -> list[Section]:
        """All of its sections, with the evidence and the command that repeats it."""
        manifest = self.results.manifest
        command = repeating.repeat_command(self.summary)
        when = f"Measured on {manifest.created} by jitcost {manifest.tool_version}."
        return [
            *self.page_sections(),
            Heading("Verification"),
            *evidence.control_remark(self.summary),
            *evidence.tables(self.summary),
            f"{when} {repeating.how_to_repeat(command)}",
            CommandLine(command),
        ]

    def drawings(self) -> list[Drawing]:
        drawings = drawings_in(self.page)
        if not drawings:
            raise ResultsError(
                f"{self.results.folder} has nothing to plot. "
                "Plots need measured costs or captured machine code."
            )
        return drawings

    def evidence(self, limits: Limits) -> Evidence:
        """Returns what the gate is to look at."""
        return judging.evidence_of(self.summary)

    def judged(self, limits: Limits, stored: Verdict | None = None) -> Self:
        """Returns the report with the stored verdict, or else with that under the limits."""
        verdict = stored
        if not verdict and limits.has_arms:
            verdict = gate.judge(self.evidence(limits), limits)
        if not verdict:
            return self
        summary = self.summary.copy()
        summary["verdict"] = verdict
        summary["gates"] = verdict["gates"]
        return replace(self, summary=summary)

    def settings(self) -> list[object]:
        """Returns the records with the settings that its texts may quote."""
        return [self.results.manifest, self.results.launch_rows]

    def public(self) -> Self:
        """Returns a copy without what is private. docs/privacy.md gives the rules."""
        redactor = Redactor()
        redactor.learn(self.settings())
        private = self.results
        rows = Results(
            _NO_FOLDER,
            private.manifest,
            private.launch_rows,
            private.sample_rows,
            private.warnings,
            is_withheld=private.is_withheld,
        )
        return redactor.redact(replace(self, results=rows))

    def export(self, formats: Sequence[str]) -> Files:
        """Returns the files of those formats, all made from the public view."""
        public = self.public()
        files: Files = {}
        try:
            for name in formats:
                files |= FORMATS[name](public)
        except ResultsError as error:  # The user has to know which folder is meant.
            message = str(error).replace(str(_NO_FOLDER), str(self.results.folder))
            raise ResultsError(message) from None
        return files
