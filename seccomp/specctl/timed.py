"""Runs commands for jitcost, in the speculation state that it was started in, and says what each used.

It takes one JSON command on each line of stdin, as the engines' harness does.
"""

import json
import os
import signal
import sys
import time
from typing import Any

_KEPT_BYTES = 4 << 20


def _become(command: dict[str, Any], output: int, errors: int, report: int) -> None:
    try:
        for source, target in ((os.open(os.devnull, os.O_RDONLY), 0), (output, 1), (errors, 2)):
            os.dup2(source, target)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would pass that on.
            signal.signal(number, signal.SIG_DFL)
        os.chdir(command["cwd"])
        if command["cpus"]:
            os.sched_setaffinity(0, command["cpus"])
        with open("/proc/self/status") as status:
            own = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        os.write(report, f"{own} {time.process_time_ns()} {time.monotonic_ns()}".encode())
        os.execvpe(command["argv"][0], command["argv"], command["env"])
    except OSError as error:
        os.write(2, f"cannot run {command['argv'][0]}: {error.strerror}\n".encode())
    finally:
        os._exit(127)


def _scratch(name: str) -> int:
    return os.open(name, os.O_RDWR | os.O_CREAT | os.O_TRUNC)


def _tail(descriptor: int) -> str:
    start = max(os.fstat(descriptor).st_size - _KEPT_BYTES, 0)
    try:
        return os.pread(descriptor, _KEPT_BYTES, start).decode(errors="replace")
    finally:
        os.close(descriptor)


def run(command: dict[str, Any]) -> dict[str, Any]:
    output, errors, report = map(_scratch, ["stdout" if command["capture"] else os.devnull, "stderr", "report"])
    if not (pid := os.fork()):
        _become(command, output, errors, report)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    ended = time.monotonic_ns()
    with open(f"/proc/{pid}/status", errors="replace") as file:  # Until it is reaped, its state can be read.
        status = file.read()
    _, exit_status, usage = os.wait4(pid, 0)
    inherited_kib, own_cpu_ns, started = map(int, (_tail(report) or f"0 0 {ended}").split())
    return {
        "exit": os.waitstatus_to_exitcode(exit_status),
        "wall_ns": ended - started,
        "cpu_ns": round((usage.ru_utime + usage.ru_stime) * 1e9) - own_cpu_ns,
        # The kernel's peak includes what the child held before exec, so a smaller peak cannot be seen.
        "peak_bytes": usage.ru_maxrss << 10 if usage.ru_maxrss > inherited_kib + 1024 else None,
        "status": status,
        "stdout": _tail(output),
        "stderr": _tail(errors),
    }


if __name__ == "__main__":
    for line in sys.stdin:
        asked = json.loads(line)
        print(f"jitcost:{json.dumps({'result': run(asked) if asked['op'] == 'run' else None})}", flush=True)
