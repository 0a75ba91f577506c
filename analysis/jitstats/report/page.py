"""The sections of each kind of folder, with what only a page or a file has room for: figures and the evidence."""

import shlex
from collections.abc import Sequence

from jitstats import _sections, capture_tables, tables
from jitstats._renderers import as_html
from jitstats._sections import Command, Gallery, Heading, Listing, Section
from jitstats.comparison import _published
from jitstats.comparison import tables as comparison_tables
from jitstats.comparison.document import Comparison
from jitstats.documents import Summary
from jitstats.explanation import document as explained
from jitstats.explanation import page as explanation_page
from jitstats.explanation import tables as explanation_tables
from jitstats.format import ResultsError
from jitstats.public.text import WITHHELD
from jitstats.report import _paper_figure, _trend, bars, capture_figures, evidence, study_figures
from jitstats.report.drawing import styled
from jitstats.results import Results

_LISTINGS = 2


def shell_line(words: Sequence[str]) -> str:
    """Quotes each word for a shell, which expands the ~ of the home folder only outside quotes."""
    return " ".join(f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word) for word in words)


def repeat_command(summary: Summary) -> str:
    return shell_line(["jitcost", *summary["command"]])


def how_to_repeat(command: str) -> str:
    """Returns the words before a command, which say so if it cannot be typed as it is."""
    if WITHHELD in command:
        return "To repeat it, fill in what is withheld here, from the command in manifest.json:"
    return "To repeat it:"


def _as_in_the_paper(summary: Summary) -> bool:
    firefox = all(arm["engine"].get("title") == "Firefox" for arm in summary["arms"])
    return firefox and summary["workload"]["name"] == "Octane 2" and len(summary["workload"]["subtests"]) >= 15


def _costs(results: Results, summary: Summary) -> list[Section]:
    figures = study_figures.draw(results, summary)
    sections = _sections.of_study(summary, figures[:2])
    if _as_in_the_paper(summary):
        sections.append(_published.table(_published.read()))
    return [*sections, Heading("The samples"), Gallery(figures[2:])] if figures[2:] else sections


def _code(results: Results, summary: Summary) -> list[Section]:
    if not (document := results.captures):
        raise ResultsError(f"{results.folder} holds an unfinished capture. Go on with it: asm --resume --out DIR")
    listings = []
    for kind, sites in (capture_tables.richest(document) or {}).get("hottest", {}).items():
        for site in sites[:_LISTINGS] if kind != "other" else ():
            lines = [(line, False) for line in site["listing"].splitlines()]
            listings.append(Listing(f"{kind}: {capture_tables.site_heading(site)}", lines))
    return [*_sections.of_capture(document, capture_figures.draw(results, summary)), Gallery(listings=listings)]


def _whole(results: Results, summary: Summary) -> tuple[str, list[Section]]:
    """Returns the title and the sections of any folder's report."""
    title, manifest = tables.subject(summary), results.manifest
    if results.explanation and "change" not in summary:
        document = explained.describe(results.explanation, str(results.folder))
        title = explanation_tables.subject(document)
        sections = explanation_page._sections(results.explanation, document)
    elif results._simulation:
        sections = [*_sections.of_simulation(results._simulation), Heading("The code"), *_code(results, summary)[1:]]
    elif manifest.kind == "capture":
        sections = _code(results, summary)
    else:
        sections = _costs(results, summary)
        if results.captures:
            sections += [Heading("The machine code"), *_code(results, summary)[1:]]
    sections += [Heading("The evidence"), *tables.control_remark(summary), *evidence.tables(summary)]
    command = repeat_command(summary)
    when = f"Measured on {manifest.created} by jitcost {manifest.tool_version}. {how_to_repeat(command)}"
    return title, [*sections, when, Command(command)]


def of_study(results: Results, summary: Summary) -> str:
    return as_html(*_whole(results, summary))


def _compared(comparison: Comparison) -> list[Section]:
    with styled():
        figures = [*_trend.draw(comparison.get("trends", [])), bars.of_comparison(comparison)]
    figures.append(_paper_figure.draw([each for result in comparison["results"] for each in result.get("pairs", [])]))
    sections: list[Section] = [Gallery(list(filter(None, figures))), *comparison_tables.remarks(comparison)]
    return [*sections, *comparison_tables.tables(comparison)]


def of_comparison(comparison: Comparison) -> str:
    return as_html(f"Comparison of {len(comparison['results'])} results", _compared(comparison))
