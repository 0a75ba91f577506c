"""The part of an explanation's document that says what each what-if saves."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from jitstats.kinds.explanation.document import Saving, TierRate, WhatIf
from jitstats.kinds.explanation.estimates import Estimates, cost_with, saved_over_subtests
from jitstats.kinds.explanation.record import (
    COMPILER,
    CONTROL,
    FENCE,
    VIEWS,
    Sites,
    Subtest,
    WhatIfTrial,
    variant,
)
from jitstats.stats.intervals import as_json

_CONTROL = WhatIfTrial(name=CONTROL, key=CONTROL, view=CONTROL)
_UNSTEADY = (
    "The code kept being recompiled, or it ran outside the code objects that jitcost can patch, "
    "as wasm and asm.js do."
)
_NOT_REACHED = "The study ended before this was timed. To time it, ask for it with --what-if."
_CONTROL_IS_OFF = "The figure is withheld, because the control did not measure zero."
_NO_SITES = "The executed code has no matching site that can be patched safely."


def _variants(experiment: WhatIfTrial) -> dict[str, str]:
    """Returns the name of the variant that is timed for each view of an experiment."""
    if experiment is _CONTROL:
        return {CONTROL: CONTROL}
    views = [FENCE] if experiment.view == FENCE else VIEWS
    return {view: variant(experiment.key, view) for view in views}


def _sites_by_cell(subtest: Subtest, experiment: WhatIfTrial) -> list[Sites]:
    return [cell.sites[experiment.key] for cell in subtest.cells if experiment.key in cell.sites]


def changes_nothing(subtest: Subtest, experiment: WhatIfTrial) -> bool:
    """Tells whether nothing ran that an experiment would change. Its time is then only noise."""
    if experiment.is_void:
        return True
    by_cell = _sites_by_cell(subtest, experiment)
    if not by_cell:
        return False
    return not any(sites.replaced or sites.fences for sites in by_cell)


def rates_by_tier(subtests: Sequence[Subtest]) -> list[TierRate] | None:
    """Returns the subtests' mean rates of guards, the highest first, if all were counted."""
    rates: dict[tuple[str, str], float] = defaultdict(float)
    for subtest in subtests:
        counts = subtest.counts
        if not counts:
            return None
        for guards in counts.guards:
            rates[guards.tier, guards.kind] += counts.per_1000(guards.executions) / len(subtests)
    highest_first = sorted(rates.items(), key=lambda item: item[1], reverse=True)
    return [
        {"tier": tier, "class": guard_class, "executed_per_1000": rate}
        for (tier, guard_class), rate in highest_first
    ]


def _experiment_in(subtest: Subtest, key: str) -> WhatIfTrial | None:
    return next((experiment for experiment in subtest.experiments if experiment.key == key), None)


def _executed_rate(subtests: Sequence[Subtest], key: str) -> float | None:
    """Returns the mean rate of the guards that an experiment takes, if all were counted."""
    rates = []
    for subtest in subtests:
        experiment = _experiment_in(subtest, key)
        if not subtest.counts or not experiment or experiment.executed is None:
            return None
        rates.append(subtest.counts.per_1000(experiment.executed))
    return fmean(rates)


def _executed_pct(subtests: Sequence[Subtest], rate: float | None) -> float | None:
    of_all_guards = sum(row["executed_per_1000"] for row in rates_by_tier(subtests) or [])
    if rate is None or not of_all_guards:
        return None
    return 100 * rate / of_all_guards


