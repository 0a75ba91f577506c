"""Counts every instruction of a subtest's warm iterations under Valgrind, and writes them as a trace if asked."""

import gzip
import io
import lzma
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

from jitasm.execution import Burst, ChampSimWriter, Owners, mark
from jitasm.execution._mix import Census
from jitasm.jitdump import Blob
from jitasm.naming import Function, Layout, function_of
from jitasm.tiers import OPTIMISING, SHARED, tier_of
from jitasm.trace import Counted, Work
from jitasm.traces import _map_of
from jitcost.arms import cell, naming
from jitcost.arms.cell import Part
from jitcost.arms.session import Session
from jitcost.capture.document import Mark, Written
from jitcost.capture.native import Found
from jitcost.capture.valgrind import Instrumented, UnderValgrind, Valgrind, Warm
from jitcost.core.errors import BadInput, JitcostError, LaunchFailure
from jitcost.harness.page import Content
from jitstats._files import write_whole

#: Instructions. Their records take 64 bytes each until they are compressed.
_BURST = 1 << 17
#: The next iterations can be a little shorter than the last.
_MARGIN = 1.05
#: Iterations are marked one by one, or else in runs of this many instructions, since a mark executes some too.
_BETWEEN_MARKS = 1_000_000


def require_writable(file: Path) -> None:
    if file.suffix not in (".xz", ".gz"):
        raise BadInput(f"a trace is compressed, and ChampSim tells how from its name. Give --trace {file}.xz, or .gz.")
    if not file.parent.is_dir():
        raise BadInput(f"there is no folder {file.parent} for the trace. Create it, or choose another --trace.")
    for each in (file, _map_of(file)):
        if each.exists():
            raise BadInput(f"{each} exists, and nothing is ever overwritten. Remove it, or choose another --trace.")


class Trace:
    """It grows in a file without a name, so that nothing is left of a trace that is not whole."""

    def __init__(self, file: Path, instructions: int, arm: str, resources: ExitStack) -> None:
        self.arm, self.is_finished = arm, False
        self._file, self._instructions = file, instructions
        with self._writing():
            self._draft = resources.enter_context(TemporaryFile(dir=file.parent))  # noqa: SIM115
        self._open = resources.enter_context(ExitStack())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A full disk is no failure of the launch, which would be tried again."""
        try:
            yield
        except OSError as error:
            raise JitcostError(f"cannot write {self._file}: {error.strerror}. Choose another --trace.") from None

    def _begin(self, page: Instrumented) -> None:
        """It takes the fastest level of compression, since the slower ones would take most of the time."""
        self._open.close()
        self._draft.seek(0)
        self._draft.truncate()
        codec = partial(lzma.open, preset=1) if self._file.suffix == ".xz" else partial(gzip.open, compresslevel=1)
        self._writer = ChampSimWriter(page.blocks, self._open.enter_context(codec(self._draft, "wb")))
        self._marks: list[Mark] = []

    def add(self, page: Instrumented, part: int, parts: int) -> None:
        """Each benchmark of a subtest gets an equal share."""
        limit = self._instructions * (part + 1) // parts
        with self._writing():
            if not part:
                self._begin(page)
        each, done = page.executed / page.runs[-1][1], 0
        while (left := limit - self._writer.written) > 0:
            iterations = 1 if page.prepares else math.ceil(min(_MARGIN * left, _BETWEEN_MARKS) / each)
            self._marks.append({"record": self._writer.written, "benchmark": part, "iteration": done})
            done += iterations
            page.run(part, iterations, mark(left + 1, _BURST), lambda burst: self._write(burst, limit))
            self._writer.interrupt()

    def _write(self, burst: Burst, limit: int) -> None:
        with self._writing():
            self._writer.add(burst, limit)

    def finish(self, page: Instrumented, owners: Owners) -> None:
        census = Census(page.blocks, owners)
        exact, traced = (census.mix(census.tally(times)) for times in (page.counting._times(), self._writer._times))
        self._differences = exact.differences(traced)
        with self._writing():
            self._open.close()
        self._writer.write_map(owners, text := io.StringIO())
        self._map, self.is_finished = text.getvalue().encode(), True

    def keep(self) -> Written:
        self._draft.seek(0)
        with self._writing():
            write_whole(_map_of(self._file), self._map)
            write_whole(self._file, self._draft)
        return {
            "file": str(self._file),
            "map": str(_map_of(self._file)),
            "format": "champsim",
            "method": "valgrind",
            "arm": self.arm,
            "instructions": self._writer.written,
            "bytes": self._file.stat().st_size,
            "marks": self._marks,
            "differences": self._differences,
        }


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
        self, exact: "Exact", layouts: Mapping[Session, Layout | None], horizon: int, resources: ExitStack
    ) -> None:
        super().__init__(exact.valgrind, layouts, horizon, resources)
        self._windows, self._trace = exact.windows, exact.trace

    def windows_of(self, part: Part) -> int:
        return max(self._windows * (part.index + 1) // part.count - self._windows * part.index // part.count, 1)

    def read(self, part: Part) -> Warm:
        self.in_all(partial(_count, part=part.index, warm=self.warm, windows=self.windows_of(part)))
        for session, page in self.pages.items():
            if self._trace and session.arm.name == self._trace.arm:
                with session.naming_failures():
                    self._trace.add(page, part.index, part.count)
        return self.warm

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
            return count(Counting(self, layouts, horizon, resources), layouts, content, subtest, resources)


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
