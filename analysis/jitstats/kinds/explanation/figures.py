"""The figures of an explanation: where the cost lies by class and tier, and what hardware detectors would win."""

from statistics import fmean
from typing import NamedTuple

from matplotlib.axes import Axes

from jitstats.kinds.explanation import tables
from jitstats.kinds.explanation.document import Document, SubtestCost, Total
from jitstats.kinds.explanation.record import FENCE
from jitstats.render import drawing
from jitstats.render.drawing import Drawing
from jitstats.render.numbers import plus_minus
from jitstats.stats.estimator import Bounds

_WHOLE, _CLASS, _PART, _COMPILER = "#737373", "#08306b", "#9ecae1", "#d55e00"
#: A tier with less than this share of the executed guards gets no bar.
_SHOWN_SHARE = 0.01
_PLACES = 8


class _Bar(NamedTuple):
    label: str
    value: Bounds
    colour: str
    #: This is written beside it.
    text: str


def _whole(document: Document) -> SubtestCost | Total | None:
    return document["total"] or (
        document["subtests"][0] if len(document["subtests"]) == 1 else None
    )


def _timed(label: str, value: Bounds, colour: str) -> _Bar:
    return _Bar(label, value, colour, plus_minus(value))


def _bars(bars: list[_Bar], unit: str) -> Axes:
    axes = drawing.canvas(0.7 + 0.27 * len(bars), grid="x")
    for row, bar in enumerate(bars):
        estimate, low, high = bar.value["estimate"], bar.value["low"], bar.value["high"]
        axes.barh(row, estimate, color=bar.colour, height=0.7)
        if low is not None and high is not None:
            axes.hlines(row, low, high, color="black", linewidth=1.2)
        end = max(estimate if high is None else high, 0)
        axes.annotate(
            bar.text, (end, row), (4, 0), textcoords="offset points", va="center", fontsize=8.5
        )
    axes.axvline(0, color="#888888", linewidth=0.8)
    axes.set_yticks(range(len(bars)), [bar.label for bar in bars])
    left, right = axes.get_xlim()
    axes.set(xlim=(left, right + 0.22 * (right - left)), ylim=(len(bars) - 0.5, -0.5), xlabel=unit)
    return axes


def _time_won(whole: SubtestCost | Total, cost: Bounds) -> Drawing | None:
    bars = []
    for each in whole["what_if"]:
        kind, tier, won = each.get("class"), each.get("tier"), each["time_won_pct"]
        if won and each["view"] != FENCE and (kind or each["name"] == "all"):
            label = f"{kind}, in {tables._tier(tier)}" if tier else tables.guards(kind or "all")
            bars.append(_timed(label, won, _PART if tier else _CLASS))
        if compiler := each.get("compiler_won_pct"):
            bars.append(_timed(f"{kind}, never compiled in", compiler, _COMPILER))
    if not bars:
        return None
    axes = _bars([_timed("the whole cost", cost, _WHOLE), *bars], "points of time")
    caption = "Time won by removing each class of guard, and each tier's part of it. The lines are 95% intervals."
    return drawing.finish(axes, "cost-by-class", caption)


def _places(subtest: SubtestCost) -> Drawing | None:
    """Where no guard could be removed, the samples still say in which kind of code the time was added."""
    shares = [
        (tables.REST[each["name"]], each["cost_pct"])
        for each in subtest["rest"]
        if each["time_pct"] >= 1
    ]
    bars = [_timed(name, cost, _CLASS) for name, cost in shares[:_PLACES]]
    if subtest["functions"]:
        in_functions = sum(each["cost_pct"]["estimate"] for each in subtest["functions"])
        bars.append(
            _timed(
                "JavaScript functions",
                {"estimate": in_functions, "low": None, "high": None},
                _CLASS,
            )
        )
    if not bars:
        return None
    bars.sort(key=lambda bar: -bar.value["estimate"])
    axes = _bars([_timed("the whole cost", subtest["cost_pct"], _WHOLE), *bars], "points of time")
    return drawing.finish(
        axes, "cost-by-place", "Where the time is added. The lines are 95% intervals."
    )


def _executed(whole: SubtestCost | Total) -> Drawing | None:
    counted = whole.get("by_tier") or []
    least, bars = _SHOWN_SHARE * sum(each["executed_per_1000"] for each in counted), []

    def add(label: str, rate: float, colour: str) -> None:
        if rate >= least:
            bars.append(
                _Bar(
                    label,
                    {"estimate": rate, "low": None, "high": None},
                    colour,
                    tables.per_1000(rate),
                )
            )

    for kind in dict.fromkeys(each["class"] for each in counted):
        own = [each for each in counted if each["class"] == kind]
        add(tables.guards(kind), sum(each["executed_per_1000"] for each in own), "#00441b")
        for each in own:
            add(f"{kind}, in {tables._tier(each['tier'])}", each["executed_per_1000"], "#a1d99b")
    if not bars:
        return None
    caption = "How often each class of guard runs, and in which tier. These are exact counts, and not times."
    return drawing.finish(
        _bars(bars, "guards run per 1,000 instructions"), "executed-guards", caption
    )


def by_class_and_tier(document: Document) -> list[Drawing]:
    if not (whole := _whole(document)) or not (cost := whole["cost_pct"]):
        return []
    with drawing.styled():
        timed = _time_won(whole, cost) or (
            None if document["total"] else _places(document["subtests"][0])
        )
        return [each for each in (timed, _executed(whole)) if each]


def detectors(document: Document) -> list[Drawing]:
    """Sets the time that each detector wins against the guards that it catches: as they execute, if that is known."""
    if not (whole := _whole(document)) or not (cost := whole["cost_pct"]):
        return []
    shown = [each for each in whole["what_if"] if each["view"] == "cmov" or each["name"] == "all"]
    shown = [each for each in shown if each["time_won_pct"]]
    if not shown:
        return []
    caught = {each["name"]: each.get("executed_pct") or 0 for each in shown}
    is_executed = all(caught.values())
    for name in () if is_executed else caught:
        own = (
            each
            for subtest in document["subtests"]
            for each in subtest["what_if"]
            if each["name"] == name
        )
        caught[name] = fmean(each["sites_pct"] or 0 for each in own)
    with drawing.styled():
        axes = drawing.canvas(3.2)
        axes.axhline(0, color="#888888", linewidth=0.8)
        axes.axhline(
            cost["estimate"], color="black", linestyle="--", linewidth=1, label="the whole cost"
        )
        if cost["low"] is not None and cost["high"] is not None:
            axes.axhspan(cost["low"], cost["high"], color="#eeeeee", zorder=0)
        for index, (view, label) in enumerate(tables.VIEWS.items()):
            for each in shown:
                if won := each["views"][view]:
                    at, style = caught[each["name"]] - 1.6 * index + 0.8, drawing.line_style(index)
                    axes.plot(at, won["estimate"], linestyle="", label=label, **style)
                    if won["low"] is not None and won["high"] is not None:
                        axes.vlines(at, won["low"], won["high"], color=style["color"])
        names = [
            name.replace("adjacent", "load at once").replace("window:", "load within ")
            for name in caught
        ]
        axes.secondary_xaxis("top").set_xticks(
            list(caught.values()), list(map(drawing.short, names)), rotation=90
        )
        what = "executed guards" if is_executed else "sites in the code, hot or cold,"
        axes.set(xlim=(0, 104), xlabel=f"{what} that it catches, %", ylabel="time won, points")
        caption = (
            "Time won by a detector that drops the cmovs which it catches, with 95% intervals."
        )
        return [drawing.finish(axes, "time-won", caption, 3)]
