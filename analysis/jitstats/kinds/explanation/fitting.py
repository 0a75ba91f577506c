"""Fits the times of one cell: its cost, each place's share of that, and what each variant saves.

Values are logarithms of ratios of time. The fit is ordinary least squares with fixed effects. Where
a host is steady in one state and noisy in another, a robust fit would report the steady state's
effect, and not the mean.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import special

from jitstats.kinds.explanation.record import (
    BASELINE,
    COMPILER,
    REFERENCE,
    ExplainedCell,
    ExplainedPart,
    variant,
)
from jitstats.stats.estimator import Values

#: A process is known by its number in `runs`, or by its name in `other_runs`.
_Process = int | str


@dataclass(frozen=True)
class CellFit:
    cost: float
    #: By variant.
    saved: Mapping[str, float]
    #: By place. They add up to the cost, and are empty without samples.
    shares: Mapping[str, float]
    #: Each of these two splits some of the shares further.
    loads: Mapping[str, float]
    runtime: Mapping[str, float]


class _Timing(NamedTuple):
    """One row of the regression."""

    stretch: int
    process: _Process
    variant: str
    cpu_ns: int


def _timings(part: ExplainedPart) -> list[_Timing]:
    """Returns every time of a part, in the order of its `paused_ns`."""
    timings = [_Timing(*run) for run in part.runs]
    stretches = sorted({run.stretch for run in part.runs})
    for name, times in part.other_runs.items():
        for stretch, cpu_ns in zip(stretches, times, strict=True):
            timings.append(_Timing(stretch, name, REFERENCE, cpu_ns))
    return timings


def _indicators(labels: Sequence[object], levels: Sequence[object]) -> Values:
    """Returns a column for each level, which is 1 in the rows that have it as their label."""
    columns = np.zeros((len(labels), len(levels)))
    for row, label in enumerate(labels):
        if label in levels:
            columns[row, levels.index(label)] = 1
    return columns


def _residuals(design: Values, values: Values) -> Values:
    coefficients = np.linalg.lstsq(design, values)[0]
    return np.asarray(values - design @ coefficients)


def _effects(part: ExplainedPart) -> tuple[dict[_Process, float], dict[str, float]]:
    """Fits log(time) = stretch + process + variant + pauses.

    It returns the effect of each process against the baseline's first, and of each variant against
    the reference. A stretch's term takes up whatever slowed the whole core, and any garbage
    collection that all processes shared. The last term takes up a collection that fell into another
    stretch in some of them, which would otherwise pass for what a variant saves.
    """
    timings = _timings(part)
    times = [timing.cpu_ns for timing in timings]
    stretches = sorted({run.stretch for run in part.runs})
    processes: list[_Process] = [*part.arm_processes(), *part.other_runs]
    variants = sorted({run.variant for run in part.runs} - {REFERENCE})

    by_stretch = _indicators([timing.stretch for timing in timings], stretches)
    by_process = _indicators([timing.process for timing in timings], processes)
    by_variant = _indicators([timing.variant for timing in timings], variants)
    terms = [by_stretch, by_process, by_variant]
    if variants and part.other_runs and part.paused_ns:
        pauses = np.array(part.paused_ns) / fmean(times)
        unexplained = _residuals(np.hstack([by_stretch, by_process]), pauses)
        terms.append(unexplained[:, np.newaxis])

    coefficients = np.linalg.lstsq(np.hstack(terms), np.log(times))[0].tolist()
    first_process = len(stretches)
    first_variant = first_process + len(processes)
    of_processes = dict(zip(processes, coefficients[first_process:], strict=False))
    of_variants = dict(zip(variants, coefficients[first_variant:], strict=False))
    return of_processes, of_variants


def _shares(
    part: ExplainedPart, samples: Mapping[str, tuple[float, float]], cost: float
) -> dict[str, float]:
    """Returns the extra time of each place, from its samples in the baseline and in the arm.

    The unit makes the sum over all places the logarithm of the whole ratio of times.
    """
    in_arm = sum(part.arm.values())
    in_baseline = sum(part.baseline.values())
    if not in_arm or not in_baseline:
        return {}
    ratio = math.exp(cost)
    unit = float(special.exprel(cost))  # This is (ratio - 1) / cost.
    return {
        key: (ratio * after / in_arm - before / in_baseline) / unit
        for key, (before, after) in samples.items()
    }


def _of_part(part: ExplainedPart) -> CellFit:
    of_processes, of_variants = _effects(part)
    arm = fmean(of_processes[process] for process in part.arm_processes())
    # The baseline is the mean of its first process, whose effect is 0, and any second one.
    baseline = of_processes.get(BASELINE, 0) / 2
    cost = arm - baseline
    saved = {name: -effect for name, effect in of_variants.items()}
    for guard_class in part.classes_left_out():
        saved[variant(guard_class, COMPILER)] = arm - of_processes[guard_class]
    places = {}
    for key in part.arm | part.baseline:
        places[key] = part.baseline.get(key, 0), part.arm.get(key, 0)
    return CellFit(
        cost=cost,
        saved=saved,
        shares=_shares(part, places, cost),
        loads=_shares(part, part.loads, cost),
        runtime=_shares(part, part.runtime, cost),
    )


def _means(by_part: Sequence[Mapping[str, float]]) -> dict[str, float]:
    """Returns the mean share of each key. A part that lacks a key counts as 0."""
    keys = {key for shares in by_part for key in shares}
    return {key: fmean(shares.get(key, 0) for shares in by_part) for key in keys}


def of_cell(cell: ExplainedCell) -> CellFit:
    """Returns the mean of the fits of a cell's parts, which weigh the same, as in Octane."""
    fits = [_of_part(part) for part in cell.parts]
    saved = {}
    for name in fits[0].saved:
        if all(name in fit.saved for fit in fits):
            saved[name] = fmean(fit.saved[name] for fit in fits)
    sampled = fits if all(fit.shares for fit in fits) else []
    return CellFit(
        cost=fmean(fit.cost for fit in fits),
        saved=saved,
        shares=_means([fit.shares for fit in sampled]),
        loads=_means([fit.loads for fit in sampled]),
        runtime=_means([fit.runtime for fit in sampled]),
    )
