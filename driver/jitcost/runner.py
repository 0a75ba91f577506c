"""Runs a plan round by round into a results folder, until the stopping rule is met."""

import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol

from jitcost import defaults, interrupts
from jitcost.attempt import Attempt, Blamed
from jitcost.errors import JitcostError, Unverified
from jitcost.protocols import inspection
from jitcost.study.plan import Plan
from jitstats import shapley
from jitstats.format import Launch, Sample
from jitstats.intervals import Interval
from jitstats.results import Results
from jitstats.store import Store


class Observer(Protocol):
    def progress(self, share: float, doing: str) -> None: ...
    def failed(self, attempt: int, message: str) -> None: ...
    def measured(self, results: Results, seconds_left: float) -> None: ...


def _losses(results: Results) -> Sequence[Interval]:
    arms = [loss for arm in results.manifest.arms[1:] if (loss := results.score_loss(arm.name))]
    return [*arms, *shapley.shares(results).values()]


def persist(
    work: Callable[[Attempt], None],
    seed: int,
    number: int,
    earlier: int,
    keep: Callable[[Sequence[Launch], Sequence[Sample]], None],
    observer: Observer,
) -> None:
    """Attempts at round `number`, after `earlier` ones. A failed one is recorded, without its samples."""
    for tries in range(1, defaults.ATTEMPTS + 1):
        attempt = Attempt(seed, number, earlier + tries, observer.progress)
        try:
            work(attempt)
        except Blamed as blamed:
            with interrupts.held():
                keep(attempt.launches(blamed), [])
            if isinstance(blamed.error, Unverified):
                raise blamed.error from None
            cause = str(blamed)
            observer.failed(tries, cause)
        else:
            with interrupts.held():
                keep(attempt.launches(), attempt.samples)
            return
    raise JitcostError(f"a round failed {defaults.ATTEMPTS} times. The last time, {cause}")


def run_round(plan: Plan, store: Store, number: int, observer: Observer) -> None:
    def work(attempt: Attempt) -> None:
        if number:
            plan.protocol.measure(attempt, plan.arms_of_round(store.results.rounds))
            plan.protocol.workload.fingerprint.require_unchanged()
        else:
            inspection.inspect(attempt, plan.arms)

    earlier = max((row.attempt for row in store.results.launch_rows if row.round == number), default=0)
    persist(work, plan.study.seed or 0, number, earlier, store.add, observer)


def _until_stopped(plan: Plan, store: Store, observer: Observer) -> str:
    if not any(row.outcome == "ok" for row in store.results.launch_rows):
        run_round(plan, store, 0, observer)
    started, first = time.monotonic(), store.results.rounds
    number = max((row.round for row in store.results.launch_rows if row.outcome == "ok"), default=0)
    per_round = plan.protocol.forecast(len(plan.arms_of_round(0)))
    while True:
        results, seconds = store.results, time.monotonic() - started
        if results.rounds > first:
            per_round = seconds / (results.rounds - first)
        state = results.rounds, seconds, _losses(results)
        reason = plan.rule.decide(*state)
        observer.measured(results, 0 if reason else plan.rule.seconds_left(*state, per_round))
        if reason:
            return reason
        number += 1
        run_round(plan, store, number, observer)
        if store.results.rounds == results.rounds:
            raise JitcostError(f"a round gave no usable {plan.protocol.metric}: it was missing, zero or infinite.")


def run(plan: Plan, store: Store, observer: Observer) -> None:
    """However it ends, the finished rounds are on disk and the manifest says why it ended."""
    store.update(stopped=None, study=plan.study.model_dump(exclude_defaults=True), precision_pct=plan.study.precision)
    reason = "failed"
    try:
        reason = _until_stopped(plan, store, observer)
    except KeyboardInterrupt:
        reason = "interrupt"
    finally:
        with suppress(OSError):  # On a full disk the error that matters is already on its way.
            store.update(stopped=reason)
