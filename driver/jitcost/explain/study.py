"""`explain` as an experiment: its options, its protocol, the experiments of each subtest, and its plan."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from random import Random

from pydantic import BaseModel

from jitasm.naming import nearest
from jitasm.patching import CMOV, SEQUENCE, Selection, parse_selection
from jitcost.arms import cell
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.capture import valgrind
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.readings import Reading
from jitcost.explain import abilities, loads
from jitcost.explain.abilities import Abilities
from jitcost.explain.crossover import Crossover, of_function
from jitcost.protocols.base import Cell, Measurement, Protocol
from jitcost.run import schedule
from jitcost.run.plan import Plan
from jitcost.run.schedule import Watched
from jitcost.workloads.base import Workload
from jitstats.explanation import _stored
from jitstats.explanation.estimates import Estimates
from jitstats.explanation.record import CONTROL, VIEWS, Experiment, Subtest, variant
from jitstats.intervals import Interval
from jitstats.results import Results
from jitstats.store import Store

#: These run unless --what-if names others, and with them goes the top function.
_USUAL = ("all", "index", "object", "string", "adjacent")
#: This is the budget, unless --budget or --rounds is given.
_SECONDS_FOR_EACH_SUBTEST = 55
#: This many processes of the arm run, where its code is patched.
_COPIES = 3
_LATE_LEADER = "It took the lead only in the last cell. Name it with --what-if, or add cells with --resume."


class Options(BaseModel):
    what_if: list[str] = []
    top: int = 10

    def selections(self) -> list[Selection]:
        try:
            return list(dict.fromkeys(map(parse_selection, self.what_if or _USUAL)))
        except ValueError as error:
            raise BadInput(f"--what-if {error}") from None


def leaders(subtest: Subtest, most: int) -> dict[str, Selection]:
    """Returns the top function by its key, and those after it that lie within its interval."""
    shares = Estimates(subtest).shares() if subtest.cells else {}
    ranked = [key for key in shares if key in subtest.functions][:most]
    close = [key for key in ranked if shares[ranked[0]].contains(shares[key].estimate)]
    return {key: of_function(subtest.functions[key]) for key in close}


class Explaining(Protocol):
    """Its instrument is the crossover, which samples the pages and patches their code."""

    shares_memory, purpose = True, "explain"
    #: A cell takes longer than a launch.
    least_in_block = 3
    options: Options

    def __init__(self, workload: Workload, baseline: Arm, arm: Arm, options: Options, seed: int, install: bool) -> None:
        super().__init__(workload)
        self.install = install
        self.metric, self.unavailable = "process_cpu_time" if workload.threaded else "cpu_time", {}
        self._baseline, self._arm, self.options, self._random = baseline, arm, options, Random(seed)
        self.abilities: Abilities | None = None
        self.content = workload.content(workload.subtests)
        #: These are the functions of each subtest that have machine code, if --what-if names one.
        self._compiled: dict[str, set[str]] = {}

    def _may_patch(self) -> bool:
        if self.abilities:
            return "what_if" not in self.abilities.unavailable
        return bool(self._arm.sequences()) and not self.content.compiles_anew

    def to_launch(self, arms: Sequence[Arm]) -> list[Arm]:
        baseline, arm = (each.capturing() for each in arms)
        copies = schedule.capacity([baseline, *[arm] * _COPIES]) - 1 if self._may_patch() else 1
        return [baseline, *[arm] * min(copies, _COPIES)]

    def _in_order(self, sessions: Sequence[Session]) -> list[Session]:
        return sorted(sessions, key=lambda session: session.arm.name != self._baseline.name)

    def begin(self, sessions: Sequence[Session]) -> None:
        """The first launch also finds out what this engine and this host allow."""
        super().begin(sessions)
        if self.abilities:
            return
        baseline, arm, *_ = self._in_order(sessions)
        found = abilities.find(baseline, arm, self.content)
        named = [each.function for each in self.options.selections() if each.function]
        if named and "names" not in found.unavailable:
            self._compiled = {name: abilities.compiled(arm, self.workload, name, found) for name in self.sample_names}
            known = set[str]().union(*self._compiled.values())
            if unknown := [name for name in named if name not in known]:
                hint = nearest(unknown[0], known)
                raise BadInput(f'no function "{unknown[0]}" has machine code in {self.workload.title}. {hint}')
        options = self.store.results.manifest.options | {"sampler": found.sampler}
        self.store.update(unavailable=found.unavailable, options=options)
        self.abilities = found

    def cell_seconds(self, cell: Cell, arms: int) -> float:
        return (12 if self._may_patch() else 4) * self.workload.cell_seconds(cell.subtest)

    def _experiment(self, key: str, selection: Selection, functions: Collection[str] | None = None) -> Experiment:
        """`functions` are those of the subtest, if they were looked for."""
        unavailable: Mapping[str, str] = self.abilities.unavailable if self.abilities else {}
        reason = unavailable.get("what_if")
        if selection.function and not reason:
            absent = functions is not None and selection.function not in functions
            reason = "This subtest has no such function." if absent else unavailable.get("names")
        return Experiment(name=selection.name, key=key, view=CMOV if selection.window else SEQUENCE, unavailable=reason)

    def measure(self, which: Cell, sessions: Sequence[Session]) -> list[Measurement]:
        """Each cell tests the one or two functions that lead before it, so none both picks a function and tests it."""
        assert self.abilities
        name, sessions = which.subtest, self._in_order(sessions)
        before = _stored.subtest_of(self.store.results.explanation, name)
        subtest, asked = before.model_copy(deep=True), {each.name: each for each in self.options.selections()}
        subtest.experiments = [self._experiment(key, each, self._compiled.get(name)) for key, each in asked.items()]
        selections = {each.key: asked[each.key] for each in subtest.experiments if not each.unavailable}
        with_top = not self.options.what_if
        if with_top and selections:
            selections |= leaders(subtest, 2)
        with ExitStack() as resources:
            crossover = Crossover(subtest, selections, self.abilities, self.cores, self._random, resources)
            crossover.ranks_loads = loads.wanted(self._baseline, self._arm) and not self.content.compiles_anew
            crossover.tests_hottest = with_top and bool(selections) and not subtest.cells
            parts = cell.run(crossover, sessions, self.workload.content([name]), name, self.workload.label(name))
            subtest.cells.append(measured := crossover.cell(parts))
        ranked = [key for key in Estimates(subtest).shares() if key in subtest.functions]
        crossover.places.describe(ranked[: self.options.top])
        for key, selection in leaders(subtest, 1).items() if with_top else ():
            subtest.experiments.append(top := self._experiment(key, selection))
            if not (top.unavailable or any(key in each.sites for each in subtest.cells)):
                top.unavailable = _LATE_LEADER
        baseline, arm = (
            Measurement(session, name, [Reading(self.metric, "ns", time)], crossover.flags, seconds=crossover.seconds)
            for session, time in zip(sessions, _stored.times_of(measured), strict=False)
        )
        return [baseline, arm._replace(files=_stored.attachment(before, subtest))]


@dataclass(frozen=True)
class ExplainPlan(Plan):
    protocol: Explaining

    def watched(self, results: Results) -> Watched:
        """Returns the time that each variant wins in each subtest, or the cost of a subtest that has no variant."""
        found: dict[str, Interval] = {}
        for subtest in results.explanation.subtests if results.explanation else ():
            estimates = Estimates(subtest)
            names = [CONTROL, *(variant(each.key, view) for each in subtest.experiments for view in VIEWS)]
            won = {f"{name} in {subtest.name}": each for name in names if (each := estimates.won(name))}
            found |= won or {f"the cost in {subtest.name}": estimates.cost()}
        return found

    def finish(self, store: Store, run_apart: Callable[[Protocol, Sequence[Arm]], None]) -> None:
        """For an arm with SSBD, each subtest is traced. The timing stands without that."""
        if not loads.wanted(*self.arms):
            return
        workload, found = self.protocol.workload, self.protocol.abilities
        try:
            if self.protocol.content.compiles_anew:
                raise JitcostError(abilities.COMPILES_ANEW)
            valgrind.require_possible(self.arms[1].engine, self.protocol.content)
            with ExitStack() as resources:
                tool = valgrind.Valgrind(valgrind.built(self.protocol.install), resources, accesses=True)
                run_apart(loads.Tracing(workload, store, tool, found.layout if found else None), self.arms[1:])
        except JitcostError as error:
            store.update(unavailable=store.results.manifest.unavailable | {"trace": abilities.sentence(error)})


def explaining(plan: Plan, options: Options, *, install: bool) -> ExplainPlan:
    """Turns the plan of a study of two arms into one that explains their difference."""
    workload, study = plan.protocol.workload, plan.study
    if plan.skipped:
        skipped = plan.skipped[0]
        raise BadInput(f"the arm {skipped.name} cannot run here. {skipped.reason} Choose another --arm.")
    if len(plan.arms) != 2 or plan.arms[0].engine is not plan.arms[1].engine:
        raise BadInput("explain sets one arm against a baseline in the same build. Give --arm B, or --arms A,B.")
    workload.require_steps("explain")
    if not workload.threaded and (
        threaded := [name for name in workload.subtests if workload.content([name]).threaded]
    ):
        raise BadInput(
            f"{threaded[0]} starts Workers in each iteration, which explain cannot sample. Choose --subtests."
        )
    study = study.model_copy(update={"schedule": "cells"})
    if not (study.budget or study.rounds):
        study.budget = f"{_SECONDS_FOR_EACH_SUBTEST * len(workload.subtests)}s"
    protocol = Explaining(workload, plan.arms[0], plan.arms[1], options, study.seed or 0, install)
    notes = [*plan.notes, *plan.arms[1].engine.capture_notes()]
    return ExplainPlan(study, plan.arms, [], protocol, notes, plan.warnings)
