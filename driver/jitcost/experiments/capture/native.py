"""Runs a page natively, records its code, and steps through windows of its instructions."""

import math
import random
import signal
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from jitasm.capture.executions import Counted
from jitasm.decode.jitdump import Blob
from jitasm.execution.counting import Counting
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Blocks
from jitasm.live import stepping
from jitasm.live.machine import machine_of
from jitasm.live.memory import Memory
from jitasm.naming.scripts import Layout
from jitcost.arms import cell, naming
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session, at_once
from jitcost.harness.page import Content, hung
from specctl import procs

WINDOW_INSTRUCTIONS = 2000
#: The garbage collector can free code in the middle of one long iteration.
_SNAPSHOT_SECONDS = 0.1
#: The range of the random pause before each window.
_PAUSE_SECONDS = (0.002, 0.02)
#: The CPU time of one batch of iterations after the warm-up.
_BATCH_SECONDS = 0.3
#: A subtest that mostly sleeps gives few windows, however long it runs.
_MAX_BATCHES = 30

#: For each session of a cell, where its build keeps the names of functions, if that is known.
Layouts = Mapping[Session, Layout | None]


class PageCapture(NamedTuple):
    """What one page of a cell held and executed."""

    blobs: list[Blob]
    counted: Counted | None
    accounting: dict[str, int]
    flags: list[str]


class RecordedPage:
    """A page's code, and the basic blocks that were seen to run in it."""

    def __init__(self, session: Session, layout: Layout | None, horizon: int) -> None:
        self.session = session
        session.page.was_hidden = False
        self.recorder = naming.recorder(session, layout)
        self.blocks = Blocks(machine_of(session.page.pid).architecture)
        self.counting = Counting(self.blocks, horizon)
        #: How long the page has been stopped for snapshots.
        self.held_seconds = 0.0
        #: For each block, the time of the first snapshot after it was seen.
        self._seen_ns: list[int] = []

    def _record(self) -> None:
        now = time.monotonic_ns()
        self.recorder.snapshot(now)
        new_blocks = len(self.blocks.all) - len(self._seen_ns)
        self._seen_ns += [now] * new_blocks

    def snapshot(self) -> None:
        """Stops the page for as long as it takes to record its code."""
        pid = self.session.page.pid
        began = time.monotonic()
        procs.send([pid], signal.SIGSTOP)
        try:
            procs.wait_until_stopped(pid)
            self._record()
        finally:
            procs.send([pid], signal.SIGCONT)
            self.held_seconds += time.monotonic() - began

    def owners(self, scripts: Sequence[Path]) -> Owners:
        """Joins the blocks to the page's code.

        The page must be idle, and have had a snapshot since it last ran.
        """
        blobs = naming.Files(self.session.page, scripts).shortened(self.recorder.collect())
        return Owners(self.blocks, self._seen_ns, blobs)


class _SteppedPage(RecordedPage):
    """A page that is stopped at random moments, and stepped through a window of instructions."""

    def _step_window(self, chance: random.Random) -> None:
        """Steps through a window of any thread that is measured and at work."""
        page = self.session.page
        working = [thread for thread in page.threads() if procs.running(thread)]
        chosen = chance.choice(working or [page.pid])
        with stepping.stopped(chosen) as thread, Memory(page.pid) as memory:
            if addresses := thread.window(WINDOW_INSTRUCTIONS):
                self.counting.add(self.blocks.stepped(addresses, memory.read))
                self.counting.close_window(continues=False)
                self._record()

    def run(self, part: int, iterations: int, windows: int, chance: random.Random) -> None:
        """Runs the iterations, and steps through windows until the page has that many in all."""
        page = self.session.page
        page.send("run", part=part, iterations=iterations)
        waited = 0.0
        while True:
            needs_window = len(self.counting) < windows
            pause = chance.uniform(*_PAUSE_SECONDS) if needs_window else _SNAPSHOT_SECONDS
            if page.poll(pause):
                break
            waited += pause
            if waited > page.timeout:
                raise hung("run", page.timeout)
            if needs_window:
                self._step_window(chance)
            else:
                self.snapshot()
        self.snapshot()


class _Stepper(Instrument[None]):
    """Records the code of every page, and steps through so many windows of each."""

    def __init__(self, layouts: Layouts, horizon: int, windows: int, chance: random.Random) -> None:
        self._layouts = layouts
        self._horizon = horizon
        self._windows = windows
        self._chance = chance
        self.pages: dict[Session, _SteppedPage] = {}

    def open(self, session: Session, content: Content, task: str) -> None:
        session.open(content, task)
        self.pages[session] = _SteppedPage(session, self._layouts[session], self._horizon)

    def _run(self, part: Part, iterations: int, windows: int = 0) -> None:
        def run_page(session: Session) -> None:
            self.pages[session].run(part.index, iterations, windows, self._chance)

        at_once(part.sessions, run_page)

    def _held_seconds(self) -> float:
        return max(page.held_seconds for page in self.pages.values())

    def warm_up(self, part: Part) -> None:
        part.warm_up(lambda iterations: self._run(part, iterations), held=self._held_seconds)

    def read(self, part: Part) -> None:
        iterations = part.iterations_in(_BATCH_SECONDS / part.count)
        windows = math.ceil(self._windows * (part.index + 1) / part.count)
        self._run(part, iterations)
        for _ in range(_MAX_BATCHES):
            if all(len(page.counting) >= windows for page in self.pages.values()):
                break
            for count in part.steps(iterations):
                self._run(part, count, windows)


def capture(
    layouts: Layouts,
    content: Content,
    subtest: str,
    horizon: int,
    windows: int,
    chance: random.Random,
) -> dict[Session, PageCapture]:
    """Runs a cell natively, and steps through that many windows of each page."""
    stepper = _Stepper(layouts, horizon, windows, chance)
    cell.run(stepper, list(layouts), content, subtest)
    captures = {}
    for session, page in stepper.pages.items():
        with session.naming_failures():
            owners = page.owners(content.scripts)
        counted = page.counting.counted(owners) if len(page.counting) else None
        accounting = page.recorder.accounting()
        captures[session] = PageCapture(owners.blobs, counted, accounting, session.page.flags())
    return captures
