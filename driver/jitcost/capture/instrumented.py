"""A page under Valgrind: its warm-up, which goes by instructions and so repeats, and the stream of what it executes."""

import os
import select
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from jitasm.execution import Burst, mark, read_burst
from jitasm.naming import Layout
from jitcost.arms.cell import Instrument, Part, Result
from jitcost.arms.session import Session, at_once
from jitcost.capture.native import Recorded
from jitcost.capture.valgrind import Valgrind
from jitcost.core.errors import LaunchFailure
from jitcost.core.interrupts import clock
from jitcost.engines.recorders import FromMemory
from jitcost.harness.page import Content, hung
from specctl import procs

#: Instructions for each subtest: the fewest in the stretch that is counted, and in the warm-up before it.
_STRETCH, _WARM_UP = 250_000_000, 1_500_000_000
#: A step that is this much longer than the one before held something rare, such as a major collection. One step
#: would count that once or not at all, so this many are counted.
_LUMP, _LUMPY_STEPS = 1.25, 8
#: Work that mostly waits would never get that far. A step that slept for most of its time, and this long, will do.
_SLEPT_SECONDS = 5.0
#: Seconds between snapshots, and at least so many times as long as one takes. Code is seldom freed: it is kept.
_SNAPSHOT_SECONDS, _SNAPSHOT_PAUSE = 2.0, 10
_LIVENESS_CHECK_SECONDS = 0.2


class Instrumented(Recorded):
    def __init__(self, session: Session, layout: Layout | None, horizon: int, stream: int) -> None:
        super().__init__(session, layout, horizon)
        #: The part and the iterations of every run so far.
        self.runs: list[tuple[int, int]] = []
        #: The instructions of the last.
        self.executed = 0
        self._stream = stream
        self._answered = False
        self._snapshot_due = clock() + _SNAPSHOT_SECONDS

    def _read(self, size: int) -> bytes:
        page, pieces, deadline = self.session.page, [], clock() + self.session.page.timeout
        while size:
            if select.select([self._stream], [], [], _LIVENESS_CHECK_SECONDS)[0]:
                pieces.append(os.read(self._stream, size))
                size -= len(pieces[-1])
            elif self._answered:
                raise LaunchFailure("the marks around its iterations did not reach Valgrind")
            elif clock() > deadline:
                raise hung("run", page.timeout)
            else:
                self._answered = page.poll(0)
        return b"".join(pieces)

    def run(self, part: int, iterations: int, recording: str, take: Callable[[Burst], None] | None = None) -> None:
        """`recording` is a mark, and `take` gets what that asks for."""
        self.session.page.send("counted", part=part, iterations=iterations, mark=recording)
        self._answered = last = False
        while not last:
            burst = read_burst(self._read, self.blocks)
            self.executed, last = burst.executed, burst.last
            if isinstance(self.recorder, FromMemory):
                self.recorder.span = burst.generated
            if last and not self._answered:
                self.session.page.receive()
            if (now := clock()) > self._snapshot_due or (last and take):
                self.snapshot()
                self._snapshot_due = now + max(_SNAPSHOT_SECONDS, _SNAPSHOT_PAUSE * (clock() - now))
            if take and len(burst.path):
                take(burst)
        self.runs.append((part, iterations))


class Warm(NamedTuple):
    #: Those of a stretch that is long enough, and those that were run.
    iterations: int
    done: int
    #: About how many that stretch will execute.
    instructions: int


def find_stretch(run: Callable[[int], tuple[int, bool]], share: float) -> Warm:
    """`run` gives the instructions of so many iterations, and whether they slept. `share` is the part's of its subtest.

    Steps double, so a small difference between two runs seldom changes the outcome.
    """
    iterations, done, total, full = 1, 0, 0, list[int]()
    while not full or done < 2 or total < _WARM_UP * share:
        step, slept = run(iterations)
        done, total = done + iterations, total + step
        if slept:
            return Warm(iterations, done, step)
        if step < _STRETCH * share:
            iterations, full = 2 * iterations, []
        else:
            full.append(step)
    if any(later > _LUMP * earlier for earlier, later in pairwise(full)):
        return Warm(_LUMPY_STEPS * iterations, done, _LUMPY_STEPS * sum(full) // len(full))
    return Warm(iterations, done, full[-1])


def _awake_seconds(page: Instrumented) -> float:
    """Returns its time on a CPU or waiting for one, so that a busy machine is not taken for a workload that sleeps."""
    pid, total = page.session.page.pid, 0
    for thread in procs.threads(pid):
        with suppress(OSError):  # It has ended.
            total += sum(map(int, Path(f"/proc/{pid}/task/{thread}/schedstat").read_text().split()[:2]))
    return total / 1e9


class UnderValgrind(Instrument[Result]):
    """An instrument whose pages run under Valgrind. What it opens for them ends with `resources`."""

    #: This is how the last warm-up ended.
    warm: Warm

    def __init__(
        self, valgrind: Valgrind, layouts: Mapping[Session, Layout | None], horizon: int, resources: ExitStack
    ) -> None:
        self._valgrind, self._layouts, self._horizon, self._resources = valgrind, layouts, horizon, resources
        self.pages: dict[Session, Instrumented] = {}

    def open(self, session: Session, content: Content, task: str) -> None:
        stream = self._valgrind.open(session, content, task, self._resources)
        self.pages[session] = Instrumented(session, self._layouts[session], self._horizon, stream)

    def in_all(self, action: Callable[[Instrumented], None]) -> None:
        at_once(list(self.pages), lambda session: action(self.pages[session]))

    def warm_up(self, part: Part) -> None:
        pages = self.pages.values()

        def run(iterations: int) -> tuple[int, bool]:
            began, before = clock(), sum(map(_awake_seconds, pages))
            self.in_all(lambda page: page.run(part.index, iterations, mark(0)))
            awake = sum(map(_awake_seconds, pages)) - before
            return max(page.executed for page in pages), clock() - began - awake > max(_SLEPT_SECONDS, awake)

        self.warm = find_stretch(run, 1 / part.count)
