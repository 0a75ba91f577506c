"""No JavaScript at all: a launcher that runs programs in an arm's speculation state."""

import platform
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from jitcost.core.errors import BadInput
from jitcost.core.fingerprint import Fingerprint
from jitcost.engines.base import ArmRequest, BuildRequest, Configuration, Engine, Instance, Settings
from jitcost.engines.shell import ShellInstance
from jitcost.harness.page import Page
from jitcost.harness.programs import given_binary
from jitstats.store.format import State
from specctl import host


@dataclass(frozen=True)
class CommandSettings(Settings):
    """Holds the settings of an arm of `exec`. Its variables go to the command and to its check."""

    #: The arm's own command, if it has one.
    argv: list[str] = field(default_factory=list)
    check: list[str] = field(default_factory=list)

    def in_words(self) -> list[str]:
        command = [shlex.join(self.argv)] if self.argv else []
        return [*super().in_words(), *command]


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
        # A variable that is meant for the command, such as PYTHONPATH, could break the launcher.
        return NativeInstance(self.binary, replace(settings, env={}), self.timeout)

    def configure(self, asked: ArmRequest) -> Configuration:
        if asked.flags_only("a program"):
            raise BadInput(
                "flags apply only to a JavaScript engine. Write a program's arguments after --."
            )
        if asked.own.env or asked.common.env:
            raise BadInput(
                "env applies only to a JavaScript engine, or to the command of exec. Leave it out."
            )
        return Configuration(Settings(), {})

    def heading(self) -> str:
        return f"{self.title} {self.version}"

    def default_study(self) -> str:
        return "os"

    def lacks(self, mitigation: str) -> str:
        return (
            f"{mitigation} applies only to a JavaScript engine. "
            "Other programs can have ssbd, stibp or seccomp."
        )
