"""Decodes x86-64 with iced-x86.

Every instruction is decoded, in iced's own loop. Only the few near a cmov are looked at from Python.
"""

import re
from bisect import bisect_left
from itertools import compress, count
from operator import attrgetter

from iced_x86 import (
    ConditionCode,
    Decoder,
    FlowControl,
    Formatter,
    FormatterSyntax,
    Instruction,
    InstructionInfoFactory,
    MemorySizeExt,
    MemorySizeOptions,
    Mnemonic,
    OpAccess,
    OpKind,
    Register,
    RegisterExt,
)

from jitasm.decode import ops
from jitasm.decode.ops import Code, Op

_GENERAL = {
    register: RegisterExt.number(RegisterExt.full_register(register))  # type: ignore[arg-type]
    for register in vars(Register).values()
    if isinstance(register, int) and RegisterExt.is_gpr(register)  # type: ignore[arg-type]
}
_BIT = {register: 1 << number for register, number in _GENERAL.items()}
_NARROW = {register for register in _GENERAL if RegisterExt.size(register) < 4}  # type: ignore[arg-type]
_CONDITIONS: dict[int, int] = {
    getattr(ConditionCode, name): number
    for number, name in enumerate(
        ["E", "NE", "B", "AE", "A", "BE", "L", "GE", "G", "LE", "S", "NS", "O", "NO", "P", "NP"]
    )
}
_SELECTS = {number for name, number in vars(Mnemonic).items() if name.startswith("CMOV")}
_PADDING = {Mnemonic.HLT, Mnemonic.INT3, Mnemonic.INVALID}
_NOTABLE = _SELECTS | _PADDING | {Mnemonic.LFENCE}
_KINDS: dict[int, int] = dict.fromkeys(_SELECTS, ops.SELECT) | {
    Mnemonic.CMP: ops.COMPARE,
    Mnemonic.TEST: ops.TEST,
    Mnemonic.AND: ops.AND,
    Mnemonic.LFENCE: ops.BARRIER,
    Mnemonic.HLT: ops.STOP,
}
_FLOWS = {FlowControl.CONDITIONAL_BRANCH: ops.BRANCH, FlowControl.UNCONDITIONAL_BRANCH: ops.JUMP}
_IMMEDIATES = {number for name, number in vars(OpKind).items() if name.startswith("IMMEDIATE")}
_KEEPS_VALUE = {
    OpAccess.READ,
    OpAccess.COND_READ,
    OpAccess.READ_WRITE,
    OpAccess.READ_COND_WRITE,
    OpAccess.COND_WRITE,
}
_WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
_LOADS = _KEEPS_VALUE - {OpAccess.COND_WRITE}

#: SpiderMonkey's slot for a far jump: jmp [rip+2]; ud2; then the address.
_FAR_JUMP = re.compile(re.escape(bytes.fromhex("ff25020000000f0b")) + b".{8}", re.S)
#: A near or a short jae, and then the first bytes of an `and` of a 32-bit register with a constant.
_BEFORE_MASK = re.compile(rb"(?:\x0f\x83....|\x73.)(?=\x25|\x41?[\x81\x83][\xe0-\xe7])", re.S)
_HLT = b"\xf4"
_MAX_CACHED = 100_000

_info = InstructionInfoFactory()
_formatter = Formatter(FormatterSyntax.MASM)
_formatter.hex_prefix, _formatter.hex_suffix, _formatter.uppercase_hex = "0x", "", False
_formatter.show_branch_size = _formatter.masm_add_ds_prefix32 = False
_formatter.rip_relative_addresses = True
_formatter.memory_size_options = MemorySizeOptions.ALWAYS
_ops: dict[bytes, Op] = {}
_ip = attrgetter("ip")
_mnemonic = attrgetter("mnemonic")
_is_relative = attrgetter("is_ip_rel_memory_operand")


def _operand(instruction: Instruction, number: int, op: Op) -> int:
    kind = instruction.op_kind(number)
    if kind == OpKind.REGISTER:
        return _GENERAL.get(instruction.op_register(number), ops.NOTHING)
    if kind in _IMMEDIATES:
        op.value = instruction.immediate(number)
        return ops.IMMEDIATE
    return ops.MEMORY if kind == OpKind.MEMORY else ops.NOTHING


def _note_registers(instruction: Instruction, op: Op) -> None:
    info = _info.info(instruction)
    for memory in info.used_memory():
        op.base |= _BIT.get(memory.base, 0)
        op.index |= _BIT.get(memory.index, 0)
        op.loads |= memory.access in _LOADS
    for used in info.used_registers():
        bit = _BIT.get(used.register, 0)
        if used.access in _WRITES:
            op.writes |= bit
        if used.access in _KEEPS_VALUE or used.register in _NARROW:
            op.reads |= bit
    if op.loads:  # What is loaded does not carry the value of its address.
        op.reads &= ~(op.base | op.index)


