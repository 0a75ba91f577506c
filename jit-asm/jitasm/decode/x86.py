"""Decodes x86-64 with iced-x86.

Every instruction is decoded in iced's own loop. Python looks only at the few near a cmov.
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

#: In bytes.
LONGEST_INSTRUCTION = 15
#: The ways in which an instruction may read, and may write, a register or memory.
READS = {OpAccess.READ, OpAccess.COND_READ, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
WRITES = {OpAccess.WRITE, OpAccess.COND_WRITE, OpAccess.READ_WRITE, OpAccess.READ_COND_WRITE}
#: The accesses after which a register's old value still matters. A cmov may keep its target's.
KEEPS_VALUE = READS | {OpAccess.COND_WRITE}

#: The start and the end of some bytes in a code object.
_Span = tuple[int, int]

_REGISTER_NUMBERS = {
    register: RegisterExt.number(RegisterExt.full_register(register))  # type: ignore[arg-type]
    for register in vars(Register).values()
    if isinstance(register, int) and RegisterExt.is_gpr(register)  # type: ignore[arg-type]
}
_REGISTER_BITS = {register: 1 << number for register, number in _REGISTER_NUMBERS.items()}
#: A write to 8 or 16 bits of a register keeps the other bits.
_NARROW = {
    register
    for register in _REGISTER_NUMBERS
    if RegisterExt.size(register) < 4  # type: ignore[arg-type]
}
#: In the order in which `ops` numbers conditions.
_CONDITION_PAIRS = [
    (ConditionCode.E, ConditionCode.NE),
    (ConditionCode.B, ConditionCode.AE),
    (ConditionCode.A, ConditionCode.BE),
    (ConditionCode.L, ConditionCode.GE),
    (ConditionCode.G, ConditionCode.LE),
    (ConditionCode.S, ConditionCode.NS),
    (ConditionCode.O, ConditionCode.NO),
    (ConditionCode.P, ConditionCode.NP),
]
_CONDITIONS = ops.number_conditions(_CONDITION_PAIRS)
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

#: SpiderMonkey's slot for a far jump: jmp [rip+2]; ud2; then the address.
_FAR_JUMP = re.compile(re.escape(bytes.fromhex("ff25020000000f0b")) + b".{8}", re.S)
#: A near or a short jae, and then the first bytes of an `and` of a 32-bit register with a constant.
_BEFORE_MASK = re.compile(rb"(?:\x0f\x83....|\x73.)(?=\x25|\x41?[\x81\x83][\xe0-\xe7])", re.S)
#: The two bytes before the operand of a mov of a 64-bit constant.
_MOV_64 = re.compile(rb"[\x48\x49][\xb8-\xbf]")
_HLT = b"\xf4"
_MAX_CACHED = 100_000

_info = InstructionInfoFactory()
_formatter = Formatter(FormatterSyntax.MASM)
_formatter.hex_prefix = "0x"
_formatter.hex_suffix = ""
_formatter.uppercase_hex = False
_formatter.show_branch_size = False
_formatter.masm_add_ds_prefix32 = False
_formatter.rip_relative_addresses = True
_formatter.memory_size_options = MemorySizeOptions.ALWAYS
_ops_by_encoding: dict[bytes, Op] = {}

# With these, `map` goes over every instruction without a loop in Python.
_ip = attrgetter("ip")
_mnemonic = attrgetter("mnemonic")
_is_relative = attrgetter("is_ip_rel_memory_operand")


def _operand(instruction: Instruction, number: int, op: Op) -> int:
    """Returns an operand as `ops` numbers it, and notes an immediate's value in `op`."""
    kind = instruction.op_kind(number)
    if kind == OpKind.REGISTER:
        return _REGISTER_NUMBERS.get(instruction.op_register(number), ops.NOTHING)
    if kind in _IMMEDIATES:
        op.value = instruction.immediate(number)
        return ops.IMMEDIATE
    return ops.MEMORY if kind == OpKind.MEMORY else ops.NOTHING


def _note_registers(instruction: Instruction, op: Op) -> None:
    info = _info.info(instruction)
    for memory in info.used_memory():
        op.base |= _REGISTER_BITS.get(memory.base, 0)
        op.index |= _REGISTER_BITS.get(memory.index, 0)
        if memory.access in READS:
            op.loads = True
    for used in info.used_registers():
        bit = _REGISTER_BITS.get(used.register, 0)
        if used.access in WRITES:
            op.writes |= bit
        if used.access in KEEPS_VALUE or used.register in _NARROW:
            op.reads |= bit
    if op.loads:  # What is loaded does not carry the value of its address.
        op.reads &= ~(op.base | op.index)


def _note_two_operands(instruction: Instruction, op: Op) -> None:
    op.target = op.first = _operand(instruction, 0, op)
    op.second = _operand(instruction, 1, op)
    op.wide = RegisterExt.is_gpr64(instruction.op0_register)
    if op.kind == ops.COMPARE:
        op.wide = op.wide or RegisterExt.is_gpr64(instruction.op1_register)
    elif op.kind == ops.SELECT:
        op.first, op.second = op.second, op.first
    elif op.target >= 0 and instruction.op0_register not in _NARROW:
        mnemonic = instruction.mnemonic
        clears = mnemonic in (Mnemonic.XOR, Mnemonic.SUB) and op.first == op.second
        if clears or (mnemonic == Mnemonic.MOV and op.second == ops.IMMEDIATE):
            op.kind = ops.CONSTANT


