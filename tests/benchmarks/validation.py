"""Shows that `paired` finds what is there and nothing else, by changing one thing at a time."""

import random
import sys
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.rig import (
    Finding,
    Rig,
    SteppedStudy,
    difference,
    interleave,
    losses,
    shown,
    side_by_side,
)
from jitcost.arms.cell import Part
from jitcost.arms.session import Session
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
_STEADY = ["Crypto", "NavierStokes"]
#: Of this many studies of identical arms, of so many rounds each, so many have to contain zero.
_NULL_STUDIES = 40
_NULL_ROUNDS = 3
_NULL_NEEDED = 35


def _preemptions(session: Session) -> int:
    pid = session.page.pid
    return int(machine.fields(Path(f"/proc/{pid}/task/{pid}/status"))["nonvoluntary_ctxt_switches"])


class Observed(Paired):
    """Also records how often each arm was switched out, which shows the slice in force."""

    def execute(
        self, watch: PinnedWatch, sessions: Sequence[Session], part: int, iterations: int
    ) -> list[list[Reading]]:
        before = list(map(_preemptions, sessions))
        used = super().execute(watch, sessions, part, iterations)
        observed = []
        for session, readings, earlier in zip(sessions, used, before, strict=True):
            preemptions = Reading("preemptions", "count", _preemptions(session) - earlier)
            observed.append([*readings, preemptions])
        return observed


class Injecting(Paired):
    """Has some arms do more iterations than they are credited with."""

    def start(self, session: Session, part: int, iterations: int) -> None:
        wanted = iterations * (1 + INJECTED.get(session.arm.name, 0))
        # A fraction of an iteration is done by chance.
        super().start(session, part, int(wanted + random.random()))


class PlainTurns(Observed):
    """Leaves the turns to the scheduler, which gives each arm some milliseconds."""

    short_turns = False


class LongSlices(PlainTurns):
    """Asks for a long slice for each arm, which Linux 6.12 and later grant."""

    def start(self, session: Session, part: int, iterations: int) -> None:
        ask_for_slice(session.page.pid, LONG_SLICE_NS)
        super().start(session, part, iterations)


class OneProcess(Paired):
    """Runs all subtests one after another in one page, as Octane's own driver has it."""

    def open(self, session: Session, content: Content, task: str) -> None:
        if not session.task:
            super().open(session, self.workload.content(self.workload.subtests), "all subtests")


class LongWarmUp(Paired):
    """Warms each part up for a second, as Octane's own driver does with most of them."""

    def warm_up(self, part: Part) -> None:
        super().warm_up(part)
        more = part.iterations_in(1 - defaults.WARM_UP_SECONDS[0] / part.count)
        part.run(more)
        part.warm_up_iterations += more


class Disturbed(Paired):
    """Runs a stranger's busy loop on each of the other cores."""

    def measure(self, cell: PlannedCell, sessions: Sequence[Session]) -> list[Measurement]:
        with ExitStack() as loops:
            for cpu in self.cores.others:
                loop = f"import os\nos.sched_setaffinity(0, [{cpu}])\nwhile 1: 0"
                loops.enter_context(Tree([sys.executable, "-c", loop]))
            return super().measure(cell, sessions)


def _in_words(holds: bool) -> str:
    return "passed" if holds else "FAILED"


def _injected(study: SteppedStudy) -> Finding:
    rows = []
    holds = True
    for arm, extra in INJECTED.items():
        true_loss = 100 * extra / (1 + extra)
        measured = intervals.score_loss(study.costs(arm), 0.99)
        is_covered = measured.contains(true_loss)
        holds = holds and is_covered
        figures = [f"{true_loss:.1f}", f"{measured.estimate:.1f}", bounds(measured.as_json())]
        rows.append([arm, *figures, _in_words(is_covered)])
    header = ["arm", "true loss, %", "measured loss, %", "99% interval", "check"]
    return Finding(Table("Injected work", header, rows), holds)


def _slice_ms(study: SteppedStudy) -> float:
    totals = study.results.samples.groupby("metric")["value"].sum()
    return float(totals["cpu_time"] / totals["preemptions"] / 1e6)


def _difference(name: str, arm: str, study: SteppedStudy, reference: SteppedStudy) -> list[str]:
    both = side_by_side(reference.results.cell_table, study.results.cell_table, arm)
    return [name, arm, *losses(both), shown(difference(both))]


def bias(rig: Rig, rounds: int) -> list[Finding]:
    """Compares variants of `paired`, which take their cells in turn to meet the same drift."""
    terms = {"select": ["none", *rig.judged], "subtests": _STEADY}
    paired = rig.study("paired", Observed, **terms)
    long_slices = rig.study("long-slices", LongSlices, **terms)
    busy = rig.study("busy", Disturbed, **terms)
    plain_turns = rig.study("plain-turns", PlainTurns, **terms)
    arms = [ArmSpec(name=name) for name in ("none", *INJECTED)]
    injected = rig.study("injected", Injecting, arms=arms, subtests=_STEADY)
    for _ in range(rounds):
        interleave([paired, plain_turns, long_slices, busy, injected])
    flagged = busy.results.samples["flags"].str.contains("disturbed").mean()
    changes = {
        "the scheduler's default time slices": plain_turns,
        f"a busy loop on the other CPU ({flagged:.0%} of samples flagged)": busy,
    }
    usual_ms = _slice_ms(paired)
    long_ms = _slice_ms(long_slices)
    got_long_slices = long_ms > 2 * usual_ms
    if got_long_slices:
        changes[f"time slices of {long_ms:.1f} ms instead of {usual_ms:.1f} ms"] = long_slices
    rows = []
    for name, study in changes.items():
        rows += [_difference(name, arm, study, paired) for arm in rig.judged]
    if not got_long_slices:
        rows.append(["longer slices", "", "", "", "unavailable: this kernel ignored the request"])
    header = ["change", "arm", "loss without it, %", "loss with it, %", "difference, points"]
    title = f"Bias, in points, on {' and '.join(_STEADY)} (± is the 95% interval)"
    return [_injected(injected), Finding(Table(title, header, rows, range(2, 5)))]


def false_alarms(rig: Rig) -> Finding:
    """Counts the short studies of two identical arms whose interval contains zero."""
    covered = 0
    for number in range(_NULL_STUDIES):
        study = rig.study(f"identical/{number}", select=["none", "control"], subtests=_STEADY[1:])
        for _ in range(_NULL_ROUNDS):
            study.add_round()
        if intervals.score_loss(study.costs("control")).contains(0):
            covered += 1
    holds = covered >= _NULL_NEEDED
    row = [str(_NULL_STUDIES), str(covered), str(_NULL_NEEDED), _in_words(holds)]
    title = f"Two identical arms, {_NULL_ROUNDS} rounds each"
    header = ["studies", "intervals that contain zero", "needed", "check"]
    return Finding(Table(title, header, [row]), holds)
