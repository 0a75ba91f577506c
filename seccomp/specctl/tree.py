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

    With `pipes`, stdin and stdout belong to the caller. All other output goes to a log. `modes` are those of SSBD
    and STIBP, as the wrapper takes them. If they cannot be put in force, the command does not run and the log says why.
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
            cause = self.output().strip().rpartition("\n")[2]
            self.close()
            raise OSError(
                f"a process could not be started in {self.folder} ({cause or 'it was interrupted'})"
            )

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
        """The command first, then its descendants."""
        return [] if self.closed else procs.descendants(self._reaper.pid)

    def output(self) -> str:
        try:
            return os.pread(self._log.fileno(), os.fstat(self._log.fileno()).st_size, 0).decode(
                errors="replace"
            )
        except (OSError, ValueError):  # It was closed.
            return ""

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
