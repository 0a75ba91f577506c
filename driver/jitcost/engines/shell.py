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

_TRIAL_SECONDS = 30


class ShellInstance(Instance):
    @abstractmethod
    def command(self) -> Sequence[str | Path]:
        """Returns the command that starts a shell with the harness."""

    def program(self, page: Page) -> State:
        """Names the page's program, past an emulator and past any launcher script.

        Such a script could start another shell at any time.
        """
        machine = machine_of(page.pid)
        state: State = {"program": machine.program}
        if machine.emulated:
            state["emulated"] = machine.architecture
        return state

    def open(self, content: Content) -> Page:
        for earlier in self.trees:
            earlier.close()
        tree = self.spawn(self.command(), environment(), pipes=True)
        page = PipePage(tree, self.timeout)
        page.call("ping")
        # Past any launcher script: the shell is the newest process of its tree.
        page.pid = next(reversed(page.tree.pids()), 0)
        return page


def _complaint(engine: Engine, flags: Sequence[str], printing: str) -> str | None:
    """Returns the first words with which a shell refuses those flags or crashes, if it does."""
    printed, errors = ask([engine.binary, *flags, "-e", f"{printing}('ok')"], _TRIAL_SECONDS)
    if "ok" in printed.split():
        return None
    # V8 frames a fatal error with lines of only a #, and gives the cause after the place.
    stripped = [line.strip("# ") for line in (errors or printed).splitlines()]
    lines = [line for line in stripped if line]
    if not lines:
        return "it exits without printing an error"
    if lines[0].startswith("Fatal error in"):
        return ": ".join(lines[:2])
    return lines[0]


def require_accepted(engine: Engine, flags: Sequence[str], printing: str = "print") -> None:
    """Raises BadInput if the shell refuses those flags, and names any one that is at fault.

    `printing` is the shell's function that prints a line.
    """
    if not flags:
        return
    complaint = _complaint(engine, flags, printing)
    if not complaint:
        return
    at_fault = []
    for flag in flags:
        others = [other for other in flags if other != flag]
        if not _complaint(engine, others, printing):
            at_fault.append(flag)
    raise BadInput(
        f"{engine.title} {engine.version} refuses {' '.join(at_fault or flags)}: {complaint}"
    )
