"""No JavaScript at all: a launcher that runs programs in an arm's speculation state."""

import platform
import sys
from collections.abc import Sequence
from pathlib import Path

from jitcost.engines.base import Configuration, Engine, Launch, Request, Settings, State, Wish, given_binary
from jitcost.engines.page import Page
from jitcost.engines.shell import ShellLaunch
from jitcost.errors import BadInput
from jitcost.fingerprint import Fingerprint
from specctl import host


class NativeLaunch(ShellLaunch):
    def command(self) -> Sequence[str | Path]:
        return host.module_command("specctl.timed")

    def observe(self, page: Page) -> State:
        return {}


class Native(Engine):
    title = "Linux"
    memory_bytes = 50 << 20

    def __init__(self, request: Request) -> None:
        """A given binary is the measured program, which then may not change during the study."""
        super().__init__(request)
        self.version = platform.release()
        self.binary = given_binary(request.binary or sys.executable)
        self.mitigations = {}
        self.fingerprint = Fingerprint([self.binary] * bool(request.binary))

    def launch(self, settings: Settings) -> Launch:
        return NativeLaunch(self, settings)

    def configure(self, wish: Wish) -> Configuration:
        if wish.flags_only("a program"):
            raise BadInput("flags are for an engine. Write a program's arguments after --.")
        return Configuration(Settings(), {})

    def heading(self) -> str:
        return f"{self.title} {self.version}"

    def default_study(self) -> str:
        return "os"

    def lacks(self, mitigation: str) -> str:
        return f"{mitigation} belongs to a JavaScript engine. A program can have ssbd, stibp or seccomp."
