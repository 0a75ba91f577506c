"""The one runner: it runs a plan's blocks cell by cell into a results folder, until the stopping rule says to stop."""

import math
import os
import random
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from functools import partial

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core import interrupts
from jitcost.core.errors import JitcostError, Unverified
from jitcost.core.events import Listener, Working
from jitcost.neighbours.policy import WrongState
from jitcost.protocols.base import Measurement, PlannedCell, Protocol
from jitcost.run import against, crews, deciding, launching, schedule
from jitcost.run.blocks import Block, finished_blocks
from jitcost.run.core_state import CoreKeeper
from jitcost.run.forecast import Forecast
from jitcost.run.launching import Attempt
from jitcost.run.plan import Plan
from jitcost.run.schedule import Schedule
from jitstats.store import files
from jitstats.store.format import Launch, Purpose, Sample
from jitstats.store.results import Results
from jitstats.store.rounds import enough_rounds
from jitstats.store.writing import Store


def _progress(results: Results) -> int:
    """This grows with every block that gave usable samples."""
    blocks = results.cell_table
    if blocks.whole_rounds:
        return results.rounds
    return sum(
        int(blocks.having([arm]).counts.sum()) for arm in blocks.columns[1:] or blocks.columns
    )


class Runner:
    def __init__(
        self,
        plan: Plan,
        store: Store,
        tell: Listener,
        clock: Callable[[], float] = interrupts.clock,
    ) -> None:
        self.plan, self.store, self._tell, self._now = plan, store, tell, clock
        self._started = clock()
        plan.protocol.store = store
        self._core = CoreKeeper(plan, store, tell, clock)
        #: Lanes share the store.
        self._lock, self._cancelled = threading.RLock(), False
        self._forecast = Forecast(plan, tell, self._seconds)
        self._has_measured = False
        self._has_waited_out_the_budget = False

    @property
    def _schedule(self) -> Schedule:
        """The rounds that an arm needs depend on the state of the core, which can change."""
        return replace(self.plan.schedule, least_by_arm=enough_rounds(self.store.results.manifest))

    def run(self, seconds_before: float = 0) -> None:
        """However it ends, the finished cells are on disk and the manifest says why it ended."""
        study, reason = self.plan.study, "failed"
        earlier = self.store.results.manifest.seconds or 0
        stored = study.model_dump(exclude_defaults=True)
        self.store.update(
            stopped=None, samples=None, files={}, study=stored, precision_pct=study.precision
        )
        self._core.update()
        try:
            if not any(row.verified for row in self.store.results.launch_rows):
                self._retry("canary", 0, partial(self._inspect, protocol=self.plan.protocol))
            self.plan.start(self.store, self._run_apart)
            stop = self._add_rounds()
            self.plan.finish(self.store, self._run_apart)
            reason = "alone" if stop == "precision" and len(self.plan.arms) == 1 else stop
        except KeyboardInterrupt:
            reason = "interrupt"
        finally:
            self._core.neighbours.cancel()
            with suppress(OSError):  # On a full disk the error that matters is already on its way.
                self._core.update(always=True)
                seconds = round(earlier + seconds_before + self._seconds(), 1)
                self.store.update(
                    stopped=reason, seconds=seconds, samples=len(self.store.results.sample_rows)
                )

    def _seconds(self) -> float:
        """Returns the time of this run alone: a resumed study has a fresh budget."""
        return self._now() - self._started

    def _add_rounds(self) -> str:
        """Adds rounds until the study has to stop, and returns why."""
        while True:
            stop = self.estimate()
            if not stop:
                self.add_round()
                continue
            self._limit_waiting()
            if self._core.settle():
                return stop

    @property
    def _end_of_budget(self) -> float:
        return self._started + (self._schedule.rule.budget_seconds or math.inf)

    def _has_result(self) -> bool:
        results = self.store.results
        if results.manifest.times_arms:
            return bool(results.rounds)
        # Each of its cells is a result by itself.
        return self._has_measured and any(row.round for row in results.verified_rows)

    def _out_of_time(self, *, in_block: bool) -> bool:
        """The budget never ends a study before it has a result.

        Nor does it cut a round short that would then count for nothing, unless that is waiting for the core.
        """
        if self._now() < self._end_of_budget or not self._has_result():
            return False
        if (
            in_block
            and self.store.results.manifest.times_arms
            and self.store.results.cell_table.whole_rounds
        ):
            return self._has_waited_out_the_budget
        return True

    def _limit_waiting(self) -> None:
        """Once the study has a result, no wait for the core outlasts the budget."""
        self._core.neighbours.deadline = self._end_of_budget if self._has_result() else math.inf

    def _watched(self, results: Results) -> schedule.Watched:
        return deciding.with_gate(self.plan.watched(results), results)

    def _block(self, number: int, before: Results, lane: int = 0) -> Block:
        """Returns that block, with the arms that the results `before` it have not settled."""
        finished = finished_blocks(before)
        settled = (
            set()
            if self._schedule.uniform
            else self._schedule.settled(finished, self._watched(before))
        )
        arms = [
            arm
            for arm in self.plan.arms_of_round(finished + lane)
            if (arm.parent_of or arm.name) not in settled
        ]
        return Block(number, arms, self._schedule)

    def _unfinished(self) -> list[Block]:
        """Returns the last block of each lane, if it was cut short."""
        results, lanes, found = self.store.results, self.plan.study.lanes, []
        for number in range(max(results.last_round - lanes, 0) + 1, results.last_round + 1):
            if Block(number, self.plan.arms, self._schedule).pending(
                results
            ):  # That may be for an arm that has left.
                lane = (number - 1) % lanes
                earlier = [row for row in results.sample_rows if row.round < number - lane]
                before = Results(results.folder, results.manifest, results.launch_rows, earlier)
                found.append(self._block(number, before, lane))
        return [block for block in found if block.pending(results)]

    def estimate(self) -> str | None:
        """Tells how the study stands between blocks, and returns why it has to stop."""
        results, stop = self.store.results, None
        if not (unfinished := self._unfinished()):
            stop = self._schedule.why_stop(finished_blocks(results), self._watched(results))
        if not stop and self._out_of_time(in_block=False):
            stop = "budget"
        if stop:
            self._forecast.at_the_end(results)
        elif not unfinished:
            self._forecast.before(results, self._block(results.last_round + 1, results))
        return stop

    def add_round(self) -> None:
        """Finishes the blocks that were cut short, or else runs a new one in each lane."""
        if unfinished := self._unfinished():
            self._in_lanes(unfinished)
            return
        before, rounds, lanes = self.store.results, self.plan.study.rounds, self.plan.study.lanes
        restarts = self._core.restarts
        count = max(min(lanes, rounds - finished_blocks(before)), 1) if rounds else lanes
        self._in_lanes(
            [self._block(before.last_round + 1 + lane, before, lane) for lane in range(count)]
        )
        if self._core.restarts > restarts:
            return
        if _progress(self.store.results) == _progress(before) and not self._out_of_time(
            in_block=True
        ):
            raise JitcostError(
                f"a round gave no usable {self.plan.protocol.metric}: it was missing, zero or infinite."
            )

    def _run_apart(self, protocol: Protocol, arms: Sequence[Arm]) -> None:
        """Runs each cell of another protocol once, outside the estimates. The budget does not cut it short."""
        self._run(
            Block(0, arms, replace(self._schedule, protocol=protocol, uniform=True)), len(arms) + 1
        )

    def _in_lanes(self, blocks: Sequence[Block]) -> None:
        size = len(blocks[0].arms)
        if self.plan.protocol.shares_memory:
            size = schedule.capacity(blocks[0].arms, len(blocks))
        if not self.plan.lanes:
            self._run(blocks[0], size)
            return

        def lane(protocol: Protocol, block: Block) -> None:
            os.sched_setaffinity(
                0, protocol.cores.allowed
            )  # Of this thread, and so of all that it starts.
            self._run(replace(block, schedule=replace(block.schedule, protocol=protocol)), size)

        with ThreadPoolExecutor(len(blocks)) as pool:
            lanes = [
                pool.submit(lane, *each) for each in zip(self.plan.lanes, blocks, strict=False)
            ]
            try:
                for each in wait(lanes, return_when=FIRST_EXCEPTION).done:
                    each.result()
            except BaseException:
                self._cancelled = True  # The others end with their cells, which are not stored.
                self._core.neighbours.cancel()
                raise

    def _run(self, block: Block, size: int) -> None:
        """Runs a block in groups of at most `size` arms."""
        units, chance = (
            against.with_parents(block.arms),
            random.Random(f"{self._schedule.seed}/{block.number}"),
        )
        for group, together in enumerate(schedule.split(units, size // len(units[0]), chance)):
            members = replace(block, group=group, arms=[arm for unit in together for arm in unit])
            self._retry(
                block.schedule.protocol.purpose, block.number, partial(self._launch, block=members)
            )

    def _retry(self, purpose: Purpose, number: int, work: Callable[[Attempt], None]) -> None:
        earlier = max(
            (row.attempt for row in self.store.results.of_round(number).launch_rows), default=0
        )
        launching.retry(
            work,
            launching.attempts(purpose, self._schedule.seed, number, earlier),
            self._add,
            self._tell,
        )

    def _inspect(self, attempt: Attempt, protocol: Protocol) -> None:
        launching.inspect_apart(attempt, protocol.to_launch(self.plan.arms), protocol, self._tell)

    def _add(self, launches: Sequence[Launch], samples: Sequence[Sample] = ()) -> None:
        with self._lock:
            for launch in launches:
                launch.study = self.store.results.manifest.identity
            self.store.add(launches, samples)

    def _waiting(self, block: Block, running: Sequence[PlannedCell]) -> list[PlannedCell]:
        """Returns the cells of the block that are still to be begun."""
        if self._cancelled or (block.number and self._out_of_time(in_block=True)):
            return []
        waiting = block.pending(self.store.results)
        for cell in running:
            if cell in waiting:
                waiting.remove(cell)
        return waiting

    def _tell_of(self, block: Block, cell: PlannedCell) -> None:
        results = self.store.results
        if block.number and results.of_round(block.number).sample_rows:
            self._forecast.during(results, block)
        task = cell.subtest or self.plan.protocol.workload.title
        self._tell(Working(task, block.share_done(results), block.number))

    def _launch(self, attempt: Attempt, block: Block) -> None:
        protocol = block.schedule.protocol
        with self._lock:
            waiting = self._waiting(block, [])
            if not waiting:
                return
            self._tell_of(block, waiting[0])
        arms = protocol.to_launch(block.arms)
        count = crews.how_many(protocol, arms, len(waiting))
        with attempt.launched(
            arms, protocol.begin, together=protocol.shares_browsers, crews=count
        ) as sessions:
            each_crew = [
                sessions[start : start + len(arms)] for start in range(0, len(sessions), len(arms))
            ]
            launching.inspect_in_place(each_crew[0], protocol, self.store.results.launch_rows)
            self._forecast.guessed_seconds += protocol.launch_seconds(len(block.arms))
            try:
                crews.work_in_turns(each_crew, partial(self._work, attempt, block, []))
            finally:
                with self._lock:
                    attempt.has_ended = True

    def _work(
        self, attempt: Attempt, block: Block, running: list[PlannedCell], crew: list[Session]
    ) -> None:
        """Measures cells of the block with one crew until none is left. All crews share `running`."""
        protocol = block.schedule.protocol
        while True:
            with self._lock:
                waiting = self._waiting(block, running)
                if not waiting or attempt.has_ended:
                    return
                cell = waiting[0]
                if attempt.cells or running:
                    self._tell_of(block, cell)
                running.append(cell)
                self._limit_waiting()
                self._core.neighbours.share_left = block.schedule.share_left(self.store.results)
            try:
                self.measure(attempt, protocol, block.group, crew, cell)
            except WrongState:
                self._reconsider_the_core()
            else:
                self._forecast.guessed_seconds += protocol.cell_seconds(cell, len(block.arms))
                self._has_measured |= bool(block.number)
            with self._lock:
                running.remove(cell)

    def _reconsider_the_core(self) -> None:
        """A study keeps a result that is firm, or that the rest of its budget could not replace."""
        with self._lock:
            self._has_waited_out_the_budget = self._out_of_time(in_block=False)
            is_firm = finished_blocks(self.store.results) >= self._schedule.rule.least
            is_late = self._end_of_budget - self._now() < self._seconds()
            has_budget = math.isfinite(self._end_of_budget)
            keeps_result = has_budget and self._has_result() and (is_firm or is_late)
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
        """Measures a cell and stores it. Nothing is stored from a build or a workload that has changed."""
        began = self._now()
        measured = protocol.measure(cell, attempt.random.sample(sessions, len(sessions)))
        if unseen := [row.arm for row in attempt.rows() if not row.in_force]:
            raise Unverified(
                f"the launch of {unseen[0]} was not seen to be in force, so its measurement is not kept."
            )
        attempt.require_unchanged()
        protocol.workload.require_unchanged()
        self._keep(attempt, group, cell, measured, self._now() - began)

    def _keep(
        self,
        attempt: Attempt,
        group: int,
        cell: PlannedCell,
        measured: Sequence[Measurement],
        seconds: float,
    ) -> None:
        factors: dict[str, int | str] = {"cores": cell.cores} if cell.cores else {}
        key = group, measured[0].subtest, factors
        with self._lock, interrupts.held():
            if self._cancelled or attempt.has_ended:
                return
            stored = self.store.results.of_round(attempt.round).sample_rows
            used = (row.replicate for row in stored if (row.group, row.subtest, row.factors) == key)
            place = {
                "round": attempt.round,
                "group": group,
                "factors": factors,
                "replicate": max(used, default=-1) + 1,
            }
            self._core.update()
            samples = []
            for (
                each
            ) in measured:  # A cell counts once its samples are there, so its files go first.
                rows = [
                    Sample.model_validate(place | row | {"cell_seconds": round(seconds, 3)})
                    for row in each.rows()
                ]
                rows[0].files = files.attach(self.store.results.folder, each.files or {})
                samples += rows
            attempt.cells += 1
            self._add(attempt.rows() if attempt.cells == 1 else [], samples)
