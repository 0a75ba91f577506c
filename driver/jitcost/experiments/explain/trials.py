"""Chooses what to try in a subtest: each class of guard, then each tier of the costly classes."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jitasm.patching.selection import CMOV, FENCE, SEQUENCE, Selection, parse_selection
from jitcost.experiments.explain import counts
from jitcost.experiments.explain.places import function_from
from jitstats.kinds.explanation import ranking
from jitstats.kinds.explanation.estimates import Estimates, cost_with
from jitstats.kinds.explanation.record import Subtest, WhatIfTrial, variant
from jitstats.stats.stopping import MIN_ROUNDS_BY_CELLS

CLASSES = ("index", "object", "string")
_TIERS = ("Ion", "IonIC", "BaselineIC", "Wasm", "Trampoline")
#: A tier with less of its class's executed guards is not tried.
_LEAST_TIER_SHARE = 0.05
#: Guards that run less often per instruction are the harness's, or of the marks around the work.
_LEAST_GUARD_RATE = 1e-6
#: A function with less of the instructions is not what runs.
_LEAST_FUNCTION_SHARE = 1e-4
#: Where no precision is asked for, a class that saves this many points has its tiers tried.
_COSTLY_POINTS = 1
_CALLERS_IN_MESSAGE = 3


class Trial(NamedTuple):
    """A what-if, and what the next cell is to try of it."""

    experiment: WhatIfTrial
    selection: Selection
    #: The views to try. There are none once it is settled, or if it is unavailable.
    views: Sequence[str]
    #: Those that matter most: all that the user asked for, or else the classes and their sum.
    leading_views: Sequence[str] = ()


def rounds_of(subtest: Subtest, name: str) -> int:
    """Counts the rounds that tried a variant."""
    rounds = set()
    for cell in subtest.cells:
        if any(run.variant == name for run in cell.parts[0].runs):
            rounds.add(cell.round)
    return len(rounds)


def _lacks_rounds(subtest: Subtest, trial: Trial) -> bool:
    """Tells whether a trial has had too few rounds to end."""
    name = variant(trial.experiment.key, trial.experiment.view)
    return rounds_of(subtest, name) < MIN_ROUNDS_BY_CELLS


def _is_idle(subtest: Subtest, function: str) -> bool:
    """Tells whether the counts, or else the samples, show that a function's own code is not run."""
    keys = [key for key, stored in subtest.functions.items() if stored.name == function]
    if subtest.counts:
        instructions = sum(subtest.counts.by_function.get(key, 0) for key in keys)
        return instructions < _LEAST_FUNCTION_SHARE * subtest.counts.instructions
    sampled: set[str] = set()
    for cell in subtest.cells:
        for part in cell.parts:
            sampled.update(part.arm)
    return bool(sampled) and sampled.isdisjoint(keys)


def _why_idle(callers: Sequence[str]) -> str:
    if not callers:
        return (
            "This function's own machine code never runs. "
            "If the function is called, it is inlined, so name its caller instead."
        )
    where = " and ".join(callers[:_CALLERS_IN_MESSAGE])
    return (
        f"This function's own machine code never runs, because it is inlined into {where}. "
        f"Try --what-if function:{callers[0]}."
    )


def _has_no_sites(subtest: Subtest, key: str) -> bool:
    """Tells whether cells have tried an experiment, and none found anything to change."""
    tried = [cell.sites[key] for cell in subtest.cells if key in cell.sites]
    return bool(tried) and not any(sites.replaced or sites.fences for sites in tried)


def _class_and_tier(selection: Selection) -> tuple[str | None, str | None]:
    """Returns a selection's class and tier, if it is just a class or a class in one tier."""
    names = [selection.kind, *(f"{selection.kind}+tier:{tier}" for tier in selection.tiers)]
    if selection.name not in names:
        return None, None
    return selection.kind, selection.tiers[0] if selection.tiers else None


def _tiers_to_try(subtest: Subtest, kind: str) -> list[Selection]:
    """Returns the tiers that share a class's guards. One that has them all needs no trial."""
    tiers = [parse_selection(f"{kind}+tier:{tier}") for tier in _TIERS]
    if not subtest.counts:
        return tiers
    least = _LEAST_TIER_SHARE * (counts.executed(subtest, parse_selection(kind)) or 0)
    sharing = [tier for tier in tiers if (counts.executed(subtest, tier) or 0) > least]
    return sharing if len(sharing) > 1 else []


def _views_of(asked: Selection) -> list[str]:
    """Returns the views of a user's selection, with the one that answers its question first."""
    if asked.fenced:
        return [FENCE]
    if asked.window:
        return [CMOV, SEQUENCE]
    return [SEQUENCE, CMOV]


