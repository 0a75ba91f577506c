"""Decodes ARM64. Instructions have one size, so csel and csdb are found by their bits, and capstone does the rest."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import capstone
import numpy as np
from capstone import arm64_const as arm
from numpy.typing import NDArray

from jitasm.decode import ops
from jitasm.decode.ops import Code, Op

_CSEL_MASK, _CSEL = 0x7FE00C00, 0x1A800000
_CSDB = 0xD503229F
#: The undefined instruction that SpiderMonkey uses.
_TRAP = 0xD4A00000
#: csetm x23, on any condition.
_SET_POISON_MASK, _SET_POISON = 0xFFFF0FFF, 0xDA9F03F7
#: The top nine bits of an `and` of a 32-bit register with a constant.
_AND_32 = 0b000100100
_OVER_POOL = Op(4)
#: The instructions whose last operand is an address.
_RELATIVE = re.compile(r"(?P<start>(b|bl|b\.\w+|[ct]bn?z|adrp?|ldr|ldrsw) [^[]*)#(?P<target>-?\w+)")
_CONDITIONS = {
    getattr(arm, f"ARM64_CC_{name}"): number
    for number, name in enumerate(
        ["EQ", "NE", "LO", "HS", "HI", "LS", "LT", "GE", "GT", "LE", "MI", "PL", "VS", "VC"]
    )
}
_KINDS = {
    arm.ARM64_INS_CSEL: ops.SELECT,
    arm.ARM64_INS_CMP: ops.COMPARE,
    arm.ARM64_INS_TST: ops.TEST,
    arm.ARM64_INS_AND: ops.AND,
    **dict.fromkeys(
        (arm.ARM64_INS_CBZ, arm.ARM64_INS_CBNZ, arm.ARM64_INS_TBZ, arm.ARM64_INS_TBNZ), ops.BRANCH
    ),
    **dict.fromkeys(
        (arm.ARM64_INS_BL, arm.ARM64_INS_BLR, arm.ARM64_INS_BR, arm.ARM64_INS_RET), ops.STOP
    ),
    **dict.fromkeys((arm.ARM64_INS_BRK, arm.ARM64_INS_HLT, arm.ARM64_INS_UDF), ops.STOP),
}
_NUMBERS = {
    getattr(arm, f"ARM64_REG_{size}{number}"): number for size in "WX" for number in range(31)
}
_NUMBERS |= {arm.ARM64_REG_WZR: ops.ZERO, arm.ARM64_REG_XZR: ops.ZERO}

_decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
_decoder.detail = True


def _bits(registers: list[int]) -> int:
    return sum(
        {1 << number for register in registers if (number := _NUMBERS.get(register, -1)) >= 0}
    )


def _operand(operand: Any, op: Op) -> int:
    if operand.type == arm.ARM64_OP_IMM:
        op.value = operand.imm << operand.shift.value & (1 << 64) - 1
        return ops.IMMEDIATE
    if operand.type == arm.ARM64_OP_MEM:
        op.base, op.index = _bits([operand.mem.base]), _bits([operand.mem.index])
        op.displacement = operand.mem.disp
        return ops.MEMORY
    return (
        _NUMBERS.get(operand.reg, ops.NOTHING) if operand.type == arm.ARM64_OP_REG else ops.NOTHING
    )


@lru_cache(maxsize=100_000)
def _translate(word: int) -> Op:
    instruction = next(_decoder.disasm(word.to_bytes(4, "little"), 0), None)
    if instruction is None or word == _CSDB:
        return Op(4, ops.BARRIER if instruction else ops.STOP, traps=word == _TRAP)
    op = Op(4, _KINDS.get(instruction.id, ops.OTHER), _CONDITIONS.get(instruction.cc, ops.NOTHING))
    op.sets_flags, op.wide = bool(instruction.update_flags), bool(word >> 31)
    operands = [*(_operand(operand, op) for operand in instruction.operands), *[ops.NOTHING] * 3]
    if instruction.id == arm.ARM64_INS_B:
        op.kind = ops.JUMP if op.condition == ops.NOTHING else ops.BRANCH
        op.value = (op.value ^ 1 << 63) - (1 << 63)
        return op
    if word & _SET_POISON_MASK == _SET_POISON:
        return Op(
            4,
            ops.SELECT,
            op.condition,
            operands[0],
            ops.IMMEDIATE,
            ops.ZERO,
            wide=True,
            writes=1 << operands[0],
        )
    if op.kind in (ops.COMPARE, ops.TEST):
        op.first, op.second = operands[:2]
        return op
    op.target, op.first, op.second = operands[:3]
    op.reads, op.writes = map(_bits, instruction.regs_access())
    if ops.MEMORY in operands:
        op.loads = not instruction.mnemonic.startswith("st")
        op.reads, op.writes = 0, op.writes & ~op.base if instruction.writeback else op.writes
    elif instruction.id in (arm.ARM64_INS_MOV, arm.ARM64_INS_MOVZ) and op.first in (
        ops.IMMEDIATE,
        ops.ZERO,
    ):
        op.kind, op.reads = ops.CONSTANT, 0
    elif instruction.id == arm.ARM64_INS_MOVK:
        op.kind, op.field = ops.CONSTANT_PART, 0xFFFF << instruction.operands[1].shift.value
    elif (
        op.kind != ops.BRANCH and op.writes
    ):  # Capstone lists the target of some aliases as read, too.
        op.reads &= sum({1 << number for number in operands[1:] if number >= 0})
    return op


def builds_constant(code: bytes, value: int) -> bool:
    """Whether it has the movz of the low half and the movk of the high one, to any register."""
    moves = np.frombuffer(code, "<u4", len(code) // 4) & 0x7FFFFFE0
    return (0x52800000 | (value & 0xFFFF) << 5) in moves and (
        0x72A00000 | value >> 16 << 5
    ) in moves


def _marks_pool(words: NDArray[np.uint32]) -> NDArray[np.bool_]:
    """V8's is a load into the zero register."""
    return np.asarray(words & 0xFF00001F == 0x5800001F)