def _translate(instruction: Instruction) -> Op:
    mnemonic, flow = instruction.mnemonic, instruction.flow_control
    op = Op(
        instruction.len,
        _KINDS.get(mnemonic, ops.OTHER),
        sets_flags=bool(instruction.rflags_modified),
    )
    op.condition = _CONDITIONS.get(instruction.condition_code, ops.NOTHING)
    if flow in _FLOWS:
        op.kind, op.value = _FLOWS[flow], instruction.near_branch_target - instruction.ip
        return op
    if flow != FlowControl.NEXT:
        op.kind, op.traps = ops.STOP, mnemonic == Mnemonic.UD2
    _note_registers(instruction, op)
    op.displacement = instruction.memory_displacement
    if instruction.op_count == 2:
        op.target = op.first = _operand(instruction, 0, op)
        op.second = _operand(instruction, 1, op)
        op.wide = RegisterExt.is_gpr64(instruction.op0_register)
        if op.kind == ops.COMPARE:
            op.wide |= RegisterExt.is_gpr64(instruction.op1_register)
        elif op.kind == ops.SELECT:
            op.first, op.second = op.second, op.first
        elif op.target >= 0 and instruction.op0_register not in _NARROW:
            cleared = mnemonic in (Mnemonic.XOR, Mnemonic.SUB) and op.first == op.second
            if cleared or (mnemonic == Mnemonic.MOV and op.second == ops.IMMEDIATE):
                op.kind = ops.CONSTANT
    return op


def _tables(code: bytes, address: int) -> list[tuple[int, int]]:
    """Switch tables: aligned words that point into the object, unless they are the operand of a mov."""
    found = []
    high = (address >> 32).to_bytes(4, "little")
    at = code.find(high, 4) if address >> 32 else -1
    while at >= 0:
        start = at - 4
        if not (address + start) % 8 and 0 <= int.from_bytes(
            code[start : at + 4], "little"
        ) - address < len(code):
            operand = (
                start >= 2 and code[start - 2] & 0xFE == 0x48 and code[start - 1] & 0xF8 == 0xB8
            )
            if not operand:
                found.append((start, at + 4))
        at = code.find(high, at + 1)
    return found


def _blanked(code: bytes, ranges: list[tuple[int, int]]) -> bytes:
    if not ranges:
        return code
    copy = bytearray(code)
    for start, end in ranges:
        copy[start:end] = _HLT * len(copy[start:end])
    return bytes(copy)


class X86Code(Code):
    poison_register = 12
    directives = (".intel_syntax noprefix",)

    def __init__(self, code: bytes, address: int) -> None:
        # Data inside the code is replaced by padding: decoded, pointers and doubles give false cmovs.
        self._code = _blanked(
            code, [match.span() for match in _FAR_JUMP.finditer(code)] + _tables(code, address)
        )
        decoded = self._decoded = list(Decoder(64, self._code, ip=0))
        constants = [
            (start, start + MemorySizeExt.size(instruction.memory_size))
            for instruction in compress(decoded, map(_is_relative, decoded))
            if instruction.next_ip <= (start := instruction.ip_rel_memory_address) < len(code)
        ]
        if constants := [(start, end) for start, end in constants if end > start]:
            self._code = _blanked(self._code, constants)
            keep = max(bisect_left(decoded, min(constants)[0], key=_ip) - 1, 0)
            resume = decoded[keep].ip
            decoded[keep:] = Decoder(64, self._code[resume:], ip=resume)
        self.length = self.instructions = len(decoded)
        self.selects, self.barriers = [], []
        for position in compress(count(), map(_NOTABLE.__contains__, map(_mnemonic, decoded))):
            mnemonic = decoded[position].mnemonic
            if mnemonic in _SELECTS:
                self.selects.append(position)
            elif mnemonic == Mnemonic.LFENCE:
                self.barriers.append(position)
            else:
                self.instructions -= 1
        found = (self.position_at(match.end()) for match in _BEFORE_MASK.finditer(self._code))
        self.masks = [position for position in found if position is not None]
        self._known: list[Op | None] = [None] * self.length
        if len(_ops) > _MAX_CACHED:
            _ops.clear()

    def op(self, position: int) -> Op:
        op = self._known[position]
        if op is None:
            instruction = self._decoded[position]
            encoding = self._code[instruction.ip : instruction.next_ip]
            op = _ops.get(encoding)
            if op is None:
                op = _ops[encoding] = _translate(instruction)
            self._known[position] = op
        return op

    def offset(self, position: int) -> int:
        return self._decoded[position].ip

    def position_at(self, offset: int) -> int | None:
        position = bisect_left(self._decoded, offset, key=_ip)
        return position if position < self.length and self._decoded[position].ip == offset else None

    def text(self, position: int) -> str:
        instruction = self._decoded[position]
        if instruction.is_invalid:
            return ".byte " + ",".join(map(hex, self._code[instruction.ip : instruction.next_ip]))
        if instruction.op0_kind == OpKind.NEAR_BRANCH64:
            return f"{_formatter.format_mnemonic(instruction)} {self.label(instruction.near_branch_target)}"
        return _formatter.format(instruction)
