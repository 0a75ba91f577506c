"""Finding a program, short questions to it, and the environment that every launch gets."""

import os
import re
import shutil
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from jitcost.core.errors import BadInput
from specctl.tree import Tree

#: The last two let a sandbox start where user namespaces are restricted.
_KEPT = ("PATH", "LD_LIBRARY_PATH", "CHROME_DEVEL_SANDBOX", "MOZ_ASSUME_USER_NS")


def given_binary(name: str) -> Path:
    found = shutil.which(name)
    if not found:
        problem = "is not an executable file" if Path(name).exists() else "does not exist"
        raise BadInput(f"{name} {problem}. --binary takes the path of the program itself.")
    return Path(found).absolute()


def asked_version(command: Sequence[str | Path], pattern: str, what: str, timeout: float) -> re.Match[str]:
    answer = ask(command, timeout)
    if match := re.search(pattern, answer[0], re.M):
        return match
    said = "".join(answer).strip().partition("\n")[0][:200] or "nothing"
    raise BadInput(f'{command[0]} is not a working {what}: asked for its version, it said "{said}". Check --binary.')


def environment(**more: str) -> dict[str, str]:
    """Only what is needed to start. Proxies, SNAP_*, MOZ_*, IONPERF and NODE_OPTIONS all change the answer."""
    kept = {name: os.environ[name] for name in _KEPT if name in os.environ}
    return kept | {"LANG": "C.UTF-8"} | more


def ask(command: Sequence[str | Path], timeout: float, env: Mapping[str, str] | None = None) -> tuple[str, str]:
    """The stdout and stderr of a short command."""
    try:
        tree = Tree(command, environment(**env or {}), pipes=True)
    except OSError as error:  # Such as a build for another architecture.
        return "", str(error)
    with tree:
        commands, answers = tree.pipes
        commands.close()
        timer = threading.Timer(timeout, tree.close)
        timer.start()
        try:
            answer = answers.read().decode(errors="replace")
            if tree.closed:
                raise BadInput(f"{command[0]} gave no answer in {timeout:g} s. Is it the right program?")
            return answer, tree.output()
        finally:
            timer.cancel()
