"""What has to be known of the code around an instruction before it may be taken out."""

from collections.abc import Callable
from functools import cached_property
from operator import attrgetter

from iced_x86 import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    OpAccess,
    RegisterExt,
    RflagsBits,
)

__all__: list[str] = []

#: Past this many instructions, a value is taken to be needed.
_MAX_STEPS = 300
_LONGEST = 15
_STATUS = RflagsBits.OF | RflagsBits.SF | RflagsBits.ZF | RflagsBits.CF | RflagsBits.PF
_GOES_ON = {FlowControl.NEXT, FlowControl.CONDITIONAL_BRANCH}
_BRANCHES = {FlowControl.CONDITIONAL_BRANCH, FlowControl.UNCONDITIONAL_BRANCH}
_info = InstructionInfoFactory()

#: Whether an instruction needs the value (True), replaces it (False), or does neither.
_Verdict = Callable[[Instruction], bool | None]


class Flow:
    def __init__(self, code: bytes) -> None:
        self._code = code
        self._decoded: dict[int, Instruction] = {}

    def at(self, offset: int) -> Instruction:
        if offset not in self._decoded:
            self._decoded[offset] = Decoder(
                64, self._code[offset : offset + _LONGEST], ip=offset
            ).decode()
        return self._decoded[offset]

    @cached_property
    def _targets(self) -> set[int]:
        return set(map(attrgetter("near_branch_target"), Decoder(64, self._code, ip=0)))

    def is_straight(self, first: int, last: int) -> bool:
        """Whether the instruction at `last` is reached only through the one at `first`."""
        return self._targets.isdisjoint(range(first + 1, last + 1))

    def _needed(self, after: int, verdict: _Verdict, gone: int) -> bool:
        """On any path within this object. A compiler keeps no scratch value over a call, or beyond its own code."""
        waiting, seen = [self.at(after).next_ip], set()
        while waiting:
            if (offset := waiting.pop()) in seen or not 0 <= offset < len(self._code):
                continue
            seen.add(offset)
            instruction = self.at(offset)
            said = None if offset == gone else verdict(instruction)
            if said or len(seen) > _MAX_STEPS:
                return True
            if said is None:
                waiting += [instruction.next_ip] * (instruction.flow_control in _GOES_ON)
                waiting += [instruction.near_branch_target] * (
                    instruction.flow_control in _BRANCHES
                )
        return False

    def flags_needed(self, offset: int, gone: int) -> bool:
        """Whether anything but the instruction at `gone` reads the flags that the one at `offset` sets."""

        def verdict(instruction: Instruction) -> bool | None:
            if instruction.rflags_read & _STATUS:
                return True
            return False if instruction.rflags_modified & _STATUS == _STATUS else None

        return bool(self.at(offset).rflags_modified) and self._needed(offset, verdict, gone)

    def result_needed(self, offset: int, gone: int) -> bool:
        """Whether anything but the instruction at `gone` reads the register that the one at `offset` sets."""
        register = RegisterExt.full_register(self.at(offset).op0_register)

        def verdict(instruction: Instruction) -> bool | None:
            used = _info.info(instruction).used_registers()
            own = [each for each in used if RegisterExt.full_register(each.register) == register]
            if any(
                each.access != OpAccess.WRITE or RegisterExt.size(each.register) < 4 for each in own
            ):
                return True
            return False if own else None

        return self._needed(offset, verdict, gone)
