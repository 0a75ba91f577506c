"""The plan of `explain`: its arms, what it waits to know, and what it does around the timing."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from jitasm import CaptureError
from jitasm.patching.selection import FENCE
from jitcost.arms.arm import Arm
from jitcost.arms.resolving import Resolver
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput, JitcostError
from jitcost.experiments.capture import valgrind
from jitcost.experiments.explain import abilities, counts, loads
from jitcost.experiments.explain.protocol import Explaining, ExplainOptions
from jitcost.experiments.explain.time_limit import OutOfTime
from jitcost.experiments.explain.trials import CLASSES, rounds_of
from jitcost.protocols.base import Protocol
from jitcost.run.plan import Plan, RunApart, SecondsUntil
from jitcost.run.schedule import Watched
from jitcost.study.model import ArmSpec
from jitstats.kinds.explanation import record
from jitstats.kinds.explanation.estimates import Estimates, cost_with
from jitstats.kinds.explanation.record import COMPILER, VIEWS, variant
from jitstats.kinds.explanation.stored import explanation_of
from jitstats.kinds.explanation.what_if import changes_nothing
from jitstats.stats.estimator import Interval
from jitstats.stats.stopping import MIN_ROUNDS_BY_CELLS
from jitstats.store.results import Results
from jitstats.store.writing import Store

#: The budget, unless --budget or --rounds is given. --compiler doubles it.
_SECONDS_FOR_EACH_SUBTEST = 150
#: Counting ends with this share of the budget, or of what a trace leaves of it.
_COUNTING_SHARE = 0.5
#: With SSBD, this share of the budget is kept for the trace.
_TRACING_SHARE = 1 / 3
#: A browser's page takes about this long to start under Valgrind.
_BROWSER_PAGE_SECONDS = 15


def _watched_in(subtest: record.Subtest, *, is_asked: bool) -> dict[str, Interval | None]:
    """Returns the cost, and the time saved by each class or by each experiment that was asked for.

    A fence can cost many times more than anything saves, so the cost with it is watched. A variant
    that has had too few rounds gets None.
    """
    estimates = Estimates(subtest)
    watched: dict[str, Interval | None] = {"the cost": estimates.cost()}
    for experiment in subtest.experiments:
        if by_compiler := estimates.saved(variant(experiment.key, COMPILER)):
            watched[f"the compiler without {experiment.name}"] = by_compiler
        is_top_function = experiment.key != experiment.name  # Which one that is can change.
        if is_top_function or changes_nothing(subtest, experiment):
            continue
        for view in (*VIEWS, FENCE):
            name = variant(experiment.key, view)
            if experiment.view == FENCE:
                interval = cost_with([estimates], name)
            else:
                interval = estimates.saved(name)
            if not interval:
                continue
            if rounds_of(subtest, name) < MIN_ROUNDS_BY_CELLS:
                watched[name] = None
            elif is_asked or experiment.name in CLASSES:
                watched[name] = interval
    return watched


@contextmanager
def _noting_if_unavailable(store: Store, what: str) -> Iterator[None]:
    """Stores a failure inside as the reason why `what` is unavailable, in place of any earlier."""
    reasons = {}
    try:
        yield
    except (JitcostError, CaptureError) as error:
        reasons[what] = abilities.sentence(error)
    stored = store.results.manifest.unavailable
    others = {key: reason for key, reason in stored.items() if key != what}
    store.update(unavailable=others | reasons)


def _not_done(protocol: Protocol, store: Store) -> str:
    """Lists the subtests of which that protocol has stored nothing."""
    rows = store.results.verified_rows
    done = {row.subtest for row in rows if row.metric == protocol.metric}
    return ", ".join(name for name in protocol.sample_names if name not in done)


@dataclass(frozen=True)
class ExplainPlan(Plan):
    """A plan whose first arm is the baseline, and whose second is the one to explain."""

    protocol: Explaining
    install: bool = False
    has_strict_budget: ClassVar[bool] = True

    @property
    def _explained(self) -> Arm:
        return self.arms[1]

    @property
    def _adds_ssbd(self) -> bool:
        return loads.adds_ssbd(self.arms[0], self._explained)

    @property
    def share_for_rounds(self) -> float:
        if self._adds_ssbd and self._explained.engine.page_argument:
            return 1 - _TRACING_SHARE
        return 1

    def watched(self, results: Results) -> Watched:
        explanation = explanation_of(results)
        if not explanation:
            return {}
        is_asked = bool(self.protocol.options.what_if)
        watched = {}
        for subtest in explanation.subtests:
            if subtest.cells:
                for what, interval in _watched_in(subtest, is_asked=is_asked).items():
                    watched[f"{what} in {subtest.name}"] = interval
        return watched

    def _valgrind(self, resources: ExitStack, *, accesses: bool) -> valgrind.Valgrind:
        valgrind.require_possible(self._explained.engine, self.protocol.content)
        return valgrind.Valgrind(valgrind.built(self.install), resources, accesses=accesses)

    def _expected_counting_seconds(self, counting: counts.CountingGuards) -> float:
        cells = counting.cells()
        seconds = sum(counting.cell_seconds(cell, 1) for cell in cells)
        if self._explained.engine.is_browser:
            seconds += len(cells) * _BROWSER_PAGE_SECONDS
        return seconds

    def _count_guards(self, store: Store, run_apart: RunApart, seconds_until: SecondsUntil) -> None:
        share = _COUNTING_SHARE * self.share_for_rounds
        seconds_left = partial(seconds_until, share)
        with ExitStack() as resources:
            tool = self._valgrind(resources, accesses=False)
            counting = counts.CountingGuards(self.protocol.workload, store, tool, seconds_left)
            lacking_seconds = self._expected_counting_seconds(counting) - seconds_left()
            if lacking_seconds > 0:
                least_budget = (self.study.budget_seconds or 0) + lacking_seconds / share
                minutes = math.ceil(least_budget / 60)
                raise JitcostError(
                    f"counting the executed guards needs a --budget of {minutes} min or more."
                )
            try:
                run_apart(counting, [self._explained])
            except OutOfTime:
                raise JitcostError(
                    f"the budget left no time to count {_not_done(counting, store)}. "
                    "Start again with a larger --budget."
                ) from None

    def start(self, store: Store, run_apart: RunApart, seconds_until: SecondsUntil) -> None:
        """Counts the arm's executed guards. If that fails, the timing goes on without them."""
        if not self.protocol.options.counts or not self._explained.sequences():
            return
        timing_has_begun = any(row.round for row in store.results.sample_rows)
        if timing_has_begun:
            return
        with _noting_if_unavailable(store, "counts"):
            self._count_guards(store, run_apart, seconds_until)

    def _trace_stores(self, store: Store, run_apart: RunApart, seconds_until: SecondsUntil) -> None:
        if self.protocol.content.compiles_anew:
            raise JitcostError(abilities.COMPILES_ANEW)
        layout = self.protocol.abilities.layout if self.protocol.abilities else None
        seconds_left = partial(seconds_until, 1)
        with ExitStack() as resources:
            tool = self._valgrind(resources, accesses=True)
            tracing = loads.TracingStores(self.protocol.workload, store, tool, layout, seconds_left)
            try:
                run_apart(tracing, [self._explained])
            except OutOfTime:
                raise JitcostError(
                    f"the budget left no time to trace {_not_done(tracing, store)}. "
                    "Continue with --resume."
                ) from None

    def finish(self, store: Store, run_apart: RunApart, seconds_until: SecondsUntil) -> None:
        """Traces each subtest, for an arm with SSBD. If that fails, the timing still stands."""
        if self._adds_ssbd:
            with _noting_if_unavailable(store, "trace"):
                self._trace_stores(store, run_apart, seconds_until)


