"""Says why a conditional move is there, from its operands, its flags and where they come from.

The rules name no register but V8's poison mask, and no flag bit or field offset, so they hold across versions.
"""

from dataclasses import dataclass
from typing import NamedTuple

from jitasm.decode import dataflow, ops
from jitasm.decode.ops import Code, Op

MITIGATIONS = ("index", "object", "string", "value", "poison")
#: "bounds" is how other JITs, such as those for WebAssembly, guard an address.
CLASSES = (*MITIGATIONS, "bounds", "other")

#: The one idiom that has no conditional move.
MASK = "index, masked with and"

_ALL_ONES = (1 << 64) - 1
#: The top of the largest double in SpiderMonkey's NaN-boxing: sign, exponent and quiet bit.
_NAN_BOX = 0xFFF8
_UNSIGNED = (ops.BELOW, ops.ABOVE_OR_EQUAL, ops.ABOVE, ops.BELOW_OR_EQUAL)
_EQUALITY = (ops.EQUAL, ops.NOT_EQUAL)


class Verdict(NamedTuple):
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
        """The move itself, or on ARM64 a load between the flags and the move, which a branch may skip."""
        if operand == ops.MEMORY:
            return self.op
        at = dataflow.definition(self.code, self.position, operand)
        return (
            self.code.op(at)
            if at is not None and at > self.flags_at and self.code.op(at).loads
            else None
        )

    def tests_memory_at(self, register: int, depth: int) -> bool:
        return register >= 0 and bool(
            dataflow.loaded_through(self.code, self.flags_at, depth) >> register & 1
        )


def _fence_after(code: Code, position: int) -> list[int]:
    """The barrier that follows at once, or else past the jump over a constant pool."""
    after = position + 1
    after += (
        after + 1 < code.length
        and code.offset(after + 1) - code.offset(after) > code.op(after).size
    )
    return [after] if after < code.length and code.op(after).kind == ops.BARRIER else []


def _poison(code: Code, position: int, op: Op, flags_at: int | None) -> str | None:
    """V8 clears its mask on both sides of a branch, so the flags may be set far away."""
    if op.target != code.poison_register or not op.wide:
        return None
    if ops.ZERO in (op.first, op.second):
        idiom = "poison start" if op.first == ops.IMMEDIATE else "poison update"
        return idiom if _fence_after(code, position) else None
    source = dataflow.constant(code, position, op.first)
    if source == _ALL_ONES and dataflow.constant(code, position, op.second) == 0:
        return "poison start"
    zeroed_at = dataflow.definition(code, position, op.first)
    if source != 0 or zeroed_at is None or (flags_at is not None and zeroed_at < flags_at):
        return None
    # SpiderMonkey has the same three instructions, but there the register is the object that was checked.
    checked = flags_at is not None and dataflow.loaded_through(code, flags_at, 4) >> op.target & 1
    after = code.op(position + 1).base if position + 1 < code.length else 0
    return None if checked or after >> op.target & 1 else "poison update"


def _after_branch(select: _Select, condition: int) -> tuple[str, str] | None:
    """The move repeats a branch that was not taken, so it can act only under misspeculation."""
    op, flags = select.op, select.flags
    safe, normal = (op.first, op.second) if condition == op.condition else (op.second, op.first)
    if normal != op.target or flags.kind != ops.COMPARE:
        return None
    if condition in _UNSIGNED and normal in (flags.first, flags.second):
        zeroes, clamps = (
            select.is_zero(safe),
            safe != normal and safe in (flags.first, flags.second),
        )
        if zeroes or clamps:
            # Wasm's check may branch when it is in bounds, and so leave the move where it never runs.
            if (
                select.position + 1 < select.code.length
                and select.code.op(select.position + 1).traps
            ):
                return "index", "index, on the way to a trap"
            return (
                "index",
                "index, fused with its bounds check" if zeroes else "index, clamped to the limit",
            )
    if (
        condition in _EQUALITY
        and op.wide
        and safe not in (ops.MEMORY, normal)
        and not select.constant(safe)
    ):
        return "object", "object guard" if condition == ops.NOT_EQUAL else "object guard, list"
    return None


def _string(select: _Select) -> str | None:
    op, flags = select.op, select.flags
    if flags.second != ops.IMMEDIATE:
        return None
    if flags.kind == ops.TEST:
        if load := select.load_of(op.first):
            # Choosing inline characters looks the same, but starts from an address and not from zero.
            same_string = select.tests_memory_at(load.base.bit_length() - 1, 1)
            return "string, rope" if same_string and select.is_zero(op.second) else None
        zeroes = (op.second == op.target and select.is_zero(op.first)) or (op.first, op.second) == (
            op.target,
            ops.ZERO,
        )
        return "string guard" if zeroes and select.tests_memory_at(op.target, 1) else None
    masked_at = dataflow.definition(select.code, select.flags_at, flags.first)
    if masked_at is None or select.code.op(masked_at).kind != ops.AND:
        return None
    replaces = op.first == flags.first and op.second == op.target
    return "string, several flags" if replaces and select.tests_memory_at(op.target, 2) else None


