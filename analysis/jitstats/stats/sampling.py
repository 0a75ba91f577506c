"""Estimates from a stratified sample, such as the regions that stand for a run."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from jitstats.stats.estimator import Estimate, Values


def _sum(first: Estimate, second: Estimate) -> Estimate:
    return first.minus(second._replace(value=-second.value))


def mean_of(estimates: Sequence[Estimate]) -> Estimate:
    """Returns the mean of independent estimates, with Satterthwaite's degrees of freedom."""
    total = reduce(_sum, estimates)
    count = len(estimates)
    return Estimate(total.value / count, total.variance / count**2, total.degrees_of_freedom)


def _error_of_stratum(weights: Values, residuals: Values) -> Estimate:
    if len(residuals) < 2:
        return Estimate(0)
    variance = float((weights**2).sum() * residuals.var(ddof=1))
    return Estimate(0, variance, len(residuals) - 1)


def log_ratio(
    numerators: ArrayLike, denominators: ArrayLike, weights: ArrayLike, strata: ArrayLike
) -> Estimate:
    """Estimates the logarithm of the ratio of two weighted means over the same sampled units.

    This is the combined ratio estimator of stratified sampling, with the variance of its Taylor
    linearisation and Satterthwaite's degrees of freedom. A stratum with one unit is collapsed with
    all others, which overstates its variance.
    """
    shares = np.asarray(weights, float) / np.sum(weights)
    above = np.asarray(numerators, float)
    below = np.asarray(denominators, float)
    residuals = above / (shares @ above) - below / (shares @ below)
    errors = []
    for stratum in np.unique(strata):
        members = np.asarray(strata) == stratum
        spread = residuals[members] if members.sum() > 1 else residuals
        errors.append(_error_of_stratum(shares[members], spread))
    value = float(np.log((shares @ above) / (shares @ below)))
    return reduce(_sum, errors)._replace(value=value)
