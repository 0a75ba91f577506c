"""What the shells share: every page is a process of its own."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from jitasm.live.machine import machine_of
from jitcost.core.errors import BadInput
from jitcost.engines.base import Engine, Instance
from jitcost.harness.page import Content, Page, PipePage
from jitcost.harness.programs import ask, environment
from jitstats.store.format import State


class ShellInstance(Instance):
    @abstractmethod
    def command(self) -> Sequence[str | Path]: ...

    def program(self, page: Page) -> State:
        """Past any launcher script, which could start another shell at any time, and past an emulator."""
        machine = machine_of(page.pid)
        return {
            "program": machine.program,
            **({"emulated": machine.architecture} if machine.emulated else {}),
        }

    def open(self, content: Content) -> Page:
        for earlier in self.trees:
            earlier.close()
        page = PipePage(self.spawn(self.command(), environment(), pipes=True), self.timeout)
        page.call("ping")
        # Past any launcher script: the shell is the newest process of its tree.
        page.pid = next(reversed(page.tree.pids()), 0)
        return page


def _complaint(engine: Engine, flags: Sequence[str], printing: str) -> str | None:
    """Returns the first words with which a shell refuses those flags or crashes on them, if it does."""
    printed, errors = ask([engine.binary, *flags, "-e", f"{printing}('ok')"], 30)
    if "ok" in printed.split():
        return None
    # V8 frames a fatal error with lines that hold only a #, and gives the cause in the line after the place.
    lines = [words for line in (errors or printed).splitlines() if (words := line.strip("# "))]
    is_fatal = bool(lines) and lines[0].startswith("Fatal error in")
    return ": ".join(lines[: 2 if is_fatal else 1]) or "it ends without a word"


def require_accepted(engine: Engine, flags: Sequence[str], printing: str = "print") -> None:
    """Raises BadInput, which names the one flag at fault where there is one."""
    if not flags or not (complaint := _complaint(engine, flags, printing)):
        return
    at_fault = [
        flag
        for flag in flags
        if not _complaint(engine, [each for each in flags if each != flag], printing)
    ]
    raise BadInput(
        f"{engine.title} {engine.version} refuses {' '.join(at_fault or flags)}: {complaint}"
    )
