"""What the shells share: every page is a process of its own."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from jitasm.process import machine_of
from jitcost.core.errors import BadInput
from jitcost.engines.base import Engine, Instance
from jitcost.harness.page import Content, Page, PipePage
from jitcost.harness.programs import ask, environment
from jitstats.format import State


class ShellInstance(Instance):
    @abstractmethod
    def command(self) -> Sequence[str | Path]: ...

    def program(self, page: Page) -> State:
        """Past any launcher script, which could start another shell at any time, and past an emulator."""
        machine = machine_of(page.pid)
        return {"program": machine.program, **({"emulated": machine.architecture} if machine.emulated else {})}

    def open(self, content: Content) -> Page:
        for earlier in self.trees:
            earlier.close()
        page = PipePage(self.spawn(self.command(), environment(), pipes=True), self.timeout)
        page.call("ping")
        # Past any launcher script: the shell is the newest process of its tree.
        page.pid = next(reversed(page.tree.pids()), 0)
        return page


def require_accepted(engine: Engine, flags: Sequence[str], printing: str = "print") -> None:
    if flags and "ok" not in (said := ask([engine.binary, *flags, "-e", f"{printing}('ok')"], 30))[0].split():
        complaint = (said[1] or said[0]).strip().partition("\n")[0]
        raise BadInput(f"{engine.title} {engine.version} refuses {' '.join(flags)}: {complaint}")
