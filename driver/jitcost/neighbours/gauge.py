"""Reads how much of a physical core this thread has, with no hardware counter and no privilege.

A run of NOPs goes at the core's full width while the other hyperthread is idle, and much slower
while it works. A chain of multiplications takes three cycles each either way, so it gives the clock
rate, which also varies. The code is assembled here, so that a study needs no compiler.
"""

import ctypes
import mmap
import platform
import struct
import time
from typing import NamedTuple

_NOP_ROUNDS = 1500
_NOPS_IN_A_ROUND = 30
_CHAIN_ROUNDS = 200
_MULTIPLICATIONS_IN_A_ROUND = 8
_CHAIN_CYCLES = 3 * _MULTIPLICATIONS_IN_A_ROUND * _CHAIN_ROUNDS
#: The decrement and the branch of a round take one slot together.
_NOP_SLOTS = (_NOPS_IN_A_ROUND + 1) * _NOP_ROUNDS
_CACHE_LINE_BYTES = 64
_STAMPS = 4
_TICK_RATE_SECONDS = 0.005

_NOP = bytes.fromhex("90")
_LFENCE = bytes.fromhex("0f ae e8")
_RDTSC = bytes.fromhex("0f 31")
_STORE_EAX_AT_RDI = bytes.fromhex("89 47")
_STORE_EDX_AT_RDI = bytes.fromhex("89 57")
_SET_ECX = bytes.fromhex("b9")
_SQUARE_RSI = bytes.fromhex("48 0f af f6")
_DECREMENT_ECX = bytes.fromhex("ff c9")
_JUMP_UNLESS_ZERO = bytes.fromhex("75")
_RETURN = bytes.fromhex("c3")


class NoGauge(Exception):
    """The gauge cannot be used on this machine. The message is a sentence that says why."""


class GaugeReading(NamedTuple):
    #: The instructions per cycle of the NOPs.
    rate: float
    ghz: float


def _add_stamp(code: bytearray, number: int) -> None:
    """Adds code that stores the time-stamp counter in that element of the function's argument."""
    code += _LFENCE + _RDTSC + _LFENCE
    code += _STORE_EAX_AT_RDI + struct.pack("b", 8 * number)
    code += _STORE_EDX_AT_RDI + struct.pack("b", 8 * number + 4)


def _add_loop(code: bytearray, body: bytes, rounds: int) -> None:
    code += _SET_ECX + struct.pack("<I", rounds)
    code += _NOP * (-len(code) % _CACHE_LINE_BYTES)
    start = len(code)
    code += body + _DECREMENT_ECX + _JUMP_UNLESS_ZERO
    code += struct.pack("b", start - (len(code) + 1))


def machine_code() -> bytes:
    """Returns an x86-64 function that times a chain, the NOPs, and a second chain."""
    chain = _SQUARE_RSI * _MULTIPLICATIONS_IN_A_ROUND
    code = bytearray()
    _add_stamp(code, 0)
    _add_loop(code, chain, _CHAIN_ROUNDS)
    _add_stamp(code, 1)
    _add_loop(code, _NOP * _NOPS_IN_A_ROUND, _NOP_ROUNDS)
    _add_stamp(code, 2)
    _add_loop(code, chain, _CHAIN_ROUNDS)
    _add_stamp(code, 3)
    return bytes(code + _RETURN)


class Gauge:
    """Reads the CPU of the thread that calls it, in about five microseconds."""

    def __init__(self) -> None:
        """Raises NoGauge."""
        if platform.machine() != "x86_64":
            raise NoGauge("jitcost can detect a shared core only on x86-64.")
        access = mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC
        try:
            self._memory = mmap.mmap(-1, mmap.PAGESIZE, mmap.MAP_PRIVATE, access)
        except OSError as error:
            raise NoGauge(
                f"Detecting a shared core needs executable memory: {error.strerror}."
            ) from None
        self._memory.write(machine_code())
        address = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
        # A PYFUNCTYPE keeps the interpreter's lock, which takes longer to get back than a reading.
        self._function = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(address)
        self._ticks_per_ns = self._tick_rate()

    def _stamps(self) -> list[int]:
        stamps = (ctypes.c_uint64 * _STAMPS)()
        self._function(stamps)
        return stamps[:]

    def _tick_rate(self) -> float:
        first_tick = self._stamps()[-1]
        began = time.monotonic_ns()
        time.sleep(_TICK_RATE_SECONDS)
        last_tick = self._stamps()[-1]
        return (last_tick - first_tick) / (time.monotonic_ns() - began)

    def read(self) -> GaugeReading:
        """Takes a reading. An interrupt can only lower it: the quicker chain gives the clock."""
        start, before_nops, after_nops, end = self._stamps()
        chain_ticks = max(min(before_nops - start, end - after_nops), 1)
        cycles_per_tick = _CHAIN_CYCLES / chain_ticks
        nop_cycles = max(after_nops - before_nops, 1) * cycles_per_tick
        return GaugeReading(_NOP_SLOTS / nop_cycles, cycles_per_tick * self._ticks_per_ns)
