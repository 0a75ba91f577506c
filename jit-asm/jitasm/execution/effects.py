"""Finds all the registers and memory that an x86-64 instruction touches, as a simulator needs them.

`jitasm.decode.ops` knows only the general registers, which is enough to follow an address.
"""

from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from iced_x86 import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfo,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    Register,
    RegisterExt,
)

from jitasm.decode.x86 import KEEPS_VALUE, READS, WRITES
from jitasm.execution.stream import Block

# ChampSim gives these three registers a meaning. 0 is no register.
STACK = 6
FLAGS = 25
POINTER = 26
#: rbp, which is the frame pointer in the engine and in its JIT code.
FRAME = 5
#: All registers have numbers below this.
REGISTERS = 56

_NUMBERS: dict[int, int] = {
    Register.RDI: 3,
    Register.RSI: 4,
    Register.RBP: FRAME,
    Register.RSP: STACK,
    Register.RBX: 7,
    Register.RDX: 8,
    Register.RCX: 9,
    Register.RAX: 10,
}
_NUMBERS |= {Register.R8 + index: 11 + index for index in range(8)}
_NUMBERS |= {Register.ZMM0 + index: 32 + index for index in range(16)}
_NUMBERS |= {Register.ST0 + index: 48 + index for index in range(8)}

_info = InstructionInfoFactory()

Branch = Literal["conditional", "jump", "indirect jump", "call", "indirect call", "return"]


class Effects(NamedTuple):
    #: Registers, with those of its addresses. The flags come last.
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    #: The registers that make up an address, and the bytes that are accessed there, or 0.
    load_address: tuple[int, ...]
    load_bytes: int
    store_address: tuple[int, ...]
    store_bytes: int
    branch: Branch | None
    #: Whether it moves the stack pointer by itself, as a push does.
    moves_stack: bool


def _numbers(registers: Sequence[int]) -> tuple[int, ...]:
    """Returns the simulator's number for each of iced's registers that has one, without repeats."""
    numbers = []
    for register in registers:
        number = _NUMBERS.get(RegisterExt.full_register(register))  # type: ignore[arg-type]
        if number and number not in numbers:
            numbers.append(number)
    return tuple(numbers)


def _branch(instruction: Instruction) -> Branch | None:
    kinds: dict[Branch, bool] = {
        "conditional": instruction.flow_control == FlowControl.CONDITIONAL_BRANCH,
        "jump": instruction.is_jmp_short_or_near,
        "indirect jump": instruction.is_jmp_near_indirect,
        "call": instruction.is_call_near,
        "indirect call": instruction.is_call_near_indirect,
        "return": instruction.mnemonic == Mnemonic.RET,
    }
    return next((kind for kind, holds in kinds.items() if holds), None)


def _first_access(info: InstructionInfo, ways: Container[int]) -> tuple[tuple[int, ...], int]:
    """Returns the address registers and the bytes of the first such access to memory."""
    for memory in info.used_memory():
        if memory.access in ways:
            size = MemorySizeExt.size(memory.memory_size) or 1
            return _numbers([memory.base, memory.index]), size
    return (), 0


@lru_cache(100_000)
def _effects(code: bytes) -> Effects:
    instruction = Decoder(64, code).decode()
    info = _info.info(instruction)
    read = []
    written = []
    for used in info.used_registers():
        # A write to 8 or 16 bits keeps the other bits.
        if used.access in KEEPS_VALUE or RegisterExt.size(used.register) < 4:
            read.append(used.register)
        if used.access in WRITES:
            written.append(used.register)
    reads = _numbers(read)
    if instruction.rflags_read:
        reads += (FLAGS,)
    writes = _numbers(written)
    if instruction.rflags_modified:
        writes += (FLAGS,)
    load_address, load_bytes = _first_access(info, READS)
    store_address, store_bytes = _first_access(info, WRITES)
    return Effects(
        reads=reads,
        writes=writes,
        load_address=load_address,
        load_bytes=load_bytes,
        store_address=store_address,
        store_bytes=store_bytes,
        branch=_branch(instruction),
        moves_stack=instruction.is_stack_instruction and instruction.mnemonic != Mnemonic.LEAVE,
    )


def effects_in(block: Block) -> list[Effects]:
    """Returns the effects of each instruction of a basic block."""
    instructions = zip(block.offsets(), block.lengths, strict=True)
    return [_effects(block.code[offset : offset + size]) for offset, size in instructions]
