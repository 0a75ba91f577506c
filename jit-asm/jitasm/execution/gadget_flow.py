"""Follows one executed guard through registers: back to its check, and on to its loads."""

from typing import NamedTuple

from jitasm.capture.gadgets import REACH
from jitasm.decode.ops import Op

_ADDRESS_MASK = (1 << 64) - 1


class InstructionRun(NamedTuple):
    """Consecutive instructions, with at least REACH on each side of a guard that is followed."""

    ops: list[Op]
    #: The address that each read or else wrote, or 0.
    addresses: list[int]
    is_guard: list[bool]


class Uses(NamedTuple):
    """The accesses whose address depends on a guard."""

    loads: int
    #: The address of the first load or store.
    first_address: int | None


def _before(position: int) -> range:
    return range(position - 1, position - 1 - REACH, -1)


def uses(executed: InstructionRun, guard: int) -> Uses:
    """Follows a guard's result. What is loaded through it does not carry it further."""
    ops = executed.ops
    tainted = ops[guard].writes
    loads = 0
    first_address = None
    for position in range(guard + 1, guard + 1 + REACH):
        op = ops[position]
        if tainted & (op.base | op.index):
            first_address = first_address or executed.addresses[position]
            if op.loads:
                loads += 1
        if tainted & op.reads:
            tainted |= op.writes
        elif tainted & op.writes:
            tainted &= ~op.writes
            if not tainted:
                break
    return Uses(loads, first_address)


def condition_loads(executed: InstructionRun, guard: int) -> list[int]:
    """Returns the loads whose values reach the comparison that a guard acts on.

    The loads that only gave those their addresses are not among them.
    """
    loads = []
    has_comparison = False
    needed = 0
    for position in _before(guard):
        op = executed.ops[position]
        feeds_condition = needed & op.writes if has_comparison else op.sets_flags
        if not feeds_condition:
            continue
        has_comparison = True
        needed = (needed & ~op.writes) | op.reads
        if op.loads:
            loads.append(position)
        if not needed:
            break
    return loads


def checked_pointer(executed: InstructionRun, guard: int) -> int | None:
    """Returns the pointer that a guard protects, if its check read memory through that register."""
    guard_op = executed.ops[guard]
    register = guard_op.base if guard_op.loads else guard_op.writes
    for position in _before(guard):
        op = executed.ops[position]
        # An earlier guard leaves the pointer as it is, on the path that is really taken.
        if op.writes & register and not executed.is_guard[position]:
            break
        if op.loads and op.base == register and not op.index:
            return (executed.addresses[position] - op.displacement) & _ADDRESS_MASK
    return None
