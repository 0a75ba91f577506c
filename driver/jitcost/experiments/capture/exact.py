"""Counts every instruction of a subtest's warm iterations under Valgrind."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import chain

from jitasm.capture.executions import Counted, Work
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of
from jitasm.decode.tiers import OPTIMISING, SHARED, tier_of
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Burst, mark
from jitasm.naming.scripts import Layout
from jitcost.arms import cell, naming
from jitcost.arms.cell import Part
from jitcost.arms.session import Session
from jitcost.core.errors import LaunchFailure
from jitcost.experiments.capture.native import Found
from jitcost.experiments.capture.trace import Trace
from jitcost.experiments.capture.valgrind import Instrumented, UnderValgrind, Valgrind, Warm
from jitcost.harness.page import Content

#: With less, the counts are not those of the code that runs natively. A function near a threshold can fall either way.
_SAME_TIER_PCT = 90
_EVERYTHING = 1 << 62
#: A window ends with a burst, so it has several, to be about as long as the others.
_BURSTS_IN_WINDOW = 4


def _count(
    page: Instrumented, part: int, warm: Warm, windows: int, also: Callable[[Burst], None] | None
) -> None:
    closed = 0

    def take(burst: Burst) -> None:
        nonlocal closed
        page.counting.add(burst.path)
        if also:
            also(burst)
        if closed < min(burst.executed * windows // warm.instructions, windows - 1):
            page.counting.close_window(continues=True)
            closed += 1

    page.run(
        part,
        warm.iterations,
        mark(_EVERYTHING, warm.instructions // windows // _BURSTS_IN_WINDOW),
        take,
    )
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
    differing = sum(
        weights[function] for function in here if here[function] != there.get(function, False)
    )
    return 100 * (1 - differing / sum(counted.sizes)) if here or there else None


class _Replaying(naming.CodeReader):
    """Repeats the runs of a page under Valgrind in a native one."""

    def __init__(self, runs: Sequence[tuple[int, int]], layout: Layout | None) -> None:
        super().__init__(layout)
        self._runs = runs

    def warm_up(self, part: Part) -> None:
        for index, iterations in self._runs:
            if index == part.index:
                part.run(iterations)


class Counting(UnderValgrind[Warm]):
    """It counts a stretch of iterations in every page, in so many windows."""

    def __init__(
        self,
        exact: "Exact",
        layouts: Mapping[Session, Layout | None],
        horizon: int,
        resources: ExitStack,
    ) -> None:
        super().__init__(exact.valgrind, layouts, horizon, resources)
        self._windows, self._trace = exact.windows, exact.trace

    def windows_of(self, part: Part) -> int:
        return max(
            self._windows * (part.index + 1) // part.count
            - self._windows * part.index // part.count,
            1,
        )

    def read(self, part: Part) -> Warm:
        self.in_all(partial(self._read_page, part))
        return self.warm

    def _read_page(self, part: Part, page: Instrumented) -> None:
        if not (self._trace and page.session.arm.name == self._trace.arm):
            _count(page, part.index, self.warm, self.windows_of(part), None)
            return
        if part.index == 0:
            self._trace.restart()
        offer = partial(self._trace.offer, page, part.index, part.count, self.warm)
        _count(page, part.index, self.warm, self.windows_of(part), offer)
        self._trace.add(page, part.index, part.count)

    def finish(self, page: Instrumented, owners: Owners) -> None:
        """This is called for each page once its counts have passed their check."""
        if self._trace and page.session.arm.name == self._trace.arm:
            self._trace.finish(page, owners)


@dataclass(frozen=True)
class Exact:
    valgrind: Valgrind
    #: Each arm and subtest gets this many windows.
    windows: int
    trace: Trace | None

    def capture(
        self, layouts: Mapping[Session, Layout | None], content: Content, subtest: str, horizon: int
    ) -> dict[Session, Found]:
        with ExitStack() as resources:
            return count(
                Counting(self, layouts, horizon, resources), layouts, content, subtest, resources
            )


def count(
    instrument: Counting,
    layouts: Mapping[Session, Layout | None],
    content: Content,
    subtest: str,
    resources: ExitStack,
) -> dict[Session, Found]:
    """Runs a cell under Valgrind, and then each page's runs again natively. `resources` are the instrument's."""
    found: dict[Session, Found] = {}
    warm = cell.run(instrument, list(layouts), content, subtest)
    resources.close()

    def finish(page: Instrumented) -> None:
        session, owners = page.session, page.owners(content.scripts)
        accounting, flags = page.recorder.accounting(), session.page.flags()
        counted = page.counting.counted(owners, with_blocks=True)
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
        instrument.finish(page, owners)

    instrument.in_all(finish)
    return found
