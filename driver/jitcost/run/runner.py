"""The one runner: it runs a plan's rounds cell by cell into a folder, until it has to stop."""

import math
import random
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core import interrupts
from jitcost.core.errors import JitcostError, Unverified
from jitcost.core.events import Listener, Working
from jitcost.neighbours.policy import WrongState
from jitcost.protocols.base import PlannedCell, Protocol
from jitcost.run import against, crews, deciding, lanes, launching, schedule, storing
from jitcost.run.budget import Budget
from jitcost.run.core_state import CoreKeeper
from jitcost.run.forecast import Forecast
from jitcost.run.launching import Attempt
from jitcost.run.plan import Plan
from jitcost.run.rounds import Round, finished_rounds
from jitcost.run.schedule import Schedule, Watched
from jitstats.store.format import Launch, Purpose, Sample
from jitstats.store.results import Results
from jitstats.store.rounds import enough_rounds
from jitstats.store.writing import Store


def _usable_work(results: Results) -> int:
    """Returns a count that grows with every round that gave usable samples."""
    table = results.cell_table
    if table.whole_rounds:
        return results.rounds
    arms = table.columns[1:] or table.columns  # The baseline counts only where it is alone.
    return sum(int(table.having([arm]).counts.sum()) for arm in arms)


def _before_round(results: Results, number: int) -> Results:
    """Returns the results as they were before that round."""
    earlier = [row for row in results.sample_rows if row.round < number]
    return Results(results.folder, results.manifest, results.launch_rows, earlier)