def _translate(instruction: Instruction) -> Op:
    mnemonic = instruction.mnemonic
    flow = instruction.flow_control
    op = Op(instruction.len, _KINDS.get(mnemonic, ops.OTHER))
    op.sets_flags = bool(instruction.rflags_modified)
    op.condition = _CONDITIONS.get(instruction.condition_code, ops.NOTHING)
    if flow in _FLOWS:
        op.kind = _FLOWS[flow]
        op.value = instruction.near_branch_target - instruction.ip
        return op
    if flow != FlowControl.NEXT:
        op.kind = ops.STOP
        op.traps = mnemonic == Mnemonic.UD2
        op.calls = mnemonic == Mnemonic.CALL
    _note_registers(instruction, op)
    op.displacement = instruction.memory_displacement
    if instruction.op_count == 2:
        _note_two_operands(instruction, op)
        op.takes_double = op.wide and mnemonic in (Mnemonic.MOVQ, Mnemonic.VMOVQ)
    return op


def _switch_tables(code: bytes, address: int) -> list[_Span]:
    """Finds the aligned words that point into the object, and are not the operand of a mov."""
    if not address >> 32:
        return []
    entries = []
    high_half = (address >> 32).to_bytes(4, "little")
    high_at = code.find(high_half, 4)
    while high_at >= 0:
        start, end = high_at - 4, high_at + 4
        if (address + start) % 8 == 0:
            target = int.from_bytes(code[start:end], "little") - address
            is_operand = start >= 2 and _MOV_64.match(code, start - 2)
            if 0 <= target < len(code) and not is_operand:
                entries.append((start, end))
        high_at = code.find(high_half, high_at + 1)
    return entries


def _constants(decoded: list[Instruction], code_size: int) -> list[_Span]:
    """Finds the data that instructions read from later in their own object."""
    spans = []
    for instruction in compress(decoded, map(_is_relative, decoded)):
        start = instruction.ip_rel_memory_address
        if instruction.next_ip <= start < code_size:
            size = MemorySizeExt.size(instruction.memory_size)
            if size:
                spans.append((start, start + size))
    return spans


def _blanked(code: bytes, spans: list[_Span]) -> bytes:
    """Returns the code with padding in place of those spans."""
    if not spans:
        return code
    copy = bytearray(code)
    for start, end in spans:
        copy[start:end] = _HLT * len(copy[start:end])
    return bytes(copy)


def _decode_without_data(code: bytes, address: int) -> tuple[bytes, list[Instruction]]:
    """Returns the code with padding in place of its data, and the instructions of that.

    Pointers and doubles would decode as false cmovs.
    """
    far_jumps = [match.span() for match in _FAR_JUMP.finditer(code)]
    code = _blanked(code, far_jumps + _switch_tables(code, address))
    decoded = list(Decoder(64, code, ip=0))
    constants = _constants(decoded, len(code))
    if constants:
        code = _blanked(code, constants)
        first_constant, _ = min(constants)
        unchanged = max(bisect_left(decoded, first_constant, key=_ip) - 1, 0)
        resume_at = decoded[unchanged].ip
        decoded[unchanged:] = Decoder(64, code[resume_at:], ip=resume_at)
    return code, decoded


class X86Code(Code):
    """One x86-64 code object, decoded."""

    poison_register = 12
    stack_register = 4
    directives = (".intel_syntax noprefix",)

    def __init__(self, code: bytes, address: int) -> None:
        self._code, self._decoded = _decode_without_data(code, address)
        self.length = len(self._decoded)
        self.instructions = self.length
        self.selects = []
        self.barriers = []
        is_notable = map(_NOTABLE.__contains__, map(_mnemonic, self._decoded))
        for position in compress(count(), is_notable):
            mnemonic = self._decoded[position].mnemonic
            if mnemonic in _SELECTS:
                self.selects.append(position)
            elif mnemonic == Mnemonic.LFENCE:
                self.barriers.append(position)
            else:
                self.instructions -= 1
        masks = (self.position_at(match.end()) for match in _BEFORE_MASK.finditer(self._code))
        self.masks = [position for position in masks if position is not None]
        self._ops: list[Op | None] = [None] * self.length
        if len(_ops_by_encoding) > _MAX_CACHED:
            _ops_by_encoding.clear()

    def op(self, position: int) -> Op:
        op = self._ops[position]
        if op is None:
            instruction = self._decoded[position]
            encoding = self._code[instruction.ip : instruction.next_ip]
            op = _ops_by_encoding.get(encoding)
            if op is None:
                op = _ops_by_encoding[encoding] = _translate(instruction)
            self._ops[position] = op
        return op

    def offset(self, position: int) -> int:
        return self._decoded[position].ip

    def position_at(self, offset: int) -> int | None:
        position = bisect_left(self._decoded, offset, key=_ip)
        if position < self.length and self._decoded[position].ip == offset:
            return position
        return None

    def text(self, position: int) -> str:
        instruction = self._decoded[position]
        if instruction.is_invalid:
            encoding = self._code[instruction.ip : instruction.next_ip]
            return ".byte " + ",".join(map(hex, encoding))
        if instruction.op0_kind == OpKind.NEAR_BRANCH64:
            mnemonic = _formatter.format_mnemonic(instruction)
            return f"{mnemonic} {self.label(instruction.near_branch_target)}"
        return _formatter.format(instruction)
