"""From a subtest's cells to its cost, each function's share of that, and the time that each variant wins.

A cell gives one value of each to the estimator: its processes are fresh, and its stretches are not
independent. Values are logarithms of ratios of time until they are shown. They are plain least squares. Where a host
is steady in one state and noisy in another, a robust fit would report the steady state's effect, and not the mean.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from scipy import special

from jitstats.kinds.explanation.record import (
    BASELINE,
    COMPILER,
    REFERENCE,
    ExplainedCell,
    ExplainedPart,
    Subtest,
    variant,
)
from jitstats.stats import estimator
from jitstats.stats.estimator import CellTable, Interval, Values

_COST = "cost"


@dataclass(frozen=True)
class _Fit:
    cost: float
    won: Mapping[str, float]
    #: They add up to the cost. Empty without samples.
    shares: Mapping[str, float]
    #: Each of these two is a part of those.
    loads: Mapping[str, float]
    runtime: Mapping[str, float]


def _shares(
    part: ExplainedPart, samples: Mapping[str, tuple[float, float]], cost: float
) -> dict[str, float]:
    """Returns the extra time of each, in a unit that makes the sum over all places the logarithm of the whole ratio."""
    arm, baseline = sum(part.arm.values()), sum(part.baseline.values())
    if not arm or not baseline:
        return {}
    ratio, unit = math.exp(cost), float(special.exprel(cost))
    return {
        key: (ratio * after / arm - before / baseline) / unit
        for key, (before, after) in samples.items()
    }


def _means(shares: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {key: fmean(each.get(key, 0) for each in shares) for key in set[str]().union(*shares)}


def _indicators(labels: Sequence[object], levels: Sequence[object]) -> Values:
    return np.array([[label == level for level in levels] for label in labels], float).reshape(
        len(labels), -1
    )


def _unexplained(design: Values, values: Values) -> Values:
    return np.asarray(values - design @ np.linalg.lstsq(design, values)[0])


def _of_part(part: ExplainedPart) -> _Fit:
    """Fits log(time) = stretch + process + variant + pauses.

    A stretch's term takes up whatever slowed the whole core, and any collection that all processes shared. The last
    takes up one that fell into another stretch in some of them, which would otherwise pass for what a variant wins.
    """
    stretches, processes, variants, own_times = zip(*part.runs, strict=True)
    numbers, copies, tried = (
        sorted(set(stretches)),
        sorted(set(processes) - {0}),
        sorted(set(variants) - {REFERENCE}),
    )
    rows, times = list(zip(stretches, processes, variants, strict=True)), list(own_times)
    for name, own in part.other_runs.items():
        rows += [(stretch, name, REFERENCE) for stretch in numbers]
        times += own
    others = [*copies, *part.other_runs]
    terms = [
        _indicators(*term)
        for term in zip(zip(*rows, strict=True), (numbers, others, tried), strict=True)
    ]
    if tried and part.other_runs and part.paused_ns:
        terms.append(
            _unexplained(np.hstack(terms[:2]), np.array(part.paused_ns) / fmean(times))[:, None]
        )
    fitted = np.linalg.lstsq(np.hstack(terms), np.log(times))[0][len(numbers) :].tolist()
    levels = dict(zip(others, fitted, strict=False))
    arm = fmean(levels[copy] for copy in copies)
    cost = arm - levels.get(BASELINE, 0) / 2
    won = {name: -effect for name, effect in zip(tried, fitted[len(others) :], strict=False)}
    won |= {
        variant(kind, COMPILER): arm - levels[kind] for kind in part.other_runs if kind != BASELINE
    }
    places = {
        key: (part.baseline.get(key, 0), part.arm.get(key, 0)) for key in part.arm | part.baseline
    }
    return _Fit(
        cost, won, *(_shares(part, samples, cost) for samples in (places, part.loads, part.runtime))
    )


def of_cell(cell: ExplainedCell) -> _Fit:
    """A subtest's benchmarks weigh the same, as in Octane."""
    fits = [_of_part(part) for part in cell.parts]
    tried = [name for name in fits[0].won if all(name in fit.won for fit in fits)]
    sampled = fits if all(fit.shares for fit in fits) else []
    return _Fit(
        fmean(fit.cost for fit in fits),
        {name: fmean(fit.won[name] for fit in fits) for name in tried},
        _means([fit.shares for fit in sampled]),
        _means([fit.loads for fit in sampled]),
        _means([fit.runtime for fit in sampled]),
    )


