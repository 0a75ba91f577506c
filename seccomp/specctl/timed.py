"""Runs commands for jitcost, in the speculation state that it was started in, and says what each used.

It takes one JSON command on each line of stdin, as the engines' harness does.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Collection
from typing import Any, NotRequired, TypedDict

from specctl import kernel, procs
from specctl._output import Output

_CPUS = os.sched_getaffinity(0)
#: What the last command that was to be spared left running.
_SPARED: list[int] = []


class _Command(TypedDict):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    cpus: list[int]
    #: Whether stdout is read, and a pattern whose last match is wanted.
    capture: bool
    pattern: NotRequired[str | None]
    #: Whether what it leaves running is spared, as for a step that starts a server.
    spare: NotRequired[bool]


def _end_leftovers(spared: Collection[int]) -> int:
    """Returns how many were running. Orphans come to this process, so none escapes."""
    found: set[int] = set()
    while left := (set(_running()) - {*spared, *(procs.descendants(*spared) if spared else ())}):
        found.update(left)
        procs.send(left, signal.SIGKILL)
        time.sleep(0.001)
    return len(found)


def _running() -> list[int]:
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return []
    return list(filter(procs.alive, procs.descendants(os.getpid())))


def _spawn(command: _Command, output: int, errors: int) -> tuple[int, int]:
    """The child, and when it began. A fork would charge it a millisecond or two for shedding this interpreter."""
    streams = [(os.POSIX_SPAWN_DUP2, output, 1), (os.POSIX_SPAWN_DUP2, errors, 2)]
    actions: list[tuple[Any, ...]] = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), *streams]
    ignored = (signal.SIGPIPE, signal.SIGXFSZ)  # By Python, and exec would pass that on.
    os.chdir(command["cwd"])
    os.sched_setaffinity(0, command["cpus"] or _CPUS)
    argv, started = command["argv"], time.monotonic_ns()
    return os.posix_spawnp(argv[0], argv, command["env"], file_actions=actions, setsigdef=ignored), started


def run(command: _Command) -> dict[str, int | str | None]:
    output, errors = Output(command.get("pattern")), Output(command.get("pattern"))
    try:
        with open(os.devnull, "wb") as nowhere:
            done = _run(command, output.write_end if command["capture"] else nowhere.fileno(), errors.write_end)
    except OSError as error:
        os.write(errors.write_end, f"cannot run it: {error}".encode())
        done = {"exit": 127}
    if command.get("spare"):
        _SPARED[:] = _running()
    done["leftovers"] = _end_leftovers(_SPARED)
    patience = 0.05 if command.get("spare") else 5
    done |= {"stdout": output.finish(patience), "stderr": errors.finish(patience)}
    return done | {"match": errors.match if output.match is None else output.match}


def _run(command: _Command, output: int, errors: int) -> dict[str, int | str | None]:
    pid, started = _spawn(command, output, errors)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    ended = time.monotonic_ns()
    with open(f"/proc/{pid}/status", errors="replace") as file:  # Until it is reaped, its state can be read.
        status = file.read()
    _, exit_status, usage = os.wait4(pid, 0)
    with open("/proc/self/status") as file:
        own_kib = next(int(line.split()[1]) for line in file if line.startswith("VmHWM"))
    return {
        "exit": os.waitstatus_to_exitcode(exit_status),
        "wall_ns": ended - started,
        "cpu_ns": round((usage.ru_utime + usage.ru_stime) * 1e9),
        # The kernel's peak includes what the child shared before exec, so a smaller peak cannot be seen.
        "peak_bytes": usage.ru_maxrss << 10 if usage.ru_maxrss > own_kib + 1024 else None,
        "status": status,
    }


if __name__ == "__main__":
    kernel.backend().set_child_subreaper(1)
    for line in sys.stdin:
        asked = json.loads(line)
        print(f"jitcost:{json.dumps({'result': run(asked) if asked['op'] == 'run' else None})}", flush=True)