@dataclass(frozen=True)
class Chooser:
    """Chooses the trials of each cell, from what earlier cells have shown."""

    #: The user's selections. With none, it chooses for itself.
    asked: Sequence[Selection]
    #: A variant that is known to within this many points is not tried again. None keeps them all.
    precision_pct: float | None
    #: The reasons why "what_if" or "names" cannot be had.
    unavailable: Mapping[str, str]
    #: If the user named a function: each subtest's functions with machine code, and their callers.
    compiled: Mapping[str, Mapping[str, Collection[str]]]

    def _why_unavailable(self, selection: Selection) -> str | None:
        reason = self.unavailable.get("what_if")
        if not reason and selection.function:
            return self.unavailable.get("names")
        return reason

    def _why_void(self, subtest: Subtest, selection: Selection) -> str | None:
        """Says why nothing runs that a selection would change, if that is known."""
        callers = self.compiled.get(subtest.name)
        if selection.function and callers is not None:
            if selection.function not in callers:
                return "This subtest has no such function."
            if _is_idle(subtest, selection.function):
                return _why_idle(sorted(callers[selection.function]))
        if subtest.counts:
            executed = counts.executed(subtest, selection) or 0
            if executed < _LEAST_GUARD_RATE * subtest.counts.instructions:
                return "No matching guard is executed after the warm-up."
        return None

    def _trial(
        self, subtest: Subtest, selection: Selection, views: Sequence[str], key: str = ""
    ) -> Trial:
        """Makes the trial of a selection. The first view is the one that answers its question."""
        why_unavailable = self._why_unavailable(selection)
        why_void = None if why_unavailable else self._why_void(subtest, selection)
        kind, tier = _class_and_tier(selection)
        experiment = WhatIfTrial(
            name=selection.name,
            key=key or selection.name,
            view=views[0],
            unavailable=why_unavailable or why_void,
            is_void=bool(why_void),
            kind=kind,
            tier=tier,
            executed=counts.executed(subtest, selection),
        )
        if experiment.unavailable or _has_no_sites(subtest, experiment.key):
            return Trial(experiment, selection, [])
        if self.asked:
            return Trial(experiment, selection, views, leading_views=views)
        if selection.name in ("all", *CLASSES):
            return Trial(experiment, selection, views, leading_views=[SEQUENCE])
        return Trial(experiment, selection, views)

    def _top_function(self, subtest: Subtest, estimates: Estimates | None) -> Trial | None:
        """Returns the trial of the function that loses most time, or else executes most guards."""
        # These intervals only choose what to try, which cannot wait for three rounds.
        shares = estimates.shares(fewest_rounds=1) if estimates else {}
        keys = list(ranking.ranked(subtest, shares))
        if not keys:
            executed = ranking.executed_by_function(subtest)
            keys = sorted(executed, key=lambda key: executed[key].total(), reverse=True)
        if not keys:
            return None
        function = function_from(subtest.functions[keys[0]])
        selection = Selection(f"function:{function.name}", function=function.name, only=function)
        return self._trial(subtest, selection, [SEQUENCE], keys[0])

    def _is_costly(self, kind: str, estimates: Estimates | None) -> bool:
        saved = estimates.saved(variant(kind, SEQUENCE)) if estimates else None
        return saved is not None and saved.estimate >= (self.precision_pct or _COSTLY_POINTS)

    def _usual(self, subtest: Subtest, estimates: Estimates | None) -> list[Trial]:
        """Returns the trials for a user who asked for none."""
        trials = [self._trial(subtest, parse_selection("all"), [SEQUENCE, CMOV])]
        tried_by_tier = {experiment.kind for experiment in subtest.experiments if experiment.tier}
        for kind in CLASSES:
            trials.append(self._trial(subtest, parse_selection(kind), [SEQUENCE]))
            if kind in tried_by_tier or self._is_costly(kind, estimates):
                for tier in _tiers_to_try(subtest, kind):
                    trials.append(self._trial(subtest, tier, [SEQUENCE]))
        trials.append(self._trial(subtest, parse_selection("adjacent"), [CMOV]))
        if top_function := self._top_function(subtest, estimates):
            trials.append(top_function)
        return trials

    def _is_settled(self, earlier: Subtest, estimates: Estimates, name: str) -> bool:
        if not self.precision_pct or rounds_of(earlier, name) < MIN_ROUNDS_BY_CELLS:
            return False
        interval = cost_with([estimates], name) if name.startswith(FENCE) else estimates.saved(name)
        return interval is not None and interval.half_width <= self.precision_pct

    def _without_settled_views(self, trial: Trial, earlier: Subtest, estimates: Estimates) -> Trial:
        views = []
        for view in trial.views:
            if not self._is_settled(earlier, estimates, variant(trial.experiment.key, view)):
                views.append(view)
        return trial._replace(views=views)

    def trials(self, subtest: Subtest, earlier: Subtest) -> list[Trial]:
        """Returns what the next cell is to try. Times have a say only from the `earlier` rounds.

        Of its own choices, the classes go on until they are settled. The rest end with them, after
        their least rounds.
        """
        estimates = Estimates(earlier) if earlier.cells else None
        if self.asked:
            trials = [self._trial(subtest, asked, _views_of(asked)) for asked in self.asked]
        else:
            trials = self._usual(subtest, estimates)
        if not estimates or not self.precision_pct:
            return trials
        trials = [self._without_settled_views(trial, earlier, estimates) for trial in trials]
        has_open_class = any(trial.views for trial in trials if trial.experiment.name in CLASSES)
        if self.asked or has_open_class:
            return trials
        return [
            trial if _lacks_rounds(earlier, trial) else trial._replace(views=[]) for trial in trials
        ]