def _blocks(by_subtest: Sequence[Sequence[tuple[int, Mapping[str, float]]]]) -> CellTable:
    """Takes each cell's round and values, all of which are measured from the reference."""
    cells = [
        (number, at, {REFERENCE: 0, **values})
        for at, own in enumerate(by_subtest)
        for number, values in own
    ]
    columns = list(
        dict.fromkeys([REFERENCE, *(column for _, _, values in cells for column in values)])
    )
    return CellTable.of(cells, columns, range(len(by_subtest)))


def _loss(blocks: CellTable, weights: Mapping[str, float]) -> Interval | None:
    return estimator.loss(blocks, weights) if weights.keys() <= set(blocks.columns) else None


def over_subtests(
    estimates: Sequence["Estimates"], variant: str | None = None, void: int = 0
) -> Interval | None:
    """Returns the geometric mean of what a variant wins, or without one, of the cost.

    `void` more subtests count in the mean, in which nothing runs that the variant would change.
    """
    if not variant:
        return _loss(_blocks([each._costs for each in estimates]), {_COST: 1})
    if not estimates:
        return None
    return _loss(
        _blocks([each._gains for each in estimates]),
        {variant: len(estimates) / (len(estimates) + void)},
    )


def cost_with(estimates: Sequence["Estimates"], variant: str) -> Interval | None:
    """Returns the arm's cost with that variant in force, as a geometric mean."""
    return _loss(_blocks([each._costs_and_gains() for each in estimates]), {_COST: 1, variant: -1})


class Estimates:
    """These are of a subtest that has a cell. All are in percent of the arm's time, so they can be compared."""

    def __init__(self, subtest: Subtest) -> None:
        self._all = [(cell.round, of_cell(cell)) for cell in subtest.cells]
        self._ranking = [
            each for each, cell in zip(self._all, subtest.cells, strict=True) if not cell.confirms
        ]
        self._costs = [(number, {_COST: fit.cost}) for number, fit in self._ranking]
        self._gains = [(number, fit.won) for number, fit in self._all]
        self.costs = [fit.cost for _, fit in self._ranking]

    def cost(self) -> Interval:
        return over_subtests([self]) or Interval(math.nan)

    def _ranked(self, by_cell: Sequence[tuple[int, Mapping[str, float]]]) -> dict[str, Interval]:
        scale = 100 * float(special.exprel(-fmean(self.costs))) if by_cell else 0
        found = {}
        for key in sorted({key for _, shares in by_cell for key in shares}):
            blocks = _blocks(
                [[(number, {_COST: scale * shares.get(key, 0)}) for number, shares in by_cell]]
            )
            if share := estimator.estimate(blocks, {_COST: 1}):
                found[key] = share.interval()
        return dict(sorted(found.items(), key=lambda item: -item[1].estimate))

    def shares(self) -> dict[str, Interval]:
        """Returns the share of each place, the largest first. They add up to the cost, and need samples."""
        return self._ranked([(number, fit.shares) for number, fit in self._ranking if fit.shares])

    def load_shares(self) -> dict[str, Interval]:
        """Returns the share of each load, the largest first. Each is a part of its function's share."""
        return self._ranked([(number, fit.loads) for number, fit in self._ranking if fit.shares])

    def _runtime_shares(self) -> dict[str, Interval]:
        """Returns the shares that make up the runtime's, from the cells that have them."""
        return self._ranked([(number, fit.runtime) for number, fit in self._ranking if fit.runtime])

    def gains(self, variant: str) -> list[float]:
        """Returns what it won in each cell that tried it."""
        return [won[variant] for _, won in self._gains if variant in won]

    def won(self, variant: str) -> Interval | None:
        return over_subtests([self], variant) if variant else None

    def _costs_and_gains(self) -> list[tuple[int, Mapping[str, float]]]:
        return [(number, {_COST: fit.cost, **fit.won}) for number, fit in self._all]

    def not_won(self, variant: str) -> Interval | None:
        """Returns the points of the cost that remain, in the cells that tried it."""
        blocks = _blocks([self._costs_and_gains()])
        return (
            estimator.points_between(blocks, {variant: 1}, {_COST: 1})
            if variant in blocks.columns
            else None
        )
