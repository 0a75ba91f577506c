"""No JavaScript at all: a launcher that runs programs in an arm's speculation state."""

import platform
import sys
from collections.abc import Sequence
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.engines.base import ArmRequest, BuildRequest, Configuration, Engine, Instance, Settings
from jitcost.engines.shell import ShellInstance
from jitcost.harness.page import Page
from jitcost.harness.programs import given_binary
from jitstats.store.format import State
from specctl import host


class NativeInstance(ShellInstance):
    def command(self) -> Sequence[str | Path]:
        return host.module_command("specctl.timed")

    def observe(self, page: Page) -> State:
        return {}


class NativeEngine(Engine):
    title = "Linux"
    memory_bytes = 50 << 20

    def __init__(self, request: BuildRequest) -> None:
        """A given binary is the measured program, which then may not change during the study."""
        binary = given_binary(request.binary or sys.executable)
        super().__init__(request, NativeInstance(binary, request.plain, request.timeout))
        self.version = platform.release()
        self.mitigations = {}
        self.fingerprint = Fingerprint([self.binary] if request.binary else [])

    def launch(self, settings: Settings) -> Instance:
        return NativeInstance(self.binary, settings, self.timeout)

    def configure(self, asked: ArmRequest) -> Configuration:
        if asked.flags_only("a program"):
            raise BadInput("flags are for an engine. Write a program's arguments after --.")
        if asked.own.env or asked.common.env:
            raise BadInput("env is for an engine. A program gets the variables of your shell.")
        return Configuration(Settings(), {})

    def heading(self) -> str:
        return f"{self.title} {self.version}"

    def default_study(self) -> str:
        return "os"

    def lacks(self, mitigation: str) -> str:
        return (
            f"{mitigation} belongs to a JavaScript engine. "
            "A program can have ssbd, stibp or seccomp."
        )
