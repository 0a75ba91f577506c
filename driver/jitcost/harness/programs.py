"""Finding a program, short questions to it, and the environment that every launch gets."""

import os
import re
import shutil
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitcost.core.errors import BadInput
from specctl import procs
from specctl.tree import Tree

#: The last two let a sandbox start where user namespaces are restricted.
_KEPT = ("PATH", "LD_LIBRARY_PATH", "CHROME_DEVEL_SANDBOX", "MOZ_ASSUME_USER_NS")
_IDLE_LOOKS, _LOOK_SECONDS = 3, 0.02


def given_binary(name: str) -> Path:
    found = shutil.which(name)
    if not found:
        problem = "is not an executable file" if Path(name).exists() else "does not exist"
        raise BadInput(f"{name} {problem}. --binary takes the path of the program itself.")
    return Path(found).absolute()


def asked_version(
    command: Sequence[str | Path], pattern: str, what: str, timeout: float
) -> re.Match[str]:
    answer = ask(command, timeout)
    if match := re.search(pattern, answer[0], re.M):
        return match
    said = "".join(answer).strip().partition("\n")[0][:200] or "nothing"
    raise BadInput(
        f'{command[0]} is not a working {what}: asked for its version, it said "{said}". Check --binary.'
    )


def environment(**more: str) -> dict[str, str]:
    """Only what is needed to start. Proxies, SNAP_*, MOZ_*, IONPERF and NODE_OPTIONS all change the answer."""
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    return kept | {"LANG": "C.UTF-8"} | more


def _wait_until_idle(tree: Tree) -> None:
    """Returns once no thread has wanted a CPU at several looks in a row, or the tree is closed."""
    idle_looks = 0
    while idle_looks < _IDLE_LOOKS:
        time.sleep(_LOOK_SECONDS)
        is_busy = any(procs.running(thread) for pid in tree.pids() for thread in procs.threads(pid))
        idle_looks = 0 if is_busy else idle_looks + 1


def ask(
    command: Sequence[str | Path],
    timeout: float,
    env: Mapping[str, str] | None = None,
    *,
    until_idle: bool = False,
) -> tuple[str, str]:
    """Returns the stdout and stderr of a short command. With `until_idle`, its stdin ends only when its work has."""
    try:
        tree = Tree(command, environment(**env or {}), pipes=True)
    except OSError as error:  # Such as a build for another architecture.
        return "", str(error)
    with tree:
        commands, answers = tree.pipes
        timer = threading.Timer(timeout, tree.close)
        timer.start()
        try:
            if until_idle:
                _wait_until_idle(tree)
            commands.close()
            answer = "" if tree.closed else answers.read().decode(errors="replace")
            if tree.closed:
                raise BadInput(
                    f"{command[0]} gave no answer in {timeout:g} s. Is it the right program?"
                )
            return answer, tree.output()
        finally:
            timer.cancel()
