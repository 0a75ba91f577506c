"""Says why a conditional move is there, from its operands, its flags and where they come from.

The rules name no register but V8's poison mask, and no flag bit or field offset, so they hold
across versions.
"""

from dataclasses import dataclass
from typing import NamedTuple

from jitasm.decode import dataflow, ops
from jitasm.decode.ops import Code, Op

#: "bounds" is Wasmtime's Spectre guard for the address of a memory or table access.
MITIGATIONS = ("index", "object", "string", "value", "poison", "bounds")
CLASSES = (*MITIGATIONS, "other")

#: The one idiom that has no conditional move.
MASK = "index, masked with and"

#: The idiom whose move protects nothing: the access lies on the other side of its branch.
BEFORE_TRAP = "index, on the way to a trap"

_ALL_ONES = (1 << 64) - 1
#: The top 16 bits of the largest double in SpiderMonkey's NaN-boxing: sign, exponent and quiet bit.
NAN_BOX = 0xFFF8
_UNSIGNED = (ops.BELOW, ops.ABOVE_OR_EQUAL, ops.ABOVE, ops.BELOW_OR_EQUAL)
_EQUALITY = (ops.EQUAL, ops.NOT_EQUAL)
#: The instructions that prepare a sequence's operands, and how far before its move they may begin.
_PREPARING = (ops.CONSTANT, ops.CONSTANT_PART, ops.AND)
_MAX_PREPARATION_DISTANCE = 6

#: A class and an idiom.
_Label = tuple[str, str]


class Classification(NamedTuple):
    kind: str
    idiom: str
    #: Whether a conditional branch reads the same flags first.
    guarded: bool
    #: Where the sequence begins.
    start: int
    #: The positions that would not be there without the mitigation.
    added: list[int]


@dataclass(slots=True)
class _Select:
    """A conditional move, with the instruction that set its flags."""

    code: Code
    position: int
    op: Op
    flags_at: int
    flags: Op

    def constant(self, operand: int) -> int | None:
        return dataflow.constant(self.code, self.position, operand)

    def is_zero(self, operand: int) -> bool:
        return self.constant(operand) == 0

    def load_of(self, operand: int) -> Op | None:
        """Returns the instruction that loads an operand, if one does.

        That is the move itself. On ARM64 it is a load between the flags and the move, which a
        branch may skip.
        """
        if operand == ops.MEMORY:
            return self.op
        defined_at = dataflow.definition(self.code, self.position, operand)
        if defined_at is None or defined_at <= self.flags_at:
            return None
        definition = self.code.op(defined_at)
        return definition if definition.loads else None

    def tests_memory_at(self, register: int, depth: int) -> bool:
        """Tells whether the flags come from memory that the register points to."""
        if register < 0:
            return False
        return bool(dataflow.loaded_through(self.code, self.flags_at, depth) & (1 << register))

    def is_before_trap(self) -> bool:
        following = self.position + 1
        return following < self.code.length and self.code.op(following).traps


def _barrier_after(code: Code, position: int) -> int | None:
    """Returns the barrier that comes next, or next after the jump over a constant pool."""
    following = position + 1
    if following + 1 < code.length:
        span = code.offset(following + 1) - code.offset(following)
        if span > code.op(following).size:
            following += 1
    if following < code.length and code.op(following).kind == ops.BARRIER:
        return following
    return None


def _is_checked_object(code: Code, position: int, register: int, flags_at: int | None) -> bool:
    """Tells whether the register was read through for the flags, or is by the next instruction."""
    bases = 0
    if flags_at is not None:
        bases |= dataflow.loaded_through(code, flags_at, 4)
    if position + 1 < code.length:
        bases |= code.op(position + 1).base
    return bool(bases & (1 << register))


def _poison_idiom(code: Code, position: int, op: Op, flags_at: int | None) -> str | None:
    """Returns the idiom of a select into V8's poison register, if it sets or clears the mask.

    V8 clears its mask on both sides of a branch, so the flags may be set far away.
    """
    if ops.ZERO in (op.first, op.second):
        if _barrier_after(code, position) is None:
            return None
        return "poison start" if op.first == ops.IMMEDIATE else "poison update"
    source = dataflow.constant(code, position, op.first)
    if source == _ALL_ONES and dataflow.constant(code, position, op.second) == 0:
        return "poison start"
    zeroed_at = dataflow.definition(code, position, op.first)
    if source != 0 or zeroed_at is None:
        return None
    if flags_at is not None and zeroed_at < flags_at:
        return None
    # SpiderMonkey has the same three instructions, but there the register is the checked object.
    return None if _is_checked_object(code, position, op.target, flags_at) else "poison update"


