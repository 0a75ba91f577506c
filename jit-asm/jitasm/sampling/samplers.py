"""Two ways to sample a thread: the kernel's CPU clock, and interrupting it where that clock is forbidden."""

import ctypes
import errno
import mmap
import os
import platform
import random
import struct
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from jitasm import CaptureError
from jitasm.live import stepping
from jitasm.live.memory import Memory

#: Enough to reach the return address from inside an inline cache.
_STACK_BYTES = 192

#: The number of perf_event_open, and its mask of the registers that can hold a return address or lead to one.
_MACHINES = {"x86_64": (298, 0xFF00FF), "aarch64": (241, 1 << 30)}
#: perf_event_attr, as far as sample_stack_user.
_ATTRIBUTES = struct.Struct("=IIQQQQQ32xQI4x")
_SOFTWARE, _CPU_CLOCK, _USER_ONLY, _CLOSE_ON_EXEC = 1, 0, 3 << 5, 8
_ADDRESS_REGISTERS_STACK = 1 | 1 << 12 | 1 << 13
_RECORD, _RECORD_SAMPLE = struct.Struct("=IHH"), 9
_HEAD, _TAIL = 1024, 1032
#: Half of what any user may lock for each CPU.
_RING_BYTES = 256 << 10

_GET_REGISTERS = 12
#: x86-64's user_regs_struct: the general registers, the number of the system call, rip and rsp.
_REGISTERS = struct.Struct("=120sqQ16xQ56x")


class Sample(NamedTuple):
    address: int
    #: The general registers in no set order, and the top of the stack. Empty where they may not be read.
    registers: bytes = b""
    stack: bytes = b""


class Sampler(ABC):
    """Call `tick` after each `pause` for as long as the thread works, then `take`."""

    method: ClassVar[str]
    #: The CPU time that one sample stands for, if the method fixes it.
    period_ns: int | None = None

    def __init__(self) -> None:
        self._samples: list[Sample] = []

    @abstractmethod
    def pause(self) -> float: ...

    @abstractmethod
    def tick(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def take(self) -> list[Sample]:
        """Those since the last call."""
        taken, self._samples = self._samples, []
        return taken


class ClockSampler(Sampler):
    method = "perf_event_open"
    _stack_bytes, _ring_bytes = _STACK_BYTES, _RING_BYTES

    def __init__(self, tid: int, hertz: int) -> None:
        """Raises OSError."""
        super().__init__()
        if platform.machine() not in _MACHINES:
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
        number, registers = _MACHINES[platform.machine()]
        self.period_ns, self._register_bytes = 10**9 // hertz, 8 * registers.bit_count()
        self._pause = self._ring_bytes / (self._stack_bytes + self._register_bytes + 40) / hertz / 3
        event = _SOFTWARE, _ATTRIBUTES.size, _CPU_CLOCK, self.period_ns
        attributes = _ATTRIBUTES.pack(
            *event, _ADDRESS_REGISTERS_STACK, 0, _USER_ONLY, registers, self._stack_bytes
        )
        arguments = map(ctypes.c_long, (tid, -1, -1, _CLOSE_ON_EXEC))
        descriptor = ctypes.CDLL(None, use_errno=True).syscall(
            number, ctypes.create_string_buffer(attributes), *arguments
        )
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        try:
            self._ring = mmap.mmap(descriptor, mmap.PAGESIZE + self._ring_bytes)
        finally:
            os.close(descriptor)

    def pause(self) -> float:
        return self._pause

    def _sample(self, body: bytes) -> Sample:
        """The address, whether registers follow, those, a size, the stack, and how much of that is filled."""
        address, has_registers = struct.unpack_from("=QQ", body)
        if not has_registers:
            return Sample(address)
        end = 16 + self._register_bytes
        return Sample(
            address, body[16:end], body[end + 8 : -8][: struct.unpack("=Q", body[-8:])[0]]
        )

    def tick(self) -> None:
        head, tail = (struct.unpack_from("=Q", self._ring, at)[0] for at in (_HEAD, _TAIL))
        start = mmap.PAGESIZE + tail % self._ring_bytes
        data = self._ring[start : start + head - tail]
        data += self._ring[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(data)]
        struct.pack_into("=Q", self._ring, _TAIL, head)
        at = 0
        while at < len(data):
            kind, _, size = _RECORD.unpack_from(data, at)
            if kind == _RECORD_SAMPLE:
                self._samples.append(self._sample(data[at + _RECORD.size : at + size]))
            at += size

    def take(self) -> list[Sample]:
        self.tick()
        return super().take()

    def close(self) -> None:
        self._ring.close()


class InterruptSampler(Sampler):
    """It needs only the right of a parent to trace its child. Its samples are fewer, and each disturbs more."""

    method = "ptrace"

    def __init__(self, tid: int, hertz: int) -> None:
        """Raises CaptureError."""
        super().__init__()
        self._tid, self._mean_pause = tid, 1 / hertz
        self._chance = random.Random(tid)
        with stepping.stopped(tid):
            self._memory = Memory(tid)

    def pause(self) -> float:
        return self._chance.uniform(0.5, 1.5) * self._mean_pause

    def tick(self) -> None:
        buffer = ctypes.create_string_buffer(_REGISTERS.size)
        with stepping.stopped(self._tid) as thread:
            thread.request(_GET_REGISTERS, 0, ctypes.addressof(buffer))
            registers, call, address, stack = _REGISTERS.unpack(buffer.raw)
            if call < 0:  # In a system call it is most likely asleep, and uses no time.
                self._samples.append(
                    Sample(address, registers, self._memory.read(stack, _STACK_BYTES))
                )

    def close(self) -> None:
        self._memory.close()


def open_sampler(tid: int, hertz: int) -> Sampler:
    """The best that this host allows. Raises CaptureError."""
    try:
        return ClockSampler(tid, hertz)
    except ProcessLookupError:
        raise
    except OSError as error:
        cause = f"perf_event_open failed ({error.strerror}; allow it with: sudo sysctl kernel.perf_event_paranoid=2)"
    try:
        return InterruptSampler(tid, hertz)
    except CaptureError as error:
        raise CaptureError(f"{cause}, and {error}") from None
