"""Counts every instruction of a subtest's warm iterations, and checks that the JIT did there what it does natively."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from operator import itemgetter

from jitasm.execution import Burst, mark
from jitasm.jitdump import Blob
from jitasm.naming import Function, Layout, function_of
from jitasm.tiers import OPTIMISING, SHARED, tier_of
from jitasm.trace import Counted, Work
from jitcost.arms import naming
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session, call_all
from jitcost.capture import instrumented
from jitcost.capture.instrumented import Instrumented, Warm, in_all
from jitcost.capture.tracing import Trace
from jitcost.capture.valgrind import Valgrind
from jitcost.core.errors import LaunchFailure
from jitcost.harness.page import Content

#: With less, the counts are not those of the code that runs natively. A function near a threshold can fall either way.
_SAME_TIER_PCT = 90
_EVERYTHING = 1 << 62
#: A window ends with a burst, so it has several, to be about as long as the others.
_BURSTS_IN_WINDOW = 4


@dataclass(frozen=True)
class Found:
    blobs: list[Blob]
    counted: Counted | None
    accounting: dict[str, int]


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
    """For each function that was compiled, whether it reached the highest tier."""
    found: dict[Function, bool] = {}
    for blob in blobs:
        if (tier := tier_of(blob.name)) not in SHARED and (function := function_of(blob.name)):
            found[function] = found.get(function, False) or tier.removesuffix("IC") in OPTIMISING
    return found


def same_tier_pct(counted: Counted, blobs: Sequence[Blob], native: Iterable[Blob]) -> float | None:
    """None if the code has no names."""
    here, there = _optimised(blobs), _optimised(native)
    weights: Counter[Function | None] = Counter()
    for number, ran in counted.objects.items():
        weights[function_of(blobs[number].name)] += sum(count for _, count in ran.instructions)
    differing = sum(weights[function] for function in here if here[function] != there.get(function, False))
    return 100 * (1 - differing / sum(counted.sizes)) if here or there else None


def _native_code(page: Instrumented, content: Content, subtest: str, layout: Layout | None) -> list[Blob]:
    """Of a fresh process in the same launch, after the same runs."""
    session = page.session
    session.open(content, subtest)
    session.instance.keep_code(session.page)
    recorder = naming.recorder(session, layout)
    session.page.call("parts", subtest=subtest)
    blobs = []
    for part, runs in groupby(page.runs, itemgetter(0)):
        session.page.call("setup", part=part)
        for _, iterations in runs:
            session.page.call("run", part=part, iterations=iterations)
        blobs += recorder.current()
        session.page.call("teardown", part=part)
    return naming.Files(session.page, content.scripts).shortened(blobs)


@dataclass(frozen=True)
class Exact:
    valgrind: Valgrind
    #: For each arm and subtest.
    windows: int
    horizon: int
    trace: Trace | None

    def prepared(self, arm: Arm) -> Arm:
        return self.valgrind.prepared(arm)

    def measure(self, layouts: dict[Session, Layout | None], content: Content, subtest: str) -> dict[Session, Found]:
        sessions, found = list(layouts), dict[Session, Found]()
        with instrumented.opened(self.valgrind, layouts, content, subtest, self.horizon) as pages:
            parts = len(call_all(sessions, "parts", subtest=subtest)[0])
            traced = [page for page in pages if self.trace and page.session.arm.name == self.trace.arm]
            warm = [self._part(pages, traced, part, parts) for part in range(parts)]

        def finish(page: Instrumented) -> None:
            owners, accounting = page.owners(content.scripts), page.recorder.accounting()
            counted = page.counting.counted(owners)
            same = same_tier_pct(counted, owners.blobs, _native_code(page, content, subtest, layouts[page.session]))
            if same is not None and same < _SAME_TIER_PCT:
                raise LaunchFailure(
                    f"under Valgrind, {100 - same:.0f}% of the instructions were in functions that a native run "
                    "leaves in another tier, so they are not counted"
                )
            iterations, done = [each.iterations for each in warm], [each.done for each in warm]
            counted.work = Work(iterations=iterations, warm_up_iterations=done, same_tier_pct=same)
            found[page.session] = Found(owners.blobs, counted, accounting)
            if self.trace and page in traced:
                self.trace.finish(owners)

        in_all(pages, finish)
        return found

    def _part(self, pages: Sequence[Instrumented], traced: Sequence[Instrumented], part: int, parts: int) -> Warm:
        sessions = [page.session for page in pages]
        call_all(sessions, "setup", part=part)
        warm = instrumented.warm_up(pages, part, 1 / parts)
        windows = max(self.windows * (part + 1) // parts - self.windows * part // parts, 1)
        in_all(pages, partial(_count, part=part, warm=warm, windows=windows))
        if self.trace and traced:
            with traced[0].session.naming_failures():
                self.trace.add(traced[0], part, parts)
        call_all(sessions, "teardown", part=part)
        return warm
