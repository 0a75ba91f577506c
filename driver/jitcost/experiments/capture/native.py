"""Runs a page natively while its code is recorded, and while windows of its instructions are stepped."""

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
from jitasm.live.memory import Memory
from jitasm.naming.scripts import Layout
from jitcost.arms import cell, naming
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session, at_once
from jitcost.harness.page import Content, hung
from specctl import procs

WINDOW_INSTRUCTIONS = 2000
#: The GC can free code in the middle of one long iteration.
_SNAPSHOT_SECONDS = 0.1
#: The range of the random pause before each window.
_PAUSE_SECONDS = (0.002, 0.02)
#: This is the CPU time of one batch of iterations after the warm-up.
_BATCH_SECONDS = 0.3
#: A subtest that mostly sleeps gives few windows, however long it runs.
_MAX_BATCHES = 30


class Found(NamedTuple):
    """What one page of a cell held and executed."""

    blobs: list[Blob]
    counted: Counted | None
    accounting: dict[str, int]
    flags: list[str]


class Recorded:
    """A page's code, and the blocks that were seen to run in it."""

    def __init__(self, session: Session, layout: Layout | None, horizon: int) -> None:
        self.session = session
        session.page.was_hidden = False
        self.recorder = naming.recorder(session, layout)
        self.blocks = Blocks()
        self.counting = Counting(self.blocks, horizon)
        self.held_seconds = 0.0
        self._times: list[int] = []

    def _record(self) -> None:
        self.recorder.snapshot(now := time.monotonic_ns())
        self._times += [now] * (len(self.blocks.all) - len(self._times))

    def snapshot(self) -> None:
        pid, began = self.session.page.pid, time.monotonic()
        procs.send([pid], signal.SIGSTOP)
        try:
            procs.wait_until_stopped(pid)
            self._record()
        finally:
            procs.send([pid], signal.SIGCONT)
            self.held_seconds += time.monotonic() - began

    def owners(self, scripts: Sequence[Path]) -> Owners:
        """Joins the blocks to the page's code. The page is idle, and has had a snapshot since it last ran."""
        blobs = naming.Files(self.session.page, scripts).shortened(self.recorder.collect())
        return Owners(self.blocks, self._times, blobs)


class Watched(Recorded):
    def _sample(self, chance: random.Random) -> None:
        """Steps through a window of any thread that is measured and at work."""
        pid, working = (
            self.session.page.pid,
            list(filter(procs.running, self.session.page.threads())),
        )
        with stepping.stopped(chance.choice(working or [pid])) as thread, Memory(pid) as memory:
            if addresses := thread.window(WINDOW_INSTRUCTIONS):
                self.counting.add(self.blocks.stepped(addresses, memory.read))
                self.counting.close_window(continues=False)
                self._record()

    def run(self, part: int, iterations: int, windows: int, chance: random.Random) -> None:
        """It samples until there are that many windows in all."""
        page, waited = self.session.page, 0.0
        page.send("run", part=part, iterations=iterations)
        while True:
            sampling = len(self.counting) < windows
            pause = chance.uniform(*_PAUSE_SECONDS) if sampling else _SNAPSHOT_SECONDS
            if page.poll(pause):
                break
            if (waited := waited + pause) > page.timeout:
                raise hung("run", page.timeout)
            if sampling:
                self._sample(chance)
            else:
                self.snapshot()
        self.snapshot()


class _Stepping(Instrument[None]):
    def __init__(
        self,
        layouts: Mapping[Session, Layout | None],
        horizon: int,
        windows: int,
        chance: random.Random,
    ):
        self._layouts, self._horizon, self._windows, self._chance = (
            layouts,
            horizon,
            windows,
            chance,
        )
        self.pages: dict[Session, Watched] = {}

    def open(self, session: Session, content: Content, task: str) -> None:
        session.open(content, task)
        self.pages[session] = Watched(session, self._layouts[session], self._horizon)

    def _run(self, part: Part, iterations: int, windows: int = 0) -> None:
        at_once(
            part.sessions,
            lambda session: self.pages[session].run(part.index, iterations, windows, self._chance),
        )

    def warm_up(self, part: Part) -> None:
        pages = self.pages.values()
        part.warm_up(
            lambda count: self._run(part, count),
            held=lambda: max(page.held_seconds for page in pages),
        )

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
    layouts: Mapping[Session, Layout | None],
    content: Content,
    subtest: str,
    horizon: int,
    windows: int,
    chance: random.Random,
) -> dict[Session, Found]:
    """Runs a cell as it is, and steps through that many windows of each page."""
    instrument, found = _Stepping(layouts, horizon, windows, chance), {}
    cell.run(instrument, list(layouts), content, subtest)
    for session, page in instrument.pages.items():
        with session.naming_failures():
            owners = page.owners(content.scripts)
        counted = page.counting.counted(owners) if len(page.counting) else None
        found[session] = Found(
            owners.blobs, counted, page.recorder.accounting(), session.page.flags()
        )
    return found
