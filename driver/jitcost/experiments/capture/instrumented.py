"""Warms up pages under Valgrind or QEMU, and reads the stream of what they execute."""

import os
import select
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from jitasm.execution.gadget_regions import RegionSampler
from jitasm.execution.stream import Burst, mark, read_burst
from jitasm.naming.scripts import Layout
from jitcost.arms.cell import Instrument, Part, Result
from jitcost.arms.session import Session, at_once
from jitcost.core.errors import LaunchFailure
from jitcost.core.interrupts import clock
from jitcost.engines.recorders import FromMemory
from jitcost.experiments.capture.native import Layouts, RecordedPage
from jitcost.experiments.capture.tool import Tool
from jitcost.harness.page import Content, hung
from specctl import procs

#: A mark with this limit records every instruction.
NO_LIMIT = 1 << 62

#: For each subtest, the fewest instructions in the counted stretch, and in the warm-up before it.
_STRETCH_INSTRUCTIONS = 250_000_000
_WARM_UP_INSTRUCTIONS = 1_500_000_000
_LEAST_WARM_UP_ITERATIONS = 2
#: A step that is this much longer than the one before held something rare, such as a major garbage
#: collection. One step would count that once or not at all, so several are counted.
_LUMP_FACTOR = 1.25
_LUMPY_STEPS = 8
#: Work that mostly waits would never get that far. A step will do that slept for most of its time,
#: and for this long.
_SLEPT_SECONDS = 5.0
#: Code is kept, and so seldom freed. Snapshots are this far apart, and at least so many times as
#: far as one takes.
_SNAPSHOT_SECONDS = 2.0
_SNAPSHOT_PAUSE_FACTOR = 10
_LIVENESS_CHECK_SECONDS = 0.2

TakeBurst = Callable[[Burst], None]


class InstrumentedPage(RecordedPage):
    """A page under a tool, with the stream of the basic blocks that it executes."""

    def __init__(self, session: Session, layout: Layout | None, horizon: int, stream: int) -> None:
        super().__init__(session, layout, horizon)
        #: The part and the iterations of every run so far.
        self.runs: list[tuple[int, int]] = []
        #: The instructions of the last run.
        self.executed = 0
        #: Whether the part that is set up prepares each iteration. That is not counted.
        self.prepares = False
        #: It keeps regions for the gadget statistics, where those are wanted.
        self.sampler: RegionSampler | None = None
        self._stream = stream
        self._has_answered = False
        self._snapshot_due = clock() + _SNAPSHOT_SECONDS

    def _read(self, size: int) -> bytes:
        """Reads exactly that many bytes of the stream, unless the page hangs or is done."""
        page = self.session.page
        deadline = clock() + page.timeout
        pieces = []
        while size:
            readable, _, _ = select.select([self._stream], [], [], _LIVENESS_CHECK_SECONDS)
            if readable:
                piece = os.read(self._stream, size)
                pieces.append(piece)
                size -= len(piece)
            elif self._has_answered:
                raise LaunchFailure("the marks around its iterations did not reach the counter")
            elif clock() > deadline:
                raise hung("run", page.timeout)
            else:
                self._has_answered = page.poll(0)
        return b"".join(pieces)

    def run(
        self, part: int, iterations: int, recording: str, take: TakeBurst | None = None
    ) -> None:
        """Runs iterations after the mark `recording`, and gives `take` the bursts it asks for."""
        self.executed = 0
        if self.prepares:
            for _ in range(iterations):
                self.session.page.call("prepare", part=part)
                self._run_marked(part, 1, recording, take)
        else:
            self._run_marked(part, iterations, recording, take)
        self.runs.append((part, iterations))

    def _run_marked(
        self, part: int, iterations: int, recording: str, take: TakeBurst | None
    ) -> None:
        self.session.page.send("counted", part=part, iterations=iterations, mark=recording)
        self._has_answered = False
        executed_before = self.executed
        while True:
            burst = read_burst(self._read, self.blocks)
            burst = burst._replace(executed=executed_before + burst.executed)
            self.executed = burst.executed
            if isinstance(self.recorder, FromMemory):
                self.recorder.span = burst.generated
            if burst.last and not self._has_answered:
                self.session.page.receive()
            if clock() > self._snapshot_due or (burst.last and take):
                self._snapshot_and_plan_the_next()
            if take and len(burst.path):
                take(burst)
            if burst.last:
                return

    def _snapshot_and_plan_the_next(self) -> None:
        began = clock()
        self.snapshot()
        seconds = clock() - began
        self._snapshot_due = began + max(_SNAPSHOT_SECONDS, _SNAPSHOT_PAUSE_FACTOR * seconds)


