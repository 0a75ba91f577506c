"""The figures of an explanation: where the cost lies, and what hardware detectors would save."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from matplotlib.axes import Axes

from jitstats.kinds.capture.executed import rate_text
from jitstats.kinds.common.titles import selected_guards
from jitstats.kinds.explanation import names, sentences
from jitstats.kinds.explanation.document import (
    ExplanationDocument,
    Saving,
    SubtestCost,
    SubtestOrTotal,
)
from jitstats.kinds.explanation.record import FENCE
from jitstats.render import drawing
from jitstats.render.drawing import Drawing
from jitstats.render.numbers import plus_minus, tenths
from jitstats.stats.estimator import Bounds
from jitstats.stats.intervals import ends, excludes_zero

_WHOLE_COLOUR = "#a6a6a6"
_CLASS_COLOUR = "#4292c6"
_TIER_COLOUR = "#c6dbef"
_COMPILER_COLOUR = "#f28e2b"
_COUNTED_CLASS_COLOUR = "#00441b"
_COUNTED_TIER_COLOUR = "#a1d99b"
#: A class or tier with a smaller share of the executed guards gets no bar.
_LEAST_SHOWN_SHARE = 0.01
#: Nor does a place with less of the time, or one beyond so many.
_LEAST_SHOWN_TIME_PCT = 1
_MOST_PLACES = 8
#: The two views of a detector are drawn this far apart, in percent of the guards.
_VIEW_SPACING = 1.6
_TOTAL = "total cost"
_INTERVALS = "The black lines and ± are 95% intervals."


class _Bar(NamedTuple):
    label: str
    value: Bounds
    colour: str
    #: What is written beside the bar.
    text: str


def _all_work(document: ExplanationDocument) -> SubtestOrTotal | None:
    """Returns the mean of the subtests, or the only one. An unfinished study may have neither."""
    if document["total"]:
        return document["total"]
    if len(document["subtests"]) == 1:
        return document["subtests"][0]
    return None


def _without_interval(value: float) -> Bounds:
    return {"estimate": value, "low": None, "high": None}


def _timed(label: str, value: Bounds, colour: str) -> _Bar:
    return _Bar(label, value, colour, plus_minus(value))


def _counted(label: str, rate: float, colour: str) -> _Bar:
    return _Bar(label, _without_interval(rate), colour, rate_text(rate))


def _largest(bars: Sequence[_Bar]) -> _Bar:
    return max(bars, key=lambda bar: bar.value["estimate"])


def _largest_above_zero(bars: Sequence[_Bar]) -> _Bar | None:
    """Returns the longest of the bars whose whole interval lies above zero."""
    above = [bar for bar in bars if excludes_zero(bar.value) and bar.value["estimate"] > 0]
    return _largest(above) if above else None


def _saving_title(bars: Sequence[_Bar], cost: Bounds) -> str:
    """Names the removal that saves most. Each bar's label says what was removed."""
    if best := _largest_above_zero(bars):
        saved = tenths(best.value["estimate"])
        whole = tenths(cost["estimate"])
        return f"Removing {best.label} saves {saved} points of the {whole}-point cost"
    if any(ends(bar.value) for bar in bars):
        return "None of these removals of guards saves a significant amount of time"
    return "Too few rounds ran to tell whether removing guards saves time"


def _draw_bars(bars: Sequence[_Bar], x_label: str, y_label: str) -> Axes:
    axes = drawing.canvas(0.7 + 0.27 * len(bars), grid="x")
    for row, bar in enumerate(bars):
        estimate = bar.value["estimate"]
        low, high = bar.value["low"], bar.value["high"]
        axes.barh(row, estimate, color=bar.colour, height=0.7)
        if low is not None and high is not None:
            axes.hlines(row, low, high, color="black", linewidth=1.2)
        end = estimate if high is None else high
        anchor = (max(end, 0), row)
        axes.annotate(
            bar.text, anchor, (4, 0), textcoords="offset points", va="center", fontsize=8.5
        )
    axes.axvline(0, color="#888888", linewidth=0.8)
    axes.set_yticks(range(len(bars)), [bar.label for bar in bars])
    left, right = axes.get_xlim()
    room_for_text = 0.22 * (right - left)
    axes.set(xlim=(left, right + room_for_text), ylim=(len(bars) - 0.5, -0.5))
    axes.set(xlabel=x_label, ylabel=y_label)
    return axes


