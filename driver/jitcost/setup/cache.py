"""The tool cache: each entry is built once, whatever else starts or is interrupted meanwhile."""

import hashlib
import json
import os
import shutil
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jitcost.core.errors import JitcostError

_COMPLETE = ".complete"
_QUOTED_LINES = 8

_set_up_seconds = 0.0


def root() -> Path:
    if chosen := os.environ.get("JITCOST_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jitcost"


def announce(message: str) -> None:
    print(f"set-up: {message}", file=sys.stderr, flush=True)


def digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class Build:
    """Runs the commands that fill one entry of the cache, while that entry is locked."""

    folder: Path
    lock: int

    def attempt(
        self, command: Sequence[str | Path], env: Mapping[str, str] | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs a command, which may fail, in the entry's folder."""
        # The installer holds the lock too, so one that outlives a killed jitcost is waited for.
        return subprocess.run(
            command,
            cwd=self.folder,
            env={**os.environ, **(env or {})},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            pass_fds=[self.lock] if os.name == "posix" else [],
        )

    def run(self, command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> None:
        """Runs a command in the entry's folder. Raises JitcostError if it fails."""
        done = self.attempt(command, env)
        if done.returncode:
            raise failure(Path(command[0]).name, done.stdout)


def failure(what: str, output: str) -> JitcostError:
    last_lines = output.strip().splitlines()[-_QUOTED_LINES:]
    tail = "\n".join(f"  {line}" for line in last_lines)
    advice = "Check the network and the free disk space, then run the command again."
    return JitcostError(f"set-up failed in {what}:\n{tail}\n{advice}")


def set_up_seconds() -> float:
    """Returns the time that this process has spent installing, or waiting for another to."""
    return _set_up_seconds


@contextmanager
def locked(name: str) -> Iterator[int]:
    """Holds the lock of that name, and gives its file descriptor."""
    global _set_up_seconds
    began = time.monotonic()
    seconds_before = _set_up_seconds  # What a lock inside this one adds is not counted twice.
    try:
        root().mkdir(parents=True, exist_ok=True)
        lock = os.open(root() / f"{name}.lock", os.O_CREAT | os.O_RDWR, 0o644)
    except OSError as error:
        raise JitcostError(
            f"cannot write to the cache {root()}: {error.strerror}. "
            "Set JITCOST_CACHE to a folder that you can write to."
        ) from None
    try:
        if sys.platform != "win32":
            import fcntl

            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                announce(f"waiting for another jitcost to finish with {name}")
                fcntl.flock(lock, fcntl.LOCK_EX)
        yield lock
    finally:
        os.close(lock)
        _set_up_seconds = seconds_before + time.monotonic() - began


def _programs(folder: Path) -> dict[str, int]:
    """Returns the size of each executable file below that folder."""
    sizes = {}
    for file in folder.rglob("*"):
        if file.is_file() and not file.is_symlink() and file.stat().st_mode & stat.S_IXUSR:
            sizes[str(file.relative_to(folder))] = file.stat().st_size
    return sizes


def _is_whole(folder: Path) -> bool:
    """Tells whether an entry was finished, and still has its programs.

    A crash or a full disk can empty one.
    """
    try:
        sizes = json.loads((folder / _COMPLETE).read_text() or "{}")
        return all((folder / name).stat().st_size == size for name, size in sizes.items())
    except (OSError, ValueError):
        return False


def ensure(name: str, what: str | None, make: Callable[[Build], None]) -> Path:
    """Returns the folder of the entry `name`, which `make` fills unless it is there and whole.

    `what` names the entry to the user while it is made.
    """
    folder = root() / name
    if _is_whole(folder):
        return folder
    with locked(name) as lock:
        if not _is_whole(folder):
            if what:
                announce(f"installing {what} into {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                make(Build(folder, lock))
                (folder / _COMPLETE).write_text(json.dumps(_programs(folder)))
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
    return folder
