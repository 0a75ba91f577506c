"""Sets captures side by side: their sites, their exact rates and their gadget statistics."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import NamedTuple

from jitasm.capture.gadgets import TABLE_ENTRIES
from jitasm.classify.rules import MITIGATIONS
from jitstats.compare.document import Comparison, Result
from jitstats.kinds.capture import gadgets, pairs_figure
from jitstats.kinds.capture.document import architecture_title
from jitstats.kinds.capture.executed import rate_text
from jitstats.kinds.capture.overview import GadgetOverview, Overview
from jitstats.render.drawing import Drawing, canvas, finish, line_style, short, styled
from jitstats.render.numbers import UNAVAILABLE, counted, tenths
from jitstats.render.sections import Table
from jitstats.render.text import with_capital

#: The columns that say what a row is of.
_NAMES = ["subtest", "architecture", "result", "arm"]
#: The rates after those of the classes, with their headers.
_TOTALS = {
    "guards": "all guards",
    "cmov_load": "cmov+load",
    "cmov_load_adjacent": "adjacent load",
    "fences": "fences",
}
#: A subtest is known by its workload and its name.
_Subtest = tuple[str, str]


class _Counted(NamedTuple):
    """A result that has exact counts."""

    label: str
    subtests: dict[_Subtest, Overview]

    @property
    def _first(self) -> Overview:
        return next(iter(self.subtests.values()))

    @property
    def architecture(self) -> str:
        return architecture_title(self._first["architecture"])

    @property
    def names(self) -> list[str]:
        return [self.architecture, self.label, self._first["arm"]]

    def mean(self, key: str, subtests: Sequence[_Subtest]) -> float:
        return fmean(self.subtests[subtest]["per_1000"].get(key, 0) for subtest in subtests)


def _counted(comparison: Comparison) -> list[_Counted]:
    results = []
    for result in comparison["results"]:
        subtests = {(row["workload"], row["subtest"]): row for row in result["executed"]}
        if subtests:
            results.append(_Counted(result["label"], subtests))
    return results


def _shared_subtests(results: Sequence[_Counted]) -> list[_Subtest]:
    """Returns the subtests that every result has counted."""
    if not results:
        return []
    first, *others = results
    return [name for name in first.subtests if all(name in other.subtests for other in others)]


def _by_subtest(results: Sequence[_Counted]) -> list[tuple[list[str], Overview]]:
    """Returns each row's names and figures. The rows of one subtest follow each other."""
    rows = []
    for subtest in dict.fromkeys(name for result in results for name in result.subtests):
        for result in results:
            if overview := result.subtests.get(subtest):
                rows.append(([overview["subtest"], *result.names], overview))
    return rows


def _table(title: str, header: Sequence[str], rows: list[list[str]]) -> Table:
    """Returns a table whose rows begin with `_NAMES`. An arm that all have moves to the title."""
    names = list(_NAMES)
    column = names.index("arm")
    arms = {row[column] for row in rows}
    if len(arms) == 1:
        title = f"{arms.pop()}: {title}"
        del names[column]
        rows = [row[:column] + row[column + 1 :] for row in rows]
    else:
        title = with_capital(title)
    return Table(title, [*names, *header], rows, range(len(names), len(names) + len(header)))


def rates_table(comparison: Comparison) -> Table:
    results = _counted(comparison)
    overviews = _by_subtest(results)
    classes = []
    for name in MITIGATIONS:
        if any(overview["per_1000"].get(name) for _, overview in overviews):
            classes.append(name)
    keys = [*classes, *_TOTALS]
    rows = []
    for names, overview in overviews:
        rates = [rate_text(overview["per_1000"].get(key, 0)) for key in keys]
        length = overview["instructions_per_iteration"]
        rows.append([*names, *rates, UNAVAILABLE if length is None else f"{length:,.0f}"])
    shared = _shared_subtests(results)
    if len(shared) > 1:
        for result in results:
            means = [rate_text(result.mean(key, shared)) for key in keys]
            rows.append([f"mean of {len(shared)}", *result.names, *means, ""])
    header = [*classes, *_TOTALS.values(), "instr./iteration"]
    return _table("executed guards per 1,000 instructions", header, rows)


def _gadget_cells(statistics: GadgetOverview) -> list[str]:
    entries = statistics["table_entries"]
    shares = [
        statistics["condition_from_load_pct"],
        statistics["condition_missed_l1_pct"],
        statistics["repeated_pct"],
    ]
    return [
        gadgets.in_flight_text(
            statistics["in_flight_mean"], statistics["in_flight_p99"], statistics["in_flight_max"]
        ),
        f"{statistics['loads_per_guard']:.2f}",
        *map(gadgets.pct_text, shares),
        f"{entries:,}" if entries else f"over {max(TABLE_ENTRIES):,}",
    ]


