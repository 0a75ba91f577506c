"""What the page of an explanation adds to its tables: the plot, and each function's source and code."""

import shlex
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from jitstats._renderers import as_html
from jitstats._sections import Command, Gallery, Listing, Section, of_explanation
from jitstats.documents import Bounds
from jitstats.explanation import tables
from jitstats.explanation.document import Document, WhatIf
from jitstats.explanation.record import CodeLine, Explanation, Function
from jitstats.report import drawing
from jitstats.tables import plus_minus

__all__ = ["html"]

#: A longer function is shown only around its sequences and its samples.
_WHOLE, _AROUND = 120, 2
_SKID = "A sample lands just after the instruction that was slow."


class _Point(NamedTuple):
    sites_pct: float
    name: str
    views: dict[str, Bounds | None]


def _points(document: Document) -> tuple[list[_Point], Bounds | None]:
    """Returns the detectors and `all`, over all subtests, and the cost."""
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


def _listings(function: Function) -> list[Listing]:
    source = [(f"{function.line + at:5d}  {line}", False) for at, line in enumerate(function.source)]
    code = []
    for line in _excerpt(function.code):
        if not line:
            code.append(("            …", False))
            continue
        text = f"{line.samples or '':>4} {line.offset:5x}  {line.text}"
        code.append((f"{text}  ; {line.mark}", True) if line.mark else (text, False))
    about = f"Its {function.tier} code in one process: samples, offset, instruction. {_SKID}"
    return [each for each in (Listing("The source, from its first line", source), Listing(about, code)) if each.lines]


def _sections(explanation: Explanation, document: Document) -> list[Section]:
    stored = {subtest.name: subtest.functions for subtest in explanation.subtests}
    code: dict[str, list[Gallery]] = {}
    for subtest in document["subtests"]:
        own = code[subtest["name"]] = []
        for each in subtest["functions"][: document["top"]]:
            if listings := _listings(stored[subtest["name"]][each["key"]]):
                title = f"{each['name']} ({tables.place(each)}): {plus_minus(each['cost_pct'])} points"
                own.append(Gallery((), listings, title, unfolded=len(stored) == 1 and not own))
    return of_explanation(document, _plot(document), code)


def html(explanation: Explanation, document: Document) -> str:
    """Returns the page without its evidence, which `report` takes from the whole folder."""
    command = Command(shlex.join(["jitcost", *document["command"]]))
    return as_html(tables.subject(document), [*_sections(explanation, document), "To repeat it:", command])
