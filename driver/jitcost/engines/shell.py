"""What the shells share: every page is a process of its own."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitcost.engines.base import Launch, environment
from jitcost.engines.page import Content, Page
from jitcost.engines.pipe_page import PipePage


class ShellLaunch(Launch):
    @abstractmethod
    def command(self) -> Sequence[str | Path]: ...

    def variables(self) -> Mapping[str, str]:
        return {}

    def open(self, content: Content) -> Page:
        for earlier in self.trees:
            earlier.close()
        page = PipePage(self.spawn(self.command(), environment(**self.variables()), pipes=True), self.timeout)
        page.call("ping")
        # Past any launcher script: the shell is the newest process of its tree.
        page.pid = next(reversed(page.tree.pids()), 0)
        return page