def gadgets_table(comparison: Comparison) -> Table:
    """Returns the gadget statistics. It has no rows if no result has any."""
    header = ["in flight", "loads/guard", "from a load, %", "L1 miss, %", "repeated, %", "entries"]
    overviews = _by_subtest(_counted(comparison))
    rows = []
    if any(overview["gadgets"] for _, overview in overviews):
        for names, overview in overviews:
            statistics = overview["gadgets"]
            cells = _gadget_cells(statistics) if statistics else [UNAVAILABLE] * len(header)
            rows.append([*names, *cells])
    title = (
        f"gadget statistics from weighted regions, for a window of {gadgets.USUAL_WINDOW} "
        f"instructions (in flight: mean / 99th percentile / maximum; entries: the smallest "
        f"{gadgets.USUAL_WAYS}-way PC-indexed table with a {gadgets.WANTED_HIT_PCT}% hit rate)"
    )
    return _table(title, header, rows)


def pairs_table(comparison: Comparison) -> Table:
    labelled = []
    for result in comparison["results"]:
        labelled += [(result["label"], pairs) for pairs in result["pairs"]]
    order = list(dict.fromkeys(pairs["subtest"] for _, pairs in labelled))
    labelled.sort(key=lambda row: order.index(row[1]["subtest"]))
    classes = list(dict.fromkeys(name for _, pairs in labelled for name in pairs["classes"]))
    rows = []
    for label, pairs in labelled:
        rates = [pairs["classes"].get(name, 0) for name in classes]
        rates.append(pairs["per_1000"]["estimate"])
        names = [pairs["subtest"], architecture_title(pairs["architecture"]), label, pairs["arm"]]
        rows.append([*names, *map(rate_text, rates)])
    title = "executed cmov+load pairs per 1,000 instructions, by class"
    return _table(title, [*classes, "total"], rows)


def sites_table(comparison: Comparison) -> Table:
    captures = []
    seen = []
    for result in comparison["results"]:
        for arm, sites in result["sites"].items():
            captures.append((result["label"], arm, sites))
            seen += [name for name, count in sites.items() if count]
    classes = list(dict.fromkeys(seen))
    rows = []
    for label, arm, sites in captures:
        rows.append([label, arm, *(f"{sites.get(name, 0):,}" for name in classes)])
    title = "Static site counts by class (recompilation alone can change them by tens of percent)"
    header = ["result", "capture", *classes]
    return Table(title, header, rows, range(2, len(header)))


def _short_names(results: Sequence[_Counted]) -> list[str]:
    """Names results by their architectures if that tells them apart, and else by their labels."""
    architectures = [result.architecture for result in results]
    if len(set(architectures)) == len(results):
        return architectures
    return [short(result.label) for result in results]


def _rates_title(means: Mapping[str, float]) -> str:
    ranked = sorted(means, key=lambda name: means[name])
    fewest = ranked[0]
    most = ranked[-1]
    return (
        f"{most} executes {tenths(means[most])} guards per 1,000 instructions, "
        f"and {fewest} {tenths(means[fewest])}"
    )


def rates_figure(comparison: Comparison) -> Drawing | None:
    """Draws each result's rate of guards in the subtests that all of them have counted."""
    results = _counted(comparison)
    shared = _shared_subtests(results)
    if len(results) < 2 or not shared:
        return None
    means = {}
    with styled():
        axes = canvas(0.9 + 0.2 * len(shared))
        for index, (name, result) in enumerate(zip(_short_names(results), results, strict=True)):
            rates = [result.subtests[subtest]["per_1000"]["guards"] for subtest in shared]
            style = line_style(index)
            axes.plot(rates, range(len(shared)), linestyle="", markersize=5, label=name, **style)
            means[name] = result.mean("guards", shared)
        axes.set_yticks(range(len(shared)), [short(name) for _, name in shared])
        axes.set(xlabel="Guards per 1,000 executed instructions", ylabel="Subtest")
        axes.set(xlim=(0, None), ylim=(len(shared) - 0.5, -0.5))
        subtitle = f"Mean over {counted(len(shared), 'subtest')} of {shared[0][0]}; exact counts"
        caption = (
            "Each rate is relative to that result's own instructions. "
            "The same work can take more instructions on one architecture than on another."
        )
        return finish(axes, "guard-rates", _rates_title(means), caption, 3, subtitle)


def _heading(result: Result, workload: str, all_results: Sequence[Result]) -> str:
    """Returns the workload's name, with the result's label if another result has it too."""
    for other in all_results:
        if other is not result and any(row["workload"] == workload for row in other["pairs"]):
            return f"{workload}: {result['label']}"
    return workload


def pairs_drawing(comparison: Comparison) -> Drawing | None:
    results = comparison["results"]
    rows = []
    for result in results:
        for pairs in result["pairs"]:
            row = pairs.copy()
            row["workload"] = _heading(result, pairs["workload"], results)
            rows.append(row)
    return pairs_figure.draw(rows)
