"""All the registers and memory that an x86-64 instruction touches, as a simulator needs them.

`jitasm.ops` knows only the general registers, which is enough to follow an address.
"""

from collections.abc import Container, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from iced_x86 import (
    Decoder,
    FlowControl,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    Mnemonic,
    OpAccess,
    Register,
    RegisterExt,
)

from jitasm.execution.stream import Block

__all__: list[str] = []

#: ChampSim gives these three a meaning. 0 is no register.
STACK, FLAGS, POINTER = 6, 25, 26
_GENERAL = (
    "RDI",
    "RSI",
    "RBP",
    "RSP",
    "RBX",
    "RDX",
    "RCX",
    "RAX",
    *(f"R{number}" for number in range(8, 16)),
)
_NUMBERS = {getattr(Register, name): 3 + at for at, name in enumerate(_GENERAL)}
_NUMBERS |= {getattr(Register, f"ZMM{number}"): 32 + number for number in range(16)}
_NUMBERS |= {getattr(Register, f"ST{number}"): 48 + number for number in range(8)}
REGISTERS = 56

_READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_info = InstructionInfoFactory()

Branch = Literal["conditional", "jump", "indirect jump", "call", "indirect call", "return"]


class Effects(NamedTuple):
    #: With those of its addresses. The flags come last.
    reads: tuple[int, ...]
    writes: tuple[int, ...]
    #: The registers that make up the address, and the bytes that are accessed there: 0 if it does not.
    load_address: tuple[int, ...]
    load_bytes: int
    store_address: tuple[int, ...]
    store_bytes: int
    branch: Branch | None
    #: Whether it moves the stack pointer by itself, as a push does.
    moves_stack: bool


def _numbers(registers: Sequence[object]) -> tuple[int, ...]:
    found = (_NUMBERS.get(RegisterExt.full_register(register)) for register in registers)  # type: ignore[arg-type]
    return tuple(dict.fromkeys(filter(None, found)))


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


@lru_cache(100_000)
def _effects(code: bytes) -> Effects:
    instruction = Decoder(64, code).decode()
    info = _info.info(instruction)

    def memory(accesses: Container[object]) -> tuple[tuple[int, ...], int]:
        used = next((each for each in info.used_memory() if each.access in accesses), None)
        return (
            (_numbers([used.base, used.index]), MemorySizeExt.size(used.memory_size) or 1)
            if used
            else ((), 0)
        )

    registers = info.used_registers()
    # A cmov keeps its target's old value, and a write to 8 or 16 bits keeps the others.
    reads = [
        used.register
        for used in registers
        if used.access in _READS
        or used.access == OpAccess.COND_WRITE
        or RegisterExt.size(used.register) < 4
    ]
    writes = [used.register for used in registers if used.access in _WRITES]
    return Effects(
        _numbers(reads) + (FLAGS,) * bool(instruction.rflags_read),
        _numbers(writes) + (FLAGS,) * bool(instruction.rflags_modified),
        *memory(_READS),
        *memory(_WRITES),
        _branch(instruction),
        instruction.is_stack_instruction and instruction.mnemonic != Mnemonic.LEAVE,
    )


def effects_in(block: Block) -> list[Effects]:
    return [
        _effects(block.code[at : at + size])
        for at, size in zip(block.offsets(), block.lengths, strict=True)
    ]
