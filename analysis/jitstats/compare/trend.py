"""An arm's cost over dated results, and the places where it steps."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypedDict

import numpy as np
from scipy.special import ndtri

from jitstats.compare.entry import Entry
from jitstats.stats.estimator import Bounds, Estimate, Values

#: Fewer results are only set side by side.
_LEAST_POINTS = 5
_FALSE_ALARMS = 0.01
_NORMAL = float(ndtri(0.975))

Point = TypedDict("Point", {"label": str, "date": str, "score_loss_pct": Bounds})
#: The mean from one step to the next. `first` and `last` are places in the points.
Level = TypedDict("Level", {"first": int, "last": int, "score_loss_pct": float})


class Step(TypedDict):
    #: The labels of the results on either side.
    before: str
    after: str
    change_pct: Bounds
    #: The fields that differ between those two.
    differences: list[str]


class Trend(TypedDict):
    arm: str
    #: The machine and the work.
    of: str
    points: list[Point]
    levels: list[Level]
    steps: list[Step]


class _Dated(NamedTuple):
    point: Point
    variance: float
    entry: Entry


def _date(entry: Entry) -> str | None:
    """A date in the folder's name wins: old builds are often measured on one day."""
    named = re.search(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)", Path(entry.source).absolute().name)
    for text in filter(None, (named and named[0], entry.created)):
        try:
            return datetime.fromisoformat(text).replace(tzinfo=None).isoformat()
        except ValueError:
            continue
    return None


def _variances(values: Values, own: Values) -> Values:
    """Results scatter by more than their own intervals say, as the host changes between them.

    The distances between neighbours show by how much. Their median is not moved by the few that are steps.
    And an interval that is narrower than the usual one is so mostly by luck.
    """
    scatter = (np.median(np.abs(np.diff(values))) / ndtri(0.75)) ** 2 / 2
    found: Values = np.maximum(own, np.median(own)) + max(scatter - np.median(own), 0) + 1e-12
    return found


def _mean(values: Values, variances: Values, span: slice) -> tuple[float, float]:
    """Returns the weighted mean of that span, and its variance."""
    weights = 1 / variances[span]
    return float(weights @ values[span] / weights.sum()), float(1 / weights.sum())


def _jump(values: Values, variances: Values, start: int, at: int, end: int) -> tuple[float, float]:
    """Returns the change of the mean at `at`, and its standard error."""
    (before, first), (after, second) = (
        _mean(values, variances, slice(*ends)) for ends in ((start, at), (at, end))
    )
    return after - before, math.sqrt(first + second)


def _cuts(values: Values, variances: Values, start: int, end: int) -> Iterator[int]:
    """Binary segmentation, with Bonferroni's correction for all the places that a step could have."""

    def strength(at: int) -> float:
        size, error = _jump(values, variances, start, at, end)
        return abs(size) / error

    best = max(range(start + 1, end), key=strength, default=None)
    if best and strength(best) > -ndtri(_FALSE_ALARMS / 2 / (len(values) - 1)):
        yield from _cuts(values, variances, start, best)
        yield best
        yield from _cuts(values, variances, best, end)


def _trend(arm: str, dated: Sequence[_Dated]) -> Trend:
    values = np.array([each.point["score_loss_pct"]["estimate"] for each in dated])
    variances = _variances(values, np.array([each.variance for each in dated]))
    ends = [0, *_cuts(values, variances, 0, len(values)), len(values)]
    steps: list[Step] = []
    for start, at, end in zip(ends, ends[1:], ends[2:], strict=False):
        size, error = _jump(values, variances, start, at, end)
        old, new = dated[at - 1].entry.fields, dated[at].entry.fields
        steps.append(
            {
                "before": dated[at - 1].point["label"],
                "after": dated[at].point["label"],
                "change_pct": Estimate(size, error**2, math.inf).interval().as_json(),
                "differences": [name for name in old | new if old.get(name) != new.get(name)],
            }
        )
    fields, work = dated[0].entry.fields, dated[0].entry.work
    of_core = f", {fields['core']} core" if fields.get("core") in ("own", "shared") else ""
    return {
        "arm": arm,
        "of": f"{work or fields['workload']} in {fields['browser']} on {fields.get('cpu')}{of_core}",
        "points": [each.point for each in dated],
        "levels": [
            {
                "first": start,
                "last": end - 1,
                "score_loss_pct": _mean(values, variances, slice(start, end))[0],
            }
            for start, end in pairwise(ends)
        ],
        "steps": steps,
    }


def trends(entries: Sequence[Entry], labels: Sequence[str]) -> list[Trend]:
    """One for each arm, machine, browser and work: another machine is never a step."""
    series: dict[tuple[str, object], list[_Dated]] = defaultdict(list)
    for entry, label in zip(entries, labels, strict=True):
        for arm in entry.arms[1:] if (date := _date(entry)) else ():
            if (
                date
                and (loss := arm["score_loss_pct"])
                and loss["low"] is not None
                and loss["high"] is not None
            ):
                point = Point(label=label, date=date, score_loss_pct=loss)
                same = entry.comparable, entry.fields["browser"], entry.arms[0]["name"]
                variance = ((loss["high"] - loss["low"]) / 2 / _NORMAL) ** 2
                series[arm["name"], same].append(_Dated(point, variance, entry))
    return [
        _trend(arm, sorted(dated, key=lambda each: (each.point["date"], each.entry.created)))
        for (arm, _), dated in series.items()
        if len(dated) >= _LEAST_POINTS
    ]
