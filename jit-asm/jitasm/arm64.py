"""Decodes ARM64. Instructions have one size, so csel and csdb are found by their bits, and capstone does the rest."""

from functools import lru_cache
from typing import Any

import capstone
import numpy as np
from capstone import arm64_const as arm

from jitasm import ops
from jitasm.ops import Code, Op

_CSEL_MASK, _CSEL = 0x7FE00C00, 0x1A800000
_CSDB = 0xD503229F
_CONDITIONS = {
    getattr(arm, f"ARM64_CC_{name}"): number
    for number, name in enumerate(["EQ", "NE", "LO", "HS", "HI", "LS", "LT", "GE", "GT", "LE", "MI", "PL", "VS", "VC"])
}
_KINDS = {
    arm.ARM64_INS_CSEL: ops.SELECT,
    arm.ARM64_INS_CMP: ops.COMPARE,
    arm.ARM64_INS_TST: ops.TEST,
    arm.ARM64_INS_AND: ops.AND,
    **dict.fromkeys((arm.ARM64_INS_CBZ, arm.ARM64_INS_CBNZ, arm.ARM64_INS_TBZ, arm.ARM64_INS_TBNZ), ops.BRANCH),
    **dict.fromkeys((arm.ARM64_INS_BL, arm.ARM64_INS_BLR, arm.ARM64_INS_BR, arm.ARM64_INS_RET), ops.STOP),
    **dict.fromkeys((arm.ARM64_INS_BRK, arm.ARM64_INS_HLT, arm.ARM64_INS_UDF), ops.STOP),
}
_NUMBERS = {getattr(arm, f"ARM64_REG_{size}{number}"): number for size in "WX" for number in range(31)}
_NUMBERS |= {arm.ARM64_REG_WZR: ops.ZERO, arm.ARM64_REG_XZR: ops.ZERO}

_decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
_decoder.detail = True


def _bits(registers: list[int]) -> int:
    return sum({1 << number for register in registers if (number := _NUMBERS.get(register, -1)) >= 0})


def _operand(operand: Any, op: Op) -> int:
    if operand.type == arm.ARM64_OP_IMM:
        op.value = operand.imm << operand.shift.value & (1 << 64) - 1
        return ops.IMMEDIATE
    if operand.type == arm.ARM64_OP_MEM:
        op.base, op.index = _bits([operand.mem.base]), _bits([operand.mem.index])
        return ops.MEMORY
    return _NUMBERS.get(operand.reg, ops.NOTHING) if operand.type == arm.ARM64_OP_REG else ops.NOTHING


@lru_cache(maxsize=100_000)
def _translate(word: int) -> Op:
    instruction = next(_decoder.disasm(word.to_bytes(4, "little"), 0), None)
    if instruction is None or word == _CSDB:
        return Op(4, ops.BARRIER if instruction else ops.STOP)
    op = Op(4, _KINDS.get(instruction.id, ops.OTHER), _CONDITIONS.get(instruction.cc, ops.NOTHING))
    op.sets_flags, op.wide = bool(instruction.update_flags), bool(word >> 31)
    operands = [*(_operand(operand, op) for operand in instruction.operands), *[ops.NOTHING] * 3]
    if instruction.id == arm.ARM64_INS_B:
        op.kind = ops.JUMP if op.condition == ops.NOTHING else ops.BRANCH
        op.value = (op.value ^ 1 << 63) - (1 << 63)
        return op
    if op.kind in (ops.COMPARE, ops.TEST):
        op.first, op.second = operands[:2]
        return op
    op.target, op.first, op.second = operands[:3]
    op.reads, op.writes = map(_bits, instruction.regs_access())
    if ops.MEMORY in operands:
        op.loads = not instruction.mnemonic.startswith("st")
        op.reads, op.writes = 0, op.writes & ~op.base if instruction.writeback else op.writes
    elif instruction.id in (arm.ARM64_INS_MOV, arm.ARM64_INS_MOVZ) and op.first in (ops.IMMEDIATE, ops.ZERO):
        op.kind, op.reads = ops.CONSTANT, 0
    elif instruction.id == arm.ARM64_INS_MOVK:
        op.kind, op.field = ops.CONSTANT_PART, 0xFFFF << instruction.operands[1].shift.value
    elif op.kind != ops.BRANCH and op.writes:  # Capstone lists the target of some aliases as read, too.
        op.reads &= sum({1 << number for number in operands[1:] if number >= 0})
    return op


class Arm64Code(Code):
    poison_register = 23

    def __init__(self, code: bytes, address: int) -> None:
        words = np.frombuffer(code, "<u4", len(code) // 4).copy()
        # Literal pools: whatever an "ldr REGISTER, label" reads is data.
        for position in np.flatnonzero(words & 0x3B000000 == 0x18000000).tolist():
            word = int(words[position])
            distance = (word >> 5 & 0x7FFFF ^ 0x40000) - 0x40000
            if word and distance and position + distance >= 0:
                words[position + distance :][: (1, 2, 4 if word >> 26 & 1 else 1, 0)[word >> 30]] = 0
        self._words = words
        self.length, self.instructions = len(words), int(np.count_nonzero(words))
        self.selects = np.flatnonzero(words & _CSEL_MASK == _CSEL).tolist()
        self.barriers = np.flatnonzero(words == _CSDB).tolist()

    def op(self, position: int) -> Op:
        return _translate(int(self._words[position]))

    def offset(self, position: int) -> int:
        return 4 * position

    def position_at(self, offset: int) -> int | None:
        return offset // 4 if 0 <= offset < 4 * self.length else None

    def text(self, position: int) -> str:
        found = _decoder.disasm_lite(self._words[position].tobytes(), 4 * position)
        return next((f"{mnemonic} {operands}".strip() for _, _, mnemonic, operands in found), "(data)")
