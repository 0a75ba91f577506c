"""Finds the checks in machine code, with or without a guard, so that guards can be given as a share of them.

A check with a guard is a site of the classifier. One without is known by its form, for three classes.
"""

from collections.abc import Iterator
from typing import NamedTuple

from jitasm.classify.rules import classify, own_barriers, site_positions
from jitasm.decode import dataflow, ops
from jitasm.decode.ops import Code, Op

#: Only in these classes can a check be seen when it has no guard.
WITH_CHECKS = ("index", "object", "string")
#: This is the class of a barrier after a call into C++, on any architecture.
FENCE = "fence"
#: An index is used within so many instructions of its check, and a string's characters within so many of its guard.
_USE_DISTANCE, _GUARD_DISTANCE = 24, 12
#: The register that an object guard selects is zeroed within so many.
_ZERO_DISTANCE = 200


class Check(NamedTuple):
    position: int
    kind: str
    guarded: bool


def _indexes_memory(code: Code, position: int, register: int) -> bool:
    """Tells whether a register becomes the index of an access after `position`, without passing through a select."""
    holders = 1 << register
    for later in range(position + 1, min(position + _USE_DISTANCE, code.length)):
        op = code.op(later)
        if holders & op.index:
            return True
        if op.kind in (ops.JUMP, ops.STOP):
            break
        if holders & op.reads and op.kind != ops.SELECT:
            holders |= op.writes
        else:
            holders &= ~op.writes
    return False


def _is_first_word(op: Op) -> bool:
    """An object's first word is its shape. The first words of the shape and of its base lead on to the class."""
    return op.loads and op.wide and not op.index and not op.displacement


def _unguarded_branch(code: Code, position: int, flags_at: int) -> str | None:
    """Returns the class of the check that a branch makes, if it makes one."""
    condition, flags = code.op(position).condition, code.op(flags_at)
    if flags.kind != ops.COMPARE:
        return None
    if condition in (ops.EQUAL, ops.NOT_EQUAL) and flags.wide and flags.second >= 0:
        loaded_at = dataflow.definition(code, flags_at, flags.first)
        compared = flags if loaded_at is None else code.op(loaded_at)
        # A write barrier skips its work if the object equals a word at a fixed address. A check branches if it differs.
        base = compared.base.bit_length() - 1
        is_barrier = (
            condition == ops.EQUAL
            and dataflow.constant(code, loaded_at or flags_at, base) is not None
        )
        return "object" if _is_first_word(compared) and not is_barrier else None
    index = {ops.ABOVE_OR_EQUAL: flags.first, ops.BELOW_OR_EQUAL: flags.second}.get(
        condition, ops.NOTHING
    )
    return "index" if index >= 0 and _indexes_memory(code, position, index) else None


def _chooses_characters(code: Code, position: int, flags_at: int | None) -> bool:
    """Before a string's characters are read, one of its flags selects between those inline and those elsewhere."""
    if flags_at is None or code.wasm:
        return False
    op, flags = code.op(position), code.op(flags_at)
    tests_memory = flags.kind == ops.TEST and dataflow.loaded_through(code, flags_at, 1)
    return bool(tests_memory) and op.wide and (op.loads or code.op(position - 1).loads)


def _selects_zero(code: Code, position: int) -> bool:
    """An object guard that moves anything but zero into the pointer protects nothing. A list zeroes long before."""
    op = code.op(position)
    safe = op.second if op.first == op.target else op.first
    if safe == ops.ZERO:
        return True
    earlier = (code.op(at) for at in range(position - 1, max(position - _ZERO_DISTANCE, 0) - 1, -1))
    last_write = next((each for each in earlier if each.writes >> safe & 1), None)
    return bool(last_write and last_write.kind == ops.CONSTANT and last_write.value == 0)


def find_checks(code: Code) -> Iterator[Check]:
    with_guard, last_string_guard = set(), -_GUARD_DISTANCE
    for position in site_positions(code):
        kind, flags_at = classify(code, position).kind, dataflow.flags_source(code, position)[0]
        if kind != "other":
            yield Check(position, kind, kind != "object" or _selects_zero(code, position))
            with_guard.add(flags_at)
            if kind == "string":
                last_string_guard = position
        elif position - last_string_guard >= _GUARD_DISTANCE and _chooses_characters(
            code, position, flags_at
        ):
            yield Check(position, "string", False)
    for position in own_barriers(code):
        yield Check(position, FENCE, True)
    for position in branches(code):
        flags_at = dataflow.flags_source(code, position)[0]
        if flags_at is None or flags_at in with_guard:
            continue
        if unguarded := _unguarded_branch(code, position, flags_at):
            yield Check(position, unguarded, False)


def branches(code: Code) -> list[int]:
    return [position for position in range(code.length) if code.op(position).kind == ops.BRANCH]
