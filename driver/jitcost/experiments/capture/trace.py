"""Writes the one trace of `asm --trace`.

That is the beginning of the warm work, or else pieces that together are like all of it.
"""

import gzip
import io
import lzma
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from jitasm.execution import regions
from jitasm.execution.champsim import ChampSimWriter
from jitasm.execution.mix import Census
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Burst, mark
from jitasm.traces import map_of
from jitcost.arms.cell import Part
from jitcost.core.errors import BadInput, JitcostError
from jitcost.experiments.capture.instrumented import InstrumentedPage, WarmUp
from jitcost.experiments.capture.spool import Spool, scratch_file
from jitstats.kinds.capture.document import Mark, Written
from jitstats.store.files import write_whole

#: A burst's records take 64 bytes each until they are compressed.
_BURST_INSTRUCTIONS = 1 << 17
#: The next iterations can be a little shorter than the last.
_MARGIN = 1.05
#: Iterations are marked one by one, or else in runs of this many instructions, since a mark
#: executes some too.
_INSTRUCTIONS_BETWEEN_MARKS = 1_000_000
#: A trace of pieces has at least this many.
_LEAST_PIECES = 16
#: The pieces are chosen among this many times as much work as the trace holds.
_CHOICE_FACTOR = 8


def require_writable(file: Path) -> None:
    """Raises BadInput unless a trace and its map can be written under that name."""
    if file.suffix not in (".xz", ".gz"):
        raise BadInput(
            "a trace is compressed, and ChampSim tells how from its name. "
            f"Give --trace {file}.xz, or .gz."
        )
    if not file.parent.is_dir():
        raise BadInput(
            f"there is no folder {file.parent} for the trace. Create it, or choose another --trace."
        )
    for path in (file, map_of(file)):
        if path.exists():
            raise BadInput(
                f"{path} exists, and nothing is ever overwritten. "
                "Remove it, or choose another --trace."
            )


def _compressing(file: IO[bytes], suffix: str) -> io.BufferedIOBase:
    """Opens a stream at the fastest level of compression. Others would take most of the time."""
    if suffix == ".xz":
        return lzma.open(file, "wb", preset=1)
    return gzip.open(file, "wb", compresslevel=1)


class _Piece(NamedTuple):
    """A piece of the counted work that waits in the spool."""

    part: int
    number: int
    instructions: int


