"""What the benchmarks run: studies that advance one round at a time and so can be interleaved, and whole commands."""

import math
import os
import random
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jitcost.arms.session import Session, SessionFailed
from jitcost.arms.survey import Surveyor
from jitcost.core.errors import JitcostError
from jitcost.core.events import Listener
from jitcost.core.paths import NODE, ROOT
from jitcost.protocols.base import Protocol
from jitcost.run.launching import Attempt
from jitcost.run.plan import prepare
from jitcost.run.runner import Runner
from jitcost.setup.python_env import users_environment
from jitcost.study.model import Study
from jitcost.workloads.base import Workload
from jitstats.render.numbers import plus_minus
from jitstats.render.sections import Table
from jitstats.stats.estimator import CellTable, Interval, Values, loss, points_between
from jitstats.stats.intervals import as_json
from jitstats.store.results import Results
from jitstats.store.writing import Store
from specctl import procs

_LOOK_SECONDS = 0.25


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
    #: This takes the place of the arms that are judged by default.
    arm: str | None = None

    @cached_property
    def judged(self) -> list[str]:
        """These are the arms that the benchmarks of the method judge, less any that this machine cannot run."""
        asked = [self.arm] if self.arm else ["all-jit", "all-jit+ssbd"]
        study = Study(browser=self.browser, select=["none", *asked])
        return [arm.name for arm in prepare(study, self.surveyor).arms[1:]]

    def study(
        self, name: str, variant: Callable[[Workload], Protocol] | None = None, **options: Any
    ) -> Running:
        """`variant` takes the place of the study's protocol."""
        study = Study.model_validate(
            {"name": name, "browser": self.browser, "schedule": "rounds"} | options
        )
        plan = prepare(study, self.surveyor)
        if plan.skipped:
            raise JitcostError(
                f"the benchmark needs {plan.skipped[0].name}. {plan.skipped[0].reason}"
            )
        plan = replace(plan, protocol=variant(plan.protocol.workload)) if variant else plan
        return Running(plan, Store.create(self.folder / name, plan.manifest(["bench"])), self.tell)


def interleave(studies: Sequence[Running]) -> None:
    """A round of each, cell by cell in the workload's order, so that all meet the machine in the same state.

    The browsers of the studies that wait are frozen.
    """
    with ExitStack() as stack:
        launched = []
        for study in studies:
            attempt = Attempt(
                "samples", study.plan.study.seed or 0, study.results.last_round + 1, 1
            )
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
    procs.send(
        [pid for session in sessions for tree in session.instance.trees for pid in tree.pids()],
        number,
    )


def side_by_side(first: CellTable, second: CellTable, arm: str) -> CellTable:
    """Returns one arm's cost in two interleaved studies, as the columns "first" and "second" of the cells of both."""
    rounds = np.intersect1d(first.round, second.round)
    one, other = (each.where(np.isin(each.round, rounds)) for each in (first, second))
    values = np.column_stack(
        [np.zeros(len(one.round)), one.column({arm: 1}), other.column({arm: 1})]
    )
    return CellTable(["baseline", "first", "second"], one.strata, one.round, one.stratum, values)


def difference(both: CellTable) -> Interval | None:
    """Returns the points from the first study's loss to the second's."""
    return points_between(both, {"first": 1}, {"second": 1})


def losses(both: CellTable) -> list[str]:
    return [shown(loss(both, {name: 1})) for name in ("first", "second")]


def shown(interval: Interval | None) -> str:
    return plus_minus(as_json(interval))


def seconds_per_round(results: Results) -> float:
    """Launches included."""
    return float(
        np.mean(
            list(
                {
                    row.round: row.seconds for row in results.launch_rows if row.outcome == "ok"
                }.values()
            )
        )
    )


def seconds_to_one_percent(variance: float, seconds: float) -> float:
    """From the variance of one comparison's log ratio, and the seconds that one takes."""
    return (1.96 * math.sqrt(variance) / 0.01) ** 2 * seconds


class Done(NamedTuple):
    #: Its JSON.
    printed: str
    seconds: float
    #: The most that all its processes held at once, with shared pages counted once. 0 unless it was watched.
    peak_bytes: int


def run_command(
    rig: Rig, name: str | None, *words: str, browser: str | None = None, watch_memory: bool = False
) -> Done:
    """The benchmark holds the machine's lock, so this takes one of its own. `name` is that of its results folder."""
    command = [
        str(NODE),
        str(ROOT / "driver/bin/jitcost.mjs"),
        *words,
        "--browser",
        browser or rig.browser,
        "--json",
    ]
    variables, began = (
        users_environment() | {"JITCOST_LOCK": f"jitcost-bench-{os.getpid()}"},
        time.monotonic(),
    )
    printed, peak = None, 0
    out = ["--out", str(rig.folder / name)] if name else []
    with subprocess.Popen([*command, *out], env=variables, stdout=subprocess.PIPE) as process:
        while printed is None:
            try:
                printed = process.communicate(timeout=_LOOK_SECONDS if watch_memory else None)[0]
            except subprocess.TimeoutExpired:
                peak = max(
                    peak,
                    procs.proportional_memory([process.pid, *procs.descendants(process.pid)]) or 0,
                )
    if process.returncode:
        raise JitcostError(
            f"{words[0]} exited with {process.returncode} in {name or 'the benchmark'}."
        )
    return Done(printed.decode(), time.monotonic() - began, peak)
