"""A process tree with a scratch folder, neither of which outlives its owner."""

import os
import secrets
import socket
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, Self

from specctl import host, procs


class Tree:
    """Runs `command` under a reaper, with `folder` as its home, working folder and TMPDIR.

    With `pipes`, stdin and stdout belong to the caller. All other output goes to a log. `modes`
    are those of SSBD and STIBP, as the wrapper takes them. If they cannot be put in force, the
    command does not run and the log says why.
    """

    def __init__(
        self,
        command: Sequence[str | Path] = (),
        env: Mapping[str, str] | None = None,
        *,
        pipes: bool = False,
        modes: tuple[str, str] | None = None,
    ) -> None:
        # The reaper makes the folder, so at no moment does it exist with nobody to remove it.
        self.folder = Path(tempfile.gettempdir(), f"jitcost-{secrets.token_hex(5)}")
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115 - closed with the tree
        self._closing = threading.Lock()
        theirs, self._lifeline = socket.socketpair()
        with theirs:
            arguments = [str(theirs.fileno()), str(self.folder), ",".join(modes or ())]
            self._reaper = subprocess.Popen(
                [*host.module_command("specctl.reaper"), *arguments, *command],
                env={**(env or {}), "HOME": str(self.folder), "TMPDIR": str(self.folder)},
                stdin=subprocess.PIPE if pipes else subprocess.DEVNULL,
                stdout=subprocess.PIPE if pipes else self._log,
                stderr=self._log,
                pass_fds=[theirs.fileno()],
                process_group=0,
            )
        if not self._lifeline.recv(1):
            _, _, last_line = self.output().strip().rpartition("\n")
            self.close()
            cause = last_line or "it was interrupted"
            raise OSError(f"a process could not be started in {self.folder} ({cause})")

    @property
    def reaper_pid(self) -> int:
        return self._reaper.pid

    @property
    def closed(self) -> bool:
        return self._lifeline.fileno() < 0

    @property
    def pipes(self) -> tuple[IO[bytes], IO[bytes]]:
        """The command's stdin and stdout."""
        if not (self._reaper.stdin and self._reaper.stdout):
            raise ValueError("this tree was started without pipes")
        return self._reaper.stdin, self._reaper.stdout

    def pids(self) -> list[int]:
        """Returns the command's pid first, and then those of its descendants."""
        return [] if self.closed else procs.descendants(self._reaper.pid)

    def output(self) -> str:
        """Returns the log so far, or nothing once the tree is closed."""
        try:
            descriptor = self._log.fileno()
            log = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
        except (OSError, ValueError):
            return ""
        return log.decode(errors="replace")

    def close(self) -> None:
        """Returns once every process is gone and the folder is removed."""
        with self._closing:
            self._lifeline.close()
            self._reaper.wait()
            for stream in (self._reaper.stdin, self._reaper.stdout, self._log):
                if stream:
                    with suppress(OSError):
                        stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