def _after_branch(select: _Select, condition: int) -> _Label | None:
    """Labels a move that repeats a branch that was not taken. It acts only under misspeculation."""
    op = select.op
    flags = select.flags
    if condition == op.condition:
        safe, normal = op.first, op.second
    else:
        safe, normal = op.second, op.first
    if normal != op.target or flags.kind != ops.COMPARE:
        return None
    compared = (flags.first, flags.second)
    if condition in _UNSIGNED and normal in compared:
        zeroes = select.is_zero(safe)
        clamps = safe != normal and safe in compared
        # Wasm's check may branch when it is in bounds, and so leave the move where it never runs.
        if (zeroes or clamps) and select.is_before_trap():
            return "index", BEFORE_TRAP
        if zeroes:
            return "index", "index, fused with its bounds check"
        if clamps:
            return "index", "index, clamped to the limit"
    replaces_pointer = op.wide and safe not in (ops.MEMORY, normal)
    if condition in _EQUALITY and replaces_pointer and select.constant(safe) in (None, 0):
        idiom = "object guard" if condition == ops.NOT_EQUAL else "object guard, list"
        return "object", idiom
    return None


def _string_with_one_flag(select: _Select) -> _Label | None:
    """Labels a select on a `test` of one of a string's flags."""
    op = select.op
    if load := select.load_of(op.first):
        # Choosing inline characters looks the same, but starts from an address and not from zero.
        if select.tests_memory_at(load.base_register, 1) and select.is_zero(op.second):
            return "string", "string, rope"
        return None
    zeroes_if_true = op.second == op.target and select.is_zero(op.first)
    zeroes_if_false = op.first == op.target and op.second == ops.ZERO
    if (zeroes_if_true or zeroes_if_false) and select.tests_memory_at(op.target, 1):
        return "string", "string guard"
    return None


def _string_with_several_flags(select: _Select) -> _Label | None:
    """Labels a select on a comparison of a string's masked flags."""
    op = select.op
    masked = select.flags.first
    masked_at = dataflow.definition(select.code, select.flags_at, masked)
    if masked_at is None or select.code.op(masked_at).kind != ops.AND:
        return None
    if op.first == masked and op.second == op.target and select.tests_memory_at(op.target, 2):
        return "string", "string, several flags"
    return None


def _on_equality(select: _Select) -> _Label | None:
    """Labels a select without a branch, on a test or a comparison for equality."""
    if not select.op.wide or select.flags.second != ops.IMMEDIATE:
        return None
    if select.flags.kind == ops.TEST:
        return _string_with_one_flag(select)
    if select.flags.kind == ops.COMPARE:
        return _string_with_several_flags(select)
    return None


def _bounds(select: _Select) -> _Label | None:
    """Labels a select that zeroes an address which is out of bounds, just before its use."""
    op = select.op
    flags = select.flags
    if not op.wide or op.second != op.target or op.target in (flags.first, flags.second):
        return None
    if not select.is_zero(op.first):
        return None
    use, _ = dataflow.uses(select.code, select.position, 2)
    if use and use.as_base:
        return "bounds", "bounds guard of an address"
    return None


def _on_order(select: _Select) -> _Label | None:
    """Labels a select without a branch, on which of two unsigned values is the smaller."""
    op = select.op
    flags = select.flags
    conditions = (ops.BELOW, ops.ABOVE, ops.ABOVE_OR_EQUAL)
    if flags.kind != ops.COMPARE or op.condition not in conditions or op.first < 0:
        return None
    if op.condition == ops.BELOW:
        smaller, larger = flags.first, flags.second
    else:
        smaller, larger = flags.second, flags.first
    if op.first != smaller or op.condition == ops.ABOVE_OR_EQUAL:
        return _bounds(select)
    if op.second != larger:
        return ("index", "index, without a branch") if select.is_zero(op.second) else None
    limit = select.constant(op.first)
    if op.wide and limit is not None and limit >> 48 == NAN_BOX:
        return "value", "value clamp"
    return None


