"""Studies that a benchmark advances one round at a time, so that it can interleave them."""

import math
import random
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jitcost.arms.session import Session, SessionFailed
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import JitcostError
from jitcost.core.events import Listener
from jitcost.protocols.base import Protocol
from jitcost.run.attempt import Attempt
from jitcost.run.plan import prepare
from jitcost.run.runner import Runner
from jitcost.study.model import Study
from jitcost.workloads.base import Workload
from jitstats.intervals import Interval, Values, as_json
from jitstats.results import Results
from jitstats.store import Store
from jitstats.strata import CellCosts, Strata
from jitstats.tables import Table, plus_minus
from specctl import procs


class Finding(NamedTuple):
    table: Table
    #: Whether every check in it holds.
    holds: bool = True


class Running(Runner):
    @property
    def results(self) -> Results:
        return self.store.results

    def add_round(self) -> None:
        super().add_round()
        self.store.update(stopped="rounds")

    def loss(self, arm: str, confidence: float = 0.95) -> Interval:
        if not (found := self.results.score_loss(arm, confidence)):
            raise JitcostError(f"{arm} has no whole round in {self.results.folder}.")
        return found

    def costs(self, arm: str) -> Values:
        return self.results.round_costs[arm].dropna().to_numpy()


@dataclass(frozen=True)
class Rig:
    surveyor: Surveyor
    browser: str
    folder: Path
    tell: Listener

    def study(self, name: str, variant: Callable[[Workload], Protocol] | None = None, **options: Any) -> Running:
        """`variant` takes the place of the study's protocol."""
        plan = prepare(
            Study.model_validate({"name": name, "browser": self.browser, "schedule": "rounds"} | options), self.surveyor
        )
        if plan.skipped:
            raise JitcostError(f"the benchmark needs {plan.skipped[0].name}. {plan.skipped[0].reason}")
        plan = replace(plan, protocol=variant(plan.protocol.workload)) if variant else plan
        return Running(plan, Store.create(self.folder / name, plan.manifest(["bench"])), self.tell)


def interleave(studies: Sequence[Running]) -> None:
    """A round of each, cell by cell in the workload's order, so that all meet the machine in the same state.

    The browsers of the studies that wait are frozen.
    """
    with ExitStack() as stack:
        launched = []
        for study in studies:
            attempt = Attempt("samples", study.plan.study.seed or 0, study.results.last_round + 1, 1)
            sessions = stack.enter_context(attempt.launched(study.plan.arms))
            launched.append((study, attempt, sessions))
            _signal(sessions, signal.SIGSTOP)
        for cell in studies[0].plan.protocol.cells():
            for study, attempt, sessions in random.sample(launched, len(launched)):
                _signal(sessions, signal.SIGCONT)
                try:
                    study.measure(attempt, study.plan.protocol, 0, sessions, cell)
                except SessionFailed as failure:
                    raise failure.error from None
                _signal(sessions, signal.SIGSTOP)
    for study, attempt, _ in launched:
        study.store.add(attempt.rows())
        study.store.update(stopped="rounds")


def _signal(sessions: Sequence[Session], number: int) -> None:
    procs.send([pid for session in sessions for tree in session.instance.trees for pid in tree.pids()], number)


def side_by_side(first: Sequence[CellCosts], second: Sequence[CellCosts], arm: str) -> Strata:
    """One arm's cost in two interleaved studies, as the arms "first" and "second" of the cells that both have."""
    rounds = {cell.round for cell in first} & {cell.round for cell in second}
    shared = ([cell for cell in cells if cell.round in rounds] for cells in (first, second))
    cells = [
        one._replace(costs={"": 0, "first": one.costs[arm], "second": other.costs[arm]})
        for one, other in zip(*shared, strict=True)
    ]
    return Strata(cells, list(dict.fromkeys(cell.subtest for cell in cells)), ["", "first", "second"])


def shown(interval: Interval | None) -> str:
    return plus_minus(as_json(interval))


def seconds_per_round(results: Results) -> float:
    """Launches included."""
    return float(np.mean(list({row.round: row.seconds for row in results.launch_rows if row.outcome == "ok"}.values())))


def seconds_to_one_percent(variance: float, seconds: float) -> float:
    """From the variance of one comparison's log ratio, and the seconds that one takes."""
    return (1.96 * math.sqrt(variance) / 0.01) ** 2 * seconds
