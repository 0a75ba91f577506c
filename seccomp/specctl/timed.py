"""Runs commands in the speculation state that it was started in, and says what each used.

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
#: How long to wait for the end of a command's output. A spared process may keep it open for good.
_OUTPUT_SECONDS = 5
_SPARED_OUTPUT_SECONDS = 0.05
#: A child's peak memory counts only if it is this much above that of this process.
_PEAK_MARGIN_KIB = 1024
_CANNOT_RUN = 127


class _TimedCommand(TypedDict):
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


def _running() -> list[int]:
    """Reaps the children that have ended, and returns the descendants that have not."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return []
    return [pid for pid in procs.descendants(os.getpid()) if procs.alive(pid)]


def _leftovers(spared: Collection[int]) -> set[int]:
    left = set(_running())
    if spared:
        left -= {*spared, *procs.descendants(*spared)}
    return left


def _end_leftovers(spared: Collection[int]) -> int:
    """Kills all other descendants, and returns how many. Orphans come here, so none escapes."""
    killed: set[int] = set()
    while left := _leftovers(spared):
        killed |= left
        procs.send(left, signal.SIGKILL)
        time.sleep(0.001)
    return len(killed)


def _spawn(command: _TimedCommand, output: int, errors: int) -> tuple[int, int]:
    """Starts a command, and returns its pid and when it began.

    A fork would charge it a millisecond or two for shedding this interpreter.
    """
    actions: list[tuple[Any, ...]] = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_DUP2, output, 1),
        (os.POSIX_SPAWN_DUP2, errors, 2),
    ]
    ignored = (signal.SIGPIPE, signal.SIGXFSZ)  # By Python, and exec would pass that on.
    argv = command["argv"]
    started = time.monotonic_ns()
    pid = os.posix_spawnp(argv[0], argv, command["env"], file_actions=actions, setsigdef=ignored)
    return pid, started


def run(command: _TimedCommand) -> dict[str, Any]:
    """Runs one command, and returns its exit code, what it used and what it printed."""
    output = Output(command.get("pattern"))
    errors = Output(command.get("pattern"))
    runner = _run_watched if command.get("watch") else _run
    try:
        os.chdir(command["cwd"])
        os.sched_setaffinity(0, command["cpus"] or _CPUS)
        with open(os.devnull, "wb") as nowhere:
            stdout = output.write_end if command["capture"] else nowhere.fileno()
            done = runner(command, stdout, errors.write_end)
    except OSError as error:
        os.write(errors.write_end, f"cannot run it: {error}".encode())
        done = {"exit": _CANNOT_RUN}
    except subprocess.SubprocessError:
        done = {"exit": 0, "untraceable": True}
    patience: float = _OUTPUT_SECONDS
    if command.get("spare"):
        _SPARED[:] = _running()
        patience = _SPARED_OUTPUT_SECONDS
    done["leftovers"] = done.get("leftovers", 0) + _end_leftovers(_SPARED)
    done["stdout"] = output.finish(patience)
    done["stderr"] = errors.finish(patience)
    done["match"] = errors.match if output.match is None else output.match
    return done


def _run(command: _TimedCommand, output: int, errors: int) -> dict[str, Any]:
    pid, started = _spawn(command, output, errors)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    ended = time.monotonic_ns()
    # Until it is reaped, its state can be read.
    with open(f"/proc/{pid}/status", errors="replace") as file:
        status = file.read()
    _, exit_status, usage = os.wait4(pid, 0)
    return _result(exit_status, usage, ended - started, status)


def _run_watched(command: _TimedCommand, output: int, errors: int) -> dict[str, Any]:
    """Runs a command, and also says which stage of a pipeline failed and what the watching took."""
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
    watcher_cpu_before = time.thread_time_ns()
    watcher.start()
    exit_status, usage = watcher.wait()
    done = _result(exit_status, usage, time.monotonic_ns() - started, watcher.status)
    done["watching_ns"] = time.thread_time_ns() - watcher_cpu_before
    child.returncode = done["exit"]  # Or else Popen would wait for it again.
    watcher.end_leftovers()
    return done | {"failed_stage": watcher.failed_stage(), "leftovers": watcher.leftovers}


def _peak_bytes(usage: resource.struct_rusage) -> int | None:
    """Returns a child's peak memory, or None if it is too small to be seen.

    The kernel's figure includes what the child shared with this process before exec.
    """
    with open("/proc/self/status") as file:
        parent_kib = next(int(line.split()[1]) for line in file if line.startswith("VmHWM"))
    if usage.ru_maxrss <= parent_kib + _PEAK_MARGIN_KIB:
        return None
    return 1024 * usage.ru_maxrss


def _result(
    exit_status: int, usage: resource.struct_rusage, wall_ns: int, status: str
) -> dict[str, Any]:
    return {
        "exit": os.waitstatus_to_exitcode(exit_status),
        "wall_ns": wall_ns,
        "cpu_ns": round((usage.ru_utime + usage.ru_stime) * 1e9),
        "peak_bytes": _peak_bytes(usage),
        "status": status,
    }


def main() -> None:
    kernel.backend().set_child_subreaper(1)
    for line in sys.stdin:
        request = json.loads(line)
        result = run(request) if request["op"] == "run" else None
        answer = json.dumps({"result": result})
        print(f"jitcost:{answer}", flush=True)


if __name__ == "__main__":
    main()
