"""The statistics that size a detector of guards, as tables to read and to export."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from jitasm.capture.documents import Exact, Gadgets, GadgetStatistics, InFlight, Repeated
from jitasm.capture.gadgets import ALL, REACH, TABLE_ENTRIES, TABLE_WAYS, WINDOWS
from jitstats.kinds.capture.document import OTHER, ArmOrFile, Document, engine_of, label
from jitstats.kinds.capture.executed import rate_text
from jitstats.render.numbers import UNAVAILABLE, tenths
from jitstats.render.sections import Table, as_detail

#: A table is large enough once it hits for this share of the executed guards.
WANTED_HIT_PCT = 95
#: The ways of the tables whose hit rates are drawn, and shown for each class.
USUAL_WAYS = 4
#: The window that titles and comparisons quote, in instructions.
USUAL_WINDOW = 256
_SOURCE = "from weighted regions"


class Row(NamedTuple):
    """The statistics of one class of guards, or of all, in one subtest or in all."""

    subtest: str
    guard_class: str
    statistics: GadgetStatistics
    exact: Exact

    @property
    def names(self) -> list[str]:
        return [self.subtest, self.guard_class]

    @property
    def exact_per_1000(self) -> float:
        rates = self.exact["per_1000"]["classes"]
        if self.guard_class == ALL:
            return sum(rate for name, rate in rates.items() if name != OTHER)
        return rates[self.guard_class]


def of_capture(capture: ArmOrFile) -> Gadgets | None:
    return capture["exact"].get("gadgets") if capture["exact"] else None


def _rows_of(subtest: str, exact: Exact | None) -> list[Row]:
    gadgets = exact.get("gadgets") if exact else None
    if not exact or not gadgets:
        return []
    by_class = {ALL: gadgets, **gadgets["by_class"]}
    return [Row(subtest, name, statistics, exact) for name, statistics in by_class.items()]


def subtest_rows(capture: ArmOrFile) -> list[Row]:
    subtests = capture["by_subtest"]
    return [row for name, subtest in subtests.items() for row in _rows_of(name, subtest["exact"])]


def _rows(capture: ArmOrFile) -> list[Row]:
    rows = subtest_rows(capture)
    if len(capture["by_subtest"]) > 1:
        rows += _rows_of("all", capture["exact"])
    return rows


def hit_pcts(statistics: GadgetStatistics, ways: int) -> dict[int, float]:
    """Returns the hit rate of a table with so many ways, by its entries."""
    tables = statistics["pc_table"]
    return {table["entries"]: table["hit_pct"] for table in tables if table["ways"] == ways}


def entries_needed(statistics: GadgetStatistics, ways: int) -> int | None:
    """Returns the size of the smallest table with the wanted hit rate, if any has it."""
    hits = hit_pcts(statistics, ways)
    return next((entries for entries, pct in hits.items() if pct >= WANTED_HIT_PCT), None)


def in_usual_window(statistics: GadgetStatistics) -> tuple[InFlight, Repeated]:
    place = WINDOWS.index(USUAL_WINDOW)
    return statistics["in_flight"][place], statistics["repeated"][place]


def pct_text(value: float | None) -> str:
    return UNAVAILABLE if value is None else tenths(value)


def in_flight_text(mean: float, p99: int, most: int) -> str:
    return f"{tenths(mean)} / {p99} / {most}"


def _smallest_table(statistics: GadgetStatistics, ways: int) -> str:
    entries = entries_needed(statistics, ways)
    if not entries:
        return f"over {max(TABLE_ENTRIES):,}"
    return f"{entries:,} ({tenths(hit_pcts(statistics, ways)[entries])}%)"


def sizing_table(capture: ArmOrFile) -> Table:
    rows = []
    for row in _rows(capture):
        if row.guard_class == ALL:
            sizes = [_smallest_table(row.statistics, ways) for ways in TABLE_WAYS]
            rows.append([row.subtest, *sizes])
    title = (
        f"{label(capture)}: entries that a PC-indexed table needs for a {WANTED_HIT_PCT}% hit rate "
        f"on executed guards, {_SOURCE}"
    )
    ways = ["direct-mapped" if ways == 1 else f"{ways} ways" for ways in TABLE_WAYS]
    return Table(title, ["subtest", *ways], rows)


def _by_class(title: str, header: Sequence[str], rows: list[list[str]]) -> Table:
    whole_header = ["subtest", "class", *header]
    return Table(f"{title}, {_SOURCE}", whole_header, rows, range(2, len(whole_header)))


def _hits_table(capture: ArmOrFile) -> Table:
    rows = []
    for row in _rows(capture):
        rows.append([*row.names, *map(tenths, hit_pcts(row.statistics, USUAL_WAYS).values())])
    title = f"{label(capture)}: hit rate (%) of a {USUAL_WAYS}-way PC-indexed table with N entries"
    return _by_class(title, list(map(str, TABLE_ENTRIES)), rows)


def in_flight_table(capture: ArmOrFile) -> Table:
    rows = []
    for row in _rows(capture):
        windows = row.statistics["in_flight"]
        cells = [in_flight_text(size["mean"], size["p99"], size["max"]) for size in windows]
        rows.append([*row.names, *cells])
    title = (
        f"{label(capture)}: guards in flight in a window of N instructions "
        "(mean / 99th percentile / maximum)"
    )
    return _by_class(title, list(map(str, WINDOWS)), rows)


def dependence_table(capture: ArmOrFile) -> Table:
    rows = []
    for row in _rows(capture):
        statistics = row.statistics
        shares = [
            statistics["loads_pct"]["0"],
            statistics["condition_from_load_pct"],
            statistics["condition_missed_l1_pct"],
        ]
        rows.append([*row.names, f"{statistics['loads_per_guard']:.2f}", *map(pct_text, shares)])
    title = f"{label(capture)}: dependences between guards and loads within {REACH} instructions"
    header = ["loads per guard", "no load, %", "condition from a load, %", "of those, L1 miss, %"]
    return _by_class(title, header, rows)


def repeats_table(capture: ArmOrFile) -> Table:
    rows = []
    for row in _rows(capture):
        shares = [pct_text(size["pct"]) for size in row.statistics["repeated"]]
        rows.append([*row.names, *shares, tenths(row.statistics["subject_known_pct"])])
    title = f"{label(capture)}: % of guards that repeat a check made in the last N instructions"
    return _by_class(title, [*map(str, WINDOWS), "checked address identified, %"], rows)


def _sample_table(capture: ArmOrFile) -> Table:
    rows = []
    for row in _rows(capture):
        rates = map(rate_text, (row.statistics["sampled_per_1000"], row.exact_per_1000))
        rows.append([*row.names, f"{row.statistics['sampled_guards']:,}", *rates])
    title = f"{label(capture)}: how well the sampled regions represent the whole run"
    header = ["subtest", "class", "sampled guards", "per 1,000, sampled", "per 1,000, exact"]
    return Table(title, header, rows, range(2, len(header)))


def tables(capture: ArmOrFile) -> list[Table]:
    """Returns the size of a table, which a live command prints too, and then the details."""
    details = [_hits_table, in_flight_table, dependence_table, repeats_table, _sample_table]
    return [sizing_table(capture), *(as_detail(make(capture)) for make in details)]


def _guard_values(row: Row) -> Iterator[dict[str, object]]:
    statistics = row.statistics
    yield {
        "sampled_guards": statistics["sampled_guards"],
        "sampled_per_1000": statistics["sampled_per_1000"],
        "exact_per_1000": row.exact_per_1000,
        "loads_per_guard": statistics["loads_per_guard"],
        **{f"loads_{number}_pct": pct for number, pct in statistics["loads_pct"].items()},
        "condition_from_load_pct": statistics["condition_from_load_pct"],
        "condition_missed_l1_pct": statistics["condition_missed_l1_pct"],
        "subject_known_pct": statistics["subject_known_pct"],
    }


def _window_values(row: Row) -> Iterator[dict[str, object]]:
    windows = zip(row.statistics["in_flight"], row.statistics["repeated"], strict=True)
    for in_flight, repeated in windows:
        yield {
            "window": in_flight["window"],
            "in_flight_mean": in_flight["mean"],
            "in_flight_p99": in_flight["p99"],
            "in_flight_max": in_flight["max"],
            "repeated_pct": repeated["pct"],
        }


def _table_values(row: Row) -> Iterator[dict[str, object]]:
    for table in row.statistics["pc_table"]:
        yield dict(table)


def data(document: Document, suite: str) -> dict[str, list[dict[str, object]]]:
    """Returns the statistics of every arm as records of plain values, by their table's name."""
    makers = {"gadgets": _guard_values, "windows": _window_values, "pc-table": _table_values}
    by_table = {}
    for name, values_of in makers.items():
        records: list[dict[str, object]] = []
        for capture in document["captures"]:
            for row in _rows(capture):
                keys = {"arm": label(capture), "suite": suite}
                keys |= {"subtest": row.subtest, "class": row.guard_class}
                origin = {"engine": engine_of(capture), "architecture": capture["architecture"]}
                records += [keys | values | origin for values in values_of(row)]
        if records:
            by_table[name] = records
    return by_table
