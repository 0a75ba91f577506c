"""The HTML pages: one file each, with no script and nothing to fetch."""

import shlex

import jinja2

from jitstats import capture_tables, tables
from jitstats.change import tables as change_tables
from jitstats.change import verdict
from jitstats.comparison import _published
from jitstats.comparison import tables as comparison_tables
from jitstats.comparison.document import Comparison
from jitstats.documents import Caution, Summary
from jitstats.report import _trend, bars, capture_figures, evidence, study_figures
from jitstats.report.drawing import styled
from jitstats.results import Results

_LISTINGS = 2


def _render(template: str, **values: object) -> str:
    loader = jinja2.PackageLoader("jitstats.report", "templates")
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.tests["caution"] = lambda line: isinstance(line, Caution)
    return environment.get_template(template).render(**values)


def repeat_command(summary: Summary) -> str:
    return shlex.join(["jitcost", *summary["command"]])


def _capture(results: Results, summary: Summary) -> dict[str, object] | None:
    if not (document := results.captures):
        return None
    hottest = (capture_tables.richest(document) or {}).get("hottest", {})
    return {
        "remarks": capture_tables.remarks(document),
        "tables": capture_tables.tables(document),
        "figures": capture_figures.draw(results, summary),
        "listings": [
            (f"{kind}: {capture_tables.site_heading(site)}", site["listing"])
            for kind, sites in hottest.items()
            if kind != "other"
            for site in sites[:_LISTINGS]
        ],
    }


def _as_in_the_paper(summary: Summary) -> bool:
    firefox = all(arm["engine"].get("title") == "Firefox" for arm in summary["arms"])
    return firefox and summary["workload"]["name"] == "Octane 2" and len(summary["workload"]["subtests"]) >= 15


def answer(summary: Summary) -> str:
    return verdict.answer(summary) if "change" in summary else tables.answer(summary)


def of_study(results: Results, summary: Summary) -> str:
    measured = summary["protocol"] != "capture"
    return _render(
        "study.html.j2",
        title=tables.subject(summary),
        answer=answer(summary) if measured else capture_tables.answer(results.captures or {"captures": []}),
        change={"tables": change_tables.tables(summary), "remarks": change_tables.remarks(summary)},
        tables=tables.study_tables(summary) if measured else [],
        remarks=tables.remarks(summary) if measured else [],
        published=[_published.table(_published.read())] if measured and _as_in_the_paper(summary) else [],
        figures=study_figures.draw(results, summary),
        capture=_capture(results, summary),
        control=tables.control_remark(summary),
        evidence=evidence.tables(summary),
        command=repeat_command(summary),
        manifest=results.manifest,
    )


def of_comparison(comparison: Comparison) -> str:
    with styled():
        figures = [*_trend.draw(comparison.get("trends", [])), bars.of_comparison(comparison)]
    return _render(
        "comparison.html.j2",
        title=f"Comparison of {len(comparison['results'])} results",
        figures=list(filter(None, figures)),
        tables=comparison_tables.tables(comparison),
        remarks=comparison_tables.remarks(comparison),
    )
