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
#: A program is idle once it has wanted no CPU at this many looks in a row.
_IDLE_LOOKS = 3
_LOOK_SECONDS = 0.02
_QUOTED_CHARACTERS = 200


def given_binary(name: str) -> Path:
    """Returns the program with that path, or that name on PATH. Raises BadInput."""
    path = shutil.which(name)
    if not path:
        problem = "is not an executable file" if Path(name).exists() else "does not exist"
        raise BadInput(f"{name} {problem}. --binary takes the path of the program itself.")
    return Path(path).absolute()


def first_words(output: str) -> str:
    """Returns the beginning of a program's output, to quote in a message."""
    first_line = output.strip().partition("\n")[0]
    return first_line[:_QUOTED_CHARACTERS] or "nothing"


def asked_version(
    command: Sequence[str | Path], pattern: str, what: str, timeout: float
) -> re.Match[str]:
    """Returns the match of that pattern in the command's output. Raises BadInput without one."""
    printed, errors = ask(command, timeout)
    if match := re.search(pattern, printed, re.M):
        return match
    raise BadInput(
        f"{command[0]} is not a working {what}. "
        f'Asked for its version, it printed "{first_words(printed + errors)}". Check --binary.'
    )


def environment(**more: str) -> dict[str, str]:
    """Returns only the variables that a program needs to start, and those given.

    Proxies, SNAP_*, MOZ_*, IONPERF and NODE_OPTIONS all change the answer.
    """
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    return kept | {"LANG": "C.UTF-8"} | more


def _wait_until_idle(tree: Tree) -> None:
    """Returns once no thread has wanted a CPU at several looks in a row, or the tree is closed."""
    idle_looks = 0
    while idle_looks < _IDLE_LOOKS:
        time.sleep(_LOOK_SECONDS)
        threads = (thread for pid in tree.pids() for thread in procs.threads(pid))
        if any(map(procs.running, threads)):
            idle_looks = 0
        else:
            idle_looks += 1


def ask(
    command: Sequence[str | Path],
    timeout: float,
    env: Mapping[str, str] | None = None,
    *,
    until_idle: bool = False,
) -> tuple[str, str]:
    """Returns the stdout and stderr of a short command.

    With `until_idle`, its stdin ends only when its work has.
    """
    try:
        tree = Tree(command, environment(**(env or {})), pipes=True)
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
