"""Names that earlier releases had for estimates from cells. They only forward to the estimator."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from jitstats import _cells, _estimator
from jitstats._estimator import Interval, Values
from jitstats.format import Sample

__all__ = ["CellCosts", "Estimate", "Strata", "cell_costs", "least_cells", "least_launches"]


class CellCosts(NamedTuple):
    round: int
    subtest: str
    #: log(time / baseline's time) by arm, with 0 for the baseline.
    costs: dict[str, float]
    seconds: float | None = None


class Estimate(NamedTuple):
    value: float
    variance: float = math.inf
    freedom: float = 0

    def interval(self, confidence: float = 0.95) -> Interval:
        return _estimator.Estimate(*self).interval(confidence)

    @property
    def p_value(self) -> float | None:
        return _estimator.Estimate(*self).p_value


def cell_costs(samples: Iterable[Sample], metric: str, baseline: str) -> list[CellCosts]:
    cells = _cells.paired(samples, metric, baseline)
    return [CellCosts(cell.round, cell.stratum.subtest, cell.costs, cell.seconds) for cell in cells]


def least_launches(arms: int) -> int:
    return _cells.LEAST_BLOCKS


def least_cells(subtests: int) -> int:
    return max(2 * subtests, _cells.LEAST_BLOCKS * _cells.LEAST_IN_BLOCK)


class Strata:
    def __init__(self, cells: Sequence[CellCosts], subtests: Sequence[str], arms: Sequence[str]) -> None:
        self.subtests, self.arms = list(subtests), list(arms)
        self._blocks = _estimator.Blocks.of((cell[:3] for cell in cells), self.arms, self.subtests)
        self.rounds = np.unique(self._blocks.block)
        member = np.eye(len(subtests))[self._blocks.stratum]
        #: These two are by subtest and arm.
        self.counts: Values = member.T @ np.isfinite(self._blocks.values)
        self.means: Values = member.T @ np.nan_to_num(self._blocks.values) / np.maximum(self.counts, 1)

    @property
    def enough(self) -> bool:
        return bool(self.counts.min() >= 2 and len(self.rounds) >= _cells.LEAST_BLOCKS)

    def cell_variances(self, arm: str) -> Values:
        found = (self.estimate({arm: 1}, [name]) for name in self.subtests)
        variances = np.array([each.variance if each and each.freedom else 0 for each in found])
        return np.asarray(variances * self.counts[:, self.arms.index(arm)], float)

    @property
    def launch_covariance(self) -> float:
        """Returns the mean product of two residuals of one launch, halved since a cost holds the noise of two arms."""
        residuals = (self._blocks.values - self.means[self._blocks.stratum])[:, 1:]
        launches = [residuals[self._blocks.block == number] for number in self.rounds]
        products = sum((np.nansum(each, axis=0) ** 2 - np.nansum(each**2, axis=0)).sum() for each in launches)
        pairs = sum((sizes * (sizes - 1)).sum() for sizes in (np.isfinite(each).sum(axis=0) for each in launches))
        return float(products / pairs / 2) if pairs else 0.0

    def estimate(self, weights: Mapping[str, float], subtests: Sequence[str] | None = None) -> Estimate | None:
        found = _estimator.estimate(self._blocks, weights, subtests)
        return Estimate(*found) if found else None

    def score_loss(self, arm: str, confidence: float = 0.95) -> Interval | None:
        return _estimator.loss(self._blocks, {arm: 1}, None, confidence)

    def step(self, arm: str, earlier: str) -> Interval | None:
        return _estimator.points_between(self._blocks, {earlier: 1}, {arm: 1})

    def by_round(self, arm: str) -> dict[int, float]:
        return _estimator.by_block(self._blocks, arm)
