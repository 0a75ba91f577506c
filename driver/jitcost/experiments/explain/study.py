"""`explain` as an experiment: its options, its protocol and its plan."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from random import Random

from pydantic import BaseModel

from jitasm import CaptureError
from jitasm.decode.record_names import nearest
from jitasm.patching.selection import FENCE, Selection, parse_selection
from jitcost.arms import cell
from jitcost.arms.arm import Arm
from jitcost.arms.resolving import Resolver
from jitcost.arms.session import Session
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.readings import Reading
from jitcost.experiments.capture import valgrind
from jitcost.experiments.explain import abilities, counts, experiments, loads
from jitcost.experiments.explain.abilities import Abilities
from jitcost.experiments.explain.crossover import Cast, Crossover
from jitcost.neighbours.policy import CoreUse
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.run import schedule
from jitcost.run.plan import Plan, RunApart
from jitcost.run.schedule import Watched
from jitcost.study.model import ArmSpec, Study
from jitcost.workloads.base import Workload
from jitstats.kinds.explanation import ranking, record, stored
from jitstats.kinds.explanation.estimates import Estimates, cost_with
from jitstats.kinds.explanation.record import BASELINE, COMPILER, VIEWS, Explanation, variant
from jitstats.kinds.explanation.stored import explanation_of
from jitstats.kinds.explanation.what_if import changes_nothing
from jitstats.stats.estimator import Interval
from jitstats.stats.stopping import MIN_ROUNDS_BY_CELLS
from jitstats.store.results import Results
from jitstats.store.writing import Store

#: This is the budget, unless --budget or --rounds is given.
_SECONDS_FOR_EACH_SUBTEST = 150
#: Counting may take this share of the budget.
_COUNTING_SHARE = 0.5


class Options(BaseModel):
    what_if: list[str] = []
    top: int = 10
    #: These say whether to count the executed guards, and whether to run the arm without each class too.
    counts: bool = True
    compiler: bool = False

    def selections(self) -> list[Selection]:
        try:
            return list(dict.fromkeys(map(parse_selection, self.what_if)))
        except ValueError as error:
            raise BadInput(f"--what-if {error}") from None


class Explaining(Protocol):
    """Its instrument is the crossover, which samples the pages and patches their code."""

    shares_memory = True
    purpose = "explain"
    folder_kind = "explanation"
    watches_the_core = True
    options: Options

    def __init__(
        self,
        workload: Workload,
        study: Study,
        arms: Sequence[Arm],
        without: Mapping[str, Arm],
        options: Options,
    ) -> None:
        """`arms` are the baseline and the arm. `without` has, for each class, the arm that lacks only that one."""
        super().__init__(workload)
        self.metric, self.unavailable = "process_cpu_time" if workload.threaded else "cpu_time", {}
        (self._baseline, self._arm), self._without = arms, without
        self.options, self._random = options, Random(study.seed or 0)
        self._precision_pct = None if study.rounds else study.precision
        # A cell takes about as long as a launch. Work that differs much between processes needs many cells.
        self.least_in_round = 6 if any(map(workload.is_uneven, workload.subtests)) else 3
        self.abilities: Abilities | None = None
        self.content = workload.content(workload.subtests)
        #: This is what was stored when the launch began.
        self._earlier: Explanation | None = None

    def _may_patch(self) -> bool:
        if self.abilities:
            return "what_if" not in self.abilities.unavailable
        return bool(self._arm.sequences()) and not self.content.compiles_anew

    def to_launch(self, arms: Sequence[Arm]) -> list[Arm]:
        """The cost varies as much with the baseline's process as with the arm's, so there are two of each."""
        if len(arms) < 2 + len(self._without):
            raise JitcostError(
                "too little memory for all arms of --compiler at once. Close other programs."
            )
        doubled = [*arms, self._baseline, self._arm]
        return [
            arm.capturing()
            for arm in (doubled if schedule.capacity(doubled) >= len(doubled) else arms)
        ]

    def _cast(self, sessions: Sequence[Session]) -> Cast:
        def of(arm: Arm) -> list[Session]:
            return [session for session in sessions if session.arm.name == arm.name]

        baseline, *again = of(self._baseline)
        others = {kind: of(arm)[0] for kind, arm in self._without.items()}
        return Cast(baseline, of(self._arm), dict(zip([BASELINE], again, strict=False)) | others)

    def _compiled(self, session: Session, found: Abilities) -> dict[str, dict[str, set[str]]]:
        """If --what-if names a function, this returns all that each subtest compiles, and refuses an unknown name."""
        named = [each.function for each in self.options.selections() if each.function]
        if not named or "names" in found.unavailable:
            return {}
        compiled = {
            name: abilities.compiled(session, self.workload, name, found, named)
            for name in self.sample_names
        }
        known = set[str]().union(*compiled.values())
        if unknown := [name for name in named if name not in known]:
            hint = nearest(unknown[0], known)
            raise BadInput(
                f'no function "{unknown[0]}" has machine code in {self.workload.title}. {hint}'
            )
        return compiled

    def begin(self, sessions: Sequence[Session]) -> None:
        """The first launch also finds out what this engine and this host allow."""
        super().begin(sessions)
        self._earlier, manifest = explanation_of(self.store.results), self.store.results.manifest
        if self.abilities:
            return
        cast = self._cast(sessions)
        found = abilities.find(cast.baseline, cast.copies[0], self.content)
        compiled = self._compiled(cast.copies[0], found)
        self._chooser = experiments.Chooser(
            self.options.selections(), self._precision_pct, found.unavailable, compiled
        )
        of_counts = {key: reason for key, reason in manifest.unavailable.items() if key == "counts"}
        options = manifest.options | {"sampler": found.sampler}
        self.store.update(unavailable=found.unavailable | of_counts, options=options)
        self.abilities = found

    def cell_seconds(self, cell: PlannedCell, arms: int) -> float:
        return (
            (arms + 2)
            * (1.2 if self._may_patch() else 1)
            * self.workload.cell_seconds(cell.subtest)
        )

    def measure(self, which: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        assert self.abilities
        name, cast = which.subtest, self._cast(sessions)
        before, earlier = (
            stored.subtest_of(each, name)
            for each in (explanation_of(self.store.results), self._earlier)
        )
        subtest = before.model_copy(deep=True)
        trials = [trial for trial in self._chooser.trials(subtest, earlier) if trial.views]
        variants = {
            variant(each.experiment.key, view): (each.selection, view)
            for each in trials
            for view in each.views
        }
        with ExitStack() as resources:
            crossover = Crossover(
                subtest, cast, variants, self.abilities, self.core, self._random, resources
            )
            crossover.ranks_loads = (
                loads.wanted(self._baseline, self._arm) and not self.content.compiles_anew
            )
            parts = cell.run(
                crossover,
                cast.in_order(),
                self.workload.content([name]),
                name,
                self.workload.label(name),
            )
            sites = crossover.sites({each.experiment.key: each.selection for each in trials})
        subtest.cells.append(record.ExplainedCell(parts=parts, sites=sites))
        crossover.places.describe(
            list(ranking.ranked(subtest, Estimates(subtest).shares()))[: self.options.top]
        )
        subtest.experiments = [trial.experiment for trial in self._chooser.trials(subtest, earlier)]
        of_arms = [cast.baseline, cast.copies[0], *(cast.others[kind] for kind in self._without)]
        core = CoreUse.of_all(crossover.core_uses)
        baseline, arm, *others = (
            Measurement(
                session,
                name,
                [Reading(self.metric, "ns", time)],
                crossover.flags,
                seconds=crossover.seconds,
                core=core,
            )
            for session, time in zip(of_arms, stored.times_of(subtest.cells[-1]), strict=True)
        )
        return [baseline, arm._replace(files=stored.attachment(before, subtest)), *others]


def _watched_in(subtest: record.Subtest, *, is_asked: bool) -> dict[str, Interval | None]:
    """Returns the cost, and what each class wins, or each experiment that the user asked for.

    A fence can cost many times more than anything wins, so the cost with it is watched.
    """
    estimates = Estimates(subtest)
    found: dict[str, Interval | None] = {"the cost": estimates.cost()}
    for each in subtest.experiments:
        if compiler := estimates.won(variant(each.key, COMPILER)):
            found[f"the compiler without {each.name}"] = compiler
        if (
            changes_nothing(subtest, each) or each.key != each.name
        ):  # The function that leads can change.
            continue
        for name in (variant(each.key, view) for view in (*VIEWS, FENCE)):
            won = cost_with([estimates], name) if each.view == FENCE else estimates.won(name)
            if won and experiments.rounds_of(subtest, name) < MIN_ROUNDS_BY_CELLS:
                found[name] = None
            elif won and (is_asked or each.name in experiments.CLASSES):
                found[name] = won
    return found


@dataclass(frozen=True)
class ExplainPlan(Plan):
    protocol: Explaining
    install: bool = False

    def watched(self, results: Results) -> Watched:
        explanation = explanation_of(results)
        measured = [each for each in explanation.subtests if each.cells] if explanation else []
        by_subtest = {
            each.name: _watched_in(each, is_asked=bool(self.protocol.options.what_if))
            for each in measured
        }
        return {
            f"{what} in {name}": found
            for name, own in by_subtest.items()
            for what, found in own.items()
        }

    def _valgrind(self, resources: ExitStack, *, accesses: bool) -> valgrind.Valgrind:
        valgrind.require_possible(self.arms[1].engine, self.protocol.content)
        return valgrind.Valgrind(valgrind.built(self.install), resources, accesses=accesses)

    def _count(self, store: Store, run_apart: RunApart) -> None:
        with ExitStack() as resources:
            counting = counts.Counting(
                self.protocol.workload, store, self._valgrind(resources, accesses=False)
            )
            needed = (
                sum(counting.cell_seconds(each, 1) for each in counting.cells()) / _COUNTING_SHARE
            )
            if needed > (self.study.budget_seconds or needed):
                raise JitcostError(
                    f"they are counted only with a --budget of {math.ceil(needed / 60)} min or more."
                )
            run_apart(counting, self.arms[1:2])

    def start(self, store: Store, run_apart: RunApart) -> None:
        """Counts the arm's executed guards. The timing goes on without them."""
        manifest = store.results.manifest
        is_timed = any(row.round for row in store.results.sample_rows)
        if is_timed or not (self.protocol.options.counts and self.arms[1].sequences()):
            return
        try:
            self._count(store, run_apart)
        except (JitcostError, CaptureError) as error:
            store.update(unavailable=manifest.unavailable | {"counts": abilities.sentence(error)})

    def finish(self, store: Store, run_apart: RunApart) -> None:
        """For an arm with SSBD, each subtest is traced. The timing stands without that."""
        if not loads.wanted(*self.arms[:2]):
            return
        workload, found = self.protocol.workload, self.protocol.abilities
        try:
            if self.protocol.content.compiles_anew:
                raise JitcostError(abilities.COMPILES_ANEW)
            with ExitStack() as resources:
                tool = self._valgrind(resources, accesses=True)
                run_apart(
                    loads.Tracing(workload, store, tool, found.layout if found else None),
                    self.arms[1:2],
                )
        except JitcostError as error:
            store.update(
                unavailable=store.results.manifest.unavailable
                | {"trace": abilities.sentence(error)}
            )