def _repeated_branch(select: _Select, branches: list[int]) -> int | None:
    """Returns the condition of the nearest branch that the move repeats, or repeats inverted."""
    for condition in branches:
        if condition in (select.op.condition, select.op.condition ^ 1):
            # ARM64 has no move from memory, so a rope guard branches over a load.
            skips_load = select.flags.kind == ops.TEST and select.load_of(select.op.first)
            return None if skips_load else condition
    return None


def _label(code: Code, position: int, flags_at: int | None, branches: list[int]) -> _Label | None:
    """Returns a site's class and idiom, or None if no rule knows it."""
    op = code.op(position)
    if op.kind == ops.AND:
        return "index", MASK
    if op.target == code.poison_register and op.wide:
        idiom = _poison_idiom(code, position, op, flags_at)
        if idiom:
            return "poison", idiom
    if flags_at is None:
        return None
    select = _Select(code, position, op, flags_at, code.op(flags_at))
    repeated = _repeated_branch(select, branches)
    if repeated is not None:
        return _after_branch(select, repeated)
    label = _on_equality(select) if op.condition in _EQUALITY else _on_order(select)
    if code.wasm and label and label[0] in MITIGATIONS:
        return None  # The program's own select. Each of wasm's mitigations follows its branch.
    return label


def _added(code: Code, position: int, flags_at: int | None, guarded: bool) -> list[int]:
    """Returns the move, a comparison that no branch shares, and the constant that is selected."""
    op = code.op(position)
    added = [position]
    if op.kind == ops.AND:
        return added
    checked: tuple[int, ...] = ()
    if flags_at is not None:
        if guarded:
            flags = code.op(flags_at)
            checked = (flags.first, flags.second)
        else:
            added.append(flags_at)
    for operand in (op.first, op.second):
        if operand in checked:
            continue
        defined_at = dataflow.definition(code, position, operand)
        if defined_at is not None and code.op(defined_at).kind == ops.CONSTANT:
            added.append(defined_at)
            break
    return added


def _masks_index(code: Code, position: int) -> bool:
    """Tells whether an `and` masks an index that was just checked against a power of two.

    Such an index is in bounds already, unless the check was mispredicted.
    """
    flags_at, branches = dataflow.flags_source(code, position)
    if flags_at is None or branches != [ops.ABOVE_OR_EQUAL]:
        return False
    op = code.op(position)
    flags = code.op(flags_at)
    if flags.kind != ops.COMPARE or flags.first != op.target or flags.second != ops.IMMEDIATE:
        return False
    written_at = dataflow.definition(code, position, op.target)
    if written_at is not None and written_at > flags_at:
        return False
    limit = flags.value
    return limit == op.value + 1 and limit.bit_count() == 1


def site_positions(code: Code) -> list[int]:
    """Returns what `classify` takes: every conditional move, and each `and` that masks an index."""
    if code.wasm:
        return code.selects
    masks = [position for position in code.masks if _masks_index(code, position)]
    return sorted(code.selects + masks) if masks else code.selects


def _poison_barrier(code: Code, position: int) -> int | None:
    """Returns the barrier with which V8 ends an update of its poison mask, on ARM64 only."""
    if code.barrier == "lfence" or code.op(position).target != code.poison_register:
        return None
    return _barrier_after(code, position)


def own_barriers(code: Code) -> list[int]:
    """Returns the barriers that are a mitigation by themselves, and no part of V8's poisoning."""
    if not code.barriers:
        return []
    of_poison = {_poison_barrier(code, position) for position in code.selects}
    return [position for position in code.barriers if position not in of_poison]


def classify(code: Code, position: int) -> Classification:
    """Gives a site its class and idiom, and finds the other instructions of its sequence."""
    flags_at, branches = dataflow.flags_source(code, position)
    guarded = bool(branches)
    start = position if flags_at is None else flags_at
    earliest = max(position - _MAX_PREPARATION_DISTANCE, 0)
    while start > earliest and code.op(start - 1).kind in _PREPARING:
        start -= 1
    label = _label(code, position, flags_at, branches)
    if label is None:
        return Classification("other", "other", guarded, start, [])
    kind, idiom = label
    added = _added(code, position, flags_at, guarded)
    if kind == "poison":
        barrier = _poison_barrier(code, position)
        if barrier is not None:
            added.append(barrier)
    return Classification(kind, idiom, guarded, start, added)
