"""Runs a plan cell by cell into a results folder, until the stopping rule is met."""

import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from operator import and_

from jitcost.arms.arm import Arm
from jitcost.core import interrupts
from jitcost.core.errors import JitcostError
from jitcost.core.events import Estimated, Listener, Working
from jitcost.protocols.base import Cell, Measurement
from jitcost.run import grouping, inspection, scheduler
from jitcost.run.attempt import Attempt, attempts, retry
from jitcost.run.plan import Plan
from jitstats import shapley
from jitstats.format import Purpose, Sample
from jitstats.store import Store
from jitstats.summary import as_json


class Runner:
    def __init__(self, plan: Plan, store: Store, tell: Listener, clock: Callable[[], float] = time.monotonic) -> None:
        self.plan, self.store, self._tell, self._clock = plan, store, tell, clock
        self._seed = plan.study.seed or 0

    def run(self) -> None:
        """However it ends, the finished cells are on disk and the manifest says why it ended."""
        study, reason = self.plan.study, "failed"
        self.store.update(stopped=None, study=study.model_dump(exclude_defaults=True), precision_pct=study.precision)
        try:
            if not any(row.verified for row in self.store.results.launch_rows):
                self._retry("canary", 0, partial(inspection.inspect, arms=self.plan.arms, tell=self._tell))
            reason = self._until_stopped()
        except KeyboardInterrupt:
            reason = "interrupt"
        finally:
            with suppress(OSError):  # On a full disk the error that matters is already on its way.
                self.store.update(stopped=reason)

    def _until_stopped(self) -> str:
        plan, started, first = self.plan, self._clock(), self.store.results.rounds
        per_round = plan.protocol.forecast(len(plan.arms_of_round(0)))
        while True:
            results, seconds = self.store.results, self._clock() - started
            if results.rounds > first:
                per_round = seconds / (results.rounds - first)
            losses = {arm.name: results.score_loss(arm.name) for arm in plan.arms[1:]}
            state = results.rounds, seconds, [*filter(None, losses.values()), *shapley.shares(results).values()]
            reason = plan.rule.decide(*state)
            left = 0 if reason else plan.rule.seconds_left(*state, per_round)
            self._tell(Estimated(results.rounds, {name: as_json(loss) for name, loss in losses.items()}, left))
            if reason:
                return reason
            self.add_round()

    def add_round(self) -> None:
        """Finishes the last round if that was cut short, and otherwise runs a new one."""
        plan, before = self.plan, self.store.results
        last = max((row.round for row in before.sample_rows), default=0)
        begun = last and last not in before.round_costs.reindex(columns=[arm.name for arm in plan.arms]).dropna().index
        for number in (last, last + 1) if begun else (last + 1,):
            arms = plan.arms_of_round(before.rounds)
            size = grouping.capacity(arms) if plan.protocol.shares_memory else len(arms)
            for group, members in enumerate(grouping.split(arms, size, random.Random(f"{self._seed}/{number}"))):
                self._retry("samples", number, partial(self._launch, group=group, arms=members))
            if self.store.results.rounds > before.rounds:
                return
        raise JitcostError(f"a round gave no usable {plan.protocol.metric}: it was missing, zero or infinite.")

    def _retry(self, purpose: Purpose, round: int, work: Callable[[Attempt], None]) -> None:
        earlier = max((row.attempt for row in self.store.results.launch_rows if row.round == round), default=0)
        retry(work, attempts(purpose, self._seed, round, earlier), self.store.add, self._tell)

    def _launch(self, attempt: Attempt, group: int, arms: Sequence[Arm]) -> None:
        protocol, cells = self.plan.protocol, self.plan.protocol.cells()
        if not (
            waiting := scheduler.pending(cells, self._stored(attempt.round, arms), self._seed, attempt.round, group)
        ):
            return
        self._tell(Working("samples", "launching", 1 - len(waiting) / len(cells)))
        with attempt.launched(arms, protocol.begin) as sessions:
            for done, cell in enumerate(waiting, len(cells) - len(waiting)):
                self._tell(Working("samples", cell.subtest or protocol.workload.title, done / len(cells)))
                measured = protocol.measure(cell, attempt.random.sample(sessions, len(sessions)))
                attempt.require_unchanged()
                protocol.workload.fingerprint.require_unchanged()
                self._keep(attempt, group, cell, measured)

    def _stored(self, round: int, arms: Sequence[Arm]) -> Counter[Cell]:
        """The cells of that round that all these arms have."""
        results, own = self.store.results, {arm.name: Counter[Cell]() for arm in arms}
        verified = {row.id for row in results.launch_rows if row.verified}
        for row in results.sample_rows:
            if row.round == round and row.metric == results.manifest.metric and row.launch in verified:
                own.get(row.arm, Counter())[Cell(row.subtest, int(row.factors.get("cores", 0)) or None)] += 1
        return reduce(and_, own.values())

    def _keep(self, attempt: Attempt, group: int, cell: Cell, measured: Sequence[Measurement]) -> None:
        factors: dict[str, int | str] = {"cores": cell.cores} if cell.cores else {}
        key = attempt.round, group, measured[0].subtest, factors
        used = [
            row.replicate
            for row in self.store.results.sample_rows
            if (row.round, row.group, row.subtest, row.factors) == key
        ]
        place = {"round": attempt.round, "group": group, "replicate": max(used, default=-1) + 1, "factors": factors}
        samples = [Sample.model_validate(place | row) for each in measured for row in each.rows()]
        with interrupts.held():
            attempt.cells += 1
            self.store.add(attempt.rows() if attempt.cells == 1 else [], samples)
