"""Samples what a thread executes, by single-stepping short windows of it. No hardware counter is needed."""

import ctypes
import errno
import os
import platform
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from jitasm import CaptureError
from jitasm.live.access import refused

_PEEKTEXT, _PEEKUSER, _SINGLESTEP, _DETACH, _SEIZE, _INTERRUPT = 1, 3, 9, 17, 0x4206, 0x4207
#: Offsets in x86-64's user_regs_struct.
_SYSCALL_NUMBER, _RIP = 120, 128
_SYSCALL = 0x050F
_ANY_THREAD = 0x40000000


class Stopped:
    """A thread that stands still, and can be stepped."""

    def __init__(self, tid: int) -> None:
        self._tid = tid
        self._pending = 0
        self._ptrace = ctypes.CDLL(None, use_errno=True).ptrace
        self._ptrace.restype = ctypes.c_long
        self._ptrace.argtypes = [ctypes.c_long] * 4

    def request(self, request: int, address: int = 0, data: int = 0) -> int:
        ctypes.set_errno(0)
        result: int = self._ptrace(request, self._tid, address, data)
        if result == -1 and (code := ctypes.get_errno()):
            raise (
                refused("trace", self._tid)
                if code == errno.EPERM
                else OSError(code, os.strerror(code))
            )
        return result

    def wait(self) -> None:
        status = os.waitpid(self._tid, _ANY_THREAD)[1]
        if not os.WIFSTOPPED(status):
            raise ProcessLookupError(errno.ESRCH, "the process died while it was traced")
        is_ours = os.WSTOPSIG(status) == signal.SIGTRAP or status >> 16
        self._pending = 0 if is_ours else os.WSTOPSIG(status)

    def release(self) -> None:
        with suppress(OSError):
            self.request(_DETACH, 0, self._pending)

    def window(self, length: int) -> list[int]:
        """The addresses of the next instructions. It ends early at a system call, which might never return."""
        addresses: list[int] = []
        if self._pending or self.request(_PEEKUSER, _SYSCALL_NUMBER) >= 0:
            return addresses
        checked = set()
        for _ in range(4 * length):
            address = self.request(_PEEKUSER, _RIP)
            if address not in checked and self.request(_PEEKTEXT, address) & 0xFFFF == _SYSCALL:
                break
            checked.add(address)
            if (
                not addresses or addresses[-1] != address
            ):  # A rep prefix traps once for each element.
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
