"""Runs a page while its code is recorded, and while windows of its instructions are sampled."""

import random
import signal
import time
from collections import Counter

from jitasm import stepping
from jitasm.naming import Layout
from jitasm.trace import Window
from jitcost.arms import naming
from jitcost.arms.session import Session
from jitcost.harness.page import hung
from specctl import procs

WINDOW_INSTRUCTIONS = 2000
#: The GC can free code in the middle of one long iteration.
_SNAPSHOT_SECONDS = 0.1
#: The range of the random pause before each window.
_PAUSE_SECONDS = (0.002, 0.02)


class Watched:
    def __init__(self, session: Session, chance: random.Random, layout: Layout | None) -> None:
        self.session = session
        self.recorder = naming.recorder(session, layout)
        self.windows: list[Window] = []
        self._chance = chance

    def _snapshot(self) -> None:
        pid = self.session.page.pid
        procs.send([pid], signal.SIGSTOP)
        try:
            procs.wait_until_stopped(pid)
            self.recorder.snapshot(time.monotonic_ns())
        finally:
            procs.send([pid], signal.SIGCONT)

    def _sample(self) -> None:
        with stepping.stopped(self.session.page.pid) as thread:
            now = time.monotonic_ns()
            if addresses := thread.window(WINDOW_INSTRUCTIONS):
                self.recorder.snapshot(now)
                self.windows.append(Window(time=now, counts=Counter(addresses)))

    def run(self, part: int, iterations: int, windows: int = 0) -> None:
        """It samples until there are that many windows in all."""
        page, waited = self.session.page, 0.0
        page.send("run", part=part, iterations=iterations)
        while True:
            sampling = len(self.windows) < windows
            pause = self._chance.uniform(*_PAUSE_SECONDS) if sampling else _SNAPSHOT_SECONDS
            if page.poll(pause):
                break
            if (waited := waited + pause) > page.timeout:
                raise hung("run", page.timeout)
            (self._sample if sampling else self._snapshot)()
        self._snapshot()
