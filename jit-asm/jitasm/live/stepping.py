"""Samples what a thread executes by single-stepping short windows, with no hardware counter."""

import ctypes
import errno
import os
import platform
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jitasm import CaptureError
from jitasm.live.access import refused

# Requests of ptrace.
_PEEKTEXT = 1
_PEEKUSER = 3
_SINGLESTEP = 9
_DETACH = 17
_SEIZE = 0x4206
_INTERRUPT = 0x4207
# Offsets in x86-64's user_regs_struct.
_SYSCALL_NUMBER = 120
_RIP = 128

#: The two bytes of the instruction, as a little-endian number.
_SYSCALL = 0x050F
_ANY_THREAD = 0x40000000
#: A rep prefix traps once for each element. A window gives up after so many steps an instruction.
_MAX_STEPS_PER_INSTRUCTION = 4


class Stopped:
    """A thread that stands still, and can be stepped."""

    def __init__(self, tid: int) -> None:
        self._tid = tid
        #: A signal that arrived meanwhile, and is delivered when the thread is released.
        self._pending = 0
        self._ptrace = ctypes.CDLL(None, use_errno=True).ptrace
        self._ptrace.restype = ctypes.c_long
        self._ptrace.argtypes = [ctypes.c_long] * 4

    def request(self, request: int, address: int = 0, data: int = 0) -> int:
        ctypes.set_errno(0)
        result: int = self._ptrace(request, self._tid, address, data)
        if result == -1:
            code = ctypes.get_errno()
            if code == errno.EPERM:
                raise refused("trace", self._tid)
            if code:  # Otherwise -1 is the word that was read.
                raise OSError(code, os.strerror(code))
        return result

    def wait(self) -> None:
        _, status = os.waitpid(self._tid, _ANY_THREAD)
        if not os.WIFSTOPPED(status):
            raise ProcessLookupError(errno.ESRCH, "the process died while it was traced")
        ptrace_event = status >> 16
        is_ours = os.WSTOPSIG(status) == signal.SIGTRAP or ptrace_event != 0
        self._pending = 0 if is_ours else os.WSTOPSIG(status)

    def release(self) -> None:
        with suppress(OSError):
            self.request(_DETACH, 0, self._pending)

    def _is_system_call(self, address: int) -> bool:
        return (self.request(_PEEKTEXT, address) & 0xFFFF) == _SYSCALL

    def window(self, length: int) -> list[int]:
        """Steps through the next instructions, and returns their addresses.

        It ends early at a system call, which might never return.
        """
        if self._pending or self.request(_PEEKUSER, _SYSCALL_NUMBER) >= 0:
            return []
        addresses: list[int] = []
        checked = set()
        for _ in range(_MAX_STEPS_PER_INSTRUCTION * length):
            address = self.request(_PEEKUSER, _RIP)
            if address not in checked and self._is_system_call(address):
                break
            checked.add(address)
            if not addresses or addresses[-1] != address:
                addresses.append(address)
            if len(addresses) == length:
                break
            self.request(_SINGLESTEP)
            self.wait()
            if self._pending:
                break
        return addresses


@contextmanager
def stopped(tid: int) -> Iterator[Stopped]:
    """Holds a thread still for as long as the context lasts."""
    if platform.machine() != "x86_64":
        raise CaptureError(
            "live capture works only on x86-64. Files from ARM64 can be read anywhere."
        )
    thread = Stopped(tid)
    thread.request(_SEIZE)
    try:
        thread.request(_INTERRUPT)
        thread.wait()
        yield thread
    finally:
        thread.release()