class Runner:
    """Runs one plan into one folder, which may hold cells of it already."""

    def __init__(
        self,
        plan: Plan,
        store: Store,
        tell: Listener,
        clock: Callable[[], float] = interrupts.clock,
    ) -> None:
        self.plan = plan
        self.store = store
        self._tell = tell
        self._now = clock
        self._budget = Budget(plan, store, clock)
        plan.protocol.store = store
        self._core = CoreKeeper(plan, store, tell, clock)
        self._forecast = Forecast(plan, tell, self._budget.seconds_used)
        #: Lanes and crews share the store.
        self._lock = threading.RLock()
        self._is_cancelled = False

    @property
    def _schedule(self) -> Schedule:
        """The schedule as of now: the rounds that an arm needs depend on the state of the core."""
        return replace(self.plan.schedule, least_by_arm=enough_rounds(self.store.results.manifest))

    def run(self, seconds_before: float = 0, set_up_seconds: float = 0) -> None:
        """Runs the study. However it ends, the finished cells are on disk, with the reason.

        The command has taken `seconds_before` so far, of which `set_up_seconds` went to installing.
        """
        self._budget.note_planning(seconds_before - set_up_seconds)
        study = self.plan.study
        earlier_seconds = (self.store.results.manifest.seconds or 0) + seconds_before
        self.store.update(
            stopped=None,
            samples=None,
            files={},
            study=study.model_dump(exclude_defaults=True),
            precision_pct=study.precision,
        )
        self._core.update()
        reason = "failed"
        try:
            reason = self._run_to_the_end()
        except KeyboardInterrupt:
            reason = "interrupt"
        finally:
            self._core.neighbours.cancel()
            with suppress(OSError):  # On a full disk the error that matters is already on its way.
                self._core.update(always=True)
                self.store.update(
                    stopped=reason,
                    seconds=round(earlier_seconds + self._budget.seconds_used(), 1),
                    samples=len(self.store.results.sample_rows),
                )

    def _run_to_the_end(self) -> str:
        """Verifies the arms' code, runs the rounds, and returns why they stopped."""
        if not any(row.verified for row in self.store.results.launch_rows):
            self._retry("canary", 0, self._inspect)
        self.plan.start(self.store, self._run_apart, self._budget.seconds_until)
        reason = self._add_rounds()
        self.plan.finish(self.store, self._run_apart, self._budget.seconds_until)
        if reason == "precision" and len(self.plan.arms) == 1:
            return "alone"
        return reason

    def _add_rounds(self) -> str:
        """Adds rounds until the study has to stop, and returns why."""
        while True:
            reason = self.estimate()
            if not reason:
                self.add_round()
                continue
            self._limit_waiting()
            if self._core.settle():
                return reason

    def _limit_waiting(self) -> None:
        """Ends every wait for the core with the budget, once the study has a result."""
        has_result = self._budget.has_result()
        self._core.neighbours.deadline = self._budget.end if has_result else math.inf

    def _watched(self, results: Results) -> Watched:
        return deciding.with_gate(self.plan.watched(results), results)

    def _round(self, number: int, before: Results, lane: int = 0) -> Round:
        """Returns that round, with the arms that the results `before` it have not settled."""
        finished = finished_rounds(before)
        settled = set()
        if not self._schedule.uniform:
            settled = self._schedule.settled(finished, self._watched(before))
        arms = self.plan.arms_of_round(finished + lane)
        staying = [arm for arm in arms if (arm.parent_of or arm.name) not in settled]
        return Round(number, staying, self._schedule)

    def _unfinished(self) -> list[Round]:
        """Returns the last round of each lane, if it was cut short."""
        results = self.store.results
        lane_count = self.plan.study.lanes
        first = max(results.last_round - lane_count, 0) + 1
        unfinished = []
        for number in range(first, results.last_round + 1):
            if not Round(number, self.plan.arms, self._schedule).pending(results):
                continue
            # What is pending may be for an arm that had left, so the round's arms are worked out.
            lane = (number - 1) % lane_count
            as_begun = self._round(number, _before_round(results, number - lane), lane)
            if as_begun.pending(results):
                unfinished.append(as_begun)
        return unfinished

    def estimate(self) -> str | None:
        """Tells how the study stands between rounds, and returns why it has to stop."""
        results = self.store.results
        is_between_rounds = not self._unfinished()
        reason = None
        if is_between_rounds:
            reason = self._schedule.why_stop(finished_rounds(results), self._watched(results))
        if not reason and self._budget.ends_the_study():
            reason = "budget"
        if reason:
            self._forecast.at_the_end(results)
        elif is_between_rounds:
            self._forecast.before(results, self._round(results.last_round + 1, results))
        return reason

    def _next_rounds(self, before: Results) -> list[Round]:
        """Returns a new round for each lane, but no more than a fixed count has left."""
        study = self.plan.study
        count = study.lanes
        if study.rounds:
            count = min(count, max(study.rounds - finished_rounds(before), 1))
        return [self._round(before.last_round + 1 + lane, before, lane) for lane in range(count)]

    def add_round(self) -> None:
        """Finishes the rounds that were cut short, or else runs a new one in each lane."""
        if unfinished := self._unfinished():
            self._run_in_lanes(unfinished)
            return
        before = self.store.results
        restarts = self._core.restarts
        self._run_in_lanes(self._next_rounds(before))
        if self._core.restarts > restarts:
            return
        gave_nothing = _usable_work(self.store.results) == _usable_work(before)
        if gave_nothing and not self._budget.ends_the_round():
            raise JitcostError(
                f"a round gave no usable {self.plan.protocol.metric}: every value was missing, "
                "zero or infinite."
            )

    def _run_apart(self, protocol: Protocol, arms: Sequence[Arm]) -> None:
        """Runs each cell of another protocol once, outside the estimates, whatever the budget."""
        once = replace(self._schedule, protocol=protocol, uniform=True)
        self._run_in_groups(Round(0, arms, once), most_arms=len(arms) + 1)

    def _run_in_lanes(self, rounds: Sequence[Round]) -> None:
        most_arms = len(rounds[0].arms)
        if self.plan.protocol.shares_memory:
            most_arms = schedule.capacity(rounds[0].arms, len(rounds))
        run = partial(self._run_in_groups, most_arms=most_arms)
        if self.plan.lanes:
            lanes.run_side_by_side(self.plan.lanes, rounds, run, self._cancel)
        else:
            run(rounds[0])

    def _cancel(self) -> None:
        """Has every lane end with its present cell, which is not stored."""
        self._is_cancelled = True
        self._core.neighbours.cancel()

    def _run_in_groups(self, round_: Round, most_arms: int) -> None:
        """Runs a round in groups of arms. An arm and its parent are always in the same group."""
        pairs = against.with_parents(round_.arms)
        chance = random.Random(f"{self._schedule.seed}/{round_.number}")
        groups = schedule.split(pairs, most_arms // len(pairs[0]), chance)
        for number, group in enumerate(groups):
            arms = [arm for pair in group for arm in pair]
            launch = partial(self._launch, round_=replace(round_, group=number, arms=arms))
            self._retry(round_.protocol.purpose, round_.number, launch)

    def _retry(self, purpose: Purpose, number: int, work: Callable[[Attempt], None]) -> None:
        launches = self.store.results.of_round(number).launch_rows
        earlier = max((launch.attempt for launch in launches), default=0)
        attempts = launching.attempts(purpose, self._schedule.seed, number, earlier)
        launching.retry(work, attempts, self._add, self._tell)

    def _inspect(self, attempt: Attempt) -> None:
        protocol = self.plan.protocol
        launching.inspect_apart(attempt, protocol.to_launch(self.plan.arms), protocol, self._tell)

    def _add(self, launches: Sequence[Launch], samples: Sequence[Sample] = ()) -> None:
        with self._lock:
            for launch in launches:
                launch.study = self.store.results.manifest.identity
            self.store.add(launches, samples)

    def _waiting(self, round_: Round, running: Sequence[PlannedCell]) -> list[PlannedCell]:
        """Returns the cells of the round that are still to be begun."""
        if self._is_cancelled or (round_.number and self._budget.ends_the_round()):
            return []
        waiting = round_.pending(self.store.results)
        for cell in running:
            if cell in waiting:
                waiting.remove(cell)
        return waiting

    def _tell_of(self, round_: Round, cell: PlannedCell) -> None:
        results = self.store.results
        if round_.number and results.of_round(round_.number).sample_rows:
            self._forecast.during(results, round_)
        task = cell.subtest or self.plan.protocol.workload.title
        self._tell(Working(task, round_.share_done(results), round_.number))

    def _launch(self, attempt: Attempt, round_: Round) -> None:
        """Launches the round's arms, and measures the cells that it still lacks."""
        protocol = round_.protocol
        with self._lock:
            waiting = self._waiting(round_, [])
            if not waiting:
                return
            self._tell_of(round_, waiting[0])
        arms = protocol.to_launch(round_.arms)
        began = self._now()
        with attempt.launched(
            arms,
            protocol.begin,
            together=protocol.shares_browsers,
            crews=crews.how_many(protocol, arms, len(waiting)),
        ) as sessions:
            all_crews = crews.split(sessions, len(arms))
            launching.inspect_in_place(all_crews[0], protocol, self.store.results.launch_rows)
            self._forecast.guessed_seconds += protocol.launch_seconds(len(round_.arms))
            if round_.number:
                self._budget.note_launch(self._now() - began)
            running: list[PlannedCell] = []
            try:
                crews.work_in_turns(all_crews, partial(self._work, attempt, round_, running))
            finally:
                with self._lock:
                    attempt.has_ended = True

    def _take_cell(
        self, attempt: Attempt, round_: Round, running: list[PlannedCell]
    ) -> PlannedCell | None:
        """Adds the next cell to those that are running, and returns it."""
        with self._lock:
            waiting = self._waiting(round_, running)
            if not waiting or attempt.has_ended:
                return None
            cell = waiting[0]
            if attempt.cells or running:  # The first was told of before the launch.
                self._tell_of(round_, cell)
            running.append(cell)
            self._limit_waiting()
            self._core.neighbours.share_left = round_.schedule.share_left(self.store.results)
            return cell

    def _now_without_waits(self) -> float:
        """Reads a clock that stands still while work waits for the core."""
        return self._now() - self._core.neighbours.record().lost_seconds

    def _work(
        self, attempt: Attempt, round_: Round, running: list[PlannedCell], crew: list[Session]
    ) -> None:
        """Measures cells with one crew until none is left. All crews share `running`."""
        protocol = round_.protocol
        while (cell := self._take_cell(attempt, round_, running)) is not None:
            began = self._now_without_waits()
            try:
                self.measure(attempt, protocol, round_.group, crew, cell)
            except WrongState:
                self._reconsider_the_core(attempt)
            else:
                self._forecast.guessed_seconds += protocol.cell_seconds(cell, len(round_.arms))
                if round_.number:
                    self._budget.note_cell(self._now_without_waits() - began)
            with self._lock:
                running.remove(cell)

    def _reconsider_the_core(self, attempt: Attempt) -> None:
        """Lets the study change to another state of the core, after a cell has waited in vain.

        It keeps a result that is firm, or that the rest of its budget could not replace.
        """
        budget = self._budget
        with self._lock:
            if attempt.has_ended:  # The folder may be finished by now.
                return
            budget.is_waited_out = budget.ends_the_study()
            is_firm = finished_rounds(self.store.results) >= self._schedule.rule.least
            has_result_to_keep = budget.has_result() and (is_firm or budget.is_half_used())
            keeps_result = math.isfinite(budget.end) and has_result_to_keep
            self._core.neighbours.reconsider(may_change=not keeps_result)
            self._core.update()

    def measure(
        self,
        attempt: Attempt,
        protocol: Protocol,
        group: int,
        sessions: list[Session],
        cell: PlannedCell,
    ) -> None:
        """Measures a cell and stores it, unless the build or the workload has changed."""
        began = self._now()
        measurements = protocol.measure(cell, attempt.random.sample(sessions, len(sessions)))
        for launch in attempt.rows():
            if not launch.in_force:
                raise Unverified(
                    f"the launch of {launch.arm} was not verified, so its measurement was "
                    "discarded."
                )
        attempt.require_unchanged()
        protocol.workload.require_unchanged()
        seconds = self._now() - began
        self._keep(attempt, storing.MeasuredCell(attempt.round, group, cell, measurements, seconds))

    def _keep(self, attempt: Attempt, cell: storing.MeasuredCell) -> None:
        with self._lock, interrupts.held():
            if self._is_cancelled or attempt.has_ended:
                return
            self._core.update()
            samples = storing.attach_and_make_samples(self.store.results, cell)
            attempt.cells += 1
            launches = attempt.rows() if attempt.cells == 1 else []
            self._add(launches, samples)
