"""Decodes ARM64.

Instructions have one size, so csel and csdb are found by their bits. Capstone does the rest.
"""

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

_Words = NDArray[np.uint32]

_SIZE = 4
_ALL_ONES = (1 << 64) - 1

# An instruction is known by the value of the bits in its mask.
_CSEL_MASK, _CSEL = 0x7FE00C00, 0x1A800000
#: csetm x23, on any condition.
_SET_POISON_MASK, _SET_POISON = 0xFFFF0FFF, 0xDA9F03F7
#: ldr REGISTER, label.
_LOAD_LITERAL_MASK, _LOAD_LITERAL = 0x3B000000, 0x18000000
_JUMP_MASK, _JUMP = 0xFC000000, 0x14000000
_JUMP_FORWARDS_MASK = 0xFE000000
#: V8 starts a constant pool with a load into the zero register.
_V8_POOL_MASK, _V8_POOL = 0xFF00001F, 0x5800001F
#: SpiderMonkey starts one with a word whose high half is all ones.
_SPIDERMONKEY_POOL_MASK, _SPIDERMONKEY_POOL = 0xFFFF0000, 0xFFFF0000
#: This mask leaves out the register of a move of 16 bits, and its width.
_MOVE_MASK = 0x7FFFFFE0
_MOVZ_LOW_HALF = 0x52800000
_MOVK_HIGH_HALF = 0x72A00000
#: The top nine bits of an `and` of a 32-bit register with a constant.
_AND_32 = 0b000100100
_CSDB = 0xD503229F
#: The undefined instruction that SpiderMonkey uses.
_TRAP = 0xD4A00000

_OVER_POOL = Op(_SIZE)
#: The instructions whose last operand is an address.
_RELATIVE = re.compile(r"(?P<start>(b|bl|b\.\w+|[ct]bn?z|adrp?|ldr|ldrsw) [^[]*)#(?P<target>-?\w+)")
#: In the order in which `ops` numbers conditions.
_CONDITION_PAIRS = [
    (arm.ARM64_CC_EQ, arm.ARM64_CC_NE),
    (arm.ARM64_CC_LO, arm.ARM64_CC_HS),
    (arm.ARM64_CC_HI, arm.ARM64_CC_LS),
    (arm.ARM64_CC_LT, arm.ARM64_CC_GE),
    (arm.ARM64_CC_GT, arm.ARM64_CC_LE),
    (arm.ARM64_CC_MI, arm.ARM64_CC_PL),
    (arm.ARM64_CC_VS, arm.ARM64_CC_VC),
]
_CONDITIONS = ops.number_conditions(_CONDITION_PAIRS)
_KINDS = {
    arm.ARM64_INS_CSEL: ops.SELECT,
    arm.ARM64_INS_CMP: ops.COMPARE,
    arm.ARM64_INS_TST: ops.TEST,
    arm.ARM64_INS_AND: ops.AND,
    arm.ARM64_INS_CBZ: ops.BRANCH,
    arm.ARM64_INS_CBNZ: ops.BRANCH,
    arm.ARM64_INS_TBZ: ops.BRANCH,
    arm.ARM64_INS_TBNZ: ops.BRANCH,
    arm.ARM64_INS_BL: ops.STOP,
    arm.ARM64_INS_BLR: ops.STOP,
    arm.ARM64_INS_BR: ops.STOP,
    arm.ARM64_INS_RET: ops.STOP,
    arm.ARM64_INS_BRK: ops.STOP,
    arm.ARM64_INS_HLT: ops.STOP,
    arm.ARM64_INS_UDF: ops.STOP,
}
_MOVES = (arm.ARM64_INS_MOV, arm.ARM64_INS_MOVZ)
_REGISTER_NUMBERS = {
    getattr(arm, f"ARM64_REG_{size}{number}"): number for size in "WX" for number in range(31)
}
_REGISTER_NUMBERS |= {arm.ARM64_REG_WZR: ops.ZERO, arm.ARM64_REG_XZR: ops.ZERO}

_decoder = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
_decoder.detail = True


def _signed(value: int, bits: int) -> int:
    """Reads a field of the given width as two's complement."""
    sign = 1 << (bits - 1)
    return (value ^ sign) - sign


def _register_set(registers: list[int]) -> int:
    """Returns a bit for each general register among capstone's `registers`."""
    bits = 0
    for register in registers:
        number = _REGISTER_NUMBERS.get(register, ops.NOTHING)
        if number >= 0:
            bits |= 1 << number
    return bits


