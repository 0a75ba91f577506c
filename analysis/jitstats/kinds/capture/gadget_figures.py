"""Draws the statistics that size a detector of guards."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from jitasm.capture.documents import Gadgets, GadgetStatistics
from jitasm.capture.gadgets import ALL, REACH, TABLE_ENTRIES, TABLE_WAYS, WINDOWS
from jitstats.kinds.capture import gadgets
from jitstats.kinds.capture.document import ArmOrFile, subject
from jitstats.render.drawing import Drawing, canvas, finish, line_style
from jitstats.render.numbers import tenths

_HEIGHT = 2.6
_WINDOW_LABEL = "Window (instructions)"


def log_x(axes: Axes, ticks: Sequence[int]) -> None:
    axes.set_xscale("log")
    axes.set_xticks(ticks, [str(tick) for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())


def _subtitle(capture: ArmOrFile) -> str:
    subtests = list(capture["by_subtest"])
    work = subtests[0] if len(subtests) == 1 else f"{len(subtests)} subtests pooled"
    return f"{subject(capture)}; {work}; from weighted regions"


def _by_class(pooled: Gadgets) -> dict[str, GadgetStatistics]:
    return {ALL: pooled, **pooled["by_class"]}


def _table_title(pooled: Gadgets) -> str:
    table = f"A {gadgets.USUAL_WAYS}-way table"
    goal = f"{gadgets.WANTED_HIT_PCT}% of executed guards"
    if entries := gadgets.entries_needed(pooled, gadgets.USUAL_WAYS):
        return f"{table} of {entries:,} entries catches {goal}"
    return f"{table} needs over {max(TABLE_ENTRIES):,} entries to catch {goal}"


def _pc_table(capture: ArmOrFile, pooled: Gadgets) -> Drawing:
    axes = canvas(_HEIGHT)
    subtests = [row for row in gadgets.subtest_rows(capture) if row.guard_class == ALL]
    if len(subtests) > 1:
        name = f"one subtest, {gadgets.USUAL_WAYS}-way"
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
    axes.set(xlabel="Entries in a PC-indexed table", ylabel="Hit rate (%)", ylim=(0, 102))
    caption = "The table has full tags and LRU replacement. Each subtest starts with an empty one."
    return finish(axes, "pc-table", _table_title(pooled), caption, 5, _subtitle(capture))


def _in_flight(capture: ArmOrFile, pooled: Gadgets) -> Drawing:
    axes = canvas(_HEIGHT)
    windows = pooled["in_flight"]
    curves: dict[str, list[float]] = {
        "mean": [window["mean"] for window in windows],
        "99th percentile": [window["p99"] for window in windows],
        "maximum": [window["max"] for window in windows],
    }
    for index, (name, values) in enumerate(curves.items()):
        axes.plot(WINDOWS, values, markersize=4, label=name, **line_style(index))
    log_x(axes, WINDOWS)
    axes.set(xlabel=_WINDOW_LABEL, ylabel="Guards in flight", ylim=(0, None))
    usual, _ = gadgets.in_usual_window(pooled)
    title = (
        f"A window of {usual['window']} instructions holds {tenths(usual['mean'])} guards on "
        f"average, and {usual['p99']} at the 99th percentile"
    )
    caption = "The guards among the last N instructions, counted at every instruction."
    return finish(axes, "in-flight", title, caption, 3, _subtitle(capture))


def _repeated_title(pooled: Gadgets) -> str:
    _, usual = gadgets.in_usual_window(pooled)
    if usual["pct"] is None:
        return "Repeated checks are unavailable: no guard's object or element is known"
    return f"{usual['pct']:.0f}% of guards repeat a check within {usual['window']} instructions"


def _repeated(capture: ArmOrFile, pooled: Gadgets) -> Drawing:
    axes = canvas(_HEIGHT)
    for index, (name, statistics) in enumerate(_by_class(pooled).items()):
        shares = [size["pct"] for size in statistics["repeated"] if size["pct"] is not None]
        if shares:
            axes.plot(WINDOWS, shares, markersize=4, label=name, **line_style(index))
    log_x(axes, WINDOWS)
    axes.set(xlabel=_WINDOW_LABEL, ylabel="Repeated checks (%)", ylim=(0, 102))
    caption = "Of the guards whose object or element is known, those that check it again."
    return finish(axes, "repeated-checks", _repeated_title(pooled), caption, 4, _subtitle(capture))


def _dependent_loads(capture: ArmOrFile, pooled: Gadgets) -> Drawing:
    axes = canvas(_HEIGHT, "y")
    for index, (name, statistics) in enumerate(_by_class(pooled).items()):
        shares = statistics["loads_pct"]
        style = line_style(index)
        axes.plot(list(shares), list(shares.values()), markersize=4, label=name, **style)
    axes.set(xlabel="Loads that depend on the guard", ylabel="Share of guards (%)", ylim=(0, 102))
    title = f"On average, {tenths(pooled['loads_per_guard'])} loads depend on each executed guard"
    caption = f"Loads in the next {REACH} instructions whose address depends on the guard's result."
    return finish(axes, "dependent-loads", title, caption, 4, _subtitle(capture))


def draw(capture: ArmOrFile) -> list[Drawing]:
    """Draws all subtests together, each weighted by its instructions."""
    pooled = gadgets.of_capture(capture)
    if not pooled:
        return []
    return [make(capture, pooled) for make in (_pc_table, _in_flight, _repeated, _dependent_loads)]
