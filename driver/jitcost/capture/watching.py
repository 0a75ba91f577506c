"""Runs a page natively while its code is recorded, and while windows of its instructions are stepped."""

import random
import signal
import time
from collections.abc import Sequence
from pathlib import Path

from jitasm import stepping
from jitasm.execution import Blocks, Counting, Owners
from jitasm.naming import Layout
from jitasm.process import Memory
from jitcost.arms import naming
from jitcost.arms.session import Session
from jitcost.harness.page import hung
from specctl import procs

WINDOW_INSTRUCTIONS = 2000
#: The GC can free code in the middle of one long iteration.
_SNAPSHOT_SECONDS = 0.1
#: The range of the random pause before each window.
_PAUSE_SECONDS = (0.002, 0.02)


class Recorded:
    """A page's code, and the blocks that were seen to run in it."""

    def __init__(self, session: Session, layout: Layout | None, horizon: int) -> None:
        self.session = session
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
        """With all of the page's code. The page is idle, and has had a snapshot since it last ran."""
        blobs = naming.Files(self.session.page, scripts).shortened(self.recorder.collect())
        return Owners(self.blocks, self._times, blobs)


class Watched(Recorded):
    def _sample(self, chance: random.Random) -> None:
        """Of any thread that is measured and at work."""
        pid, working = self.session.page.pid, list(filter(procs.running, self.session.page.threads()))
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
            self._sample(chance) if sampling else self.snapshot()
        self.snapshot()
