"""The one document that `compare --json` prints and that its tables and page are drawn from."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NotRequired, TypedDict

from jitstats.compare import trend, unpaired
from jitstats.compare.entry import Entry, Series
from jitstats.kinds.capture.overview import Overview
from jitstats.kinds.capture.pairs import Pairs
from jitstats.kinds.common.document import ArmLoss, EmulatedCounts
from jitstats.kinds.costs import published as paper
from jitstats.stats import intervals
from jitstats.store.format import FORMAT, Facts
from jitstats.warnings import Notice, WarningDetail, comparisons, listed

#: Which two things a change is between, and what of theirs it compares.
_Between = TypedDict("_Between", {"from": str, "to": str, "of": str})


class SeriesSummary(TypedDict):
    """The mean of a series, with its 95% interval."""

    name: str
    unit: str
    n: int
    failures: int
    mean: float | None
    low: float | None
    high: float | None


class ScoreChange(_Between, unpaired.UnpairedChange):
    """The change in absolute score from one result, or one command, to another."""


class Result(TypedDict):
    """One source of a comparison."""

    label: str
    source: str
    kind: str
    #: Its value of the field that --by names.
    group: str | None
    fields: Facts
    arms: list[ArmLoss]
    values: list[SeriesSummary]
    #: The counts of emulated guests, by arm.
    counts: dict[str, EmulatedCounts]
    #: The sites of a capture, by arm and class.
    sites: dict[str, dict[str, int]]
    pairs: list[Pairs]
    executed: list[Overview]


class Comparison(TypedDict):
    format: int
    by: str | None
    results: list[Result]
    #: The fields that are not the same in all results.
    differences: list[str]
    unpaired: list[ScoreChange]
    trends: list[trend.Trend]
    published: paper.Published | None
    warnings: list[str]
    warning_details: list[WarningDetail]
    written: NotRequired[list[str]]


def field_names(entries: Sequence[Entry]) -> list[str]:
    """Returns the fields that any of the entries has."""
    return list(dict.fromkeys(name for entry in entries for name in entry.fields))


def core_states(comparison: Comparison) -> set[str]:
    """Returns the states of the core in which the results' costs were measured."""
    return {str(result["fields"]["core"]) for result in comparison["results"] if result["arms"]}


def must_name_core(comparison: Comparison) -> bool:
    """Tells whether a reader has to be told each result's state of the core."""
    states = core_states(comparison)
    return len(states) > 1 or "shared" in states


def _labels(entries: Sequence[Entry]) -> list[str]:
    """Returns the last part of each path if that tells them apart, and else the whole paths."""
    names = [Path(entry.source).absolute().name for entry in entries]
    if len(set(names)) == len(names):
        return names
    return [entry.source for entry in entries]


def _summary_of(series: Series) -> SeriesSummary:
    mean = intervals.mean(series.values) if series.values else None
    return {
        "name": series.name,
        "unit": series.unit,
        "n": len(series.values),
        "failures": series.failures,
        "mean": mean.estimate if mean else None,
        "low": mean.low if mean else None,
        "high": mean.high if mean else None,
    }


def _between_commands(entry: Entry, label: str) -> Iterator[ScoreChange]:
    """Sets each command against the first: hyperfine measures alternatives, one after another."""
    first, *others = entry.series
    for other in others:
        if change := unpaired.change(first, other):
            yield {"from": first.name, "to": other.name, "of": label, **change}


def _between_entries(before: Entry, after: Entry, labels: tuple[str, str]) -> Iterator[ScoreChange]:
    """Sets each series against the earlier one of the same name."""
    earlier = {series.name: series for series in before.series}
    for series in after.series:
        if series.name not in earlier:
            continue
        if change := unpaired.change(earlier[series.name], series):
            yield {"from": labels[0], "to": labels[1], "of": series.name, **change}


def _changes(entries: Sequence[Entry], labels: Sequence[str]) -> list[ScoreChange]:
    """Sets each source against the last before it that did the same work on the same machine."""
    changes: list[ScoreChange] = []
    last: dict[object, tuple[Entry, str]] = {}
    for entry, label in zip(entries, labels, strict=True):
        if entry.kind == "hyperfine":
            changes += _between_commands(entry, label)
        if entry.comparable in last:
            earlier, earlier_label = last[entry.comparable]
            changes += _between_entries(earlier, entry, (earlier_label, label))
        last[entry.comparable] = entry, label
    return changes


def _warnings(entries: Sequence[Entry], labels: Sequence[str]) -> Iterator[Notice]:
    collectors = set()
    for entry, label in zip(entries, labels, strict=True):
        yield from entry.warnings
        for series in entry.series:
            if series.failures:
                yield comparisons.FAILED_RUNS(label=label, count=series.failures, name=series.name)
        if "collector" in entry.fields:
            collectors.add(str(entry.fields["collector"]))
    if len(collectors) > 1:
        yield comparisons.MIXED_COLLECTORS()


def _differences(entries: Sequence[Entry]) -> list[str]:
    differing = []
    for name in field_names(entries):
        values = {str(entry.fields.get(name)) for entry in entries if entry.fields}
        if len(values) > 1:
            differing.append(name)
    return differing


def _result(entry: Entry, label: str, by: str | None) -> Result:
    return {
        "label": label,
        "source": entry.source,
        "kind": entry.kind,
        "group": str(entry.fields.get(by) or "unknown") if by else None,
        "fields": entry.fields,
        "arms": entry.arms,
        "values": [_summary_of(series) for series in entry.series],
        "counts": entry.counts,
        "sites": entry.sites,
        "pairs": entry.pairs,
        "executed": entry.executed,
    }


def compare(
    entries: Sequence[Entry], by: str | None = None, *, published: bool = False
) -> Comparison:
    """Sets the entries side by side, grouped by one of their fields if `by` names it."""
    labels = _labels(entries)
    results = [_result(entry, label, by) for entry, label in zip(entries, labels, strict=True)]
    groups = list(dict.fromkeys(result["group"] for result in results))
    results.sort(key=lambda result: groups.index(result["group"]))
    warned = listed(_warnings(entries, labels))
    return {
        "format": FORMAT,
        "by": by,
        "results": results,
        "differences": _differences(entries),
        "unpaired": _changes(entries, labels),
        "trends": trend.trends(entries, labels),
        "published": paper.read() if published else None,
        "warnings": warned["warnings"],
        "warning_details": warned["warning_details"],
    }
