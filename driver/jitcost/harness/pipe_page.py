"""A process that takes one command on each line of stdin, and marks its answers among whatever else it prints."""

import json
import threading
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import IO

from jitcost.harness.page import Command, Page
from specctl.tree import Tree

_MARK = b"jitcost:"
_KEPT_LINES = 5000


class PipePage(Page):
    def __init__(self, tree: Tree, timeout: float) -> None:
        super().__init__(tree, timeout)
        #: The last of its other lines.
        self.printed: deque[str] = deque(maxlen=_KEPT_LINES)
        self._commands, answers = tree.pipes
        threading.Thread(target=self._listen, args=[answers], daemon=True).start()

    def _listen(self, answers: IO[bytes]) -> None:
        with suppress(OSError, ValueError):  # The tree was closed.
            for line in answers:
                if line.startswith(_MARK + b"{"):
                    self.replies.put(json.loads(line.removeprefix(_MARK)))
                else:
                    self.printed.append(line[:1000].decode(errors="replace").rstrip())

    def deliver(self, command: Command) -> None:
        with suppress(OSError, ValueError):  # Its death is reported by the wait for the answer.
            self._commands.write(json.dumps(command).encode() + b"\n")
            self._commands.flush()

    def address(self, script: Path) -> str:
        return str(script)