class TraceDraft:
    """A trace that grows in a file without a name, so that nothing is left unless it is whole."""

    def __init__(self, file: Path, instructions: int, arm: str, resources: ExitStack) -> None:
        self.arm = arm
        self.is_finished = False
        self._file = file
        self._instructions = instructions
        with self._writing():
            self._draft = scratch_file(file.parent, resources)
            self._spool_file = scratch_file(file.parent, resources)
        self._compressor = resources.enter_context(ExitStack())
        self.restart()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Keeps a full disk from being taken for a failed launch, which would be tried again."""
        try:
            yield
        except OSError as error:
            raise JitcostError(
                f"cannot write {self._file}: {error.strerror}. Choose another --trace."
            ) from None

    def restart(self) -> None:
        """Forgets the pieces of an earlier attempt."""
        self._spool_file.truncate(0)
        self._spool = Spool(self._spool_file)
        self._pieces: list[_Piece] = []
        #: This many instructions are yet to be kept, to keep an even share of the counted work.
        self._owed = 0.0

    def offer(self, page: InstrumentedPage, part: Part, warm: WarmUp, burst: Burst) -> None:
        """Takes each burst of the counted work, and keeps the beginnings of evenly spread ones."""
        wanted = _CHOICE_FACTOR * self._instructions
        self._owed += len(burst.accesses) * wanted / (part.count * warm.instructions)
        block_ends = page.blocks.sizes[burst.path].cumsum()
        blocks_in_piece = int(block_ends.searchsorted(self._instructions / _LEAST_PIECES)) + 1
        blocks = min(blocks_in_piece, len(block_ends))
        length = int(block_ends[blocks - 1])
        if self._owed < length:
            return
        self._owed -= length
        piece = _Piece(part.index, len(self._pieces), length)
        beginning = burst._replace(path=burst.path[:blocks], accesses=burst.accesses[:length])
        with self._writing():
            self._spool.keep(piece.part, piece.number, beginning)
        self._pieces.append(piece)

    def _begin(self, page: InstrumentedPage) -> None:
        """Empties the draft, and begins a trace in it."""
        with self._writing():
            self._compressor.close()
            self._draft.seek(0)
            self._draft.truncate()
            stream = self._compressor.enter_context(_compressing(self._draft, self._file.suffix))
            self._writer = ChampSimWriter(page.blocks, stream)
        self._marks: list[Mark] = []

    def _mark(self, part: int, iteration: int | None) -> None:
        record = self._writer.written
        self._marks.append({"record": record, "benchmark": part, "iteration": iteration})

    def _write(self, burst: Burst, limit: int) -> None:
        with self._writing():
            self._writer.add(burst, limit)

    def add(self, page: InstrumentedPage, part: Part) -> None:
        """Runs further iterations of a part, until they fill its equal share of the trace."""
        if part.index == 0:
            self._begin(page)
        limit = self._instructions * (part.index + 1) // part.count
        _, counted_iterations = page.runs[-1]
        instructions_per_iteration = page.executed / counted_iterations
        done = 0
        while self._writer.written < limit:
            left = limit - self._writer.written
            if page.prepares:
                iterations = 1
            else:
                instructions = min(_MARGIN * left, _INSTRUCTIONS_BETWEEN_MARKS)
                iterations = math.ceil(instructions / instructions_per_iteration)
            self._mark(part.index, done)
            recording = mark(left + 1, _BURST_INSTRUCTIONS)
            page.run(part.index, iterations, recording, partial(self._write, limit=limit))
            self._writer.interrupt()
            done += iterations

    def _write_pieces(self, page: InstrumentedPage, census: Census) -> None:
        """Writes the trace again, from the pieces whose sum comes nearest to the exact counts."""
        pieces = [piece for piece in self._pieces if piece.instructions > 1]
        if not pieces:
            return
        paths = (self._spool.path(piece.part, piece.number) for piece in pieces)
        tallies = np.array([census.tally(np.bincount(path)) for path in paths])
        exact = census.tally(page.counting.times())
        # The writer holds back the last instruction of a piece, whose successor it cannot know.
        chosen = regions.assemble(tallies, exact, self._instructions, held_back=1)
        self._begin(page)
        for index in chosen:
            piece = pieces[index]
            numbers = range(piece.number, piece.number + 1)
            burst = self._spool.burst(piece.part, numbers, page.blocks.sizes)
            self._mark(piece.part, None)
            self._write(burst, self._instructions)
            self._writer.interrupt()

    def finish(self, page: InstrumentedPage, owners: Owners) -> None:
        """Completes the trace, or raises JitcostError if none is like the exact counts."""
        census = Census(page.blocks, owners)
        exact = census.mix(census.tally(page.counting.times()))

        def differences() -> list[str]:
            traced = census.mix(census.tally(self._writer.times))
            return exact.differences(traced)

        if differences():
            self._write_pieces(page, census)
        if unlike := differences():
            raise JitcostError(
                f"no trace of {self._instructions:,} instructions is like this work: "
                f"{'; '.join(unlike)}. "
                "Give more --instructions, or use simulate, which traces weighted regions."
            )
        with self._writing():
            self._compressor.close()
        text = io.StringIO()
        self._writer.write_map(owners, text)
        self._map = text.getvalue().encode()
        self.is_finished = True

    def keep(self) -> Written:
        """Gives the finished trace and its map their names, and describes them."""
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
