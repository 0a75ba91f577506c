"""The HTML page of an explanation: one file, with no script and nothing to fetch."""

import shlex
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from jitstats.documents import Bounds
from jitstats.explanation import tables
from jitstats.explanation.document import Document, WhatIf
from jitstats.explanation.record import CodeLine, Explanation
from jitstats.format import flat_machine
from jitstats.report import drawing
from jitstats.report.page import _render
from jitstats.tables import Table, plus_minus, state

__all__ = ["html"]

#: A longer function is shown only around its sequences and its samples.
_WHOLE, _AROUND = 120, 2


class _Point(NamedTuple):
    sites_pct: float
    name: str
    views: dict[str, Bounds | None]


def _points(document: Document) -> tuple[list[_Point], Bounds | None]:
    """The detectors and `all`, over all subtests, and the cost."""
    if not (whole := document["total"] or (document["subtests"][0] if len(document["subtests"]) == 1 else None)):
        return [], None
    points = []
    for each in whole["what_if"]:
        own: list[WhatIf] = [w for part in document["subtests"] for w in part["what_if"] if w["name"] == each["name"]]
        shares = [share for one in own if (share := one["sites_pct"]) is not None]
        if shares and each["time_won_pct"] and (each["view"] == "cmov" or each["name"] == "all"):
            points.append(_Point(fmean(shares), each["name"], each["views"]))
    return sorted(points, key=lambda point: point[:2]), whole["cost_pct"]


def _plot(document: Document) -> list[drawing.Drawing]:
    points, cost = _points(document)
    if not points or not cost:
        return []
    with drawing.styled():
        axes = drawing.canvas(3.2)
        axes.axhline(0, color="#888888", linewidth=0.8)
        axes.axhline(cost["estimate"], color="black", linestyle="--", linewidth=1, label="the whole cost")
        if cost["low"] is not None and cost["high"] is not None:
            axes.axhspan(cost["low"], cost["high"], color="#eeeeee", zorder=0)
        for index, (view, label) in enumerate({"cmov": "cmov alone", "sequence": "whole sequence"}.items()):
            for point in points:
                if won := point.views[view]:
                    at, style = point.sites_pct + 1.6 * index - 0.8, drawing.line_style(index)
                    axes.plot(at, won["estimate"], linestyle="", label=label, **style)
                    if won["low"] is not None and won["high"] is not None:
                        axes.vlines(at, won["low"], won["high"], color=style["color"])
        names = axes.secondary_xaxis("top")
        names.set_xticks([point.sites_pct for point in points], [point.name for point in points], rotation=90)
        axes.set(xlim=(0, 104), xlabel="mitigation sites caught, %", ylabel="time won, % of the arm's")
        caption = "Time won against the share of sites that each detector catches, with 95% intervals."
        return [drawing.finish(axes, "time-won", caption, 3)]


def _excerpt(code: Sequence[CodeLine]) -> list[CodeLine | None]:
    """None stands for lines that are left out."""
    notable = [at for at, line in enumerate(code) if line.mark or line.samples or len(code) <= _WHOLE]
    kept = {near for at in notable for near in range(at - _AROUND, at + _AROUND + 1)}
    return [line if at in kept else None for at, line in enumerate(code) if at in kept or at - 1 in kept or not at]


def _evidence(document: Document) -> list[Table]:
    arms = document["arms"]
    states = [
        [key, *(f"{state(arm['wanted'].get(key))} / {state(arm['observed'].get(key))}" for arm in arms)]
        for key in dict.fromkeys(key for arm in arms for key in arm["wanted"])
    ]
    states.append(["verified launches", *(str(arm["launches"]) for arm in arms)])
    facts = flat_machine(document["machine"]) | {"sampled by": document["sampler"]}
    return [
        Table("State of each arm: wanted / observed", ["", *(arm["name"] for arm in arms)], states, range(0)),
        Table("The machine", ["fact", "value"], [[name, state(value)] for name, value in facts.items()], range(0)),
    ]


def html(explanation: Explanation, document: Document) -> str:
    stored = {subtest.name: subtest.functions for subtest in explanation.subtests}
    sections = [
        {
            "name": subtest["name"],
            "verdict": tables.verdict(document, subtest),
            "tables": tables.subtest_tables(document, subtest),
            "remarks": tables.subtest_remarks(document, subtest),
            "functions": [
                (
                    f"{each['name']} ({tables.place(each)}): {plus_minus(each['cost_pct'])} points",
                    own,
                    _excerpt(own.code),
                )
                for each in subtest["functions"][: document["top"]]
                if (own := stored[subtest["name"]][each["key"]]).code or own.source
            ],
        }
        for subtest in document["subtests"]
    ]
    return _render(
        "explanation.html.j2",
        title=tables.subject(document),
        answers=tables.total_verdict(document) or [section["verdict"] for section in sections],
        figures=_plot(document),
        totals=tables.total_tables(document),
        remarks=tables.remarks(document),
        sections=sections,
        evidence=_evidence(document),
        command=shlex.join(["jitcost", *document["command"]]),
        manifest=explanation.manifest,
    )
