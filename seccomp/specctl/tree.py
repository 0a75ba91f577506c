"""A process tree with a scratch folder, neither of which outlives its owner."""

import os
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

    With `pipes`, stdin and stdout belong to the caller. All other output goes to a log.
    """

    def __init__(
        self, command: Sequence[str | Path] = (), env: Mapping[str, str] | None = None, *, pipes: bool = False
    ) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="jitcost-"))
        self._log = self.folder / "output.log"
        self._closing = threading.Lock()
        theirs, ours = os.pipe()
        self._lifeline = os.fdopen(ours, "wb")
        try:
            with self._log.open("ab") as log:
                self._reaper = subprocess.Popen(
                    [*host.module_command("specctl.reaper"), str(theirs), self.folder, *command],
                    cwd=self.folder,
                    env={**(env or {}), "HOME": str(self.folder), "TMPDIR": str(self.folder)},
                    stdin=subprocess.PIPE if pipes else subprocess.DEVNULL,
                    stdout=subprocess.PIPE if pipes else log,
                    stderr=log,
                    pass_fds=[theirs],
                    process_group=0,
                )
        finally:
            os.close(theirs)

    @property
    def reaper_pid(self) -> int:
        return self._reaper.pid

    @property
    def closed(self) -> bool:
        return self._lifeline.closed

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
            return self._log.read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def close(self) -> None:
        """Returns once every process is gone and the folder is removed."""
        with self._closing:
            self._lifeline.close()
            self._reaper.wait()
            for stream in (self._reaper.stdin, self._reaper.stdout):
                if stream:
                    with suppress(OSError):
                        stream.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
