"""Samples a thread by the kernel's CPU clock, or by interrupting it where that is forbidden."""

import ctypes
import errno
import mmap
import os
import platform
import random
import struct
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from jitasm import CaptureError
from jitasm.live import stepping
from jitasm.live.memory import Memory

#: The bytes of a register, and of a slot on the stack.
WORD = 8
#: Enough to reach the return address from inside an inline cache.
_STACK_BYTES = 192

#: By machine, the number of perf_event_open, and its mask of the registers that can hold a return
#: address or lead to one.
_MACHINES = {"x86_64": (298, 0xFF00FF), "aarch64": (241, 1 << 30)}
#: perf_event_attr, as far as sample_stack_user.
_ATTRIBUTES = struct.Struct("=IIQQQQQ32xQI4x")
_SOFTWARE_EVENT = 1
_CPU_CLOCK = 0
_EXCLUDE_KERNEL = 1 << 5
_EXCLUDE_HYPERVISOR = 1 << 6
_SAMPLE_ADDRESS = 1
_SAMPLE_REGISTERS = 1 << 12
_SAMPLE_STACK = 1 << 13
_ANY_CPU = -1
_NO_GROUP = -1
_CLOSE_ON_EXEC = 8

#: Half of what any user may lock for each CPU.
_RING_BYTES = 256 << 10
#: Where the ring's first page says how far the kernel has written, and how far that was read.
_HEAD_OFFSET = 1024
_TAIL_OFFSET = 1032
_NUMBER = struct.Struct("=Q")
#: A record in the ring begins with its kind, flags and size.
_RECORD = struct.Struct("=IHH")
_RECORD_SAMPLE = 9
#: A sample begins with its address, and whether registers follow.
_SAMPLE = struct.Struct("=QQ")
#: The bytes of a sample's record besides its registers and its stack.
_SAMPLE_OVERHEAD = 40
#: The ring is read so many times in the time that it takes to fill.
_READS_PER_FILL = 3

_PTRACE_GETREGS = 12
#: x86-64's user_regs_struct: the general registers, the number of the system call, rip and rsp.
_REGISTERS = struct.Struct("=120sqQ16xQ56x")


class ProfilerSample(NamedTuple):
    address: int
    #: The general registers in no set order, and the top of the stack. Both are empty where they
    #: may not be read.
    registers: bytes = b""
    stack: bytes = b""


def words_in(data: bytes) -> Sequence[int]:
    """Returns the whole words in a sample's stack or registers."""
    size = len(data) - len(data) % WORD
    return memoryview(data[:size]).cast("Q")