def _saving(
    subtests: Sequence[Subtest], estimates: Sequence[Estimates], experiment: WhatIfTrial
) -> Saving:
    """Returns the figures of one subtest, or their mean over several."""
    tried = []
    for subtest, of_subtest in zip(subtests, estimates, strict=True):
        its_experiment = _experiment_in(subtest, experiment.key)
        if not its_experiment or not changes_nothing(subtest, its_experiment):
            tried.append(of_subtest)
    void = len(subtests) - len(tried)
    variants = _variants(experiment)
    saved = {
        view: as_json(saved_over_subtests(tried, name, void)) for view, name in variants.items()
    }
    views = dict.fromkeys(VIEWS)
    if experiment is not _CONTROL:
        views |= saved
    with_fences = cost_with(estimates, variants[FENCE]) if saved.get(FENCE) else None
    by_compiler = saved_over_subtests(estimates, variant(experiment.key, COMPILER))
    rate = _executed_rate(subtests, experiment.key)
    return {
        "name": experiment.name,
        "class": experiment.kind,
        "tier": experiment.tier,
        "time_won_pct": saved[experiment.view],
        "view": None if experiment is _CONTROL else experiment.view,
        "views": views,
        "compiler_won_pct": as_json(by_compiler),
        "cost_with_fences_pct": as_json(with_fences),
        "executed_per_1000": rate,
        "executed_pct": _executed_pct(subtests, rate),
    }


def _mean_sites(subtest: Subtest, experiment: WhatIfTrial) -> Sites | None:
    """Returns the mean over the cells that looked for its sites. The control has no sites."""
    by_cell = _sites_by_cell(subtest, experiment)
    if not by_cell:
        return Sites() if experiment is _CONTROL else None
    return Sites(
        replaced=fmean(sites.replaced for sites in by_cell),
        incomplete=fmean(sites.incomplete for sites in by_cell),
        left_alone=fmean(sites.left_alone for sites in by_cell),
        fences=fmean(sites.fences for sites in by_cell),
        of=fmean(sites.of for sites in by_cell),
    )


def _why_no_figure(subtest: Subtest, estimates: Estimates, experiment: WhatIfTrial) -> str:
    if experiment.unavailable:
        return experiment.unavailable
    if changes_nothing(subtest, experiment):
        return _NO_SITES
    if experiment is not _CONTROL and not _sites_by_cell(subtest, experiment):
        return _NOT_REACHED
    if estimates.gains_are_withheld:
        return _CONTROL_IS_OFF
    return _UNSTEADY


def _what_if(subtest: Subtest, estimates: Estimates, experiment: WhatIfTrial) -> WhatIf:
    variants = _variants(experiment)
    is_void = changes_nothing(subtest, experiment)
    cells = 0 if is_void else len(estimates.gains(variants[experiment.view]))
    unavailable = None if cells else _why_no_figure(subtest, estimates, experiment)
    remaining = None
    if cells and "sequence" in variants:
        remaining = estimates.remaining(variants["sequence"])
    sites = _mean_sites(subtest, experiment)
    sites_pct = None
    if sites and sites.of:
        sites_pct = 100 * (sites.replaced + sites.left_alone) / sites.of
    return {
        **_saving([subtest], [estimates], experiment),
        "not_won_pct": as_json(remaining),
        "cells": cells,
        "sites": round(sites.replaced) if sites else None,
        "sites_pct": sites_pct,
        "incomplete": round(sites.incomplete) if sites else None,
        "left_alone": round(sites.left_alone) if sites else None,
        "fences": round(sites.fences) if sites else None,
        "unavailable": unavailable,
    }


def _has_control(subtest: Subtest) -> bool:
    """Tells whether any experiment could run, since the control runs only beside one."""
    return any(not experiment.unavailable for experiment in subtest.experiments)


def of_subtest(subtest: Subtest, estimates: Estimates) -> list[WhatIf]:
    experiments = list(subtest.experiments)
    if _has_control(subtest):
        experiments.append(_CONTROL)
    return [_what_if(subtest, estimates, experiment) for experiment in experiments]


def of_total(subtests: Sequence[Subtest], estimates: Sequence[Estimates]) -> list[Saving]:
    """Returns the mean of each what-if that all subtests have, except those of one function."""
    shared = []
    for experiment in subtests[0].experiments:
        is_in_all = all(_experiment_in(subtest, experiment.key) for subtest in subtests)
        if is_in_all and not experiment.name.startswith("function:"):
            shared.append(experiment)
    if any(_has_control(subtest) for subtest in subtests):
        shared.append(_CONTROL)
    return [_saving(subtests, estimates, experiment) for experiment in shared]
