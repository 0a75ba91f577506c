"""Draws the statistics that size a detector of guards."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from jitasm.capture.documents import Gadgets, GadgetStatistics
from jitasm.capture.gadgets import ALL, TABLE_ENTRIES, TABLE_WAYS, WINDOWS
from jitstats.kinds.capture import gadgets
from jitstats.kinds.capture.document import ArmOrFile, label
from jitstats.render.drawing import Drawing, canvas, finish, line_style

_HEIGHT = 2.6
_WINDOW_LABEL = "window, in instructions"


def log_x(axes: Axes, ticks: Sequence[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def _caption(capture: ArmOrFile, subject: str) -> str:
    return f"{label(capture)}: {subject}, from weighted regions."


def _by_class(pooled: Gadgets) -> dict[str, GadgetStatistics]:
    return {ALL: pooled, **pooled["by_class"]}


def _pc_table(capture: ArmOrFile, pooled: Gadgets) -> Drawing:
    axes = canvas(_HEIGHT)
    subtests = [row for row in gadgets.subtest_rows(capture) if row.guard_class == ALL]
    if len(subtests) > 1:
        name = f"a subtest, {gadgets.USUAL_WAYS}-way"
        for row in subtests:
            hits = gadgets.hit_pcts(row.statistics, gadgets.USUAL_WAYS)
            axes.plot(list(hits), list(hits.values()), color="#bdbdbd", linewidth=0.8, label=name)
    for index, ways in enumerate(TABLE_WAYS):
        hits = gadgets.hit_pcts(pooled, ways)
        style = line_style(index)
        axes.plot(list(hits), list(hits.values()), markersize=4, label=f"{ways}-way", **style)
    wanted = gadgets.WANTED_HIT_PCT
    axes.axhline(wanted, color="#000000", linewidth=0.8, linestyle=":", label=f"{wanted}%")
    log_x(axes, TABLE_ENTRIES[::2])
    axes.set(xlabel="entries", ylabel="guards that hit, %", ylim=(0, 102))
    caption = _caption(capture, "the hit rate of a table indexed by PC")
    return finish(axes, "pc-table", "Hit rate of a PC table", caption, 5)


def _in_flight(capture: ArmOrFile, pooled: Gadgets) -> Drawing:
    axes = canvas(_HEIGHT)
    windows = pooled["in_flight"]
    curves: dict[str, list[float]] = {
        "mean": [window["mean"] for window in windows],
        "99th percentile": [window["p99"] for window in windows],
        "most": [window["max"] for window in windows],
    }
    for index, (name, values) in enumerate(curves.items()):
        axes.plot(WINDOWS, values, markersize=4, label=name, **line_style(index))
    log_x(axes, WINDOWS)
    axes.set(xlabel=_WINDOW_LABEL, ylabel="guards in flight", ylim=(0, None))
    caption = _caption(capture, "the guards that a core holds at once")
    return finish(axes, "in-flight", "Guards in flight", caption, 3)


def _repeated(capture: ArmOrFile, pooled: Gadgets) -> Drawing:
    axes = canvas(_HEIGHT)
    for index, (name, statistics) in enumerate(_by_class(pooled).items()):
        shares = [size["pct"] for size in statistics["repeated"] if size["pct"] is not None]
        if shares:
            axes.plot(WINDOWS, shares, markersize=4, label=name, **line_style(index))
    log_x(axes, WINDOWS)
    axes.set(xlabel=_WINDOW_LABEL, ylabel="repeated checks, %", ylim=(0, 102))
    caption = _caption(capture, "guards whose object or element was checked in the same window")
    return finish(axes, "repeated-checks", "Repeated checks", caption, 4)


def _dependent_loads(capture: ArmOrFile, pooled: Gadgets) -> Drawing:
    axes = canvas(_HEIGHT, "y")
    for index, (name, statistics) in enumerate(_by_class(pooled).items()):
        shares = statistics["loads_pct"]
        style = line_style(index)
        axes.plot(list(shares), list(shares.values()), markersize=4, label=name, **style)
    axes.set(xlabel="loads that depend on a guard", ylabel="guards, %", ylim=(0, 102))
    caption = _caption(capture, "how many loads wait for a guard")
    return finish(axes, "dependent-loads", "Dependent loads", caption, 4)


def draw(capture: ArmOrFile) -> list[Drawing]:
    """Draws all subtests together, each weighted by its instructions."""
    pooled = gadgets.of_capture(capture)
    if not pooled:
        return []
    return [make(capture, pooled) for make in (_pc_table, _in_flight, _repeated, _dependent_loads)]
