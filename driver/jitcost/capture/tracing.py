"""`asm --trace`: one page's warm instructions, compressed into a ChampSim trace as they come."""

import gzip
import lzma
import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from jitasm.execution import Burst, ChampSimWriter, Owners, mark
from jitcost.capture.document import Written
from jitcost.capture.instrumented import Instrumented
from jitcost.core.errors import BadInput, JitcostError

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
    """Its files get their names only when they are whole."""

    def __init__(self, file: Path, instructions: int, arm: str, resources: ExitStack) -> None:
        self.arm = arm
        self._file, self._instructions = file, instructions
        self._drafts = {each: each.with_name(f"{each.name}.new") for each in (file, _map_of(file))}
        for draft in self._drafts.values():
            resources.callback(draft.unlink, missing_ok=True)
            with self._writing():
                draft.touch()
        self._open = resources.enter_context(ExitStack())

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """A full disk is no failure of the launch, which would be tried again."""
        try:
            yield
        except OSError as error:
            raise JitcostError(f"cannot write {self._file}: {error.strerror}. Choose another --trace.") from None

    def _begin(self, page: Instrumented) -> None:
        """The fastest levels: the slower ones would take most of the time."""
        self._open.close()
        codec = partial(lzma.open, preset=1) if self._file.suffix == ".xz" else partial(gzip.open, compresslevel=1)
        self._writer = ChampSimWriter(page.blocks, self._open.enter_context(codec(self._drafts[self._file], "wb")))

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
        with self._writing(), self._drafts[_map_of(self._file)].open("w", encoding="utf-8") as stream:
            self._open.close()
            self._writer.write_map(owners, stream)

    def keep(self) -> Written:
        for file, draft in self._drafts.items():
            draft.rename(file)
        return {
            "file": str(self._file),
            "map": str(_map_of(self._file)),
            "format": "champsim",
            "method": "valgrind",
            "arm": self.arm,
            "instructions": self._writer.written,
            "bytes": self._file.stat().st_size,
        }
