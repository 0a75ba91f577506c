"""`asm --trace`: one page's warm instructions, compressed into a ChampSim trace as they come."""

import gzip
import io
import lzma
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from jitasm.execution import Burst, ChampSimWriter, Owners, mark
from jitcost.capture.document import Written
from jitcost.capture.instrumented import Instrumented
from jitcost.core.errors import BadInput, JitcostError
from jitstats._files import write_whole

#: Instructions. Their records take 64 bytes each until they are compressed.
_BURST = 1 << 17
#: The next iterations can be a little shorter than the last.
_MARGIN = 1.05


def _map_of(file: Path) -> Path:
    return file.with_suffix(".map.csv")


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

    def add(self, page: Instrumented, part: int, parts: int) -> None:
        """Each benchmark of a subtest gets an equal share."""
        limit = self._instructions * (part + 1) // parts
        with self._writing():
            if not part:
                self._begin(page)
        while (left := limit - self._writer.written) > 0:
            iterations = math.ceil(_MARGIN * left * page.runs[-1][1] / page.executed)
            page.run(part, iterations, mark(left + 1, _BURST), lambda burst: self._write(burst, limit))
            self._writer.interrupt()

    def _write(self, burst: Burst, limit: int) -> None:
        with self._writing():
            self._writer.add(burst, limit)

    def finish(self, owners: Owners) -> None:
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
        }