def _cost_bar(cost: Bounds) -> _Bar:
    return _timed(_TOTAL, cost, _WHOLE_COLOUR)


def _bars_of(what_if: Saving) -> list[_Bar]:
    """Returns the bars of a what-if that removes one class of guard, or all."""
    guard_class = what_if["class"]
    tier = what_if["tier"]
    saved = what_if["time_won_pct"]
    bars = []
    is_by_class = guard_class or what_if["name"] == "all"
    if saved and is_by_class and what_if["view"] != FENCE:
        if tier:
            bars.append(_timed(f"{guard_class}: {names.tier(tier)}", saved, _TIER_COLOUR))
        else:
            bars.append(_timed(names.guards(guard_class or "all"), saved, _CLASS_COLOUR))
    if by_compiler := what_if["compiler_won_pct"]:
        bars.append(_timed(f"{guard_class}: never emitted", by_compiler, _COMPILER_COLOUR))
    return bars


def _time_saved(work: SubtestOrTotal, cost: Bounds) -> Drawing | None:
    bars = [bar for what_if in work["what_if"] for bar in _bars_of(what_if)]
    if not bars:
        return None
    axes = _draw_bars([_cost_bar(cost), *bars], "Time saved (points)", "Guards removed")
    of_classes = [bar for bar in bars if bar.label != names.guards("all")]
    whole_classes = [bar for bar in of_classes if bar.colour == _CLASS_COLOUR]
    title = _saving_title(whole_classes if _largest_above_zero(whole_classes) else bars, cost)
    caption = f"Time saved by removing each class of guard, in all tiers or in one. {_INTERVALS}"
    return drawing.finish(axes, "cost-by-class", title, caption)


def _places(subtest: SubtestCost) -> Drawing | None:
    """Draws in which sort of code the time was added, which needs no guard to be removed."""
    shares = [share for share in subtest["rest"] if share["time_pct"] >= _LEAST_SHOWN_TIME_PCT]
    bars = []
    for share in shares[:_MOST_PLACES]:
        bars.append(_timed(names.REST[share["name"]], share["cost_pct"], _CLASS_COLOUR))
    if subtest["functions"]:
        added = sum(function["cost_pct"]["estimate"] for function in subtest["functions"])
        bars.append(_timed("JavaScript functions", _without_interval(added), _CLASS_COLOUR))
    if not bars:
        return None
    bars.sort(key=lambda bar: bar.value["estimate"], reverse=True)
    cost = subtest["cost_pct"]
    axes = _draw_bars([_cost_bar(cost), *bars], "Added time (points)", "Kind of code")
    if excludes_zero(cost) and cost["estimate"] > 0:
        part = f"{tenths(bars[0].value['estimate'])} of {tenths(cost['estimate'])} points"
        title = f"The largest share of the cost is in {bars[0].label}: about {part}"
    else:
        title = f"The total cost, {tenths(cost['estimate'])}%, is not shown to be above zero"
    caption = f"The kinds of code in which the mitigations add time. {_INTERVALS}"
    return drawing.finish(axes, "cost-by-place", title, caption)


def _executed(work: SubtestOrTotal) -> Drawing | None:
    rates = work["by_tier"] or []
    bars = []
    for guard_class in dict.fromkeys(rate["class"] for rate in rates):
        by_tier = [rate for rate in rates if rate["class"] == guard_class]
        total = sum(rate["executed_per_1000"] for rate in by_tier)
        bars.append(_counted(names.guards(guard_class), total, _COUNTED_CLASS_COLOUR))
        for rate in by_tier:
            label = f"{guard_class}: {names.tier(rate['tier'])}"
            bars.append(_counted(label, rate["executed_per_1000"], _COUNTED_TIER_COLOUR))
    of_all = sum(rate["executed_per_1000"] for rate in rates)
    bars = [bar for bar in bars if bar.value["estimate"] >= _LEAST_SHOWN_SHARE * of_all]
    if not bars or not of_all:
        return None
    axes = _draw_bars(bars, "Guards per 1,000 instructions", "Class and tier")
    most = _largest(bars)
    title = (
        f"{rate_text(of_all)} guards execute per 1,000 instructions, "
        f"and {most.value['estimate'] / of_all:.0%} of them are {most.label}"
    )
    caption = "How often each class of guard executes in each tier. These are counts, not times."
    return drawing.finish(axes, "executed-guards", title, caption)


