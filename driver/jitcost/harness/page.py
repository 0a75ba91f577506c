"""One process that runs the harness (driver/page/), and the conversation with it."""

import json
import os
import queue
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypedDict

from jitcost.core.errors import BadInput, LaunchFailure, quoted, require_scratch_space
from jitcost.core.interrupts import clock
from jitcost.harness.sites import WebSite
from specctl import procs
from specctl.tree import Tree

_LIVENESS_CHECK_SECONDS = 0.2
#: An answer on a pipe begins with this. Other lines are the workload's.
_MARK = b"jitcost:"
_KEPT_LINES = 5000
_KEPT_BYTES_OF_LINE = 1000
_QUOTED_LINES = 4

Command = dict[str, object]


class Reply(TypedDict, total=False):
    result: Any
    error: str
    hidden: bool


@dataclass(frozen=True)
class Content:
    """Describes what a workload needs in a page."""

    #: Loaded in this order, after the harness.
    scripts: Sequence[Path] = ()
    #: The workload's own files.
    site: WebSite | None = None
    #: The page among them, with its query, that takes the place of a blank one.
    entry: str | None = None
    #: What the scripts are to load. For a user's code it is an Entry of driver/page/globals.d.ts.
    own: Mapping[str, object] | None = None
    #: Whether the work is on other threads too. Then all threads of the process are measured.
    threaded: bool = False
    #: Frames from other sites that the page starts with.
    frames: int = 0
    #: Whether it needs cross-origin isolation, for fine timers and shared memory.
    isolated: bool = False
    #: Whether the first iteration is the one to time, with no warm-up.
    cold: bool = False
    #: Whether each iteration loads its code again, so that none of it lasts.
    compiles_anew: bool = False
    #: Whether it changes a document, so that style and layout are part of its work.
    renders: bool = False
    #: Scripts that watch the workload in a trial. They run before all its code, even a page's.
    watchers: Sequence[Path] = ()


class Page(ABC):
    """Sends commands to the harness in one process, and receives its answers."""

    #: The process whose main thread runs the JavaScript, once it is known.
    pid = 0
    content = Content()

    def __init__(self, tree: Tree, timeout: float) -> None:
        self.tree = tree
        self.timeout = timeout
        #: Whether it was hidden during any command since this was last cleared.
        self.was_hidden = False
        #: Gives the seconds for which jitcost has kept it waiting. They count for no timeout.
        self.held_seconds: Callable[[], float] = lambda: 0.0
        self.result: Any = None
        self.replies: queue.SimpleQueue[Reply] = queue.SimpleQueue()
        self.frames: list[Page] = []
        self._doing = ""

    @abstractmethod
    def deliver(self, command: Command) -> None:
        """Hands a command to the harness, without waiting for its answer."""

    @abstractmethod
    def address(self, script: Path) -> str:
        """Returns the name by which the harness can load that file."""

    def add_frames(self, count: int) -> Sequence["Page"]:
        """Adds frames, each of which is from another site and runs a harness of its own."""
        raise BadInput("frames need a browser. Use --browser firefox or --browser chromium.")

    def send(self, op: str, **arguments: object) -> None:
        self._doing = op
        self.deliver({"op": op, **arguments})

    def _death(self) -> LaunchFailure:
        return LaunchFailure(f'the process died during "{self._doing}"')

    def poll(self, seconds: float) -> bool:
        """Waits at most that long for the answer, and tells whether `result` now holds it."""
        try:
            reply = self.replies.get(timeout=seconds)
        except queue.Empty:
            pids = [self.pid] if self.pid else self.tree.pids()
            if not any(map(procs.alive, pids)):
                require_scratch_space()
                raise self._death() from None
            return False
        if "error" in reply:
            raise LaunchFailure(f'"{self._doing}" failed with {reply["error"]}')
        if reply.get("hidden"):
            self.was_hidden = True
        self.result = reply.get("result")
        return True

    def receive(self, timeout: float | None = None) -> Any:
        limit = timeout or self.timeout
        deadline = clock() - self.held_seconds() + limit
        while not self.poll(_LIVENESS_CHECK_SECONDS):
            if clock() - self.held_seconds() > deadline:
                require_scratch_space()
                raise hung(self._doing, limit)
        return self.result

    def call(self, op: str, **arguments: object) -> Any:
        self.send(op, **arguments)
        return self.receive()

    def load(self, scripts: Sequence[Path]) -> None:
        self.call("load", files=[self.address(script) for script in scripts])

    def _scripts_to_load(self) -> Sequence[Path]:
        return [*self.content.watchers, *self.content.scripts]

    def fill(self, content: Content) -> None:
        """Loads a workload's scripts, and enters its code."""
        self.content = content
        self.load(self._scripts_to_load())
        if content.own:
            self.call("enter", **content.own)

    def flags(self) -> list[str]:
        return ["hidden"] if self.was_hidden else []

    def threads(self) -> list[int]:
        """Returns the threads that are measured."""
        return procs.threads(self.pid) if self.content.threaded else [self.pid]

    def cpu_ns(self) -> int:
        """Returns the CPU time of the threads that are measured."""
        if self.content.threaded:
            return procs.process_cpu_ns(self.pid)
        return procs.thread_cpu_ns(self.pid, self.pid)


def hung(doing: str, limit: float) -> LaunchFailure:
    return LaunchFailure(
        f'the page hung: no answer to "{doing}" in {limit:g} s. If it is only slow, raise --timeout'
    )


class Exited(LaunchFailure):
    """The workload ended its own process."""


class PipePage(Page):
    """Talks to a shell through its stdin and stdout."""

    def __init__(self, tree: Tree, timeout: float) -> None:
        super().__init__(tree, timeout)
        #: The last of the lines that were not answers.
        self.printed: deque[str] = deque(maxlen=_KEPT_LINES)
        self._commands, answers = tree.pipes
        threading.Thread(target=self._listen, args=[answers], daemon=True).start()

    def _listen(self, answers: IO[bytes]) -> None:
        with suppress(OSError, ValueError):  # The tree was closed.
            for line in answers:
                if line.startswith(_MARK + b"{"):
                    self.replies.put(json.loads(line.removeprefix(_MARK)))
                else:
                    text = line[:_KEPT_BYTES_OF_LINE].decode(errors="replace")
                    self.printed.append(text.rstrip())

    def _death(self) -> LaunchFailure:
        # The reaper leaves a process that has ended as a zombie, whose exit status can be read.
        try:
            status = int(Path(f"/proc/{self.pid}/stat").read_bytes().split()[-1])
        except OSError:
            return super()._death()
        if not os.WIFEXITED(status):
            return super()._death()
        output = quoted("\n".join(line for line in self.printed if line), _QUOTED_LINES)
        return Exited(
            f'the process exited with code {os.WEXITSTATUS(status)} during "{self._doing}"{output}'
        )

    def deliver(self, command: Command) -> None:
        with suppress(OSError, ValueError):  # Its death is reported by the wait for the answer.
            self._commands.write(json.dumps(command).encode() + b"\n")
            self._commands.flush()

    def address(self, script: Path) -> str:
        return str(script)
