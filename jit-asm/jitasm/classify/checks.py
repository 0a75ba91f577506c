"""Finds the checks in machine code, guarded or not, so that guards can be given as a share of them.

A check with a guard is a site of the classifier. One without is known by its form, for three
classes.
"""

from collections.abc import Iterator
from typing import NamedTuple

from jitasm.classify.rules import classify, own_barriers, site_positions
from jitasm.decode import dataflow, ops
from jitasm.decode.ops import Code, Op

#: Only in these classes can a check be seen when it has no guard.
WITH_CHECKS = ("index", "object", "string")
#: The class of a barrier after a call into C++, on any architecture.
FENCE = "fence"
#: An index is used within so many instructions of its check.
_USE_DISTANCE = 24
#: A string's characters are chosen within so many instructions of its guard.
_GUARD_DISTANCE = 12
#: The register that an object guard selects is zeroed within so many instructions before it.
_ZERO_DISTANCE = 200


class Check(NamedTuple):
    position: int
    kind: str
    guarded: bool


def _indexes_memory(code: Code, position: int, register: int) -> bool:
    """Tells whether a register becomes the index of a later access, and not through a select."""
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


def _loads_first_word(op: Op) -> bool:
    """Tells whether an instruction loads the first word of something.

    An object's first word is its shape. Those of the shape and of its base lead on to the class.
    """
    return op.loads and op.wide and not op.index and not op.displacement


def _checks_object(code: Code, flags_at: int, condition: int) -> bool:
    """Tells whether a comparison for equality checks an object's shape or class."""
    flags = code.op(flags_at)
    loaded_at = dataflow.definition(code, flags_at, flags.first)
    compared = flags if loaded_at is None else code.op(loaded_at)
    if not _loads_first_word(compared):
        return False
    # A write barrier skips its work if the object equals a word at a fixed address. A check
    # branches if the two differ.
    fixed_address = dataflow.constant(code, loaded_at or flags_at, compared.base_register)
    is_write_barrier = condition == ops.EQUAL and fixed_address is not None
    return not is_write_barrier


def _class_of_branch(code: Code, position: int, flags_at: int) -> str | None:
    """Returns the class of the check that a branch makes, if it makes one."""
    condition = code.op(position).condition
    flags = code.op(flags_at)
    if flags.kind != ops.COMPARE:
        return None
    if condition in (ops.EQUAL, ops.NOT_EQUAL) and flags.wide and flags.second >= 0:
        return "object" if _checks_object(code, flags_at, condition) else None
    if condition == ops.ABOVE_OR_EQUAL:
        index = flags.first
    elif condition == ops.BELOW_OR_EQUAL:
        index = flags.second
    else:
        return None
    if index >= 0 and _indexes_memory(code, position, index):
        return "index"
    return None


def _chooses_characters(code: Code, position: int, flags_at: int | None) -> bool:
    """Tells whether a select chooses between a string's inline characters and those elsewhere.

    One of the string's flags decides that, before any character is read.
    """
    if flags_at is None or code.wasm:
        return False
    if code.op(flags_at).kind != ops.TEST or not dataflow.loaded_through(code, flags_at, 1):
        return False
    op = code.op(position)
    return op.wide and (op.loads or code.op(position - 1).loads)


def _selects_zero(code: Code, position: int) -> bool:
    """Tells whether an object guard moves zero into the pointer. Anything else protects nothing.

    A guard of a list of shapes zeroes its register long before.
    """
    op = code.op(position)
    safe = op.second if op.first == op.target else op.first
    if safe == ops.ZERO:
        return True
    for earlier in reversed(range(max(position - _ZERO_DISTANCE, 0), position)):
        writer = code.op(earlier)
        if (writer.writes >> safe) & 1:
            return writer.kind == ops.CONSTANT and writer.value == 0
    return False


def find_checks(code: Code) -> Iterator[Check]:
    """Yields the checks at sites, then the fences, and then the branches that have no guard."""
    guarded_flags = set()
    last_string_guard = -_GUARD_DISTANCE
    for position in site_positions(code):
        kind = classify(code, position).kind
        flags_at, _ = dataflow.flags_source(code, position)
        if kind != "other":
            yield Check(position, kind, guarded=kind != "object" or _selects_zero(code, position))
            guarded_flags.add(flags_at)
            if kind == "string":
                last_string_guard = position
            continue
        follows_guard = position - last_string_guard < _GUARD_DISTANCE
        if not follows_guard and _chooses_characters(code, position, flags_at):
            yield Check(position, "string", guarded=False)
    for position in own_barriers(code):
        yield Check(position, FENCE, guarded=True)
    for position in branches(code):
        flags_at, _ = dataflow.flags_source(code, position)
        if flags_at is None or flags_at in guarded_flags:
            continue
        if branch_kind := _class_of_branch(code, position, flags_at):
            yield Check(position, branch_kind, guarded=False)


def branches(code: Code) -> list[int]:
    """Returns the positions of the conditional branches."""
    return [position for position in range(code.length) if code.op(position).kind == ops.BRANCH]
