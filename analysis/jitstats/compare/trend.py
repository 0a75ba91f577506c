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
from jitstats.stats.intervals import ends

#: Fewer results are only set side by side.
_LEAST_POINTS = 5
#: The chance that a trend without a step is given one.
_FALSE_ALARMS = 0.01
#: Half of a 95% interval, and the median absolute deviation, in normal standard deviations.
_HALF_WIDTH = float(ndtri(0.975))
_MEDIAN_DEVIATION = float(ndtri(0.75))
#: This keeps the weights finite where all results are equal.
_LEAST_VARIANCE = 1e-12


class Point(TypedDict):
    label: str
    date: str
    score_loss_pct: Bounds


class Plateau(TypedDict):
    """The mean from one step to the next."""

    #: The places of its first and its last result among the points.
    first: int
    last: int
    score_loss_pct: float


class TrendStep(TypedDict):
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
    levels: list[Plateau]
    steps: list[TrendStep]


class _Dated(NamedTuple):
    point: Point
    variance: float
    entry: Entry


class _History(NamedTuple):
    """An arm's losses in the order of their dates, each with the variance of its error."""

    losses: Values
    variances: Values

    def mean(self, start: int, end: int) -> Estimate:
        """Returns the inverse-variance weighted mean of the results from `start` up to `end`."""
        weights = 1 / self.variances[start:end]
        mean = float(weights @ self.losses[start:end] / weights.sum())
        return Estimate(mean, float(1 / weights.sum()), math.inf)

    def jump(self, start: int, cut: int, end: int) -> Estimate:
        """Returns the change of the mean at `cut`, between `start` and `end`."""
        before = self.mean(start, cut)
        after = self.mean(cut, end)
        return Estimate(after.value - before.value, before.variance + after.variance, math.inf)


def _date(entry: Entry) -> str | None:
    """Returns the date in the folder's name, or else that of its study.

    The name wins because old builds are often measured on one day.
    """
    in_name = re.findall(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)", Path(entry.source).absolute().name)
    for text in [*in_name[:1], entry.created]:
        try:
            return datetime.fromisoformat(text).replace(tzinfo=None).isoformat()
        except ValueError:
            continue
    return None


def _history(dated: Sequence[_Dated]) -> _History:
    """Returns the losses, with variances that allow for the host's changes between the results.

    Results scatter by more than their own intervals say. The median absolute difference between
    neighbours shows by how much, and is not moved by the few that are steps. An interval that is
    narrower than the usual one is so mostly by luck.
    """
    losses = np.array([result.point["score_loss_pct"]["estimate"] for result in dated])
    stated = np.array([result.variance for result in dated])
    usual = np.median(stated)
    scatter = (np.median(np.abs(np.diff(losses))) / _MEDIAN_DEVIATION) ** 2 / 2
    excess = max(scatter - usual, 0)
    return _History(losses, np.maximum(stated, usual) + excess + _LEAST_VARIANCE)


def _cuts(history: _History, start: int, end: int) -> Iterator[int]:
    """Finds the steps by binary segmentation, with Bonferroni's correction for all places."""

    def z_score(cut: int) -> float:
        jump = history.jump(start, cut, end)
        return abs(jump.value) / math.sqrt(jump.variance)

    best = max(range(start + 1, end), key=z_score, default=None)
    places = len(history.losses) - 1
    threshold = -ndtri(_FALSE_ALARMS / 2 / places)
    if best is not None and z_score(best) > threshold:
        yield from _cuts(history, start, best)
        yield best
        yield from _cuts(history, best, end)


def _step(before: _Dated, after: _Dated, jump: Estimate) -> TrendStep:
    old = before.entry.fields
    new = after.entry.fields
    return {
        "before": before.point["label"],
        "after": after.point["label"],
        "change_pct": jump.interval().as_json(),
        "differences": [name for name in old | new if old.get(name) != new.get(name)],
    }


def _subject(entry: Entry) -> str:
    fields = entry.fields
    subject = f"{entry.work or fields['workload']} in {fields['browser']} on {fields.get('cpu')}"
    if fields.get("core") in ("own", "shared"):
        subject += f", {fields['core']} core"
    return subject


def _trend(arm: str, results: Sequence[_Dated]) -> Trend:
    dated = sorted(results, key=lambda result: (result.point["date"], result.entry.created))
    history = _history(dated)
    spans = list(pairwise([0, *_cuts(history, 0, len(dated)), len(dated)]))
    levels = [
        Plateau(first=start, last=end - 1, score_loss_pct=history.mean(start, end).value)
        for start, end in spans
    ]
    steps = []
    for (start, cut), (_, end) in pairwise(spans):
        steps.append(_step(dated[cut - 1], dated[cut], history.jump(start, cut, end)))
    return {
        "arm": arm,
        "of": _subject(dated[0].entry),
        "points": [result.point for result in dated],
        "levels": levels,
        "steps": steps,
    }


def _dated_losses(entry: Entry, label: str) -> Iterator[tuple[str, _Dated]]:
    """Yields each arm that has an interval, if the entry has a date."""
    date = _date(entry)
    if not date:
        return
    for arm in entry.arms[1:]:
        loss = arm["score_loss_pct"]
        both = ends(loss)
        if loss and both:
            low, high = both
            variance = ((high - low) / 2 / _HALF_WIDTH) ** 2
            point = Point(label=label, date=date, score_loss_pct=loss)
            yield arm["name"], _Dated(point, variance, entry)


def trends(entries: Sequence[Entry], labels: Sequence[str]) -> list[Trend]:
    """Returns a trend for each arm, machine, browser and work: another machine is never a step."""
    series: dict[tuple[str, object], list[_Dated]] = defaultdict(list)
    for entry, label in zip(entries, labels, strict=True):
        for arm, dated in _dated_losses(entry, label):
            conditions = entry.comparable, entry.fields["browser"], entry.arms[0]["name"]
            series[arm, conditions].append(dated)
    return [_trend(arm, dated) for (arm, _), dated in series.items() if len(dated) >= _LEAST_POINTS]