def _without_each_class(plan: Plan, surveyor: Surveyor) -> dict[str, Arm]:
    """Returns, for each class that the arm adds, the same arm with that class switched off."""
    baseline, arm = plan.arms
    resolver = Resolver(plan.study, surveyor, arm.engine)
    added = arm.mitigations - baseline.mitigations
    without = {}
    for name, entry in arm.engine.mitigations.items():
        if name in added and entry.sequence in CLASSES:
            spec = {
                "name": f"{arm.name} without {name}",
                "mitigations": sorted(arm.mitigations - {name}),
                "prefs": arm.own.prefs,
                "flags": arm.own.flags,
                "env": arm.own.env,
            }
            without[entry.sequence] = resolver.arm(ArmSpec.model_validate(spec))
    if not without:
        raise BadInput(
            f"--compiler switches off each of {', '.join(CLASSES)} in turn, but {arm.name} adds "
            "none of them. Leave out --compiler."
        )
    return without


def _require_explainable(plan: Plan) -> None:
    if plan.skipped:
        skipped = plan.skipped[0]
        raise BadInput(
            f"the arm {skipped.name} cannot run here. {skipped.reason} Choose another --arm."
        )
    if len(plan.arms) != 2 or plan.arms[0].engine is not plan.arms[1].engine:
        raise BadInput(
            "explain compares one arm with a baseline in the same build. "
            "Give --arm B, or --arms A,B."
        )
    workload = plan.protocol.workload
    workload.require_steps("explain")
    if workload.threaded:
        return
    for name in workload.subtests:
        if workload.content([name]).threaded:
            raise BadInput(
                f"{name} starts Workers in each iteration, which explain cannot sample. "
                "Choose other subtests with --subtests."
            )


def explaining(
    plan: Plan, options: ExplainOptions, surveyor: Surveyor, *, install: bool
) -> ExplainPlan:
    """Turns the plan of a study of two arms into one that explains their difference."""
    _require_explainable(plan)
    workload = plan.protocol.workload
    study = plan.study.model_copy(update={"schedule": "cells"})
    if not study.budget and not study.rounds:
        seconds = _SECONDS_FOR_EACH_SUBTEST * len(workload.subtests)
        if options.compiler:
            seconds *= 2
        study.budget = f"{seconds}s"
    without = _without_each_class(plan, surveyor) if options.compiler else {}
    protocol = Explaining(workload, study, plan.arms, without, options)
    # Here the iterations are warm ones, and stand for no score of a suite.
    about_scores = workload.meaning()
    notes = [note for note in plan.notes if note not in about_scores]
    notes += plan.arms[1].engine.capture_notes()
    arms = [*plan.arms, *without.values()]
    return ExplainPlan(study, arms, [], protocol, notes, plan.warnings, install=install)
