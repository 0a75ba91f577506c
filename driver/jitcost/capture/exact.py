"""Counts every instruction of a subtest's warm iterations, and checks that the JIT did there what it does natively."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain

from jitasm.execution import Burst, mark
from jitasm.jitdump import Blob
from jitasm.naming import Function, Layout, function_of
from jitasm.tiers import OPTIMISING, SHARED, tier_of
from jitasm.trace import Counted, Work
from jitcost.arms import cell, naming
from jitcost.arms.cell import Instrument, Part
from jitcost.arms.session import Session
from jitcost.capture.instrumented import Instrumented, UnderValgrind, Warm
from jitcost.capture.native import Found
from jitcost.capture.tracing import Trace
from jitcost.capture.valgrind import Valgrind
from jitcost.core.errors import LaunchFailure
from jitcost.harness.page import Content

#: With less, the counts are not those of the code that runs natively. A function near a threshold can fall either way.
_SAME_TIER_PCT = 90
_EVERYTHING = 1 << 62
#: A window ends with a burst, so it has several, to be about as long as the others.
_BURSTS_IN_WINDOW = 4


def _count(page: Instrumented, part: int, warm: Warm, windows: int) -> None:
    closed = 0

    def take(burst: Burst) -> None:
        nonlocal closed
        page.counting.add(burst.path)
        if closed < min(burst.executed * windows // warm.instructions, windows - 1):
            page.counting.close_window(continues=True)
            closed += 1

    page.run(part, warm.iterations, mark(_EVERYTHING, warm.instructions // windows // _BURSTS_IN_WINDOW), take)
    page.counting.close_window(continues=False)


def _optimised(blobs: Iterable[Blob]) -> dict[Function, bool]:
    """Tells, for each function that was compiled, whether it reached the highest tier."""
    found: dict[Function, bool] = {}
    for blob in blobs:
        if (tier := tier_of(blob.name)) not in SHARED and (function := function_of(blob.name)):
            found[function] = found.get(function, False) or tier.removesuffix("IC") in OPTIMISING
    return found


def same_tier_pct(counted: Counted, blobs: Sequence[Blob], native: Iterable[Blob]) -> float | None:
    """Returns the share of instructions whose function reached the same tier natively, or None without names."""
    here, there = _optimised(blobs), _optimised(native)
    weights: Counter[Function | None] = Counter()
    for number, ran in counted.objects.items():
        weights[function_of(blobs[number].name)] += sum(count for _, count in ran.instructions)
    differing = sum(weights[function] for function in here if here[function] != there.get(function, False))
    return 100 * (1 - differing / sum(counted.sizes)) if here or there else None


class _Replaying(Instrument[list[Blob]]):
    """Repeats the runs of a page under Valgrind in a native one, and reads the code that they leave."""

    def __init__(self, runs: Sequence[tuple[int, int]], layout: Layout | None) -> None:
        self._runs, self._layout = runs, layout

    def open(self, session: Session, content: Content, task: str) -> None:
        session.open(content, task)
        session.instance.keep_code(session.page)
        self._recorder, self._files = (
            naming.recorder(session, self._layout),
            naming.Files(session.page, content.scripts),
        )

    def warm_up(self, part: Part) -> None:
        for index, iterations in self._runs:
            if index == part.index:
                part.run(iterations)

    def read(self, part: Part) -> list[Blob]:
        with part.sessions[0].naming_failures():
            return self._files.shortened(self._recorder.current())


class _Counting(UnderValgrind[Warm]):
    windows: int
    trace: Trace | None

    def read(self, part: Part) -> Warm:
        windows = max(self.windows * (part.index + 1) // part.count - self.windows * part.index // part.count, 1)
        self.in_all(partial(_count, part=part.index, warm=self.warm, windows=windows))
        for session, page in self.pages.items():
            if self.trace and session.arm.name == self.trace.arm:
                with session.naming_failures():
                    self.trace.add(page, part.index, part.count)
        return self.warm


@dataclass(frozen=True)
class Exact:
    valgrind: Valgrind
    #: Each arm and subtest gets this many windows.
    windows: int
    trace: Trace | None

    def capture(
        self, layouts: Mapping[Session, Layout | None], content: Content, subtest: str, horizon: int
    ) -> dict[Session, Found]:
        """Runs a cell under Valgrind, and then each page's runs again natively."""
        found: dict[Session, Found] = {}
        with ExitStack() as resources:
            instrument = _Counting(self.valgrind, layouts, horizon, resources)
            instrument.windows, instrument.trace = self.windows, self.trace
            warm = cell.run(instrument, list(layouts), content, subtest)

        def finish(page: Instrumented) -> None:
            session, owners = page.session, page.owners(content.scripts)
            accounting, flags, counted = page.recorder.accounting(), session.page.flags(), page.counting.counted(owners)
            native = cell.run(_Replaying(page.runs, layouts[session]), [session], content, subtest)
            same = same_tier_pct(counted, owners.blobs, chain(*native))
            if same is not None and same < _SAME_TIER_PCT:
                raise LaunchFailure(
                    f"under Valgrind, {100 - same:.0f}% of the instructions were in functions that a native run "
                    "leaves in another tier, so they are not counted"
                )
            iterations, done = [each.iterations for each in warm], [each.done for each in warm]
            counted.work = Work(iterations=iterations, warm_up_iterations=done, same_tier_pct=same)
            found[session] = Found(owners.blobs, counted, accounting, flags)
            if self.trace and session.arm.name == self.trace.arm:
                self.trace.finish(owners)

        instrument.in_all(finish)
        return found
