"""`paired`, each time with one thing done to it that a sound method should show, or not care about."""

import random
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from jitcost.arms.cell import Part
from jitcost.arms.session import Session
from jitcost.core import defaults
from jitcost.core.readings import Reading
from jitcost.harness.page import Content
from jitcost.host import machine
from jitcost.host.cores import ask_for_slice
from jitcost.protocols.base import Cell, Measurement
from jitcost.protocols.lockstep import Paired
from specctl.tree import Tree

#: The extra work of each arm, by its name.
INJECTED = {"2% more work": 0.02, "5% more work": 0.05, "20% more work": 0.20}
LONG_SLICE_NS = 30_000_000


def _preemptions(session: Session) -> int:
    pid = session.page.pid
    return int(machine.fields(Path(f"/proc/{pid}/task/{pid}/status"))["nonvoluntary_ctxt_switches"])


class Observed(Paired):
    """It also records how often each arm was switched out, which shows the slice that was in force."""

    def execute(self, sessions: Sequence[Session], part: int, iterations: int) -> list[list[Reading]]:
        before = list(map(_preemptions, sessions))
        used = super().execute(sessions, part, iterations)
        return [
            [*readings, Reading("preemptions", "count", _preemptions(session) - earlier)]
            for session, readings, earlier in zip(sessions, used, before, strict=True)
        ]


class Injecting(Paired):
    """Some arms do more iterations than they are credited with. A fraction of one is done by chance."""

    def start(self, session: Session, part: int, iterations: int) -> None:
        super().start(session, part, int(iterations * (1 + INJECTED.get(session.arm.name, 0)) + random.random()))


class PlainTurns(Observed):
    """The scheduler gives the arms its own turns of some milliseconds."""

    short_turns = False


class LongSlices(PlainTurns):
    """Linux 6.12 and later let a thread ask for its own slice."""

    def start(self, session: Session, part: int, iterations: int) -> None:
        ask_for_slice(session.page.pid, LONG_SLICE_NS)
        super().start(session, part, iterations)


class OneProcess(Paired):
    """All subtests run one after another in one page, as Octane's own driver has it."""

    def open(self, session: Session, content: Content, task: str) -> None:
        if not session.task:
            super().open(session, self.workload.content(self.workload.subtests), "all subtests")


class LongWarmUp(Paired):
    """Each benchmark gets a second, as Octane's own driver gives most of them."""

    def warm_up(self, part: Part) -> None:
        super().warm_up(part)
        part.run(more := part.iterations_in(1 - defaults.WARM_UP_SECONDS[0] / part.count))
        part.warm_up_iterations += more


class Disturbed(Paired):
    """A stranger's busy loop runs on each of the other cores."""

    def measure(self, cell: Cell, sessions: Sequence[Session]) -> list[Measurement]:
        with ExitStack() as loops:
            for cpu in self.cores.others:
                loops.enter_context(
                    Tree([sys.executable, "-c", f"import os\nos.sched_setaffinity(0, [{cpu}])\nwhile 1: 0"])
                )
            return super().measure(cell, sessions)
