"""Finds what has to be known of the code around an instruction before it may be taken out."""

from collections.abc import Callable
from enum import Enum, auto
from functools import cached_property, partial

from iced_x86 import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    OpAccess,
    RegisterExt,
    RflagsBits,
)

from jitasm.decode.x86 import LONGEST_INSTRUCTION

#: Past this many instructions, a value is taken to be needed.
_MAX_STEPS = 300
_STATUS = RflagsBits.OF | RflagsBits.SF | RflagsBits.ZF | RflagsBits.CF | RflagsBits.PF
_GOES_ON = {FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH}
_BRANCHES = {FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH}
_info = InstructionInfoFactory()


class _Fate(Enum):
    """What an instruction does with a value."""

    NEEDED = auto()
    REPLACED = auto()
    UNTOUCHED = auto()


def _fate_of_flags(instruction: Instruction) -> _Fate:
    if instruction.rflags_read & _STATUS:
        return _Fate.NEEDED
    if (instruction.rflags_modified & _STATUS) == _STATUS:
        return _Fate.REPLACED
    return _Fate.UNTOUCHED


def _fate_of_register(register: int, instruction: Instruction) -> _Fate:
    fate = _Fate.UNTOUCHED
    for used in _info.info(instruction).used_registers():
        if RegisterExt.full_register(used.register) != register:
            continue
        # A write to 8 or 16 bits keeps the other bits.
        if used.access != OpAccess.WRITE or RegisterExt.size(used.register) < 4:
            return _Fate.NEEDED
        fate = _Fate.REPLACED
    return fate


class Flow:
    """The control flow of one x86-64 code object, and the liveness of values in it."""

    def __init__(self, code: bytes) -> None:
        self._code = code
        self._decoded: dict[int, Instruction] = {}

    def at(self, offset: int) -> Instruction:
        if offset not in self._decoded:
            encoding = self._code[offset : offset + LONGEST_INSTRUCTION]
            self._decoded[offset] = Decoder(64, encoding, ip=offset).decode()
        return self._decoded[offset]

    @cached_property
    def _targets(self) -> set[int]:
        return {instruction.near_branch_target for instruction in Decoder(64, self._code, ip=0)}

    def is_straight(self, first: int, last: int) -> bool:
        """Tells whether the instruction at `last` is reached only through the one at `first`."""
        return self._targets.isdisjoint(range(first + 1, last + 1))

    def _is_needed(self, after: int, fate_in: Callable[[Instruction], _Fate], gone: int) -> bool:
        """Tells whether any path within this object needs the value that is made at `after`.

        A compiler keeps no scratch value over a call, or beyond its own code.
        """
        waiting = [self.at(after).next_ip]
        seen = set()
        while waiting:
            offset = waiting.pop()
            if offset in seen or not 0 <= offset < len(self._code):
                continue
            seen.add(offset)
            instruction = self.at(offset)
            fate = _Fate.UNTOUCHED if offset == gone else fate_in(instruction)
            if fate is _Fate.NEEDED or len(seen) > _MAX_STEPS:
                return True
            if fate is _Fate.REPLACED:
                continue
            if instruction.flow_control in _GOES_ON:
                waiting.append(instruction.next_ip)
            if instruction.flow_control in _BRANCHES:
                waiting.append(instruction.near_branch_target)
        return False

    def flags_needed(self, offset: int, gone: int) -> bool:
        """Tells whether any instruction but that at `gone` reads the flags set at `offset`."""
        if not self.at(offset).rflags_modified:
            return False
        return self._is_needed(offset, _fate_of_flags, gone)

    def result_needed(self, offset: int, gone: int) -> bool:
        """Tells whether any instruction but that at `gone` reads the register set at `offset`."""
        register = RegisterExt.full_register(self.at(offset).op0_register)
        return self._is_needed(offset, partial(_fate_of_register, register), gone)
