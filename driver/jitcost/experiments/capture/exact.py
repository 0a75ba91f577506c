"""Counts every instruction of a subtest's warm iterations, under Valgrind or QEMU."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain

from jitasm.capture.executions import Counted, Work
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of
from jitasm.decode.tiers import OPTIMISING, SHARED, tier_of
from jitasm.execution import gadgets
from jitasm.execution.gadget_regions import SAMPLE_INSTRUCTIONS, RegionSampler
from jitasm.execution.owners import Owners
from jitasm.execution.stream import MAX_BURST, Burst, mark
from jitasm.naming.scripts import Layout
from jitcost.arms import cell, naming
from jitcost.arms.cell import Part
from jitcost.arms.session import Session
from jitcost.core.errors import LaunchFailure
from jitcost.experiments.capture.instrumented import (
    NO_LIMIT,
    InstrumentedPage,
    TakeBurst,
    UnderTool,
    WarmUp,
)
from jitcost.experiments.capture.native import Layouts, PageCapture
from jitcost.experiments.capture.tool import Tool
from jitcost.experiments.capture.trace import TraceDraft
from jitcost.harness.page import Content

#: With less, the counts are not those of the code that runs natively. It is not 100, since a
#: function near a threshold can fall either way.
_SAME_TIER_PCT = 90
#: A window ends with a burst, so it has several, to be about as long as the other windows.
_BURSTS_IN_WINDOW = 4


def _count_stretch(
    page: InstrumentedPage,
    part: Part,
    warm: WarmUp,
    windows: int,
    trace: TakeBurst | None = None,
) -> None:
    """Counts one part's stretch in so many windows. The sampler and the trace get every burst."""
    sampler = page.sampler
    closed = 0

    def take(burst: Burst) -> None:
        nonlocal closed
        page.counting.add(burst.path)
        if sampler:
            sampler.offer(burst)
        if trace:
            trace(burst)
        full_windows = burst.executed * windows // warm.instructions
        if closed < min(full_windows, windows - 1):
            page.counting.close_window(continues=True)
            closed += 1

    burst_length = min(warm.instructions // windows // _BURSTS_IN_WINDOW, MAX_BURST)
    if sampler:
        sampler.begin_stretch(warm.instructions, max(burst_length, 1), 1 / part.count)
    recording = mark(NO_LIMIT, burst_length, sample=SAMPLE_INSTRUCTIONS, only_sample=not trace)
    page.run(part.index, warm.iterations, recording, take)
    page.counting.close_window(continues=False)


def _optimised(blobs: Iterable[Blob]) -> dict[Function, bool]:
    """Tells, for each function that was compiled, whether it reached the highest tier."""
    optimised: dict[Function, bool] = {}
    for blob in blobs:
        tier = tier_of(blob.name)
        function = function_of(blob.name)
        if not function or tier in SHARED:
            continue
        if not optimised.get(function):
            optimised[function] = tier.removesuffix("IC") in OPTIMISING
    return optimised


def same_tier_pct(counted: Counted, blobs: Sequence[Blob], native: Iterable[Blob]) -> float | None:
    """Returns the share of instructions whose function reached the same tier natively.

    Returns None if no code has a name.
    """
    under_valgrind = _optimised(blobs)
    natively = _optimised(native)
    if not under_valgrind and not natively:
        return None
    instructions: Counter[Function | None] = Counter()
    for number, ran in counted.objects.items():
        instructions[function_of(blobs[number].name)] += sum(count for _, count in ran.instructions)
    differing = 0
    for function, is_optimised in under_valgrind.items():
        if is_optimised != natively.get(function, False):
            differing += instructions[function]
    return 100 * (1 - differing / sum(counted.sizes))


class _NativeReplay(naming.CodeReader):
    """Repeats the runs of a page under Valgrind in a native one."""

    def __init__(self, runs: Sequence[tuple[int, int]], layout: Layout | None) -> None:
        super().__init__(layout)
        self._runs = runs

    def warm_up(self, part: Part) -> None:
        for index, iterations in self._runs:
            if index == part.index:
                part.run(iterations)


@dataclass(frozen=True)
class ExactCounting:
    """How a study counts instructions, and the trace that it writes meanwhile, if any."""

    tool: Tool
    #: Each arm and subtest gets this many windows.
    windows: int
    trace: TraceDraft | None = None
    #: Whether to sample regions for the gadget statistics. The tool then has to report accesses.
    samples_gadgets: bool = False

    def capture(
        self, layouts: Layouts, content: Content, subtest: str, horizon: int
    ) -> dict[Session, PageCapture]:
        with ExitStack() as resources:
            return InstructionCounter(self, layouts, horizon, resources).capture(content, subtest)


class InstructionCounter(UnderTool[WarmUp]):
    """Counts a stretch of iterations in every page of one cell."""

    def __init__(
        self, exact: ExactCounting, layouts: Layouts, horizon: int, resources: ExitStack
    ) -> None:
        super().__init__(exact.tool, layouts, horizon, resources)
        self._windows = exact.windows
        self._trace = exact.trace
        self._samples_gadgets = exact.samples_gadgets

    def open(self, session: Session, content: Content, task: str) -> None:
        super().open(session, content, task)
        if self._samples_gadgets:
            page = self.pages[session]
            page.sampler = RegionSampler(page.blocks)

    def _windows_of(self, part: Part) -> int:
        """Returns a part's share of the subtest's windows."""
        first = self._windows * part.index // part.count
        end = self._windows * (part.index + 1) // part.count
        return max(end - first, 1)

    def _trace_of(self, page: InstrumentedPage) -> TraceDraft | None:
        if self._trace and page.session.arm.name == self._trace.arm:
            return self._trace
        return None

    def read(self, part: Part) -> WarmUp:
        self.in_all(partial(self._read_page, part))
        return self.warm

    def _read_page(self, part: Part, page: InstrumentedPage) -> None:
        windows = self._windows_of(part)
        trace = self._trace_of(page)
        if not trace:
            _count_stretch(page, part, self.warm, windows)
            return
        if part.index == 0:
            trace.restart()
        offer = partial(trace.offer, page, part, self.warm)
        _count_stretch(page, part, self.warm, windows, offer)
        trace.add(page, part)

    def finish(self, page: InstrumentedPage, owners: Owners) -> None:
        """Completes what was gathered in a page, once its counts have passed their check."""
        if trace := self._trace_of(page):
            trace.finish(page, owners)

    def _check_tiers(
        self,
        page: InstrumentedPage,
        counted: Counted,
        owners: Owners,
        content: Content,
        subtest: str,
    ) -> float | None:
        """Repeats a page's runs natively, in its place, and returns `same_tier_pct`."""
        session = page.session
        replay = _NativeReplay(page.runs, self._layouts[session])
        native_code = chain(*cell.run(replay, [session], content, subtest))
        same_pct = same_tier_pct(counted, owners.blobs, native_code)
        if same_pct is not None and same_pct < _SAME_TIER_PCT:
            raise LaunchFailure(
                f"under Valgrind, {100 - same_pct:.0f}% of the instructions were in functions "
                "that a native run leaves in another tier, so they are not counted"
            )
        return same_pct

    def capture(self, content: Content, subtest: str) -> dict[Session, PageCapture]:
        """Runs the cell under the tool, and checks each page against a native run if it can."""
        warm_ups = cell.run(self, list(self._layouts), content, subtest)
        self._resources.close()
        captures: dict[Session, PageCapture] = {}

        def check_and_finish(page: InstrumentedPage) -> None:
            session = page.session
            owners = page.owners(content.scripts)
            accounting = page.recorder.accounting()
            flags = session.page.flags()
            counted = page.counting.counted(owners, with_blocks=True)
            same_pct = None
            if self._tool.can_run_natively:
                same_pct = self._check_tiers(page, counted, owners, content, subtest)
            counted.work = Work(
                method=self._tool.method,
                iterations=[warm.iterations for warm in warm_ups],
                warm_up_iterations=[warm.done for warm in warm_ups],
                same_tier_pct=same_pct,
            )
            if page.sampler:
                counted.gadgets = gadgets.count(page.sampler.regions, page.blocks, owners)
            captures[session] = PageCapture(owners.blobs, counted, accounting, flags)
            self.finish(page, owners)

        self.in_all(check_and_finish)
        return captures
