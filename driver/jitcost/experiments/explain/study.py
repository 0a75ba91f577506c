"""The plan of `explain`: its arms, what it waits to know, and what it does around the timing."""

import math
from contextlib import ExitStack
from dataclasses import dataclass

from jitasm import CaptureError
from jitasm.patching.selection import FENCE
from jitcost.arms.arm import Arm
from jitcost.arms.resolving import Resolver
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput, JitcostError
from jitcost.experiments.capture import valgrind
from jitcost.experiments.explain import abilities, counts, loads
from jitcost.experiments.explain.protocol import Explaining, ExplainOptions
from jitcost.experiments.explain.trials import CLASSES, rounds_of
from jitcost.run.plan import Plan, RunApart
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
#: Counting may take this share of the budget.
_COUNTING_SHARE = 0.5


def _watched_in(subtest: record.Subtest, *, is_asked: bool) -> dict[str, Interval | None]:
    """Returns the cost, and the time saved by each class or by each experiment that was asked for.

    A fence can cost many times more than anything saves, so the cost with it is watched. A variant
    that has had too few rounds gets None.
    """
    estimates = Estimates(subtest)
    watched: dict[str, Interval | None] = {"the cost": estimates.cost()}
    for experiment in subtest.experiments:
        if by_compiler := estimates.won(variant(experiment.key, COMPILER)):
            watched[f"the compiler without {experiment.name}"] = by_compiler
        is_top_function = experiment.key != experiment.name  # Which one that is can change.
        if is_top_function or changes_nothing(subtest, experiment):
            continue
        for view in (*VIEWS, FENCE):
            name = variant(experiment.key, view)
            if experiment.view == FENCE:
                interval = cost_with([estimates], name)
            else:
                interval = estimates.won(name)
            if not interval:
                continue
            if rounds_of(subtest, name) < MIN_ROUNDS_BY_CELLS:
                watched[name] = None
            elif is_asked or experiment.name in CLASSES:
                watched[name] = interval
    return watched


def _note_unavailable(store: Store, what: str, error: Exception) -> None:
    unavailable = store.results.manifest.unavailable | {what: abilities.sentence(error)}
    store.update(unavailable=unavailable)


@dataclass(frozen=True)
class ExplainPlan(Plan):
    """A plan whose first arm is the baseline, and whose second is the one to explain."""

    protocol: Explaining
    install: bool = False

    @property
    def _explained(self) -> Arm:
        return self.arms[1]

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

    def _count_guards(self, store: Store, run_apart: RunApart) -> None:
        with ExitStack() as resources:
            tool = self._valgrind(resources, accesses=False)
            counting = counts.CountingGuards(self.protocol.workload, store, tool)
            seconds = sum(counting.cell_seconds(cell, 1) for cell in counting.cells())
            least_budget = seconds / _COUNTING_SHARE
            budget = self.study.budget_seconds
            if budget and budget < least_budget:
                minutes = math.ceil(least_budget / 60)
                raise JitcostError(
                    f"they are counted only with a --budget of {minutes} min or more."
                )
            run_apart(counting, [self._explained])

    def start(self, store: Store, run_apart: RunApart) -> None:
        """Counts the arm's executed guards. If that fails, the timing goes on without them."""
        if not self.protocol.options.counts or not self._explained.sequences():
            return
        timing_has_begun = any(row.round for row in store.results.sample_rows)
        if timing_has_begun:
            return
        try:
            self._count_guards(store, run_apart)
        except (JitcostError, CaptureError) as error:
            _note_unavailable(store, "counts", error)

    def _trace_stores(self, store: Store, run_apart: RunApart) -> None:
        if self.protocol.content.compiles_anew:
            raise JitcostError(abilities.COMPILES_ANEW)
        layout = self.protocol.abilities.layout if self.protocol.abilities else None
        with ExitStack() as resources:
            tool = self._valgrind(resources, accesses=True)
            tracing = loads.TracingStores(self.protocol.workload, store, tool, layout)
            run_apart(tracing, [self._explained])

    def finish(self, store: Store, run_apart: RunApart) -> None:
        """Traces each subtest, for an arm with SSBD. If that fails, the timing still stands."""
        if not loads.adds_ssbd(self.arms[0], self._explained):
            return
        try:
            self._trace_stores(store, run_apart)
        except JitcostError as error:
            _note_unavailable(store, "trace", error)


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
            f"--compiler leaves out each of {', '.join(CLASSES)} in turn, "
            f"and {arm.name} adds none. Leave it out."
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
            "explain sets one arm against a baseline in the same build. "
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
                "Choose --subtests."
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