def _without_each_class(plan: Plan, surveyor: Surveyor) -> dict[str, Arm]:
    """Returns, for each class that the arm adds, the same arm in an engine that is told not to emit that class."""
    baseline, arm = plan.arms
    resolver, found = Resolver(plan.study, surveyor, arm.engine), {}
    for name, entry in arm.engine.mitigations.items():
        if name in arm.mitigations - baseline.mitigations and entry.sequence in experiments.CLASSES:
            own = {"prefs": arm.own.prefs, "flags": arm.own.flags, "env": arm.own.env}
            spec = {
                "name": f"{arm.name} without {name}",
                "mitigations": sorted(arm.mitigations - {name}),
                **own,
            }
            found[entry.sequence] = resolver.arm(ArmSpec.model_validate(spec))
    if not found:
        classes = ", ".join(experiments.CLASSES)
        raise BadInput(
            f"--compiler leaves out each of {classes} in turn, and {arm.name} adds none. Leave it out."
        )
    return found


def explaining(plan: Plan, options: Options, surveyor: Surveyor, *, install: bool) -> ExplainPlan:
    """Turns the plan of a study of two arms into one that explains their difference."""
    workload, study = plan.protocol.workload, plan.study
    if plan.skipped:
        skipped = plan.skipped[0]
        raise BadInput(
            f"the arm {skipped.name} cannot run here. {skipped.reason} Choose another --arm."
        )
    if len(plan.arms) != 2 or plan.arms[0].engine is not plan.arms[1].engine:
        raise BadInput(
            "explain sets one arm against a baseline in the same build. Give --arm B, or --arms A,B."
        )
    workload.require_steps("explain")
    if not workload.threaded and (
        threaded := [name for name in workload.subtests if workload.content([name]).threaded]
    ):
        raise BadInput(
            f"{threaded[0]} starts Workers in each iteration, which explain cannot sample. Choose --subtests."
        )
    study = study.model_copy(update={"schedule": "cells"})
    if not (study.budget or study.rounds):
        study.budget = f"{_SECONDS_FOR_EACH_SUBTEST * len(workload.subtests) * (2 if options.compiler else 1)}s"
    without = _without_each_class(plan, surveyor) if options.compiler else {}
    protocol = Explaining(workload, study, plan.arms, without, options)
    of_matrix = (
        workload.meaning()
    )  # Here the iterations are warm ones, and stand for no score of a suite.
    notes = [note for note in plan.notes if note not in of_matrix]
    notes += plan.arms[1].engine.capture_notes()
    return ExplainPlan(
        study, [*plan.arms, *without.values()], [], protocol, notes, plan.warnings, install=install
    )
