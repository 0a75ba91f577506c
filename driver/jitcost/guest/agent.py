"""The conversation with a running guest: with its init (driver/guest/init.c), and with QEMU."""

import json
import os
import socket
from contextlib import suppress
from functools import cached_property
from typing import IO, Any

from jitcost.core.errors import LaunchFailure
from jitcost.harness.page import Command, PipePage
from jitcost.workloads.program import ending

#: QEMU's control socket, in its working folder.
MONITOR = "monitor"


def require_success(program: str, wait_status: int) -> None:
    """Raises LaunchFailure unless a program in the guest exited with 0."""
    if exit_code := os.waitstatus_to_exitcode(wait_status):
        raise LaunchFailure(f"{program} {ending(exit_code)} in the guest")


def _execute(monitor: IO[str], command: str) -> Any:
    """Gives QEMU one command in its machine protocol, QMP, and returns the answer."""
    print(json.dumps({"execute": command}), file=monitor, flush=True)
    for reply in map(json.loads, monitor):
        if "return" in reply:
            return reply["return"]
        if "error" in reply:
            break
    raise LaunchFailure(f"QEMU did not answer {command}; jitcost needs QEMU 5.2 or later")


class Agent(PipePage):
    """Sends commands to a guest's init over a serial port, and reads its answers."""

    #: What the guest reads in CPUID's hypervisor leaf.
    hypervisor: str
    #: The words of the boot line that the kernel did not know, and passed on to init.
    passed_on: list[str]

    def deliver(self, command: Command) -> None:
        """Writes a command as one line, with each word in hexadecimal and a space after it."""
        line = "".join(f"{os.fsencode(str(word)).hex()} " for word in command.values())
        with suppress(OSError, ValueError):  # The wait for the answer reports a dead guest.
            self._commands.write(f"{line}\n".encode())
            self._commands.flush()

    def tell(self, op: str, *words: object) -> None:
        """Sends a command, and does not wait for its answer."""
        self.send(op, **{str(place): word for place, word in enumerate(words)})

    def ask(self, op: str, *words: object) -> Any:
        """Sends a command, and returns its answer."""
        self.tell(op, *words)
        return self.receive()

    def read(self, *patterns: str) -> dict[str, str]:
        """Returns the start of each file in the guest that matches a pattern, by its path."""
        return dict(self.ask("read", *patterns))

    def run(self, *argv: object) -> str:
        """Runs a program in the guest, and returns the last line that it printed."""
        self.printed.clear()
        wait_status = self.ask("run", *argv)
        require_success(" ".join(map(str, argv)), wait_status)
        lines = [line for line in self.printed if line]
        return lines[-1] if lines else ""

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
        """Returns how many instructions the emulator has run so far, on all CPUs.

        Unlike the guest's clock, this count stands still while they idle.
        """
        return int(_execute(self._monitor, "query-replay")["icount"])
