"""The one document that `compare --json` prints and that its tables and page are drawn from."""

from collections.abc import Iterator, Sequence
from dataclasses import astuple
from pathlib import Path
from typing import NotRequired, TypedDict

from jitstats.compare import trend, unpaired
from jitstats.compare.entry import Entry, Series
from jitstats.kinds.capture.pairs import Pairs
from jitstats.kinds.common.document import ArmLoss, Counts
from jitstats.kinds.costs import published as _published
from jitstats.stats import intervals
from jitstats.store.format import FORMAT, Facts
from jitstats.warnings import Notice, WarningDetail, comparisons, listed

_Between = TypedDict("_Between", {"from": str, "to": str, "of": str})
_Counted = TypedDict("_Counted", {"name": str, "unit": str, "n": int, "failures": int})


class _Values(_Counted):
    mean: float | None
    low: float | None
    high: float | None


class _Change(_Between, unpaired.Change):
    pass


class Result(TypedDict):
    label: str
    source: str
    kind: str
    group: str | None
    fields: Facts
    arms: list[ArmLoss]
    values: list[_Values]
    #: By arm, of emulated guests.
    counts: NotRequired[dict[str, Counts]]
    #: By arm and class, of a capture.
    sites: NotRequired[dict[str, dict[str, int]]]
    pairs: NotRequired[list[Pairs]]


class Comparison(TypedDict):
    format: int
    by: str | None
    results: list[Result]
    differences: list[str]
    unpaired: list[_Change]
    published: _published.Published | None
    warnings: list[str]
    warning_details: list[WarningDetail]
    trends: NotRequired[list[trend.Trend]]
    written: NotRequired[list[str]]


def field_names(entries: Sequence[Entry]) -> list[str]:
    return list(dict.fromkeys(name for entry in entries for name in entry.fields))


def _labels(entries: Sequence[Entry]) -> list[str]:
    """The last part of each path, where that tells them apart."""
    short = [Path(entry.source).absolute().name for entry in entries]
    return short if len(set(short)) == len(short) else [entry.source for entry in entries]


def _series(series: Series) -> _Values:
    mean, low, high = astuple(intervals.mean(series.values)) if series.values else (None,) * 3
    about = _Counted(
        name=series.name, unit=series.unit, n=len(series.values), failures=series.failures
    )
    return {**about, "mean": mean, "low": low, "high": high}


def _changes(entries: Sequence[Entry], labels: Sequence[str]) -> list[_Change]:
    """Each source against the last one before it that did the same work on the same machine."""
    found: list[_Change] = []
    last: dict[object, tuple[Entry, str]] = {}
    for entry, label in zip(entries, labels, strict=True):
        pairs = []
        if entry.kind == "hyperfine":  # Its commands are alternatives, measured one after another.
            pairs += [
                (entry.series[0].name, each.name, label, entry.series[0], each)
                for each in entry.series[1:]
            ]
        if entry.comparable in last:
            earlier, earlier_label = last[entry.comparable]
            known = {series.name: series for series in earlier.series}
            shared = [each for each in entry.series if each.name in known]
            pairs += [(earlier_label, label, each.name, known[each.name], each) for each in shared]
        last[entry.comparable] = entry, label
        found += [
            {"from": source, "to": target, "of": subject, **change}
            for source, target, subject, before, after in pairs
            if (change := unpaired.change(before, after))
        ]
    return found


def _warnings(entries: Sequence[Entry], labels: Sequence[str]) -> Iterator[Notice]:
    for entry, label in zip(entries, labels, strict=True):
        yield from entry.warnings
        for series in entry.series:
            if series.failures:
                yield comparisons.FAILED_RUNS(label=label, count=series.failures, name=series.name)
    if (
        len({str(entry.fields["collector"]) for entry in entries if "collector" in entry.fields})
        > 1
    ):
        yield comparisons.MIXED_COLLECTORS()


def compare(
    entries: Sequence[Entry], by: str | None = None, *, published: bool = False
) -> Comparison:
    labels = _labels(entries)
    described: list[Result] = [
        {
            "label": label,
            "source": entry.source,
            "kind": entry.kind,
            "group": str(entry.fields.get(by) or "unknown") if by else None,
            "fields": entry.fields,
            "arms": entry.arms,
            "values": [_series(series) for series in entry.series],
            "counts": entry.counts,
            "sites": entry.sites,
            "pairs": entry.pairs,
        }
        for entry, label in zip(entries, labels, strict=True)
    ]
    groups = {
        group: place
        for place, group in enumerate(dict.fromkeys(each["group"] for each in described))
    }
    known = [entry.fields for entry in entries if entry.fields]
    warned = listed(_warnings(entries, labels))
    return {
        "format": FORMAT,
        "by": by,
        "results": sorted(described, key=lambda each: groups[each["group"]]),
        "differences": [
            name
            for name in field_names(entries)
            if len({str(each.get(name)) for each in known}) > 1
        ],
        "unpaired": _changes(entries, labels),
        "trends": trend.trends(entries, labels),
        "published": _published.read() if published else None,
        "warnings": warned["warnings"],
        "warning_details": warned["warning_details"],
    }
