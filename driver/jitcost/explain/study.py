"""`explain` from start to end: verified launches, what this host allows, each subtest's cells, and the record."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from jitasm.patching import Selection
from jitcost.arms import naming
from jitcost.arms.session import Session, at_once
from jitcost.capture import valgrind
from jitcost.core import interrupts
from jitcost.core.errors import BadInput, JitcostError
from jitcost.core.events import Listener, Working
from jitcost.explain import abilities, experiments, loads, stopping
from jitcost.explain.abilities import Abilities
from jitcost.explain.crossover import Crossover
from jitcost.explain.places import Places
from jitcost.host.cores import Cores
from jitcost.run import grouping
from jitcost.run.attempt import Attempt, attempts, retry
from jitcost.run.plan import Plan
from jitstats.explanation import record
from jitstats.explanation.estimates import Estimates
from jitstats.explanation.record import Explanation, Subtest
from jitstats.format import Launch

#: Without --budget.
_SECONDS_FOR_EACH_SUBTEST = 55.0
#: Of the arm, where its code is patched.
_COPIES = 3


def require_explicable(plan: Plan) -> None:
    workload = plan.protocol.workload
    if plan.skipped:
        raise BadInput(
            f"the arm {plan.skipped[0].name} cannot run here. {plan.skipped[0].reason} Choose another --arm."
        )
    if len(plan.arms) != 2 or plan.arms[0].engine is not plan.arms[1].engine:
        raise BadInput("explain sets one arm against a baseline in the same build. Give --arm B, or --arms A,B.")
    if "paired" not in workload.protocols:
        raise BadInput(f"{workload.title} cannot be run step by step, so explain cannot give its arms equal work.")


def budget_seconds(plan: Plan) -> float | None:
    if plan.study.budget or plan.study.rounds:
        return plan.study.budget_seconds
    return _SECONDS_FOR_EACH_SUBTEST * len(plan.protocol.workload.subtests)


class Explainer:
    def __init__(
        self, plan: Plan, explanation: Explanation, specs: Sequence[str], tell: Listener, install: bool
    ) -> None:
        self._plan, self._explanation, self._tell = plan, explanation, tell
        self._asked, self._with_top = experiments.parse(specs), not specs
        self._workload = plan.protocol.workload
        self._ranks_loads, self._install = loads.wanted(*plan.arms), install
        self._abilities: Abilities | None = None
        self._compiled: dict[str, set[str]] = {}
        #: Of each subtest that is begun and not finished.
        self._places: dict[str, Places] = {}

    def run(self, folder: Path) -> bool:
        """False if it was interrupted. However it ends, the finished cells are in the folder, if there are any."""
        existed = folder.exists()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise BadInput(f"cannot create {folder}: {error.strerror}. Choose another --out.") from None
        try:
            tries = attempts("explain", self._explanation.manifest.seed, round=1)
            retry(lambda attempt: self._attempt(attempt, folder), tries, self._keep, self._tell)
            if self._ranks_loads:
                self._trace()
        except KeyboardInterrupt:
            if not self._measured():
                raise
            return False
        finally:
            with interrupts.held():
                for subtest in self._explanation.subtests:
                    self._close(subtest)
                if self._measured():
                    record.save(self._explanation, folder)
                elif not existed:
                    folder.rmdir()
        return True

    def _measured(self) -> bool:
        return any(subtest.cells for subtest in self._explanation.subtests)

    def _keep(self, rows: Sequence[Launch]) -> None:
        self._explanation.launches = list({row.id: row for row in [*self._explanation.launches, *rows]}.values())

    def _find_abilities(self, baseline: Session, arm: Session) -> Abilities:
        self._tell(Working("canary", "what this engine and this host allow", 0))
        of_code, of_samples = Abilities(), Abilities()

        def try_out(session: Session) -> None:
            session.open(naming.CONTENT, "the canary")
            if session is arm:
                abilities.try_code(session, of_code)
            else:
                abilities.try_sampling(session, of_samples)

        at_once([baseline, arm], try_out)
        of_code.unavailable = of_samples.unavailable | of_code.unavailable
        of_code.sampler, of_code.collector = of_samples.sampler, of_samples.collector
        self._compiled = experiments.functions_by_subtest(arm, self._workload, self._asked, of_code)
        self._explanation.sampler, self._explanation.manifest.unavailable = of_code.sampler, of_code.unavailable
        return of_code

    def _attempt(self, attempt: Attempt, folder: Path) -> None:
        baseline, arm = (each.capturing() for each in self._plan.arms)
        copies = min(grouping.capacity([baseline, *[arm] * _COPIES]) - 1, _COPIES)
        with ExitStack() as launches:
            sessions = sorted(
                launches.enter_context(attempt.launched([baseline, arm])), key=lambda each: each.arm is arm
            )
            allowed = self._abilities = self._abilities or self._find_abilities(*sessions)
            if copies > 1 and "what_if" not in allowed.unavailable:
                sessions += launches.enter_context(attempt.launched([arm] * (copies - 1)))
            for number, name in enumerate(self._workload.subtests):
                if number == len(self._explanation.subtests):
                    self._begin(name, allowed)
                if name in self._places:
                    ranked = self._explanation.subtests[number].loads if self._ranks_loads else None
                    crossover = Crossover(self._workload, name, allowed, self._places[name], Cores.choose(), ranked)
                    self._fill(attempt, sessions, crossover, number, folder)

    def _trace(self) -> None:
        """After all the timing, which stands without it."""
        arm, subtests = self._plan.arms[1].capturing(), self._explanation.subtests
        layout = self._abilities.layout if self._abilities else None

        def work(attempt: Attempt) -> None:
            with ExitStack() as resources:
                tool = valgrind.Valgrind(valgrind.built(self._install), resources, accesses=True)
                (session,) = resources.enter_context(attempt.launched([tool.prepared(arm)]))
                for number, subtest in enumerate(subtests):
                    if not subtest.traced:
                        self._tell(Working("explain", f"{subtest.name}, its trace", number / len(subtests)))
                        with session.naming_failures():
                            loads.trace(session, tool, layout, self._workload.content([subtest.name]), subtest)

        try:
            valgrind.require_possible(arm.engine, self._workload.content(self._workload.subtests[:1]))
            retry(work, attempts("capture", self._explanation.manifest.seed), self._keep, self._tell)
        except JitcostError as error:
            self._explanation.manifest.unavailable["trace"] = abilities.sentence(error)

    def _begin(self, name: str, allowed: Abilities) -> None:
        tried = [experiments.experiment(each, each.name, allowed, self._compiled.get(name)) for each in self._asked]
        subtest = Subtest(name=name, experiments=tried)
        self._explanation.subtests.append(subtest)
        self._places[name] = Places(allowed, subtest.functions)

    def _fill(
        self, attempt: Attempt, sessions: Sequence[Session], crossover: Crossover, number: int, folder: Path
    ) -> None:
        subtest, study, count = self._explanation.subtests[number], self._plan.study, len(self._workload.subtests)

        def measure(selections: Mapping[str, Selection], confirms: bool) -> None:
            self._tell(Working("explain", f"{subtest.name}, cell {len(subtest.cells) + 1}", number / count))
            cell = crossover.measure(sessions, selections, attempt.random)
            attempt.require_unchanged()
            self._workload.fingerprint.require_unchanged()
            with interrupts.held():
                subtest.cells.append(cell.model_copy(update={"confirms": confirms}))
                attempt.cells += 1
                self._keep(attempt.rows())
                record.save(self._explanation, folder)

        possible = {each.name for each in subtest.experiments if not each.unavailable}
        selections = {each.name: each for each in self._asked if each.name in possible}
        budget = budget_seconds(self._plan)
        limits = stopping.Limits(study.precision, budget and budget / count, study.rounds)
        stopping.fill(
            subtest, measure, selections, crossover.places.functions if possible and self._with_top else None, limits
        )
        self._close(subtest)

    def _close(self, subtest: Subtest) -> None:
        if not (places := self._places.pop(subtest.name, None)) or not subtest.cells or not self._abilities:
            return
        ranked = [key for key in Estimates(subtest).shares() if key in subtest.functions]
        places.describe(ranked[: self._explanation.top])
        if self._with_top:
            for key, selection in stopping.leaders(subtest, places.functions).items():
                subtest.experiments.append(experiments.experiment(selection, key, self._abilities, None))
