"""The conversation with a running guest: with its init (driver/guest/init.c), and with the QEMU around it."""

import json
import os
import signal
import socket
from contextlib import suppress
from functools import cached_property
from typing import IO, Any

from jitcost.core.errors import LaunchFailure
from jitcost.harness.page import Command, PipePage

#: QEMU's control socket, in its working folder.
MONITOR = "monitor"


class Agent(PipePage):
    #: Who runs the CPU, and the words of the boot line that the kernel passed on to init.
    hypervisor: str
    passed_on: list[str]

    def deliver(self, command: Command) -> None:
        words = b"".join(os.fsencode(str(word)).hex().encode() + b" " for word in command.values())
        with suppress(OSError, ValueError):  # Its death is reported by the wait for the answer.
            self._commands.write(words + b"\n")
            self._commands.flush()

    def tell(self, op: str, *words: object) -> None:
        self.send(op, **{str(place): word for place, word in enumerate(words)})

    def ask(self, op: str, *words: object) -> Any:
        self.tell(op, *words)
        return self.receive()

    def read(self, *patterns: str) -> dict[str, str]:
        """The files that match, by path."""
        return dict(self.ask("read", *patterns))

    def run(self, *argv: object) -> str:
        """The last line that the program printed."""
        self.printed.clear()
        require_success(" ".join(map(str, argv)), self.ask("run", *argv))
        return next(filter(None, reversed(self.printed)), "")

    @cached_property
    def _monitor(self) -> IO[str]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(self.timeout)
            # The folder's own path can be too long for a socket's address.
            connection.connect(f"/proc/{self.tree.reaper_pid}/cwd/{MONITOR}")
            stream = connection.makefile("rw")
        _execute(stream, "qmp_capabilities")
        return stream

    def instructions(self) -> int:
        """All that the emulator has run so far, on every CPU. Unlike the guest's clock, it stands while they idle."""
        return int(_execute(self._monitor, "query-replay")["icount"])


def _execute(monitor: IO[str], command: str) -> Any:
    print(json.dumps({"execute": command}), file=monitor, flush=True)
    for reply in map(json.loads, monitor):
        if "return" in reply:
            return reply["return"]
        if "error" in reply:
            break
    raise LaunchFailure(f"QEMU did not answer {command}, which needs version 5.2 or later")


def require_success(program: str, status: int) -> None:
    if code := os.waitstatus_to_exitcode(status):
        ending = f"exited with {code}" if code > 0 else f"was killed ({signal.strsignal(-code)})"
        raise LaunchFailure(f"{program} {ending} in the guest")
