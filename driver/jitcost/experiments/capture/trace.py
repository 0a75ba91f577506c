"""The one trace of `asm --trace`: the beginning of the warm work, or else pieces that together are like all of it."""

import gzip
import io
import lzma
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile
from typing import NamedTuple

import numpy as np

from jitasm.execution import regions
from jitasm.execution.champsim import ChampSimWriter
from jitasm.execution.mix import Census
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Burst, mark
from jitasm.traces import map_of
from jitcost.core.errors import BadInput, JitcostError
from jitcost.experiments.capture.spool import Spool
from jitcost.experiments.capture.valgrind import Instrumented, Warm
from jitstats.kinds.capture.document import Mark, Written
from jitstats.store.files import write_whole

#: Instructions. Their records take 64 bytes each until they are compressed.
_BURST = 1 << 17
#: The next iterations can be a little shorter than the last.
_MARGIN = 1.05
#: Iterations are marked one by one, or else in runs of this many instructions, since a mark executes some too.
_BETWEEN_MARKS = 1_000_000
#: A trace has at least this many pieces, which are chosen among this many times as much work.
_PIECES, _CHOICE = 16, 8


def require_writable(file: Path) -> None:
    if file.suffix not in (".xz", ".gz"):
        raise BadInput(
            f"a trace is compressed, and ChampSim tells how from its name. Give --trace {file}.xz, or .gz."
        )
    if not file.parent.is_dir():
        raise BadInput(
            f"there is no folder {file.parent} for the trace. Create it, or choose another --trace."
        )
    for each in (file, map_of(file)):
        if each.exists():
            raise BadInput(
                f"{each} exists, and nothing is ever overwritten. Remove it, or choose another --trace."
            )


class _Piece(NamedTuple):
    """This is a part of the counted work that waits in the spool."""

    benchmark: int
    number: int
    instructions: int


class Trace:
    """It grows in a file without a name, so that nothing is left of a trace that is not whole."""

    def __init__(self, file: Path, instructions: int, arm: str, resources: ExitStack) -> None:
        self.arm = arm
        self.is_finished = False
        self._file = file
        self._instructions = instructions
        with self._writing():
            self._draft = resources.enter_context(TemporaryFile(dir=file.parent))  # noqa: SIM115
            self._spooled = resources.enter_context(TemporaryFile(dir=file.parent))  # noqa: SIM115
        self._open = resources.enter_context(ExitStack())
        self.restart()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A full disk is no failure of the launch, which would be tried again."""
        try:
            yield
        except OSError as error:
            raise JitcostError(
                f"cannot write {self._file}: {error.strerror}. Choose another --trace."
            ) from None

    def restart(self) -> None:
        """Forgets the pieces of an earlier attempt."""
        self._spooled.truncate(0)
        self._spool = Spool(self._spooled)
        self._pieces: list[_Piece] = []
        #: This many instructions of the counted work are yet to be kept, to keep an even share of it.
        self._owed = 0.0

    def offer(self, page: Instrumented, part: int, parts: int, warm: Warm, burst: Burst) -> None:
        """Takes each burst of the counted work, and keeps the beginnings of evenly spread ones."""
        self._owed += (
            len(burst.accesses) * _CHOICE * self._instructions / (parts * warm.instructions)
        )
        ends = page.blocks.sizes[burst.path].cumsum()
        blocks = min(int(ends.searchsorted(self._instructions / _PIECES)) + 1, len(ends))
        length = int(ends[blocks - 1])
        if self._owed < length:
            return
        self._owed -= length
        piece = _Piece(part, len(self._pieces), length)
        with self._writing():
            self._spool.keep(
                part,
                piece.number,
                burst._replace(path=burst.path[:blocks], accesses=burst.accesses[:length]),
            )
        self._pieces.append(piece)

    def _begin(self, page: Instrumented) -> None:
        """It takes the fastest level of compression, since the slower ones would take most of the time."""
        self._open.close()
        self._draft.seek(0)
        self._draft.truncate()
        codec = (
            partial(lzma.open, preset=1)
            if self._file.suffix == ".xz"
            else partial(gzip.open, compresslevel=1)
        )
        self._writer = ChampSimWriter(
            page.blocks, self._open.enter_context(codec(self._draft, "wb"))
        )
        self._marks: list[Mark] = []

    def add(self, page: Instrumented, part: int, parts: int) -> None:
        """Each benchmark of a subtest gets an equal share."""
        limit = self._instructions * (part + 1) // parts
        with self._writing():
            if not part:
                self._begin(page)
        each, done = page.executed / page.runs[-1][1], 0
        while (left := limit - self._writer.written) > 0:
            iterations = (
                1 if page.prepares else math.ceil(min(_MARGIN * left, _BETWEEN_MARKS) / each)
            )
            self._marks.append(
                {"record": self._writer.written, "benchmark": part, "iteration": done}
            )
            done += iterations
            page.run(
                part, iterations, mark(left + 1, _BURST), lambda burst: self._write(burst, limit)
            )
            self._writer.interrupt()

    def _write(self, burst: Burst, limit: int) -> None:
        with self._writing():
            self._writer.add(burst, limit)

    def _write_pieces(self, page: Instrumented, census: Census) -> None:
        """Writes the trace again, from the pieces whose sum comes nearest to the exact counts."""
        pieces = [each for each in self._pieces if each.instructions > 1]
        if not pieces:
            return
        paths = (self._spool.path(each.benchmark, each.number) for each in pieces)
        tallies = np.array([census.tally(np.bincount(path)) for path in paths])
        exact = census.tally(page.counting.times())
        # The writer holds back the last instruction of a piece, whose successor it cannot know.
        chosen = regions.assemble(tallies, exact, self._instructions, held_back=1)
        with self._writing():
            self._begin(page)
        for piece in (pieces[place] for place in chosen):
            self._marks.append(
                {"record": self._writer.written, "benchmark": piece.benchmark, "iteration": None}
            )
            numbers = range(piece.number, piece.number + 1)
            self._write(
                self._spool.burst(piece.benchmark, numbers, page.blocks.sizes), self._instructions
            )
            self._writer.interrupt()

    def finish(self, page: Instrumented, owners: Owners) -> None:
        """No trace is kept that is unlike the exact counts."""
        census = Census(page.blocks, owners)
        exact = census.mix(census.tally(page.counting.times()))

        def differences() -> list[str]:
            return exact.differences(census.mix(census.tally(self._writer.times)))

        if differences():
            self._write_pieces(page, census)
        if unlike := differences():
            raise JitcostError(
                f"no trace of {self._instructions:,} instructions is like this work: {'; '.join(unlike)}. "
                "Give more --instructions, or use simulate, which traces weighted regions."
            )
        with self._writing():
            self._open.close()
        text = io.StringIO()
        self._writer.write_map(owners, text)
        self._map = text.getvalue().encode()
        self.is_finished = True

    def keep(self) -> Written:
        self._draft.seek(0)
        with self._writing():
            write_whole(map_of(self._file), self._map)
            write_whole(self._file, self._draft)
        return {
            "file": str(self._file),
            "map": str(map_of(self._file)),
            "format": "champsim",
            "method": "valgrind",
            "arm": self.arm,
            "instructions": self._writer.written,
            "bytes": self._file.stat().st_size,
            "marks": self._marks,
            "differences": [],
        }
