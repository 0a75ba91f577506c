"""Walks a sampled x86-64 stack through native code, which may have neither symbols nor frame pointers.

Even a stripped binary keeps its call frame information (.eh_frame, in DWARF's format). Libraries that read it parse
the whole section first, which takes minutes for a browser. This reads only the entries that samples lead to.
"""

import io
import struct
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from jitasm.sampling.native import NativeCode, _table
from jitasm.sampling.samplers import ClockSampler, Sample

#: These are DWARF's numbers for rbp and rsp. A ClockSampler's registers have the two in the same places.
_FRAME_POINTER, _STACK_POINTER = 6, 7
_MAX_FRAMES = 400

#: These are the call frame instructions. The first three hold an operand in their low six bits.
_ADVANCE, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0
_NOP, _REMEMBER, _RECALL, _DEFINE, _DEFINE_REGISTER, _DEFINE_OFFSET = (
    0x00,
    0x0A,
    0x0B,
    0x0C,
    0x0D,
    0x0E,
)
#: These advance by an operand of so many bytes.
_LONG_ADVANCES = {0x02: 1, 0x03: 2, 0x04: 4}
#: These say nothing of the caller's frame, and have so many operands.
_IRRELEVANT = {_NOP: 0, 0x05: 2, 0x06: 1, 0x08: 1, 0x09: 2, 0x2E: 1}


class StackSampler(ClockSampler):
    """Its samples hold enough of the stack to reach the event loop from inside a layout."""

    _stack_bytes, _ring_bytes = 32 << 10, 2 << 20


class _Rule(NamedTuple):
    """The caller's stack pointer is a register plus an offset, and the return address lies just below it."""

    register: int
    offset: int
    #: This is how far below that the caller's rbp is saved. It is 0 while rbp still holds it.
    saved_frame_pointer: int = 0


_AT_ENTRY, _BY_FRAME_POINTER = _Rule(_STACK_POINTER, 8), _Rule(_FRAME_POINTER, 16, 16)


def _number(stream: io.BytesIO) -> int:
    """Reads an unsigned LEB128."""
    value = shift = 0
    while (byte := stream.read(1)[0]) & 0x80:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
    return value | byte << shift


def _follow(instructions: io.BytesIO, distance: int) -> _Rule | None:
    """Returns the rule at a distance from a function's start, or None if that takes a DWARF expression."""
    rule, remembered, position = _AT_ENTRY, [], 0
    while position <= distance and (byte := instructions.read(1)):
        operation, low_bits = byte[0] & 0xC0 or byte[0], byte[0] & 0x3F
        if operation == _ADVANCE:
            position += low_bits
        elif operation in _LONG_ADVANCES:
            position += int.from_bytes(instructions.read(_LONG_ADVANCES[operation]), "little")
        elif operation in (_OFFSET, _RESTORE):
            saved = 8 * _number(instructions) if operation == _OFFSET else 0
            if low_bits == _FRAME_POINTER:
                rule = rule._replace(saved_frame_pointer=saved)
        elif operation == _DEFINE:
            rule = rule._replace(register=_number(instructions), offset=_number(instructions))
        elif operation == _DEFINE_REGISTER:
            rule = rule._replace(register=_number(instructions))
        elif operation == _DEFINE_OFFSET:
            rule = rule._replace(offset=_number(instructions))
        elif operation == _REMEMBER:
            remembered.append(rule)
        elif operation == _RECALL:
            rule = remembered.pop()
        elif operation in _IRRELEVANT:
            for _ in range(_IRRELEVANT[operation]):
                _number(instructions)
        else:
            return None
    return rule if rule.register in (_FRAME_POINTER, _STACK_POINTER) else None


@lru_cache(maxsize=1 << 17)
def _rule_at(file: str, offset: int) -> _Rule | None:
    """Returns the rule for an instruction. Code that has none is taken to keep a frame pointer."""
    starts, rules = _table(file)
    if (index := int(starts.searchsorted(offset, "right")) - 1) < 0:
        return _BY_FRAME_POINTER
    distance = offset - int(starts[index])
    try:
        with Path(file).open("rb") as stream:
            stream.seek(int(rules[index]))
            length, size = struct.unpack("<I8xI", stream.read(16))
            instructions = io.BytesIO(stream.read(length - 12))
        instructions.read(_number(instructions))  # This is data for exceptions.
        return _follow(instructions, distance) if distance < size else _BY_FRAME_POINTER
    except (OSError, IndexError, ValueError, struct.error):
        return None


def frames(native: NativeCode, sample: Sample) -> Iterator[int]:
    """Yields an address in each function on a sample's stack, the innermost first.

    It ends with the first in JIT code, where the copy of the stack ends, or where a rule cannot be followed.
    """
    address = sample.address
    yield address
    if not sample.registers:
        return
    frame_pointer, top = struct.unpack_from("=QQ", sample.registers, 8 * _FRAME_POINTER)
    words, stack_pointer = memoryview(sample.stack[: len(sample.stack) & -8]).cast("Q"), top
    for _ in range(_MAX_FRAMES):
        if not ((place := native._in_file(address)) and (rule := _rule_at(*place))):
            return
        caller = rule.offset + (stack_pointer if rule.register == _STACK_POINTER else frame_pointer)
        if not stack_pointer < caller <= top + 8 * len(words):
            return
        # In an epilogue the saved rbp has been popped already.
        if rule.saved_frame_pointer and caller - rule.saved_frame_pointer >= stack_pointer:
            frame_pointer = words[(caller - rule.saved_frame_pointer - top) // 8]
        # A call can be a function's last instruction, so the address that it returns to can be another function's.
        stack_pointer, address = caller, words[(caller - top) // 8 - 1] - 1
        yield address