def _bounds(select: _Select) -> tuple[str, str] | None:
    """An address that is out of bounds becomes zero, and is used at once."""
    op, flags = select.op, select.flags
    if not op.wide or op.second != op.target or op.target in (flags.first, flags.second):
        return None
    use = dataflow.uses(select.code, select.position, 2)[0] if select.is_zero(op.first) else None
    return ("bounds", "bounds guard of an address") if use and use.as_base else None


def _without_branch(select: _Select) -> tuple[str, str] | None:
    op, flags = select.op, select.flags
    if op.condition in _EQUALITY:
        idiom = _string(select) if op.wide and flags.kind in (ops.TEST, ops.COMPARE) else None
        return ("string", idiom) if idiom else None
    if flags.kind != ops.COMPARE or op.condition not in (ops.BELOW, ops.ABOVE) or op.first < 0:
        return None
    smaller, larger = (
        (flags.first, flags.second) if op.condition == ops.BELOW else (flags.second, flags.first)
    )
    if op.first != smaller:
        return _bounds(select)
    if op.second != larger:
        return ("index", "index, without a branch") if select.is_zero(op.second) else None
    return (
        ("value", "value clamp")
        if op.wide and (select.constant(op.first) or 0) >> 48 == _NAN_BOX
        else None
    )


def _added(code: Code, position: int, flags_at: int | None, guarded: bool) -> list[int]:
    """The move, the constant that it selects, and a comparison that no branch shares."""
    op = code.op(position)
    if op.kind == ops.AND:
        return [position]
    own = [position, *([] if guarded or flags_at is None else [flags_at])]
    checked = (
        (code.op(flags_at).first, code.op(flags_at).second)
        if guarded and flags_at is not None
        else ()
    )
    for operand in (each for each in (op.first, op.second) if each not in checked):
        if (at := dataflow.definition(code, position, operand)) is not None and code.op(
            at
        ).kind == ops.CONSTANT:
            return [*own, at]
    return own


def _masks_index(code: Code, position: int) -> bool:
    """An index that was just checked against a power of two is in bounds already, unless that was mispredicted."""
    flags_at, branches = dataflow.flags_source(code, position)
    if flags_at is None or branches != [ops.ABOVE_OR_EQUAL]:
        return False
    op, flags = code.op(position), code.op(flags_at)
    checked = (flags.kind, flags.first, flags.second) == (ops.COMPARE, op.target, ops.IMMEDIATE)
    unchanged = (dataflow.definition(code, position, op.target) or 0) <= flags_at
    return checked and unchanged and flags.value == op.value + 1 and flags.value.bit_count() == 1


def site_positions(code: Code) -> list[int]:
    """What `classify` takes: every conditional move, and each `and` that masks an index."""
    masks = [position for position in code.masks if not code.wasm and _masks_index(code, position)]
    return sorted(code.selects + masks) if masks else code.selects


def own_barriers(code: Code) -> list[int]:
    """Those that are a mitigation by themselves. On ARM64, V8 ends each update of its poison mask with one."""
    updates = (
        at
        for at in code.selects
        if code.barrier != "lfence" and code.op(at).target == code.poison_register
    )
    taken = {fence for at in updates for fence in _fence_after(code, at)}
    return [position for position in code.barriers if position not in taken]


def classify(code: Code, position: int) -> Verdict:
    op = code.op(position)
    flags_at, branches = dataflow.flags_source(code, position)
    found = None
    if op.kind == ops.AND:
        found = "index", MASK
    elif idiom := _poison(code, position, op, flags_at):
        found = "poison", idiom
    elif flags_at is not None:
        select = _Select(code, position, op, flags_at, code.op(flags_at))
        repeated = [
            condition for condition in branches if condition in (op.condition, op.condition ^ 1)
        ]
        # ARM64 has no move from memory, so a rope guard branches over a load.
        repeats = repeated and not (select.flags.kind == ops.TEST and select.load_of(op.first))
        found = _after_branch(select, repeated[0]) if repeats else _without_branch(select)
        if code.wasm and not repeats and found and found[0] in MITIGATIONS:
            found = None  # The program's own select. Each of wasm's mitigations follows its branch.
    start = position if flags_at is None else flags_at
    while start > max(position - 6, 0) and code.op(start - 1).kind in (
        ops.CONSTANT,
        ops.CONSTANT_PART,
        ops.AND,
    ):
        start -= 1
    added = _added(code, position, flags_at, bool(branches)) if found else []
    added += (
        _fence_after(code, position)
        if found and found[0] == "poison" and code.barrier != "lfence"
        else []
    )
    return Verdict(*(found or ("other", "other")), bool(branches), start, added)
