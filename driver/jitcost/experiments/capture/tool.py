"""What Valgrind and QEMU share as tools that report the basic blocks which a page executes."""

import fcntl
import itertools
import os
from abc import ABC, abstractmethod
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from jitasm.capture.executions import Method
from jitcost.arms.arm import Arm
from jitcost.arms.session import Session
from jitcost.core.errors import BadInput
from jitcost.core.paths import PAGE, ROOT
from jitcost.harness.page import Content
from jitcost.setup import cache
from specctl.tree import Tree

SOURCES = ROOT / "driver" / "counter"

_PIPE_BYTES = 1 << 20


def sources_digest() -> str:
    return cache.digest(*(file.read_text("utf-8") for file in sorted(SOURCES.iterdir())))


def require_one_thread(content: Content) -> None:
    if content.threaded:
        raise BadInput(
            "only a page's own thread can be counted, and this workload has others. "
            "Run its work there, or choose --subtests that have no Workers."
        )


def _open_pipe(pipe: Path, resources: ExitStack) -> int:
    """Makes a named pipe that ends with `resources`, and returns a file descriptor to read it."""
    os.mkfifo(pipe)
    resources.callback(pipe.unlink)
    descriptor = os.open(pipe, os.O_RDWR)  # As a writer too, so that the stream never ends.
    resources.callback(os.close, descriptor)
    with suppress(PermissionError):  # A larger pipe is only faster.
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    return descriptor


class Tool(ABC):
    """Opens pages that write the stream of driver/counter/stream.h."""

    method: ClassVar[Method]
    #: A page's work may take this many times as long under the tool as it does natively.
    slowdown: ClassVar[int]
    #: Whether the same engine can also run natively here, to check the counts against.
    can_run_natively: ClassVar[bool]

    def __init__(self, resources: ExitStack) -> None:
        self._scratch = resources.enter_context(Tree()).folder
        self._pipe_numbers = itertools.count()

    def prepared(self, arm: Arm) -> Arm:
        """Returns the arm with what `open` needs of its launch. It serves one launch at a time.

        Pages that `open` did not make run without the tool.
        """
        return arm

    @abstractmethod
    def _open_page(self, session: Session, content: Content, task: str, pipe: Path) -> None:
        """Opens a verified page whose process writes its stream to that pipe."""

    def open(self, session: Session, content: Content, task: str, resources: ExitStack) -> int:
        """Opens a verified page under the tool, and returns the descriptor of its stream."""
        pipe = self._scratch / f"{next(self._pipe_numbers)}.stream"
        stream = _open_pipe(pipe, resources)
        with_marks = replace(content, scripts=[PAGE / "counted.js", *content.scripts])
        self._open_page(session, with_marks, task, pipe)
        session.page.timeout *= self.slowdown
        # Whether a garbage collection discards code would otherwise depend on the wall clock.
        session.instance.keep_code(session.page)
        return stream
