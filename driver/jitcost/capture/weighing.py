"""Chooses how a capture's sites get their weights, from what was asked and what the engine allows."""

import random
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from jitasm.sites import HORIZON
from jitcost.capture import valgrind
from jitcost.capture.exact import Exact
from jitcost.capture.live import Native
from jitcost.capture.tracing import Trace
from jitcost.core.errors import BadInput
from jitcost.run.plan import Plan
from jitstats.documents import Caution


@dataclass(frozen=True)
class Asked:
    #: How far "cmov, then a dependent load" reaches.
    window: int
    #: For each arm and subtest, or 0 for no weights.
    windows: int = 0
    #: Whether to count every instruction, or else to step. None counts where that can be done.
    exact: bool | None = None
    #: A trace of the last arm, and its length.
    trace: tuple[Path, int] | None = None
    install: bool = True


def _tool(plan: Plan, install: bool) -> Path:
    workload = plan.protocol.workload
    for arm in plan.arms:
        valgrind.require_possible(arm.engine, workload.content(workload.subtests[:1]))
    return valgrind.built(install)


def choose(plan: Plan, asked: Asked, seed: int, resources: ExitStack) -> tuple[Native | Exact, list[str]]:
    """With notes."""
    horizon = max(asked.window, HORIZON)
    native = Native(random.Random(seed), asked.windows, horizon)
    if not asked.windows or asked.exact is False:
        return native, []
    if asked.trace and len(subtests := plan.protocol.workload.subtests) > 1:
        raise BadInput(f"a trace is of one process, and so of one subtest. Give, say, --subtests {subtests[0]}.")
    try:
        tool = _tool(plan, asked.install)
    except BadInput as obstacle:
        if asked.exact:
            raise
        return native, [Caution(f"These rates are weighted by time, and not by instructions, because {obstacle}")]
    trace = Trace(*asked.trace, plan.arms[-1].name, resources) if asked.trace else None
    return Exact(valgrind.Valgrind(tool, resources, accesses=bool(trace)), asked.windows, horizon, trace), []
