"""Rewrites a trace for a core that runs a guard's check beside the loads that it protects.

A load through the guarded register starts at once, and whatever uses its result also waits for the
check. A trace can express a wait only as a register that is read. So the flags of each check move
to a spare register, which the users of the loaded values then read. No record is added.
"""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from jitasm.execution.effects import FLAGS, POINTER, REGISTERS, STACK

#: So many checks can be pending at once. An older one counts as done. Each spare register takes up
#: one of the simulator's physical registers.
_SPARE_REGISTERS = 32
#: The simulator never waits for the last two. 0 is no register.
_UNFOLLOWED = (0, POINTER, STACK)

#: For each register, the numbers of some checks.
_Checks = dict[int, set[int]]


def _spare_register(check: int) -> int:
    return REGISTERS + check % _SPARE_REGISTERS


def _move_flags(records: NDArray[np.void], cmovs: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Moves the flags that the cmovs read to spare registers, and numbers those checks from 1.

    It returns the number of the latest check before each record.
    """
    sets_flags = (records["writes"] == FLAGS).any(axis=1)
    flags_after = sets_flags.cumsum()
    flags_before = flags_after - sets_flags
    is_check = np.zeros(flags_after[-1] + 1, bool)
    is_check[flags_before[cmovs]] = True
    numbers = is_check.cumsum()
    registers = np.where(is_check, REGISTERS + numbers % _SPARE_REGISTERS, FLAGS)
    for field, flags in (("writes", flags_after), ("reads", flags_before)):
        rows, slots = np.nonzero(records[field] == FLAGS)
        records[field][rows, slots] = registers[flags[rows]]
    return np.asarray(numbers[flags_before])


def _pending(checks: Mapping[int, set[int]], registers: Iterable[int], latest: int) -> set[int]:
    """Returns the checks of those registers whose spare register has not been used again."""
    pending = set()
    for register in registers:
        for check in checks.get(register, ()):
            if latest - check < _SPARE_REGISTERS:
                pending.add(check)
    return pending


def _note(checks: _Checks, registers: Iterable[int], numbers: set[int]) -> None:
    for register in registers:
        if numbers and register not in _UNFOLLOWED:
            checks[register] = numbers
        else:
            checks.pop(register, None)


def _add_reads(reads: NDArray[np.uint8], checks: set[int]) -> set[int]:
    """Lets a record wait for the latest checks, as far as it has room. Returns those."""
    free_slots = np.flatnonzero(reads == 0).tolist()
    added = set()
    for slot, check in zip(free_slots, sorted(checks, reverse=True), strict=False):
        reads[slot] = _spare_register(check)
        added.add(check)
    return added


def hold_back_results(records: NDArray[np.void], targets: NDArray[np.uint8]) -> None:
    """Changes the records so that the results of guarded loads wait for their checks.

    The guards' cmovs have been dropped already. `targets` has the register that each of them
    protected, and 0 for all other records.
    """
    cmovs = targets > 0
    if not cmovs.any():
        return
    latest_checks = _move_flags(records, cmovs)
    #: Registers that a load may use as an address before these checks are done.
    guarded: _Checks = {}
    #: Registers that nothing may use before these checks are done.
    held: _Checks = {}
    all_reads = records["reads"]
    first = int(cmovs.argmax())
    columns = (all_reads, records["writes"], records["read"][:, 0] > 0, targets, latest_checks)
    rows = zip(*(column[first:].tolist() for column in columns), strict=True)
    for number, (reads, writes, loads, target, latest) in enumerate(rows, first):
        to_wait_for = _pending(held, reads, latest)
        inherited = _pending(guarded, reads, latest) - to_wait_for
        if to_wait_for:  # What a record has no room for is left to the users of its result.
            to_wait_for -= _add_reads(all_reads[number], to_wait_for)
        _note(held, writes, to_wait_for | inherited if loads else to_wait_for)
        _note(guarded, writes, set() if loads else inherited)
        if target:
            # The check may itself rest on a load that is held back.
            earlier = _pending(held, [_spare_register(latest)], latest)
            guarded[target] = {latest} | earlier | _pending(guarded, [target], latest)
