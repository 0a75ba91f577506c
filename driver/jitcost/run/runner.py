"""Runs a plan cell by cell into a results folder, until its scheduler says to stop."""

import os
import random
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial

from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core import interrupts
from jitcost.core.errors import JitcostError
from jitcost.core.events import Estimated, Listener, Working
from jitcost.protocols.base import Cell, Measurement, Protocol
from jitcost.run import against, grouping, inspection
from jitcost.run.attempt import Attempt, attempts, retry
from jitcost.run.by_cells import ByCells
from jitcost.run.plan import Plan
from jitcost.run.scheduler import Clock, Slot
from jitstats.change import paired
from jitstats.format import Launch, Purpose, Sample
from jitstats.intervals import as_json
from jitstats.store import Store


class Runner:
    def __init__(self, plan: Plan, store: Store, tell: Listener, clock: Callable[[], float] = interrupts.clock) -> None:
        self.plan, self.store, self._tell, self._now = plan, store, tell, clock
        self._scheduler, self._seed = plan.scheduler, plan.study.seed or 0
        self._started, self._earlier_rounds = clock(), store.results.rounds
        #: Lanes share the store and the scheduler, and each has one cell running.
        self._lock, self._cancelled = threading.RLock(), False
        self._running: dict[Slot, Cell] = {}

    def run(self, seconds_before: float = 0) -> None:
        """However it ends, the finished cells are on disk and the manifest says why it ended."""
        study, reason = self.plan.study, "failed"
        earlier = self.store.results.manifest.seconds or 0
        stored = study.model_dump(exclude_defaults=True)
        self.store.update(stopped=None, samples=None, study=stored, precision_pct=study.precision)
        try:
            if not any(row.verified for row in self.store.results.launch_rows):
                apart = [arm for arm in self.plan.arms if not inspection.in_place(arm, self.plan.protocol)]
                self._retry("canary", 0, partial(inspection.inspect, arms=apart, tell=self._tell))
            while not (stop := self.estimate()):
                self.add_round()
            reason = "alone" if stop == "precision" and len(self.plan.arms) == 1 else stop
        except KeyboardInterrupt:
            reason = "interrupt"
        finally:
            with suppress(OSError):  # On a full disk the error that matters is already on its way.
                seconds = round(earlier + seconds_before + self._clock().seconds, 1)
                self.store.update(stopped=reason, seconds=seconds, samples=len(self.store.results.sample_rows))

    def _clock(self) -> Clock:
        return Clock(self._now() - self._started, self._earlier_rounds)

    def estimate(self, *, in_round: bool = False) -> str | None:
        """Tells how the study stands, and returns why it has to stop."""
        results = self.store.results
        stop, left = self._scheduler.outlook(results, self._clock())
        losses = {name: as_json(found) for name, found in paired.watched(results).items()}
        self._tell(Estimated(results.rounds, {} if results.manifest.emulated else losses, left, in_round))
        return stop

    def add_round(self) -> None:
        """One in each lane. If none of them counts, as when a cut round cannot be mended, it tries once more."""
        before, progress = self.store.results, self._scheduler.progress
        numbers, finished, so_far = self._scheduler.next_rounds(before), before.rounds, progress(before)
        for fresh in (numbers, [numbers[-1] + 1])[: 1 + (numbers[0] <= before.last_round)]:
            self._in_lanes([(number, self._arms(finished + lane)) for lane, number in enumerate(fresh)])
            if progress(self.store.results) > so_far or self.estimate():
                return
        raise JitcostError(f"a round gave no usable {self.plan.protocol.metric}: it was missing, zero or infinite.")

    def _arms(self, finished: int) -> list[Arm]:
        arms = {arm.name: arm for arm in self.plan.arms_of_round(finished)}
        return [arms[name] for name in self._scheduler.arms_wanted(self.store.results, list(arms))]

    def _in_lanes(self, rounds: Sequence[tuple[int, list[Arm]]]) -> None:
        size = len(rounds[0][1])
        if self.plan.protocol.shares_memory:
            size = grouping.capacity(rounds[0][1], len(rounds))
        if not self.plan.lanes:
            self._round(self.plan.protocol, size, *rounds[0])
            return

        def lane(protocol: Protocol, number: int, arms: list[Arm]) -> None:
            os.sched_setaffinity(0, protocol.cores.allowed)  # Of this thread, and so of all that it starts.
            self._round(protocol, size, number, arms)

        with ThreadPoolExecutor(len(rounds)) as pool:
            lanes = [
                pool.submit(lane, protocol, *each) for protocol, each in zip(self.plan.lanes, rounds, strict=False)
            ]
            try:
                for each in wait(lanes, return_when=FIRST_EXCEPTION).done:
                    each.result()
            except BaseException:
                self._cancelled = True  # The others end with their cells, which are not stored.
                raise

    def _round(self, protocol: Protocol, size: int, number: int, arms: list[Arm]) -> None:
        units, chance = against.twinned(arms), random.Random(f"{self._seed}/{number}")
        for group, together in enumerate(grouping.split(units, size // len(units[0]), chance)):
            members = [arm for unit in together for arm in unit]
            self._retry("samples", number, partial(self._launch, protocol=protocol, group=group, arms=members))

    def _retry(self, purpose: Purpose, round: int, work: Callable[[Attempt], None]) -> None:
        earlier = max((row.attempt for row in self.store.results.of_round(round).launch_rows), default=0)
        retry(work, attempts(purpose, self._seed, round, earlier), self._add, self._tell)

    def _add(self, launches: Sequence[Launch], samples: Sequence[Sample] = ()) -> None:
        with self._lock:
            for launch in launches:
                launch.study = self.store.results.manifest.identity
            self.store.add(launches, samples)

    def _next(self, slot: Slot) -> Cell | None:
        with self._lock:
            self._running.pop(slot, None)
            cell = self._scheduler.next_cell(self.store.results, self._clock(), slot, list(self._running.values()))
            if not cell or self._cancelled:
                return None
            self._running[slot] = cell
            task = cell.subtest or self.plan.protocol.workload.title
            self._tell(Working("samples", task, self._scheduler.share_done(self.store.results, slot), slot.round))
            return cell

    def _launch(self, attempt: Attempt, protocol: Protocol, group: int, arms: Sequence[Arm]) -> None:
        slot = Slot(attempt.round, group, tuple(arm.name for arm in arms))
        if not (cell := self._next(slot)):
            return
        with attempt.launched(arms, protocol.begin) as sessions:
            inspection.inspect_new(sessions, protocol, self.store.results.launch_rows)
            while cell:
                wanted = self._scheduler.arms_wanted(self.store.results, slot.arms)
                self.measure(attempt, protocol, group, [each for each in sessions if each.arm.name in wanted], cell)
                cell = self._next(slot)

    def measure(self, attempt: Attempt, protocol: Protocol, group: int, sessions: list[Session], cell: Cell) -> None:
        """Nothing is stored from a build or a workload that has changed."""
        began = self._now()
        measured = protocol.measure(cell, attempt.random.sample(sessions, len(sessions)))
        attempt.require_unchanged()
        protocol.workload.require_unchanged()
        self._keep(attempt, group, cell, measured, self._now() - began)

    def _keep(self, attempt: Attempt, group: int, cell: Cell, measured: Sequence[Measurement], seconds: float) -> None:
        factors: dict[str, int | str] = {"cores": cell.cores} if cell.cores else {}
        place = {"round": attempt.round, "group": group, "factors": factors, "cell_seconds": round(seconds, 3)}
        key, stored = (
            (attempt.round, group, measured[0].subtest, factors),
            self.store.results.of_round(attempt.round).sample_rows,
        )
        used = (row.replicate for row in stored if (row.round, row.group, row.subtest, row.factors) == key)
        place["replicate"] = max(used, default=-1) + 1
        samples = [Sample.model_validate(place | row) for each in measured for row in each.rows()]
        with self._lock, interrupts.held():
            if self._cancelled:
                return
            attempt.cells += 1
            self._add(attempt.rows() if attempt.cells == 1 else [], samples)
            if isinstance(self._scheduler, ByCells):
                self.estimate(in_round=True)