def _with_subject(figure: Drawing, document: ExplanationDocument) -> Drawing:
    return drawing.with_label(figure, sentences.subject(document))


def by_class_and_tier(document: ExplanationDocument) -> list[Drawing]:
    work = _all_work(document)
    if not work or not work["cost_pct"]:
        return []
    with drawing.styled():
        timed = _time_saved(work, work["cost_pct"])
        if not timed and not document["total"]:
            timed = _places(document["subtests"][0])
        executed = _executed(work)
    return [_with_subject(figure, document) for figure in (timed, executed) if figure]


def _mean_sites_pct(document: ExplanationDocument, name: str) -> float:
    shares = []
    for subtest in document["subtests"]:
        for what_if in subtest["what_if"]:
            if what_if["name"] == name:
                shares.append(what_if["sites_pct"] or 0)
    return fmean(shares)


def _draw_cost_line(axes: Axes, cost: Bounds) -> None:
    axes.axhline(0, color="#888888", linewidth=0.8)
    axes.axhline(cost["estimate"], color="black", linestyle="--", linewidth=1, label=_TOTAL)
    if cost["low"] is not None and cost["high"] is not None:
        axes.axhspan(cost["low"], cost["high"], color="#eeeeee", zorder=0)


def _draw_gains(axes: Axes, what_ifs: Sequence[Saving], caught_pct: Mapping[str, float]) -> None:
    for index, (view, label) in enumerate(names.VIEWS.items()):
        style = drawing.line_style(index)
        for what_if in what_ifs:
            saved = what_if["views"][view]
            if not saved:
                continue
            x = caught_pct[what_if["name"]] - _VIEW_SPACING * index + _VIEW_SPACING / 2
            axes.plot(x, saved["estimate"], linestyle="", label=label, **style)
            if saved["low"] is not None and saved["high"] is not None:
                axes.vlines(x, saved["low"], saved["high"], color=style["color"])


def _detector_label(name: str) -> str:
    if name == "adjacent":
        return "adjacent load"
    return drawing.short(name.replace("window:", "load within "))


def _detectors_title(shown: Sequence[Saving], cost: Bounds) -> str:
    """Names the detector that saves most, or else the removal of all guards."""
    bars = {}
    for what_if in shown:
        if saved := what_if["time_won_pct"]:
            name = what_if["name"]
            bars[name] = _timed(selected_guards(name), saved, _CLASS_COLOUR)
    of_detectors = [bar for name, bar in bars.items() if name != "all"]
    if _largest_above_zero(of_detectors):
        return _saving_title(of_detectors, cost)
    return _saving_title(list(bars.values()), cost)


def detectors(document: ExplanationDocument) -> list[Drawing]:
    """Draws the time that each detector saves against the share of the guards that it catches.

    That share is of executed guards where those were counted, and else of sites.
    """
    work = _all_work(document)
    if not work or not work["cost_pct"]:
        return []
    shown = []
    for what_if in work["what_if"]:
        is_detector = what_if["view"] == "cmov" or what_if["name"] == "all"
        if is_detector and what_if["time_won_pct"]:
            shown.append(what_if)
    if not shown:
        return []
    caught_pct = {what_if["name"]: what_if["executed_pct"] or 0 for what_if in shown}
    caught = "Executed guards"
    if not all(caught_pct.values()):
        caught_pct = {name: _mean_sites_pct(document, name) for name in caught_pct}
        caught = "Static sites"
    with drawing.styled():
        axes = drawing.canvas(3.2)
        _draw_cost_line(axes, work["cost_pct"])
        _draw_gains(axes, shown, caught_pct)
        labels = [_detector_label(name) for name in caught_pct]
        top = axes.secondary_xaxis("top")
        top.set_xticks(list(caught_pct.values()), labels, rotation=45, ha="left")
        axes.set(xlim=(0, 104), xlabel=f"{caught} detected (%)", ylabel="Time saved (points)")
        title = _detectors_title(shown, work["cost_pct"])
        caption = (
            "Time saved if hardware skipped every cmov that a detector recognises. "
            "The vertical lines and the grey band are 95% intervals."
        )
        return [_with_subject(drawing.finish(axes, "time-won", title, caption, 3), document)]