def _operand(operand: Any, op: Op) -> int:
    """Returns an operand as `ops` numbers it, and notes its value or its address in `op`."""
    if operand.type == arm.ARM64_OP_IMM:
        op.value = (operand.imm << operand.shift.value) & _ALL_ONES
        return ops.IMMEDIATE
    if operand.type == arm.ARM64_OP_MEM:
        op.base = _register_set([operand.mem.base])
        op.index = _register_set([operand.mem.index])
        op.displacement = operand.mem.disp
        return ops.MEMORY
    if operand.type == arm.ARM64_OP_REG:
        return _REGISTER_NUMBERS.get(operand.reg, ops.NOTHING)
    return ops.NOTHING


def _note_dataflow(instruction: Any, operands: list[int], op: Op) -> None:
    """Notes in `op` which registers it reads and writes, and whether it makes a constant."""
    read, written = instruction.regs_access()
    op.reads = _register_set(read)
    op.writes = _register_set(written)
    if ops.MEMORY in operands:
        op.loads = not instruction.mnemonic.startswith("st")
        op.reads = 0
        if instruction.writeback:
            op.writes &= ~op.base
    elif instruction.id in _MOVES and op.first in (ops.IMMEDIATE, ops.ZERO):
        op.kind = ops.CONSTANT
        op.reads = 0
    elif instruction.id == arm.ARM64_INS_MOVK:
        op.kind = ops.CONSTANT_PART
        op.field = 0xFFFF << instruction.operands[1].shift.value
    elif op.kind != ops.BRANCH and op.writes:
        # Capstone lists the target of some aliases as read, too.
        sources = {number for number in operands[1:] if number >= 0}
        op.reads &= sum(1 << number for number in sources)


@lru_cache(maxsize=100_000)
def _translate(word: int) -> Op:
    instruction = next(_decoder.disasm(word.to_bytes(_SIZE, "little"), 0), None)
    if instruction is None:
        return Op(_SIZE, ops.STOP, traps=word == _TRAP)
    if word == _CSDB:
        return Op(_SIZE, ops.BARRIER)
    op = Op(
        _SIZE,
        kind=_KINDS.get(instruction.id, ops.OTHER),
        condition=_CONDITIONS.get(instruction.cc, ops.NOTHING),
        sets_flags=bool(instruction.update_flags),
        wide=bool(word >> 31),
    )
    operands = [_operand(operand, op) for operand in instruction.operands]
    operands += [ops.NOTHING] * 3
    if instruction.id == arm.ARM64_INS_B:
        op.kind = ops.JUMP if op.condition == ops.NOTHING else ops.BRANCH
        op.value = _signed(op.value, 64)
    elif (word & _SET_POISON_MASK) == _SET_POISON:
        op = Op(
            _SIZE,
            kind=ops.SELECT,
            condition=op.condition,
            target=operands[0],
            first=ops.IMMEDIATE,
            second=ops.ZERO,
            wide=True,
            writes=1 << operands[0],
        )
    elif op.kind in (ops.COMPARE, ops.TEST):
        op.first, op.second = operands[:2]
        op.reads = sum(1 << number for number in set(operands) if number >= 0)
    else:
        op.target, op.first, op.second = operands[:3]
        op.calls = instruction.id in (arm.ARM64_INS_BL, arm.ARM64_INS_BLR)
        op.takes_double = instruction.id == arm.ARM64_INS_FMOV and op.wide and op.target >= 0
        _note_dataflow(instruction, operands, op)
    return op


