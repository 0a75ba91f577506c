"""What the benchmarks run: whole commands, and studies that advance one round at a time."""

import math
import os
import random
import signal
import statistics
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

#: A normal 95% interval reaches this many standard errors to each side.
Z_95 = 1.96
#: The level of significance of the benchmarks' tests.
ALPHA = 0.05
#: A command's memory is read this often.
_LOOK_SECONDS = 0.25


class Finding(NamedTuple):
    """The result of one benchmark."""

    table: Table
    #: Whether every check in it holds.
    holds: bool = True


class SteppedStudy(Runner):
    """A study whose rounds are added one by one, so that several can be interleaved."""

    @property
    def results(self) -> Results:
        return self.store.results

    def add_round(self) -> None:
        super().add_round()
        self.store.update(stopped="rounds")

    def loss(self, arm: str) -> Interval:
        """Returns the arm's score loss so far."""
        interval = self.results.score_loss(arm)
        if not interval:
            raise JitcostError(f"{arm} has no whole round in {self.results.folder}.")
        return interval

    def costs(self, arm: str) -> Values:
        """Returns the arm's cost in each whole round."""
        return self.results.round_costs[arm].dropna().to_numpy()


@dataclass(frozen=True)
class Rig:
    """The browser and the folder that all benchmarks of one command share."""

    surveyor: Surveyor
    browser: str
    folder: Path
    tell: Listener
    #: It takes the place of the arms that are judged by default.
    arm: str | None
    #: The words that repeat this benchmark, for the manifests.
    command: Sequence[str]

    @cached_property
    def judged(self) -> list[str]:
        """The arms that the benchmarks of the method judge, less any that cannot run here."""
        asked = [self.arm] if self.arm else ["all-jit", "all-jit+ssbd"]
        study = Study(browser=self.browser, select=["none", *asked])
        return [arm.name for arm in prepare(study, self.surveyor).arms[1:]]

    def study(
        self, name: str, variant: Callable[[Workload], Protocol] | None = None, **options: Any
    ) -> SteppedStudy:
        """Begins a study in a folder of that name. `variant` takes the place of its protocol."""
        usual = {"name": name, "browser": self.browser, "schedule": "rounds"}
        plan = prepare(Study.model_validate(usual | options), self.surveyor)
        if plan.skipped:
            skipped = plan.skipped[0]
            raise JitcostError(f"the benchmark needs {skipped.name}. {skipped.reason}")
        if variant:
            plan = replace(plan, protocol=variant(plan.protocol.workload))
        store = Store.create(self.folder / name, plan.manifest(self.command))
        return SteppedStudy(plan, store, self.tell)


def _signal(sessions: Sequence[Session], number: int) -> None:
    trees = [tree for session in sessions for tree in session.instance.trees]
    procs.send([pid for tree in trees for pid in tree.pids()], number)


def interleave(studies: Sequence[SteppedStudy]) -> None:
    """Adds a round to each study, cell by cell, so that all meet the machine in the same state.

    The cells come in the workload's order. The browsers of the studies that wait are frozen.
    """
    with ExitStack() as stack:
        launched = []
        for study in studies:
            seed = study.plan.study.seed or 0
            attempt = Attempt("samples", seed, study.results.last_round + 1, 1)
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


def side_by_side(first: CellTable, second: CellTable, arm: str) -> CellTable:
    """Returns an arm's cost in two interleaved studies, as the columns "first" and "second"."""
    shared_rounds = np.intersect1d(first.round, second.round)
    first = first.where(np.isin(first.round, shared_rounds))
    second = second.where(np.isin(second.round, shared_rounds))
    baseline = np.zeros(len(first.round))
    values = np.column_stack([baseline, first.column({arm: 1}), second.column({arm: 1})])
    columns = ["baseline", "first", "second"]
    return CellTable(columns, first.strata, first.round, first.stratum, values)


def difference(both: CellTable) -> Interval | None:
    """Returns the points from the first study's loss to the second's."""
    return points_between(both, {"first": 1}, {"second": 1})


def losses(both: CellTable) -> list[str]:
    """Returns the loss in the first study and in the second, as they are shown."""
    return [shown(loss(both, {name: 1})) for name in ("first", "second")]


def shown(interval: Interval | None) -> str:
    """Writes an interval as its estimate and half-width."""
    return plus_minus(as_json(interval))


def seconds_per_round(results: Results) -> float:
    """Returns the mean time of a round, with its launches."""
    by_round = {row.round: row.seconds for row in results.launch_rows if row.outcome == "ok"}
    return statistics.fmean(by_round.values())


def seconds_to_one_percent(variance: float, seconds: float) -> float:
    """Returns the time to ±1%, from the variance of one cell's log ratio and its seconds."""
    cells = (Z_95 * math.sqrt(variance) / 0.01) ** 2
    return cells * seconds


class FinishedCommand(NamedTuple):
    #: Its JSON.
    printed: str
    seconds: float
    #: The most that all its processes held at once, with shared pages counted once. It is 0 unless
    #: the memory was watched.
    peak_bytes: int


def _output_and_peak(process: subprocess.Popen[bytes]) -> tuple[bytes, int]:
    peak_bytes = 0
    while True:
        try:
            return process.communicate(timeout=_LOOK_SECONDS)[0], peak_bytes
        except subprocess.TimeoutExpired:
            pids = [process.pid, *procs.descendants(process.pid)]
            peak_bytes = max(peak_bytes, procs.proportional_memory(pids) or 0)


def run_command(
    rig: Rig, name: str | None, *words: str, browser: str | None = None, watch_memory: bool = False
) -> FinishedCommand:
    """Runs jitcost as a user does. `name` is that of its results folder, if it has one."""
    entry = [str(NODE), str(ROOT / "driver/bin/jitcost.mjs")]
    command = [*entry, *words, "--browser", browser or rig.browser, "--json"]
    if name:
        command += ["--out", str(rig.folder / name)]
    # The benchmark holds the machine's lock, so the command takes one of its own.
    variables = users_environment() | {"JITCOST_LOCK": f"jitcost-bench-{os.getpid()}"}
    began = time.monotonic()
    peak_bytes = 0
    with subprocess.Popen(command, env=variables, stdout=subprocess.PIPE) as process:
        if watch_memory:
            printed, peak_bytes = _output_and_peak(process)
        else:
            printed = process.communicate()[0]
    if process.returncode:
        raise JitcostError(
            f"{words[0]} exited with {process.returncode} in {name or 'the benchmark'}."
        )
    return FinishedCommand(printed.decode(), time.monotonic() - began, peak_bytes)
