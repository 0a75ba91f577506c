"""Runs commands for jitcost, in the speculation state that it was started in, and says what each used.

It takes one JSON command on each line of stdin, as the engines' harness does.
"""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from collections.abc import Collection
from typing import Any, NotRequired, TypedDict

from specctl import kernel, pipelines, procs
from specctl.output import Output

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
    #: Whether the stages of its pipelines are watched.
    watch: NotRequired[bool]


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
    actions: list[tuple[Any, ...]] = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        *streams,
    ]
    ignored = (signal.SIGPIPE, signal.SIGXFSZ)  # By Python, and exec would pass that on.
    argv, started = command["argv"], time.monotonic_ns()
    return os.posix_spawnp(
        argv[0], argv, command["env"], file_actions=actions, setsigdef=ignored
    ), started


def run(command: _Command) -> dict[str, Any]:
    output, errors = Output(command.get("pattern")), Output(command.get("pattern"))
    runner = _run_watched if command.get("watch") else _run
    try:
        os.chdir(command["cwd"])
        os.sched_setaffinity(0, command["cpus"] or _CPUS)
        with open(os.devnull, "wb") as nowhere:
            done = runner(
                command,
                output.write_end if command["capture"] else nowhere.fileno(),
                errors.write_end,
            )
    except OSError as error:
        os.write(errors.write_end, f"cannot run it: {error}".encode())
        done = {"exit": 127}
    except subprocess.SubprocessError:
        done = {"exit": 0, "untraceable": True}
    if command.get("spare"):
        _SPARED[:] = _running()
    done["leftovers"] = done.get("leftovers", 0) + _end_leftovers(_SPARED)
    patience = 0.05 if command.get("spare") else 5
    done |= {"stdout": output.finish(patience), "stderr": errors.finish(patience)}
    return done | {"match": errors.match if output.match is None else output.match}


def _run(command: _Command, output: int, errors: int) -> dict[str, Any]:
    pid, started = _spawn(command, output, errors)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    ended = time.monotonic_ns()
    with open(
        f"/proc/{pid}/status", errors="replace"
    ) as file:  # Until it is reaped, its state can be read.
        status = file.read()
    _, exit_status, usage = os.wait4(pid, 0)
    return _result(exit_status, usage, ended - started, status)


def _run_watched(command: _Command, output: int, errors: int) -> dict[str, Any]:
    """Also says which stage of a pipeline failed, and how much time the watching took."""
    child = subprocess.Popen(
        command["argv"],
        env=command["env"],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=errors,
        preexec_fn=pipelines.trace_me,
    )
    watcher = pipelines.Watcher(child.pid)
    started = time.monotonic_ns()
    own_before = time.thread_time_ns()
    watcher.start()
    exit_status, usage = watcher.wait()
    done = _result(exit_status, usage, time.monotonic_ns() - started, watcher.status)
    done["watching_ns"] = time.thread_time_ns() - own_before
    child.returncode = done["exit"]  # Or else Popen would wait for it again.
    watcher.end_leftovers()
    return done | {"failed_stage": watcher.failed_stage(), "leftovers": watcher.leftovers}


def _result(
    exit_status: int, usage: resource.struct_rusage, wall_ns: int, status: str
) -> dict[str, Any]:
    with open("/proc/self/status") as file:
        own_kib = next(int(line.split()[1]) for line in file if line.startswith("VmHWM"))
    return {
        "exit": os.waitstatus_to_exitcode(exit_status),
        "wall_ns": wall_ns,
        "cpu_ns": round((usage.ru_utime + usage.ru_stime) * 1e9),
        # The kernel's peak includes what the child shared before exec, so a smaller peak cannot be seen.
        "peak_bytes": usage.ru_maxrss << 10 if usage.ru_maxrss > own_kib + 1024 else None,
        "status": status,
    }


if __name__ == "__main__":
    kernel.backend().set_child_subreaper(1)
    for line in sys.stdin:
        asked = json.loads(line)
        print(
            f"jitcost:{json.dumps({'result': run(asked) if asked['op'] == 'run' else None})}",
            flush=True,
        )
