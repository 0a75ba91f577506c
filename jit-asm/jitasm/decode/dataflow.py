"""Follows values through registers, along fall-through and direct jumps.

It stops at calls and ignores spills.
"""

from typing import NamedTuple

from jitasm.decode import ops
from jitasm.decode.ops import Code

#: The instructions that are searched for where a value or the flags come from.
_LOOK_BACK = 16


class Use(NamedTuple):
    """A memory access whose address depends on a select."""

    #: In instructions: 1 is the next one.
    distance: int
    position: int
    loads: bool
    as_base: bool


def uses(code: Code, position: int, horizon: int) -> tuple[Use | None, Use | None]:
    """Returns the first access and the first load whose address depends on `position`'s result."""
    op_at = code.op
    length = code.length
    tainted = op_at(position).writes
    first = None
    for distance in range(1, horizon + 1):
        position += 1
        if position >= length:
            break
        op = op_at(position)
        if tainted & (op.base | op.index):
            use = Use(distance, position, op.loads, bool(tainted & op.base))
            first = first or use
            if op.loads:
                return first, use
        if op.writes:
            tainted = (tainted | op.writes) if tainted & op.reads else (tainted & ~op.writes)
            if not tainted:
                break
        if op.kind == ops.JUMP:
            target = code.position_at(code.offset(position) + op.value)
            if target is None:
                break
            position = target - 1
        elif op.kind == ops.STOP:
            break
    return first, None


def path(code: Code, position: int, use: Use) -> list[int]:
    """Returns the positions that `uses` went through after `position`, the use included."""
    positions: list[int] = []
    for _ in range(use.distance):
        op = code.op(position)
        target = None
        if positions and op.kind == ops.JUMP:
            target = code.position_at(code.offset(position) + op.value)
        position = position + 1 if target is None else target
        positions.append(position)
    return positions


def flags_source(code: Code, position: int) -> tuple[int | None, list[int]]:
    """Returns what set the flags that `position` reads, and the conditions of branches between."""
    conditions: list[int] = []
    for earlier in range(position - 1, max(position - _LOOK_BACK, 0) - 1, -1):
        op = code.op(earlier)
        if op.kind in (ops.JUMP, ops.STOP):
            break
        if op.sets_flags:
            return earlier, conditions
        if op.kind == ops.BRANCH and op.condition != ops.NOTHING:
            conditions.append(op.condition)
    return None, conditions


def definition(code: Code, position: int, register: int) -> int | None:
    """Returns the position of what last wrote the register before `position`."""
    if register < 0:
        return None
    for earlier in range(position - 1, max(position - _LOOK_BACK, 0) - 1, -1):
        op = code.op(earlier)
        if op.kind in (ops.JUMP, ops.STOP):
            break
        if (op.writes >> register) & 1:
            return earlier
    return None


def constant(code: Code, position: int, operand: int) -> int | None:
    """Returns the operand's value at `position`, if the instructions before it fix that."""
    if operand == ops.ZERO:
        return 0
    defined_at = definition(code, position, operand)
    if defined_at is None:
        return None
    op = code.op(defined_at)
    if op.kind == ops.CONSTANT:
        return op.value
    if op.kind == ops.CONSTANT_PART:
        rest = constant(code, defined_at, operand)
        if rest is not None:
            return (rest & ~op.field) | op.value
    return None


def loaded_through(code: Code, position: int, depth: int) -> int:
    """Returns the base registers of the loads that feed `position`, up to `depth` steps back."""
    op = code.op(position)
    bases = op.base if op.loads else 0
    if depth:
        sources = (op.first, op.second, op.base_register)
        for defined_at in {definition(code, position, register) for register in sources}:
            if defined_at is not None:
                bases |= loaded_through(code, defined_at, depth - 1)
    return bases