class WarmUp(NamedTuple):
    """How a warm-up ended."""

    #: The iterations of a stretch that is long enough to count.
    iterations: int
    #: The iterations that the warm-up ran.
    done: int
    #: About how many instructions that stretch will execute.
    instructions: int


def find_stretch(run: Callable[[int], tuple[int, bool]], share: float) -> WarmUp:
    """Warms up one part, which has that share of its subtest, and chooses the stretch to count.

    `run` returns the instructions of so many iterations, and whether they slept. Steps double, so
    a small difference between two runs seldom changes the outcome.
    """
    iterations = 1
    done = 0
    total = 0
    long_steps: list[int] = []
    while True:
        instructions, slept = run(iterations)
        done += iterations
        total += instructions
        if slept:
            return WarmUp(iterations, done, instructions)
        if instructions < _STRETCH_INSTRUCTIONS * share:
            iterations *= 2
            long_steps.clear()
            continue
        long_steps.append(instructions)
        if done >= _LEAST_WARM_UP_ITERATIONS and total >= _WARM_UP_INSTRUCTIONS * share:
            break
    if any(later > _LUMP_FACTOR * earlier for earlier, later in pairwise(long_steps)):
        expected = _LUMPY_STEPS * sum(long_steps) // len(long_steps)
        return WarmUp(_LUMPY_STEPS * iterations, done, expected)
    return WarmUp(iterations, done, long_steps[-1])


def _awake_seconds(pages: Iterable[InstrumentedPage]) -> float:
    """Returns the time that the pages have spent on a CPU or waiting for one.

    Waiting counts, so that a busy machine is not taken for a workload that sleeps.
    """
    total_ns = 0
    for page in pages:
        pid = page.session.page.pid
        for thread in procs.threads(pid):
            with suppress(OSError):  # The thread has ended.
                fields = Path(f"/proc/{pid}/task/{thread}/schedstat").read_text().split()
                total_ns += sum(int(running_or_waiting) for running_or_waiting in fields[:2])
    return total_ns / 1e9


class UnderTool(Instrument[Result]):
    """An instrument whose pages run under a tool. What it opens ends with `resources`."""

    #: How the last warm-up ended.
    warm: WarmUp

    def __init__(self, tool: Tool, layouts: Layouts, horizon: int, resources: ExitStack) -> None:
        self._tool = tool
        self._layouts = layouts
        self._horizon = horizon
        self._resources = resources
        self.pages: dict[Session, InstrumentedPage] = {}

    def open(self, session: Session, content: Content, task: str) -> None:
        stream = self._tool.open(session, content, task, self._resources)
        layout = self._layouts[session]
        self.pages[session] = InstrumentedPage(session, layout, self._horizon, stream)

    def in_all(self, action: Callable[[InstrumentedPage], None]) -> None:
        """Does something in all pages at once."""
        at_once(list(self.pages), lambda session: action(self.pages[session]))

    def _warm_up_step(self, part: Part, iterations: int) -> tuple[int, bool]:
        """Returns the most instructions that a page took for them, and whether the pages slept."""
        pages = self.pages.values()
        began = clock()
        awake_before = _awake_seconds(pages)
        self.in_all(lambda page: page.run(part.index, iterations, mark(0)))
        awake = _awake_seconds(pages) - awake_before
        asleep = clock() - began - awake
        return max(page.executed for page in pages), asleep > max(_SLEPT_SECONDS, awake)

    def warm_up(self, part: Part) -> None:
        for page in self.pages.values():
            page.prepares = part.prepares
        if part.content.compiles_anew:  # More iterations would warm nothing.
            instructions, _ = self._warm_up_step(part, 1)
            self.warm = WarmUp(iterations=1, done=1, instructions=instructions)
        else:
            self.warm = find_stretch(lambda count: self._warm_up_step(part, count), 1 / part.count)
