"""Pooled intervals on simulated machines: how often they contain the truth, and how wide they are.

Each host runs its share of a study through the real stopping rule and estimator.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.rig import Finding
from jitcost.core.errors import JitcostError
from jitstats.render.sections import Table
from jitstats.stats import estimator
from jitstats.stats.estimator import CellTable, Estimate, Interval, loss_pct
from jitstats.stats.stopping import StoppingRule

MACHINES = (2, 4, 8)
#: The standard deviations of the true cost between machines, in points.
SPREADS = (0, 1, 3, 10)
_COST = 0.09
_SUBTESTS = 5
_MOST_ROUNDS = 200
_POOLS = 2000

Combine = Callable[[Sequence[Estimate]], Estimate]


class Runs(NamedTuple):
    """Many runs of one study, each on a host of its own."""

    estimates: list[Estimate]
    mean_rounds: float


def _run_on_a_host(chance: np.random.Generator, precision: float) -> tuple[Estimate, int]:
    """Returns the estimate and the rounds. Cells have heavy tails, and each launch an effect."""
    rounds = np.repeat(np.arange(_MOST_ROUNDS), _SUBTESTS)
    strata = np.tile(np.arange(_SUBTESTS), _MOST_ROUNDS)
    of_launches = chance.normal(0, 0.02, _MOST_ROUNDS)[rounds]
    costs = _COST + of_launches + 0.055 * chance.standard_t(4, len(rounds))
    table = CellTable(["arm"], range(_SUBTESTS), rounds, strata, costs[:, None])
    rule = StoppingRule(precision, least=5)
    for finished in range(rule.least, _MOST_ROUNDS):
        cost = estimator.estimate(table.where(rounds < finished), {"arm": 1})
        assert cost
        if rule.decide(finished, [cost.interval().map(loss_pct)]):
            return cost, finished
    raise JitcostError(f"a simulated study did not end in {_MOST_ROUNDS} rounds.")


@cache
def _runs_to(precision: float, count: int = 300) -> Runs:
    chance = np.random.default_rng(1)
    runs = [_run_on_a_host(chance, precision) for _ in range(count)]
    return Runs([cost for cost, _ in runs], float(np.mean([rounds for _, rounds in runs])))


def pooled_losses(
    machines: int, spread_points: float, precision: float, combine: Combine = estimator.pooled
) -> list[Interval]:
    """Returns many pools' intervals, of machines whose true costs have that standard deviation."""
    chance = np.random.default_rng(2)
    estimates = _runs_to(precision).estimates
    losses = []
    for _ in range(_POOLS):
        drawn = [estimates[index] for index in chance.choice(len(estimates), machines, False)]
        effects = chance.normal(0, spread_points / 100, machines)
        moved = [
            cost._replace(value=cost.value + effect)
            for cost, effect in zip(drawn, effects, strict=True)
        ]
        losses.append(combine(moved).interval().map(loss_pct))
    return losses


def coverage_pct(losses: Sequence[Interval]) -> float:
    return 100 * float(np.mean([loss.contains(loss_pct(_COST)) for loss in losses]))


def median_half_width(losses: Sequence[Interval]) -> float:
    return float(np.median([loss.half_width for loss in losses]))


def share_of_time(precision: float) -> float:
    """Returns a host's rounds to that precision, as a share of its rounds to ±1 point."""
    return _runs_to(precision).mean_rounds / _runs_to(1.0, count=40).mean_rounds


def _coverage() -> Table:
    rows = []
    for spread_points in SPREADS:
        row = [str(spread_points)]
        for machines in MACHINES:
            losses = pooled_losses(machines, spread_points, math.sqrt(machines))
            row.append(f"{coverage_pct(losses):.1f}%, ±{median_half_width(losses):.1f}")
        rows.append(row)
    header = ["Standard deviation between machines, points"]
    header += [f"{machines} machines" for machines in MACHINES]
    return Table("Coverage of the pooled 95% interval, and its median half-width", header, rows)


def _time_saved() -> Table:
    rows = []
    for machines, precision in [(4, 2.0), (4, 4 / 3), (8, math.sqrt(8))]:
        of_these = pooled_losses(machines, 0, precision, estimator.mean_of_estimates)
        pooled = pooled_losses(machines, 0, precision)
        widths = [f"±{median_half_width(losses):.1f}" for losses in (of_these, pooled)]
        rows.append([str(machines), f"{share_of_time(precision):.0%}", *widths])
    header = [
        "Identical machines",
        "Time, against one machine's time to ±1",
        "Interval of their own mean",
        "Pooled interval",
    ]
    return Table("The time that pooling saves", header, rows)


def run() -> Iterator[Finding]:
    yield Finding(_coverage())
    yield Finding(_time_saved())
