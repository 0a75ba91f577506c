"""Runs a shell under ptrace, to see the stages of its pipelines fail.

A pipeline exits with the status of its last stage. `pipefail` is no remedy: dash lacks it, it
changes what conditions do, and it fails `yes | head`. Here the script runs as it is written.
"""

import ctypes
import os
import re
import resource
import signal
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from specctl import procs

SHELL = re.compile(r"(a|ba|da|z|m?k)?sh")

# Requests of ptrace.
_TRACE_ME = 0
_CONTINUE = 7
_SET_OPTIONS = 0x4200
_EVENT_MESSAGE = 0x4201
# Its events. The option that asks for an event is the bit with the event's number.
_FORK = 1
_VFORK = 2
_EXEC = 4
_EXIT = 6
_KILL_WITH_TRACER = 1 << 20
_OWN_EVENTS = (1 << _EXEC) | (1 << _EXIT) | _KILL_WITH_TRACER
_ALL_EVENTS = _OWN_EVENTS | (1 << _FORK) | (1 << _VFORK)

_ANY_CHILD = 0x40000000
#: A shell's exit code for a command that SIGPIPE ended.
_CUT_OFF = 128 + signal.SIGPIPE

_ptrace = ctypes.CDLL(None, use_errno=True).ptrace
_ptrace.argtypes = [ctypes.c_long] * 4


def trace_me() -> None:
    """Lets the parent trace this process. A child calls it before it starts its program."""
    if _ptrace(_TRACE_ME, 0, 0, 0) == -1:
        raise OSError(ctypes.get_errno(), "ptrace is not allowed")


def _stream(pid: int, descriptor: int) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return None


@dataclass
class _Tracee:
    #: Where its parent's output went when it was forked.
    inherited_output: str | None = None
    #: Whether it is the command's shell, or was forked from that.
    is_of_script: bool = False
    #: The streams and the program are read as it starts a program, or else as it exits.
    input: str | None = None
    output: str | None = None
    program: str | None = None
    exit_code: int | None = None
    #: Whether the next stage stopped reading, as `head` does. That is no failure.
    was_cut_off: bool = False

    def has_own_pipe(self) -> bool:
        if self.output is None:
            return False
        return self.output.startswith("pipe:") and self.output != self.inherited_output


class Watcher:
    """Follows a child that has called `trace_me`, and the processes that its script starts."""

    def __init__(self, root: int) -> None:
        self._root = root
        self._living = {root: _Tracee()}
        self._ended: list[_Tracee] = []
        #: The children that wait for their parent's report of the fork.
        self._early: set[int] = set()
        #: The text of the root's /proc/PID/status as it exits.
        self.status = ""
        #: How many processes outlived the root, and were ended.
        self.leftovers = 0

    def start(self) -> None:
        """Lets the root run. It is stopped at the first instruction of its program."""
        os.waitpid(self._root, 0)
        self._on_exec(self._root)
        _ptrace(_CONTINUE, self._root, 0, 0)

    def _read_streams(self, pid: int, program: str) -> None:
        process = self._living[pid]
        if process.program is None:
            process.input = _stream(pid, 0)
            process.output = _stream(pid, 1)
            process.program = program

    def _on_exec(self, pid: int) -> None:
        """Notes a new program. Those that the script starts answer for their own children."""
        process = self._living[pid]
        name = Path(f"/proc/{pid}/comm").read_text(errors="replace").strip()
        self._read_streams(pid, name)
        options = _OWN_EVENTS if process.is_of_script else _ALL_EVENTS
        _ptrace(_SET_OPTIONS, pid, 0, options)
        with suppress(OSError):
            program = Path(os.readlink(f"/proc/{pid}/exe")).name
            if SHELL.fullmatch(program) or program == "busybox":
                process.is_of_script = True

    def _on_fork(self, pid: int) -> None:
        message = ctypes.c_ulong()
        _ptrace(_EVENT_MESSAGE, pid, 0, ctypes.addressof(message))
        child = message.value
        self._living[child] = _Tracee(_stream(pid, 1), self._living[pid].is_of_script)
        if child in self._early:
            self._early.remove(child)
            _ptrace(_CONTINUE, child, 0, 0)

    def _on_stop(self, pid: int, status: int) -> None:
        event = status >> 16
        delivered = 0 if event else os.WSTOPSIG(status)
        if event in (_FORK, _VFORK):
            self._on_fork(pid)
        elif event == _EXEC:
            self._on_exec(pid)
        elif event == _EXIT:
            self._read_streams(pid, "a command of the shell")
            if pid == self._root:
                self.status = Path(f"/proc/{pid}/status").read_text(errors="replace")
        elif delivered == signal.SIGPIPE:
            self._living[pid].was_cut_off = True
        elif delivered == signal.SIGSTOP:  # Every new tracee gets one.
            delivered = 0
        _ptrace(_CONTINUE, pid, 0, delivered)

    def wait(self) -> tuple[int, resource.struct_rusage]:
        """Returns the root's wait status and what it used, once it has exited."""
        while True:
            pid, status, usage = os.wait4(-1, _ANY_CHILD)
            if os.WIFSTOPPED(status):
                if pid in self._living:
                    self._on_stop(pid, status)
                else:
                    self._early.add(pid)
            elif pid in self._living:
                process = self._living.pop(pid)
                process.exit_code = os.waitstatus_to_exitcode(status)
                self._ended.append(process)
                if pid == self._root:
                    return status, usage

    def end_leftovers(self) -> None:
        """Kills what outlived the root.

        A tracee stops once more as it is killed, and only its tracer can let it go.
        """
        left = {*self._living, *self._early}
        self.leftovers = len(left)
        procs.send(left, signal.SIGKILL)
        for pid in left:
            with suppress(ChildProcessError):
                while os.WIFSTOPPED(os.waitpid(pid, _ANY_CHILD)[1]):
                    _ptrace(_CONTINUE, pid, 0, 0)

    def failed_stage(self) -> tuple[str, int] | None:
        """Returns the program and the exit code of the first stage whose failure a pipe hid."""
        # The shell itself reads the pipe of $(...), and sees that exit code. No stage reads it.
        read_by_stages = {process.input for process in self._ended}
        for process in self._ended:
            if not process.exit_code or process.exit_code == _CUT_OFF or process.was_cut_off:
                continue
            if process.has_own_pipe() and process.output in read_by_stages:
                return process.program or "", process.exit_code
        return None
