"""Runs commands for jitcost, in the speculation state that it was started in, and says what each used.

It takes one JSON command on each line of stdin, as the engines' harness does.
"""

import json
import os
import signal
import sys
import time
from typing import Any, TypedDict

_KEPT_BYTES = 4 << 20
_FOLDER, _CPUS = os.getcwd(), os.sched_getaffinity(0)
_Command = TypedDict(
    "_Command", {"argv": list[str], "env": dict[str, str], "cwd": str, "cpus": list[int], "capture": bool}
)


def _scratch(name: str) -> int:
    return os.open(os.path.join(_FOLDER, name), os.O_RDWR | os.O_CREAT | os.O_TRUNC)


def _tail(descriptor: int) -> str:
    start = max(os.fstat(descriptor).st_size - _KEPT_BYTES, 0)
    try:
        return os.pread(descriptor, _KEPT_BYTES, start).decode(errors="replace")
    finally:
        os.close(descriptor)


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
    output, errors = map(_scratch, ["stdout" if command["capture"] else os.devnull, "stderr"])
    try:
        pid, started = _spawn(command, output, errors)
    except OSError as error:
        return {"exit": 127, "stdout": _tail(output), "stderr": f"{_tail(errors)}cannot run it: {error}"}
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
        "stdout": _tail(output),
        "stderr": _tail(errors),
    }


if __name__ == "__main__":
    for line in sys.stdin:
        asked = json.loads(line)
        print(f"jitcost:{json.dumps({'result': run(asked) if asked['op'] == 'run' else None})}", flush=True)
