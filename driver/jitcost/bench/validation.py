"""Shows that `paired` finds what is there and nothing else, by doing one thing to it at a time."""

import random
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from jitcost.arms.cell import Part
from jitcost.arms.session import Session
from jitcost.bench.rig import (
    Finding,
    Rig,
    Running,
    difference,
    interleave,
    losses,
    shown,
    side_by_side,
)
from jitcost.core import defaults
from jitcost.core.readings import Reading
from jitcost.harness.page import Content
from jitcost.host import machine
from jitcost.host.cores import ask_for_slice
from jitcost.neighbours.watch import PinnedWatch
from jitcost.protocols.base import Measurement, PlannedCell
from jitcost.protocols.lockstep import Paired
from jitcost.study.model import ArmSpec
from jitstats.render.numbers import bounds
from jitstats.render.sections import Table
from jitstats.stats import intervals
from specctl.tree import Tree

#: The extra work of each arm, by its name.
INJECTED = {"2% more work": 0.02, "5% more work": 0.05, "20% more work": 0.20}
LONG_SLICE_NS = 30_000_000


def _preemptions(session: Session) -> int:
    pid = session.page.pid
    return int(machine.fields(Path(f"/proc/{pid}/task/{pid}/status"))["nonvoluntary_ctxt_switches"])


class Observed(Paired):
    """It also records how often each arm was switched out, which shows the slice that was in force."""

    def execute(
        self, watch: PinnedWatch, sessions: Sequence[Session], part: int, iterations: int
    ) -> list[list[Reading]]:
        before = list(map(_preemptions, sessions))
        used = super().execute(watch, sessions, part, iterations)
        return [
            [*readings, Reading("preemptions", "count", _preemptions(session) - earlier)]
            for session, readings, earlier in zip(sessions, used, before, strict=True)
        ]


class Injecting(Paired):
    """Some arms do more iterations than they are credited with. A fraction of one is done by chance."""

    def start(self, session: Session, part: int, iterations: int) -> None:
        super().start(
            session,
            part,
            int(iterations * (1 + INJECTED.get(session.arm.name, 0)) + random.random()),
        )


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

    def measure(self, cell: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        with ExitStack() as loops:
            for cpu in self.cores.others:
                loop = f"import os\nos.sched_setaffinity(0, [{cpu}])\nwhile 1: 0"
                loops.enter_context(Tree([sys.executable, "-c", loop]))
            return super().measure(cell, sessions)


_STEADY = ["Crypto", "NavierStokes"]
_NULL_STUDIES, _NULL_ROUNDS, _NULL_NEEDED = 40, 3, 35


def _verdict(holds: bool) -> str:
    return "holds" if holds else "FAILS"


def _injected(study: Running) -> Finding:
    rows, holding = [], []
    for arm, extra in INJECTED.items():
        true, found = 100 * extra / (1 + extra), intervals.score_loss(study.costs(arm), 0.99)
        holding.append(found.contains(true))
        rows.append(
            [
                arm,
                f"{true:.1f}",
                f"{found.estimate:.1f}",
                bounds(found.as_json()),
                _verdict(holding[-1]),
            ]
        )
    return Finding(
        Table("Injected work", ["arm", "true loss", "found", "99% interval", ""], rows),
        all(holding),
    )


def _slice_ms(study: Running) -> float:
    totals = study.results.samples.groupby("metric")["value"].sum()
    return float(totals["cpu_time"] / totals["preemptions"] / 1e6)


def _difference(name: str, arm: str, study: Running, reference: Running) -> list[str]:
    both = side_by_side(reference.results.cell_table, study.results.cell_table, arm)
    return [name, arm, *losses(both), shown(difference(both))]


def bias(rig: Rig, rounds: int) -> list[Finding]:
    """All variants take their cells in turn, so that they meet the same drift."""
    three = {"select": ["none", *rig.judged], "subtests": _STEADY}
    paired = rig.study("paired", Observed, **three)
    long, busy = (
        rig.study("long-slices", LongSlices, **three),
        rig.study("busy", Disturbed, **three),
    )
    plain = rig.study("plain-turns", PlainTurns, **three)
    arms = [ArmSpec(name=name) for name in ("none", *INJECTED)]
    injected = rig.study("injected", Injecting, arms=arms, subtests=_STEADY)
    for _ in range(rounds):
        interleave([paired, plain, long, busy, injected])
    flagged = busy.results.samples["flags"].str.contains("disturbed").mean()
    changes = {
        "the scheduler's own turns": plain,
        f"a busy loop ({flagged:.0%} of samples flagged)": busy,
    }
    slices = _slice_ms(paired), _slice_ms(long)
    if slices[1] > 2 * slices[0]:
        changes[f"slices of {slices[1]:.1f} ms, for {slices[0]:.1f} ms"] = long
    rows = [
        _difference(name, arm, study, paired)
        for name, study in changes.items()
        for arm in rig.judged
    ]
    if long not in changes.values():
        rows.append(["longer slices", "", "", "", "unavailable: this kernel ignored the request"])
    header = ["change", "arm", "loss without", "loss with", "difference"]
    title = f"Bias, in points, on {' and '.join(_STEADY)} (± is the 95% interval)"
    return [_injected(injected), Finding(Table(title, header, rows, range(2, 5)))]


def false_alarms(rig: Rig) -> Finding:
    covered = 0
    for number in range(_NULL_STUDIES):
        study = rig.study(f"identical/{number}", select=["none", "control"], subtests=_STEADY[1:])
        for _ in range(_NULL_ROUNDS):
            study.add_round()
        covered += intervals.score_loss(study.costs("control")).contains(0)
    row = [str(_NULL_STUDIES), str(covered), str(_NULL_NEEDED), _verdict(covered >= _NULL_NEEDED)]
    table = Table(
        f"Two identical arms, {_NULL_ROUNDS} rounds each",
        ["studies", "contain zero", "needed", ""],
        [row],
    )
    return Finding(table, covered >= _NULL_NEEDED)
