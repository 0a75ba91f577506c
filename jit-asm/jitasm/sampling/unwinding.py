"""Walks a sampled x86-64 stack through native code, which may have no symbols or frame pointers.

Even a stripped binary keeps its call frame information (.eh_frame, in DWARF's format). Libraries
that read it parse the whole section first, which takes minutes for a browser. This reads only the
entries that samples lead to.
"""

import io
import struct
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from jitasm.sampling.native import NativeCode, function_table
from jitasm.sampling.samplers import WORD, ClockSampler, ProfilerSample, words_in

# DWARF's numbers for rbp and rsp. A ClockSampler's registers have the two in the same places.
_FRAME_POINTER = 6
_STACK_POINTER = 7
_MAX_FRAMES = 400

#: An entry begins with its length after that field, and has the size of its function.
_ENTRY = struct.Struct("<I8xI")
_LENGTH_BYTES = 4

# The call frame instructions. The first three hold an operand in their low six bits.
_ADVANCE = 0x40
_OFFSET = 0x80
_RESTORE = 0xC0
_LOW_BITS = 0x3F
_REMEMBER = 0x0A
_RECALL = 0x0B
_DEFINE = 0x0C
_DEFINE_REGISTER = 0x0D
_DEFINE_OFFSET = 0x0E
#: The instructions that advance by an operand, and its bytes.
_LONG_ADVANCES = {0x02: 1, 0x03: 2, 0x04: 4}
#: The instructions that say nothing of the caller's frame, and the number of their operands.
_IRRELEVANT = {0x00: 0, 0x05: 2, 0x06: 1, 0x08: 1, 0x09: 2, 0x2E: 1}


class StackSampler(ClockSampler):
    """Takes samples with enough of the stack to reach the event loop from inside a layout."""

    _stack_bytes = 32 << 10
    _ring_bytes = 2 << 20


class _Rule(NamedTuple):
    """The caller's stack pointer is a register plus an offset. The return address lies below it."""

    register: int
    offset: int
    #: How far below that the caller's rbp is saved. It is 0 while rbp still holds it.
    saved_frame_pointer: int = 0


_AT_ENTRY = _Rule(_STACK_POINTER, 8)
_BY_FRAME_POINTER = _Rule(_FRAME_POINTER, 16, 16)


def _number(stream: io.BytesIO) -> int:
    """Reads an unsigned LEB128."""
    value = 0
    shift = 0
    while True:
        byte = stream.read(1)[0]
        value |= (byte & 0x7F) << shift
        if not byte & 0x80:
            return value
        shift += 7


def _changed(rule: _Rule, operation: int, low_bits: int, operands: io.BytesIO) -> _Rule | None:
    """Returns the rule after one instruction, or None if that instruction is not known."""
    if operation in (_OFFSET, _RESTORE):
        saved = WORD * _number(operands) if operation == _OFFSET else 0
        return rule._replace(saved_frame_pointer=saved) if low_bits == _FRAME_POINTER else rule
    if operation == _DEFINE:
        return rule._replace(register=_number(operands), offset=_number(operands))
    if operation == _DEFINE_REGISTER:
        return rule._replace(register=_number(operands))
    if operation == _DEFINE_OFFSET:
        return rule._replace(offset=_number(operands))
    if operation in _IRRELEVANT:
        for _ in range(_IRRELEVANT[operation]):
            _number(operands)
        return rule
    return None


def _follow(instructions: io.BytesIO, distance: int) -> _Rule | None:
    """Returns the rule at a distance from a function's start, or None for a DWARF expression."""
    rule = _AT_ENTRY
    remembered = []
    position = 0
    while position <= distance:
        byte = instructions.read(1)
        if not byte:
            break
        low_bits = byte[0] & _LOW_BITS
        high_bits = byte[0] & ~_LOW_BITS
        operation = high_bits or low_bits
        if operation == _ADVANCE:
            position += low_bits
        elif operation in _LONG_ADVANCES:
            position += int.from_bytes(instructions.read(_LONG_ADVANCES[operation]), "little")
        elif operation == _REMEMBER:
            remembered.append(rule)
        elif operation == _RECALL:
            rule = remembered.pop()
        elif changed := _changed(rule, operation, low_bits, instructions):
            rule = changed
        else:
            return None
    return rule if rule.register in (_FRAME_POINTER, _STACK_POINTER) else None


@lru_cache(maxsize=1 << 17)
def _rule_at(file: str, offset: int) -> _Rule | None:
    """Returns the rule for an instruction. Code that has none is taken to keep a frame pointer."""
    table = function_table(file)
    index = table.index_at(offset)
    if index is None:
        return _BY_FRAME_POINTER
    distance = offset - int(table.starts[index])
    try:
        with Path(file).open("rb") as stream:
            stream.seek(int(table.rules[index]))
            length, function_size = _ENTRY.unpack(stream.read(_ENTRY.size))
            instructions = io.BytesIO(stream.read(_LENGTH_BYTES + length - _ENTRY.size))
        instructions.read(_number(instructions))  # Passes over the data for exceptions.
        return _follow(instructions, distance) if distance < function_size else _BY_FRAME_POINTER
    except (OSError, IndexError, ValueError, struct.error):
        return None


def frames(native: NativeCode, sample: ProfilerSample) -> Iterator[int]:
    """Yields an address in each function on a sample's stack, the innermost first.

    It ends with the first in JIT code, where the copy of the stack ends, or where a rule cannot be
    followed.
    """
    address = sample.address
    yield address
    if not sample.registers:
        return
    registers = words_in(sample.registers)
    frame_pointer = registers[_FRAME_POINTER]
    top = stack_pointer = registers[_STACK_POINTER]
    stack = words_in(sample.stack)
    stack_end = top + WORD * len(stack)
    for _ in range(_MAX_FRAMES):
        place = native.in_file(address)
        rule = _rule_at(*place) if place else None
        if not rule:
            return
        base = stack_pointer if rule.register == _STACK_POINTER else frame_pointer
        caller = base + rule.offset
        if not stack_pointer < caller <= stack_end:
            return
        saved_at = caller - rule.saved_frame_pointer
        # In an epilogue the saved rbp has been popped already.
        if rule.saved_frame_pointer and saved_at >= stack_pointer:
            frame_pointer = stack[(saved_at - top) // WORD]
        stack_pointer = caller
        return_address = stack[(caller - top) // WORD - 1]
        # A call can be a function's last instruction, and then it returns into another function.
        address = return_address - 1
        yield address