def _without_data(code: bytes, address: int) -> NDArray[np.uint32]:
    """With 0, which is no instruction, in the place of each word that is known to be data."""
    words = np.frombuffer(code, "<u4", len(code) // 4).copy()
    # A switch table holds addresses in its own object.
    pairs = words[:-1] | words[1:].astype(np.uint64) << np.uint64(32)
    entries = np.flatnonzero((pairs - np.uint64(address) < len(code)) & (pairs > 0))
    words[entries] = words[entries + 1] = 0
    # Whatever an "ldr REGISTER, label" reads is a literal. V8's mark of a pool only looks like one.
    for position in np.flatnonzero(
        (words & 0x3B000000 == 0x18000000) & ~_marks_pool(words)
    ).tolist():
        word = int(words[position])
        distance = (word >> 5 & 0x7FFFF ^ 0x40000) - 0x40000
        if word and distance and position + distance >= 0:
            words[position + distance :][: (1, 2, 4 if word >> 26 & 1 else 1, 0)[word >> 30]] = 0
    return words


def _pools(words: NDArray[np.uint32]) -> Iterator[tuple[int, int]]:
    """Where a jump goes over a constant pool, and where it lands. An assembler puts one wherever it is due."""
    # SpiderMonkey's starts with a word whose high half is all ones.
    starts = (words[1:] >> 16 == 0xFFFF) | _marks_pool(words[1:])
    end = 0
    for jump in np.flatnonzero((words[:-1] & 0xFE000000 == 0x14000000) & starts).tolist():
        landing, header = jump + int(words[jump] & 0x1FFFFFF), int(words[jump + 1])
        size = header & 0x7FFF if header >> 16 == 0xFFFF else 1 + (header >> 5 & 0x7FFFF)
        # A jump that only happens to stand before a pool goes farther: over other code, and not only over jumps.
        if end <= jump < landing - size <= len(words) - size:
            veneers = words[jump + 1 + size : landing]
            if (veneers >> 26 == 0b101).all():
                yield jump, (end := landing)


class Arm64Code(Code):
    """A constant pool has no positions, and the jump over it is an ordinary instruction. So no sequence is split."""

    poison_register = 23
    barrier = "csdb"

    def __init__(self, code: bytes, address: int) -> None:
        raw = np.frombuffer(code, "<u4", len(code) // 4)
        pools, kept = dict(_pools(raw)), np.ones(len(raw), bool)
        for jump, landing in pools.items():
            kept[jump + 1 : landing] = False
        self._numbers: list[int] = np.flatnonzero(kept).tolist()
        self._over_pools = {bisect_left(self._numbers, jump) for jump in pools}
        words = self._words = _without_data(code, address)[kept]
        self._raw = raw[kept]
        self.length, self.instructions = len(words), int(np.count_nonzero(words))
        sets = np.flatnonzero(words & _SET_POISON_MASK == _SET_POISON).tolist()
        fenced = [at for at in sets if _CSDB in words[at + 1 : at + 3]]
        self.selects = sorted(np.flatnonzero(words & _CSEL_MASK == _CSEL).tolist() + fenced)
        self.barriers = np.flatnonzero(words == _CSDB).tolist()
        self.masks = np.flatnonzero(
            (words >> 23 == _AND_32) & (words & 31 == words >> 5 & 31)
        ).tolist()

    def op(self, position: int) -> Op:
        return (
            _OVER_POOL if position in self._over_pools else _translate(int(self._words[position]))
        )

    def offset(self, position: int) -> int:
        return 4 * self._numbers[position]

    def position_at(self, offset: int) -> int | None:
        position = bisect_left(self._numbers, offset // 4)
        return position if self._numbers[position : position + 1] == [offset // 4] else None

    def text(self, position: int) -> str:
        word = self._words[position]
        found = _decoder.disasm_lite(word.tobytes(), self.offset(position)) if word else ()
        if not (
            text := next(
                (f"{mnemonic} {operands}".strip() for _, _, mnemonic, operands in found), ""
            )
        ):
            return f".word {self._raw[position]:#x}"
        if not (match := _RELATIVE.fullmatch(text)):
            return text
        target = int(match["target"], 0)
        return match["start"] + (f"pool{target:x}" if text.startswith("ld") else self.label(target))