class Sampler(ABC):
    """Samples one thread. Call `tick` after each `pause` while the thread works, then `take`."""

    method: ClassVar[str]
    #: The CPU time that one sample stands for, if the method fixes it.
    period_ns: int | None = None

    def __init__(self) -> None:
        self._samples: list[ProfilerSample] = []

    @abstractmethod
    def pause(self) -> float:
        """Returns the seconds to wait before the next `tick`."""

    @abstractmethod
    def tick(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def take(self) -> list[ProfilerSample]:
        """Returns the samples since the last call."""
        taken = self._samples
        self._samples = []
        return taken


def _open_event(system_call: int, attributes: bytes, tid: int) -> int:
    """Calls perf_event_open, and returns the descriptor. Raises OSError."""
    buffer = ctypes.create_string_buffer(attributes)
    arguments = [ctypes.c_long(value) for value in (tid, _ANY_CPU, _NO_GROUP, _CLOSE_ON_EXEC)]
    descriptor: int = ctypes.CDLL(None, use_errno=True).syscall(system_call, buffer, *arguments)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return descriptor


class ClockSampler(Sampler):
    """Has the kernel sample a thread into a ring buffer, by the thread's CPU clock."""

    method = "perf_event_open"
    _stack_bytes = _STACK_BYTES
    _ring_bytes = _RING_BYTES

    def __init__(self, tid: int, hertz: int) -> None:
        """Starts to sample. Raises OSError."""
        super().__init__()
        if platform.machine() not in _MACHINES:
            raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
        system_call, register_mask = _MACHINES[platform.machine()]
        self.period_ns = 10**9 // hertz
        self._register_bytes = WORD * register_mask.bit_count()
        sample_bytes = self._stack_bytes + self._register_bytes + _SAMPLE_OVERHEAD
        seconds_to_fill = self._ring_bytes / sample_bytes / hertz
        self._pause = seconds_to_fill / _READS_PER_FILL
        attributes = _ATTRIBUTES.pack(
            _SOFTWARE_EVENT,
            _ATTRIBUTES.size,
            _CPU_CLOCK,
            self.period_ns,
            _SAMPLE_ADDRESS | _SAMPLE_REGISTERS | _SAMPLE_STACK,
            0,  # The format of a read, which is never made.
            _EXCLUDE_KERNEL | _EXCLUDE_HYPERVISOR,
            register_mask,
            self._stack_bytes,
        )
        descriptor = _open_event(system_call, attributes, tid)
        try:
            self._ring = mmap.mmap(descriptor, mmap.PAGESIZE + self._ring_bytes)
        finally:
            os.close(descriptor)

    def pause(self) -> float:
        return self._pause

    def _parse_sample(self, body: bytes) -> ProfilerSample:
        """Reads a sample. Its registers are followed by a size, the stack, and the size in use."""
        address, has_registers = _SAMPLE.unpack_from(body)
        if not has_registers:
            return ProfilerSample(address)
        registers_end = _SAMPLE.size + self._register_bytes
        stack = body[registers_end + _NUMBER.size : -_NUMBER.size]
        [filled] = _NUMBER.unpack(body[-_NUMBER.size :])
        return ProfilerSample(address, body[_SAMPLE.size : registers_end], stack[:filled])

    def _drain(self) -> bytes:
        """Returns the records that are new in the ring, and frees their room."""
        [head] = _NUMBER.unpack_from(self._ring, _HEAD_OFFSET)
        [tail] = _NUMBER.unpack_from(self._ring, _TAIL_OFFSET)
        size = head - tail
        start = mmap.PAGESIZE + tail % self._ring_bytes
        data = self._ring[start : start + size]
        wrapped_size = size - len(data)
        data += self._ring[mmap.PAGESIZE : mmap.PAGESIZE + wrapped_size]
        _NUMBER.pack_into(self._ring, _TAIL_OFFSET, head)
        return data

    def tick(self) -> None:
        data = self._drain()
        start = 0
        while start < len(data):
            kind, _, size = _RECORD.unpack_from(data, start)
            if kind == _RECORD_SAMPLE:
                body = data[start + _RECORD.size : start + size]
                self._samples.append(self._parse_sample(body))
            start += size

    def take(self) -> list[ProfilerSample]:
        self.tick()
        return super().take()

    def close(self) -> None:
        self._ring.close()


class InterruptSampler(Sampler):
    """Stops a thread for each sample, which needs only the right of a parent to trace its child.

    Its samples are fewer than the clock's, and each disturbs more.
    """

    method = "ptrace"

    def __init__(self, tid: int, hertz: int) -> None:
        """Checks that the thread may be traced. Raises CaptureError."""
        super().__init__()
        self._tid = tid
        self._mean_pause = 1 / hertz
        self._random = random.Random(tid)
        with stepping.stopped(tid):
            self._memory = Memory(tid)

    def pause(self) -> float:
        return self._random.uniform(0.5, 1.5) * self._mean_pause

    def tick(self) -> None:
        buffer = ctypes.create_string_buffer(_REGISTERS.size)
        with stepping.stopped(self._tid) as thread:
            thread.request(_PTRACE_GETREGS, 0, ctypes.addressof(buffer))
            registers, system_call, address, stack_pointer = _REGISTERS.unpack(buffer.raw)
            if system_call < 0:  # In a system call it is most likely asleep, and uses no time.
                stack = self._memory.read(stack_pointer, _STACK_BYTES)
                self._samples.append(ProfilerSample(address, registers, stack))

    def close(self) -> None:
        self._memory.close()


def open_sampler(tid: int, hertz: int) -> Sampler:
    """Returns the best sampler that this host allows. Raises CaptureError."""
    try:
        return ClockSampler(tid, hertz)
    except ProcessLookupError:
        raise
    except OSError as error:
        remedy = "allow it with: sudo sysctl kernel.perf_event_paranoid=2"
        cause = f"perf_event_open failed ({error.strerror}; {remedy})"
    try:
        return InterruptSampler(tid, hertz)
    except CaptureError as error:
        raise CaptureError(f"{cause}, and {error}") from None
