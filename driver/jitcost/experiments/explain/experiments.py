"""Chooses what to try in a subtest: each class of guard, and then each tier within the classes that cost."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jitasm.patching.selection import CMOV, FENCE, SEQUENCE, Selection, parse_selection
from jitcost.experiments.explain import counts
from jitstats.kinds.explanation import ranking
from jitstats.kinds.explanation.estimates import Estimates, cost_with
from jitstats.kinds.explanation.record import Experiment, Subtest, variant
from jitstats.stats.stopping import MIN_ROUNDS_BY_CELLS

CLASSES = ("index", "object", "string")
_TIERS = ("Ion", "IonIC", "BaselineIC", "Wasm", "Trampoline")
#: A tier with less of its class's executed guards is not tried.
_TIER_SHARE = 0.05
#: Guards that run less often than this in an instruction are those of the harness and of the marks around the work.
_EXECUTED = 1e-6
#: A function with less of the instructions is not what runs.
_RUNNING = 1e-4


class Trial(NamedTuple):
    experiment: Experiment
    selection: Selection
    #: These are the views that a cell tries. There are none once it is settled, or if it is unavailable.
    views: Sequence[str]


def _is_never_sampled(subtest: Subtest, keys: Collection[str]) -> bool:
    parts = [part for cell in subtest.cells for part in cell.parts if part.arm]
    return bool(parts) and not any(key in part.arm for part in parts for key in keys)


@dataclass(frozen=True)
class Chooser:
    #: These are the user's. With none, it chooses for itself.
    asked: Sequence[Selection]
    #: A variant that is known to within this many points is not tried again. None keeps all to the end.
    precision_pct: float | None
    #: These are the reasons why "what_if" or "names" cannot be had.
    unavailable: Mapping[str, str]
    #: If the user named a function, these are all that have machine code in each subtest, with their callers.
    compiled: Mapping[str, Mapping[str, Collection[str]]]

    def _why_void(self, subtest: Subtest, selection: Selection) -> str | None:
        """Says why nothing runs that a selection would change, if that is known."""
        functions = self.compiled.get(subtest.name)
        if selection.function and functions is not None:
            if selection.function not in functions:
                return "This subtest has no such function."
            keys = [
                key for key, each in subtest.functions.items() if each.name == selection.function
            ]
            if counted := subtest.counts:
                is_idle = (
                    sum(counted.by_function.get(key, 0) for key in keys)
                    < _RUNNING * counted.instructions
                )
            else:
                is_idle = _is_never_sampled(subtest, keys)
            if is_idle and (callers := sorted(functions[selection.function])):
                where = " and ".join(callers[:3])
                return f"Its own code does not run: it is inlined into {where}. Try --what-if function:{callers[0]}."
            if is_idle:
                return "Its own code does not run. If it is called, it is inlined: name its caller."
        if (
            subtest.counts
            and (counts.executed(subtest, selection) or 0) < _EXECUTED * subtest.counts.instructions
        ):
            return "No such site is executed in the warm code."
        return None

    def _trial(
        self, subtest: Subtest, selection: Selection, views: Sequence[str], key: str = ""
    ) -> Trial:
        """The first of the views is the one that answers its question."""
        reason = self.unavailable.get("what_if") or (
            self.unavailable.get("names") if selection.function else None
        )
        void = None if reason else self._why_void(subtest, selection)
        is_class = selection.name in (
            selection.kind,
            *(f"{selection.kind}+tier:{tier}" for tier in selection.tiers),
        )
        experiment = Experiment(
            name=selection.name,
            key=key or selection.name,
            view=views[0],
            unavailable=reason or void,
            is_void=bool(void),
            kind=selection.kind if is_class else None,
            tier=selection.tiers[0] if is_class and selection.tiers else None,
            executed=counts.executed(subtest, selection),
        )
        found = [
            cell.sites[experiment.key] for cell in subtest.cells if experiment.key in cell.sites
        ]
        has_no_sites = found and not any(sites.replaced or sites.fences for sites in found)
        return Trial(experiment, selection, [] if experiment.unavailable or has_no_sites else views)

    def _tiers(self, subtest: Subtest, kind: str) -> list[Selection]:
        """Returns the tiers that share a class's guards. One that has them all needs no trial of its own."""
        selections = [parse_selection(f"{kind}+tier:{tier}") for tier in _TIERS]
        if not subtest.counts:
            return selections
        least = _TIER_SHARE * (counts.executed(subtest, parse_selection(kind)) or 0)
        sharing = [each for each in selections if (counts.executed(subtest, each) or 0) > least]
        return sharing if len(sharing) > 1 else []

    def _top_function(self, subtest: Subtest, estimates: Estimates | None) -> list[Trial]:
        shares = estimates.shares() if estimates else {}
        executed = ranking.executed_by_function(subtest)
        ranked = list(ranking.ranked(subtest, shares)) or sorted(
            executed, key=lambda key: -executed[key].total()
        )
        if not ranked:
            return []
        only = counts.function_in(subtest, ranked[0])
        selection = Selection(f"function:{only.name}", function=only.name, only=only)
        return [self._trial(subtest, selection, [SEQUENCE], ranked[0])]

    def _usual(self, subtest: Subtest, estimates: Estimates | None) -> list[Trial]:
        trials = [self._trial(subtest, parse_selection("all"), [SEQUENCE, CMOV])]
        begun = {each.kind for each in subtest.experiments if each.tier}
        for kind in CLASSES:
            trials.append(self._trial(subtest, parse_selection(kind), [SEQUENCE]))
            won = estimates.won(variant(kind, SEQUENCE)) if estimates else None
            if kind in begun or (won and won.estimate >= (self.precision_pct or 1)):
                trials += [
                    self._trial(subtest, each, [SEQUENCE]) for each in self._tiers(subtest, kind)
                ]
        trials.append(self._trial(subtest, parse_selection("adjacent"), [CMOV]))
        return trials + self._top_function(subtest, estimates)

    def _is_settled(self, earlier: Subtest, estimates: Estimates, name: str) -> bool:
        if not self.precision_pct or rounds_of(earlier, name) < MIN_ROUNDS_BY_CELLS:
            return False
        won = cost_with([estimates], name) if name.startswith(FENCE) else estimates.won(name)
        return won is not None and won.half_width <= self.precision_pct

    def trials(self, subtest: Subtest, earlier: Subtest) -> list[Trial]:
        """Returns what the next cell is to try. Times have a say only from the `earlier` rounds.

        Of its own choices, the classes go on until they are settled. The rest end with them, after their least rounds.
        """
        estimates = Estimates(earlier) if earlier.cells else None
        trials = [] if self.asked else self._usual(subtest, estimates)
        for selection in self.asked:
            views = [CMOV, SEQUENCE] if selection.window else [SEQUENCE, CMOV]
            trials.append(self._trial(subtest, selection, [FENCE] if selection.fenced else views))
        if not (estimates and self.precision_pct):
            return trials

        def open_views(trial: Trial) -> list[str]:
            names = {view: variant(trial.experiment.key, view) for view in trial.views}
            return [
                view
                for view, name in names.items()
                if not self._is_settled(earlier, estimates, name)
            ]

        trials = [trial._replace(views=open_views(trial)) for trial in trials]
        if self.asked or any(trial.views for trial in trials if trial.experiment.name in CLASSES):
            return trials
        return [
            trial if _lacks_rounds(earlier, trial) else trial._replace(views=[]) for trial in trials
        ]


def _lacks_rounds(subtest: Subtest, trial: Trial) -> bool:
    """The function that leads can change in any round, so it does not keep the others waiting."""
    experiment = trial.experiment
    return (
        not trial.selection.only
        and rounds_of(subtest, variant(experiment.key, experiment.view)) < MIN_ROUNDS_BY_CELLS
    )


def rounds_of(subtest: Subtest, name: str) -> int:
    """Counts the rounds that tried a variant."""
    return len(
        {
            cell.round
            for cell in subtest.cells
            if any(run.variant == name for run in cell.parts[0].runs)
        }
    )
