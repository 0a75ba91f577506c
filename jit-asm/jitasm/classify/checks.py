"""Finds the checks in machine code, guarded or not, so that guards can be given as a share of them.

A check with a guard is a site of the classifier. One without is known by its form.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from jitasm.classify.rules import BEFORE_TRAP, NAN_BOX, classify, own_barriers, site_positions
from jitasm.decode import dataflow, ops
from jitasm.decode.ops import Code, Op

#: The class of a barrier after a call into C++, on any architecture.
FENCE = "fence"
#: Only in these classes can a check be seen when it has no guard.
WITH_CHECKS = ("index", "object", "string", "value", FENCE)
#: An index is used within so many instructions of its check.
_USE_DISTANCE = 24
#: A string's characters are chosen within so many instructions of its guard.
_GUARD_DISTANCE = 12
#: The register that an object guard selects is zeroed within so many instructions before it.
_ZERO_DISTANCE = 200
#: A call's success is tested within so many instructions. So soon after that comes its fence, and
#: so soon after a double was taken comes its mask.
_NEAR = 5
#: The register in which a C++ function returns, on both architectures.
_C_RESULT = 0

#: Why a check's cmov protects nothing.
Flaw = Literal["unzeroed", "trap"]


class Check(NamedTuple):
    position: int
    kind: str
    guarded: bool
    flaw: Flaw | None = None


def _use_as_index(code: Code, position: int, register: int) -> int | None:
    """Returns the later access of which a register becomes the index, and not through a select."""
    holders = 1 << register
    for later in range(position + 1, min(position + _USE_DISTANCE, code.length)):
        op = code.op(later)
        # Wasm adds the index of a table's entry to the table's address.
        is_in_address = code.wasm and holders & ~(1 << register) & op.base
        if holders & op.index or is_in_address:
            return later
        if op.kind in (ops.JUMP, ops.STOP):
            break
        if holders & op.reads and op.kind != ops.SELECT:
            holders |= op.writes
        else:
            holders &= ~op.writes
    return None


def _checks_index(code: Code, position: int, flags: Op) -> bool:
    """Tells whether a branch keeps an index that is out of bounds from an access."""
    branch = code.op(position)
    following = position + 1
    if branch.condition == ops.BELOW and following < code.length and code.op(following).traps:
        return flags.first >= 0 and _use_as_index(code, following, flags.first) is not None
    indexes = {ops.ABOVE_OR_EQUAL: flags.first, ops.BELOW_OR_EQUAL: flags.second}
    index = indexes.get(branch.condition, ops.NOTHING)
    access = _use_as_index(code, position, index) if index >= 0 else None
    if access is None:
        return False
    # A branch that lands before the access does not keep anything from it.
    return not 0 < branch.value <= code.offset(access) - code.offset(position)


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
    expected = dataflow.constant(code, flags_at, flags.second)
    if expected is not None and expected >> 48 >= NAN_BOX:  # It is a boxed value, and no shape.
        return False
    if dataflow.constant(code, loaded_at or flags_at, compared.base_register) is None:
        return True
    # An object at a fixed address is checked against a fixed shape, and a check branches if the two
    # differ. Write barriers and the guards of a getter compare other words at fixed addresses.
    return condition == ops.NOT_EQUAL and expected is not None


def _following(code: Code, position: int) -> range:
    return range(position + 1, min(position + 1 + _NEAR, code.length))


def _takes_result_of_call(code: Code, position: int, flags_at: int) -> bool:
    """Tells whether a branch tests that a call succeeded, before the stack gives its result."""
    flags = code.op(flags_at)
    if (
        code.wasm
        or flags.wide
        or flags.first != _C_RESULT
        or code.op(position).condition != ops.EQUAL
    ):
        return False
    earlier = range(max(flags_at - _NEAR, 0), flags_at)
    if not any(code.op(before).calls for before in earlier):
        return False
    following = [code.op(later) for later in _following(code, position)]
    if not following or not following[0].loads or following[0].base_register != code.stack_register:
        return False
    return all(op.kind != ops.BARRIER for op in following)


def _class_of_branch(code: Code, position: int, flags_at: int) -> str | None:
    """Returns the class of the check that a branch makes without a guard, if it makes one."""
    condition = code.op(position).condition
    flags = code.op(flags_at)
    if flags.kind == ops.TEST:
        return FENCE if _takes_result_of_call(code, position, flags_at) else None
    if flags.kind != ops.COMPARE:
        return None
    if condition in (ops.EQUAL, ops.NOT_EQUAL) and flags.wide and flags.second >= 0:
        return "object" if _checks_object(code, flags_at, condition) else None
    return "index" if _checks_index(code, position, flags) else None


def _boxes_without_mask(code: Code, position: int) -> bool:
    """Tells whether a double becomes a value as it is. One whose bits are worked on does not."""
    op = code.op(position)
    if code.wasm or not op.takes_double:
        return False
    for later in _following(code, position):
        user = code.op(later)
        if user.kind in (ops.JUMP, ops.STOP):
            break
        if user.reads & op.writes and user.writes:  # That may be its mask.
            return False
    return True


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


def _flaw(code: Code, position: int, kind: str, idiom: str) -> Flaw | None:
    if idiom == BEFORE_TRAP:
        return "trap"
    if kind == "object" and not _selects_zero(code, position):
        return "unzeroed"
    return None


def find_checks(code: Code) -> Iterator[Check]:
    """Yields the checks at sites, then the fences, and then the checks that have no guard."""
    guarded_flags = set()
    last_string_guard = -_GUARD_DISTANCE
    for position in site_positions(code):
        site = classify(code, position)
        kind = site.kind
        flags_at, _ = dataflow.flags_source(code, position)
        if kind != "other":
            flaw = _flaw(code, position, kind, site.idiom)
            yield Check(position, kind, guarded=flaw is None, flaw=flaw)
            guarded_flags.add(flags_at)
            if kind == "string":
                last_string_guard = position
            continue
        follows_guard = position - last_string_guard < _GUARD_DISTANCE
        if not follows_guard and _chooses_characters(code, position, flags_at):
            yield Check(position, "string", guarded=False)
    for position in own_barriers(code):
        yield Check(position, FENCE, guarded=True)
    yield from _unguarded_checks(code, guarded_flags)


def _unguarded_checks(code: Code, guarded_flags: set[int | None]) -> Iterator[Check]:
    for position in range(code.length):
        if _boxes_without_mask(code, position):
            yield Check(position, "value", guarded=False)
    for position in branches(code):
        flags_at, _ = dataflow.flags_source(code, position)
        if flags_at is None or flags_at in guarded_flags:
            continue
        if branch_kind := _class_of_branch(code, position, flags_at):
            yield Check(position, branch_kind, guarded=False)


def branches(code: Code) -> list[int]:
    """Returns the positions of the conditional branches."""
    return [position for position in range(code.length) if code.op(position).kind == ops.BRANCH]
