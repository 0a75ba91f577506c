"""From a subtest's cells to its cost, each function's share of that, and the time that each variant wins.

A cell gives one value of each, and intervals are over cells: its processes are fresh, and its stretches are not
independent. Values are logarithms of ratios of time until they are shown. They are plain least squares. Where a host
is steady in one state and noisy in another, a robust fit would report the steady state's effect, and not the mean.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import special

from jitstats import intervals
from jitstats.explanation.record import REFERENCE, Cell, Part, Subtest
from jitstats.intervals import Interval

__all__ = ["Estimates", "combined"]


@dataclass(frozen=True)
class _Fit:
    cost: float
    won: Mapping[str, float]
    #: They add up to the cost. Empty without samples.
    shares: Mapping[str, float]
    #: A part of those.
    loads: Mapping[str, float]


def _shares(part: Part, samples: Mapping[str, tuple[float, float]], cost: float) -> dict[str, float]:
    """The extra time of each, in a unit that makes the sum over all places the logarithm of the whole ratio."""
    arm, baseline = sum(part.arm.values()), sum(part.baseline.values())
    if not arm or not baseline:
        return {}
    ratio, unit = math.exp(cost), float(special.exprel(cost))
    return {key: (ratio * after / arm - before / baseline) / unit for key, (before, after) in samples.items()}


def _means(shares: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: fmean(each.get(key, 0) for each in shares) for key in set[str]().union(*shares)}


def _indicators(labels: Sequence[object], levels: Sequence[object]) -> intervals.Values:
    return np.array([[label == level for level in levels] for label in labels], float).reshape(len(labels), -1)


def _of_part(part: Part) -> _Fit:
    """log(time) = variant + process + stretch. A stretch's term takes up whatever slowed the whole core."""
    stretches, processes, variants, times = zip(*part.runs, strict=True)
    tried, copies = sorted(set(variants) - {REFERENCE}), sorted(set(processes) - {0})
    terms = [(processes, copies), (variants, tried), (stretches, sorted(set(stretches)))]
    fitted = np.linalg.lstsq(np.hstack([_indicators(*term) for term in terms]), np.log(times))[0]
    cost = float(fitted[: len(copies)].mean())
    won = dict(zip(tried, (-fitted[len(copies) :]).tolist(), strict=False))
    places = {key: (part.baseline.get(key, 0), part.arm.get(key, 0)) for key in part.arm | part.baseline}
    return _Fit(cost, won, _shares(part, places, cost), _shares(part, part.loads, cost))


def _of_cell(cell: Cell) -> _Fit:
    """A subtest's benchmarks weigh the same, as in Octane."""
    fits = [_of_part(part) for part in cell.parts]
    tried = [name for name in fits[0].won if all(name in fit.won for fit in fits)]
    sampled = fits if all(fit.shares for fit in fits) else []
    return _Fit(
        fmean(fit.cost for fit in fits),
        {name: fmean(fit.won[name] for fit in fits) for name in tried},
        _means([fit.shares for fit in sampled]),
        _means([fit.loads for fit in sampled]),
    )


class Estimates:
    """Of a subtest that has a cell. All are in percent of the arm's time, so they can be set against each other."""

    def __init__(self, subtest: Subtest) -> None:
        self._all = [_of_cell(cell) for cell in subtest.cells]
        self._ranking = [fit for fit, cell in zip(self._all, subtest.cells, strict=True) if not cell.confirms]
        self.costs = [fit.cost for fit in self._ranking]

    def cost(self) -> Interval:
        return intervals.score_loss(self.costs)

    def _ranked(self, by_cell: Sequence[Mapping[str, float]]) -> dict[str, Interval]:
        scale = 100 * float(special.exprel(-fmean(self.costs))) if by_cell else 0
        keys = sorted(set[str]().union(*by_cell))
        found = {key: intervals.mean([scale * cell.get(key, 0) for cell in by_cell]) for key in keys}
        return dict(sorted(found.items(), key=lambda item: -item[1].estimate))

    def shares(self) -> dict[str, Interval]:
        """By place, the largest first. They add up to the cost. Empty unless the cells have samples."""
        return self._ranked([fit.shares for fit in self._ranking if fit.shares])

    def load_shares(self) -> dict[str, Interval]:
        """By load, the largest first. Each is a part of its function's share."""
        return self._ranked([fit.loads for fit in self._ranking if fit.shares])

    def gains(self, variant: str) -> list[float]:
        """One for each cell that tried it."""
        return [fit.won[variant] for fit in self._all if variant in fit.won]

    def won(self, variant: str) -> Interval | None:
        return intervals.score_loss(gains) if (gains := self.gains(variant)) else None

    def not_won(self, variant: str) -> Interval | None:
        """The points of the cost that remain, in the cells that tried it."""
        fits = [fit for fit in self._all if variant in fit.won]
        return intervals.step([fit.cost for fit in fits], [fit.won[variant] for fit in fits]) if fits else None


def combined(by_subtest: Sequence[Sequence[float]]) -> Interval | None:
    """The geometric mean over subtests, with Welch's interval. None if any of them has no value."""
    if not all(by_subtest):
        return None
    centre = fmean(map(fmean, by_subtest))
    if min(map(len, by_subtest)) < 2:
        return Interval(centre).map(intervals.loss_pct)
    variances = np.array([np.var(values, ddof=1) / len(values) for values in by_subtest])
    margin = 0.0
    if variances.any():
        freedom = variances.sum() ** 2 / (variances**2 / [len(values) - 1 for values in by_subtest]).sum()
        margin = float(special.stdtrit(freedom, 0.975)) * math.sqrt(variances.sum()) / len(by_subtest)
    return Interval(centre, centre - margin, centre + margin).map(intervals.loss_pct)