def _words_of(code: bytes) -> _Words:
    return np.frombuffer(code, "<u4", len(code) // _SIZE)


def _matches(words: _Words, mask: int, value: int) -> NDArray[np.bool_]:
    return np.asarray((words & mask) == value)


def _positions(is_wanted: NDArray[np.bool_]) -> list[int]:
    positions: list[int] = np.flatnonzero(is_wanted).tolist()
    return positions


def builds_constant(code: bytes, value: int) -> bool:
    """Tells whether the code has a movz of the value's low half and a movk of its high half.

    They may go to any register.
    """
    moves = _words_of(code) & _MOVE_MASK
    low_half = _MOVZ_LOW_HALF | ((value & 0xFFFF) << 5)
    high_half = _MOVK_HIGH_HALF | ((value >> 16) << 5)
    return low_half in moves and high_half in moves


def _offset_field(word: int) -> int:
    """Returns the 19 bits in which a load of a literal has its distance in words."""
    return (word >> 5) & 0x7FFFF


def _literal_words(load: int) -> int:
    """Returns how many words a load of a literal reads. A prefetch reads none."""
    is_vector = (load >> 26) & 1
    by_opcode = (1, 2, 4, 0) if is_vector else (1, 2, 1, 0)
    return by_opcode[load >> 30]


def _without_data(code: bytes, address: int) -> _Words:
    """Returns the words with 0, which is no instruction, for each one that is known to be data."""
    words = _words_of(code).copy()
    # A switch table holds addresses in its own object.
    pointers = words[:-1] | (words[1:].astype(np.uint64) << np.uint64(32))
    entries = np.flatnonzero((pointers - np.uint64(address) < len(code)) & (pointers > 0))
    words[entries] = 0
    words[entries + 1] = 0
    # Whatever an "ldr REGISTER, label" reads is a literal. V8's mark of a pool only looks like one.
    loads_literal = _matches(words, _LOAD_LITERAL_MASK, _LOAD_LITERAL)
    marks_pool = _matches(words, _V8_POOL_MASK, _V8_POOL)
    for position in _positions(loads_literal & ~marks_pool):
        word = int(words[position])
        distance = _signed(_offset_field(word), 19)
        literal = position + distance
        if word and distance and literal >= 0:
            words[literal : literal + _literal_words(word)] = 0
    return words


def _pool_size(header: int) -> int:
    """Returns the words in a constant pool, with its header."""
    if (header & _SPIDERMONKEY_POOL_MASK) == _SPIDERMONKEY_POOL:
        return header & 0x7FFF
    return 1 + _offset_field(header)


def _pools(words: _Words) -> Iterator[tuple[int, int]]:
    """Yields where each jump over a constant pool is, and where it lands.

    An assembler puts a pool wherever one is due.
    """
    starts_pool = _matches(words, _SPIDERMONKEY_POOL_MASK, _SPIDERMONKEY_POOL)
    starts_pool |= _matches(words, _V8_POOL_MASK, _V8_POOL)
    jumps_forwards = _matches(words, _JUMP_FORWARDS_MASK, _JUMP)
    last_landing = 0
    for jump in _positions(jumps_forwards[:-1] & starts_pool[1:]):
        landing = jump + (int(words[jump]) & 0x1FFFFFF)
        pool_end = jump + 1 + _pool_size(int(words[jump + 1]))
        if jump < last_landing or not pool_end <= landing <= len(words):
            continue
        # Only veneers, which are jumps, may follow the pool. A jump that merely happens to stand
        # before a pool goes over other code too.
        if _matches(words[pool_end:landing], _JUMP_MASK, _JUMP).all():
            last_landing = landing
            yield jump, landing


def _selects(words: _Words) -> list[int]:
    """Returns the positions of each csel, and of each start of V8's poison that has its csdb."""
    selects = _positions(_matches(words, _CSEL_MASK, _CSEL))
    for position in _positions(_matches(words, _SET_POISON_MASK, _SET_POISON)):
        if _CSDB in words[position + 1 : position + 3]:
            selects.append(position)
    return sorted(selects)


def _masks(words: _Words) -> list[int]:
    """Returns the positions of each `and` with a constant whose target is also its source."""
    targets = words & 31
    sources = (words >> 5) & 31
    return _positions(((words >> 23) == _AND_32) & (targets == sources))


class Arm64Code(Code):
    """One ARM64 code object, decoded.

    A constant pool has no positions, and the jump over it counts as an ordinary instruction. So
    a pool splits no sequence.
    """

    poison_register = 23
    stack_register = 28
    barrier = "csdb"

    def __init__(self, code: bytes, address: int) -> None:
        raw = _words_of(code)
        pools = dict(_pools(raw))
        is_kept = np.ones(len(raw), bool)
        for jump, landing in pools.items():
            is_kept[jump + 1 : landing] = False
        #: For each position, the number of its word in the code.
        self._word_numbers = _positions(is_kept)
        self._over_pools = {bisect_left(self._word_numbers, jump) for jump in pools}
        self._words = _without_data(code, address)[is_kept]
        self._raw = raw[is_kept]
        self.length = len(self._words)
        self.instructions = int(np.count_nonzero(self._words))
        self.selects = _selects(self._words)
        self.barriers = _positions(self._words == _CSDB)
        self.masks = _masks(self._words)

    def op(self, position: int) -> Op:
        if position in self._over_pools:
            return _OVER_POOL
        return _translate(int(self._words[position]))

    def offset(self, position: int) -> int:
        return _SIZE * self._word_numbers[position]

    def position_at(self, offset: int) -> int | None:
        word_number = offset // _SIZE
        position = bisect_left(self._word_numbers, word_number)
        if position < self.length and self._word_numbers[position] == word_number:
            return position
        return None

    def text(self, position: int) -> str:
        word = self._words[position]
        decoded = next(_decoder.disasm_lite(word.tobytes(), self.offset(position)), None)
        if not word or decoded is None:
            return f".word {self._raw[position]:#x}"
        _, _, mnemonic, operands = decoded
        text = f"{mnemonic} {operands}".strip()
        match = _RELATIVE.fullmatch(text)
        if not match:
            return text
        target = int(match["target"], 0)
        label = f"pool{target:x}" if text.startswith("ld") else self.label(target)
        return match["start"] + label
