"""Studies that a benchmark advances one round at a time, so that it can interleave them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jitcost.arms.survey import Surveyor
from jitcost.core.errors import JitcostError
from jitcost.core.events import Listener
from jitcost.protocols.base import Protocol
from jitcost.run.plan import prepare
from jitcost.run.runner import Runner
from jitcost.study.model import Study
from jitcost.workloads.base import Workload
from jitstats.intervals import Values
from jitstats.results import Results
from jitstats.store import Store
from jitstats.tables import Table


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
        plan = prepare(Study(name=name, browser=self.browser, **options), self.surveyor)
        if plan.skipped:
            raise JitcostError(f"the benchmark needs {plan.skipped[0].name}. {plan.skipped[0].reason}")
        plan = replace(plan, protocol=variant(plan.protocol.workload)) if variant else plan
        return Running(plan, Store.create(self.folder / name, plan.manifest(["bench"])), self.tell)


def seconds_per_round(results: Results) -> float:
    """Launches included."""
    return float(np.mean(list({row.round: row.seconds for row in results.launch_rows if row.outcome == "ok"}.values())))


def seconds_to_one_percent(variance: float, seconds: float) -> float:
    """From the variance of one comparison's log ratio, and the seconds that one takes."""
    return (1.96 * math.sqrt(variance) / 0.01) ** 2 * seconds
