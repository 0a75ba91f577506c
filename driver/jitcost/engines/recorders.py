"""The two ways to get at an engine's machine code, behind one interface."""

import time
from pathlib import Path
from typing import Protocol

from jitasm import CaptureError
from jitasm.decode import jitdump
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import function_of
from jitasm.live.memory import Memory
from jitasm.live.spidermonkey import Recording
from jitasm.naming.scripts import Layout, named
from jitasm.naming.source_lines import Lines
from jitcost.core.paths import PAGE
from jitcost.harness.page import Page

_MAX_FLUSHES = 60


class Recorder(Protocol):
    """Reads the machine code of one page."""

    def snapshot(self, timestamp: int) -> None:
        """Keeps the present code from being lost to the garbage collector.

        The JavaScript thread has to be idle or stopped.
        """

    def collect(self) -> list[Blob]:
        """Returns all code so far. The page has to be idle."""

    def current(self) -> list[Blob]:
        """Returns the code as it is now. The page has to be idle.

        Of objects that overlap, the last is the live one.
        """

    def accounting(self) -> dict[str, int]:
        """Counts what that code leaves out."""


class FromMemory(Recording):
    """Reads SpiderMonkey's code from its process."""

    #: Without it, code has no names.
    layout: Layout | None = None

    def snapshot(self, timestamp: int) -> None:
        count_before = len(self.blobs)
        super().snapshot(timestamp)
        # A name can be read only while its code is live, so it is read when the code is first seen.
        if self.layout and len(self.blobs) > count_before:
            self._name_live_code()

    def _name_live_code(self) -> None:
        names = {blob.address: blob.name for blob in self.current()}
        newest_at = {blob.address: index for index, blob in enumerate(self.blobs)}
        for address, index in newest_at.items():
            blob = self.blobs[index]
            if address in names and not function_of(blob.name):
                self.blobs[index] = blob._replace(name=names[address])

    def collect(self) -> list[Blob]:
        return self.blobs

    def current(self) -> list[Blob]:
        now = Recording(self.pid, wasm=self.wasm, span=self.span)
        now.snapshot(time.monotonic_ns())
        if not self.layout:
            return now.blobs
        with Memory(self.pid) as memory:
            return named(memory, self.layout, now.blobs)


class FromJitdump:
    """Reads V8's code from the file that --perf-prof writes.

    That holds freed code too, so it needs no snapshots.
    """

    def __init__(self, page: Page) -> None:
        self._page = page
        self._file = Path(f"/proc/{page.pid}/cwd/jit-{page.pid}.dump")
        #: The times in which code was compiled only to flush the file.
        self._flushing: list[range] = []
        #: The source lines of the last code object at each address.
        self.lines: dict[int, Lines] = {}

    def snapshot(self, timestamp: int) -> None:
        pass

    def _flush(self) -> None:
        """Has V8 compile code until it writes its buffer out."""
        start = time.monotonic_ns()
        self._page.load([PAGE / "flush.js"])
        size = self._file.stat().st_size
        for _ in range(_MAX_FLUSHES):
            self._page.call("flush")
            if self._file.stat().st_size > size:
                self._flushing.append(range(start, time.monotonic_ns()))
                return
        raise CaptureError("V8 did not flush its jitdump. Is its JIT switched off?")

    def collect(self) -> list[Blob]:
        if not self._file.exists():
            raise CaptureError("this V8 wrote no jitdump, though it was given --perf-prof.")
        self._flush()
        blobs = []
        with jitdump.Reader(self._file) as reader:
            for blob in reader:
                if not any(blob.timestamp in span for span in self._flushing):
                    blobs.append(blob)
                    self.lines[blob.address] = Lines(reader, blob)
        return blobs

    def current(self) -> list[Blob]:
        return self.collect()

    def accounting(self) -> dict[str, int]:
        return {}
