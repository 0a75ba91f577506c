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
    def snapshot(self, timestamp: int) -> None:
        """Keep what exists now from being lost to the GC. The JavaScript thread is idle or stopped."""

    def collect(self) -> list[Blob]:
        """All code so far. The page is idle."""

    def current(self) -> list[Blob]:
        """The code as it is now. Of objects that overlap, the last is the live one. The page is idle."""

    def accounting(self) -> dict[str, int]:
        """What that code leaves out."""


class FromMemory(Recording):
    """SpiderMonkey's code, read from the process."""

    #: Without it, code has no names.
    layout: Layout | None = None

    def snapshot(self, timestamp: int) -> None:
        """A name can be read only while its code is live, so it is read when the code is first seen."""
        known = len(self.blobs)
        super().snapshot(timestamp)
        if self.layout and len(self.blobs) > known:
            names = {blob.address: blob.name for blob in self.current()}
            for at in {blob.address: at for at, blob in enumerate(self.blobs)}.values():
                if not function_of((blob := self.blobs[at]).name):
                    self.blobs[at] = blob._replace(name=names.get(blob.address, blob.name))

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
    """V8's code, from the file that --perf-prof writes. It holds freed code too, so it needs no snapshots."""

    def __init__(self, page: Page) -> None:
        self._page = page
        self._file = Path(f"/proc/{page.pid}/cwd/jit-{page.pid}.dump")
        self._flushing: list[range] = []
        #: These are the source lines of the last code object at each address.
        self.lines: dict[int, Lines] = {}

    def snapshot(self, timestamp: int) -> None:
        pass

    def collect(self) -> list[Blob]:
        if not self._file.exists():
            raise CaptureError("this V8 wrote no jitdump, though it was given --perf-prof.")
        start = time.monotonic_ns()
        self._page.load([PAGE / "flush.js"])
        size = self._file.stat().st_size
        for _ in range(_MAX_FLUSHES):
            self._page.call("flush")
            if self._file.stat().st_size > size:
                break
        else:
            raise CaptureError("V8 did not flush its jitdump. Is its JIT switched off?")
        self._flushing.append(range(start, time.monotonic_ns()))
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
