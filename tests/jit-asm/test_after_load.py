"""The trace of a core that checks beside the load, timed on paper.

An instruction starts once all that it reads is ready. A load takes four cycles, and all else one.
"""

import numpy as np

from jitasm.execution.champsim import RECORD
from jitasm.execution.effects import FLAGS
from jitasm.traces import Trace

OBJECT, SHAPE, ZERO, VALUE, OTHER, SUM, INDEX, MASKED = 3, 4, 7, 8, 9, 10, 11, 12


def trace_of(*instructions):
    """Each instruction is its kind, the register that it writes, and those that it reads."""
    records = np.zeros(len(instructions), RECORD)
    for record, (kind, written, *read) in zip(records, instructions, strict=True):
        record["writes"][0] = written
        record["reads"][: len(read)] = read
        record["read"][0] = 0x8000 if kind == "load" else 0
    kinds = np.array([instruction[0] for instruction in instructions], object)
    is_guard = (kinds == "nop") | (kinds == "mov")
    blank = np.full(len(records), "", object)
    zeros = np.zeros(len(records), np.uint64)
    classes = np.where(is_guard, "object", blank)
    return Trace(records, classes, blank, blank, blank, zeros, np.where(is_guard, kinds, ""), zeros)


def ends(trace):
    """Returns the cycle at which each instruction is done."""
    ready = {}
    cycles = []
    for record in trace.records:
        start = max(ready.get(register, 0) for register in record["reads"])
        cycles.append(start + (4 if record["read"][0] else 1))
        ready |= {register: cycles[-1] for register in record["writes"] if register}
    return cycles


def after_load(trace):
    return trace.with_checks_after_loads(trace.is_cmov)


CHECK = [("load", SHAPE, OBJECT), ("load", SHAPE, SHAPE), ("cmp", FLAGS, SHAPE)]
GUARD = ("nop", OBJECT, OBJECT, ZERO, FLAGS)


def test_the_loads_start_at_once_and_their_results_wait_for_the_check():
    trace = trace_of(
        *CHECK,
        GUARD,
        ("load", VALUE, OBJECT),
        ("xor", FLAGS, ZERO),
        ("lea", OTHER, OBJECT),
        ("load", OTHER, OTHER),
        ("add", SUM, VALUE),
        ("add", INDEX, OTHER),
    )
    assert ends(trace) == [4, 8, 9, 10, 14, 1, 11, 15, 15, 16]
    assert ends(trace.without_cmovs(trace.is_cmov)) == [4, 8, 9, 1, 4, 1, 1, 5, 5, 6]
    assert ends(after_load(trace)) == [4, 8, 9, 1, 4, 1, 1, 5, 10, 10]
    assert trace.records["reads"][3, 2] == FLAGS


def test_a_load_through_a_held_result_waits_and_so_does_the_branch_of_the_check():
    branch = ("jne", 0, FLAGS)
    trace = trace_of(*CHECK, branch, GUARD, ("load", VALUE, OBJECT), ("load", OTHER, VALUE))
    assert ends(after_load(trace)) == [4, 8, 9, 10, 1, 4, 13]


def test_a_mask_that_moves_its_index_does_so_without_the_check():
    mask = ("mov", MASKED, MASKED, INDEX, FLAGS)
    trace = trace_of(*CHECK, mask, ("load", VALUE, OTHER, MASKED), ("add", SUM, VALUE))
    assert ends(trace) == [4, 8, 9, 10, 14, 15]
    assert ends(after_load(trace)) == [4, 8, 9, 1, 5, 10]


def test_a_register_that_is_written_anew_is_no_longer_guarded():
    trace = trace_of(
        *CHECK, GUARD, ("copy", OBJECT, ZERO), ("load", VALUE, OBJECT), ("add", SUM, VALUE)
    )
    assert ends(after_load(trace))[-1] == 6


def test_an_instruction_with_no_room_for_the_check_hands_it_to_its_users():
    full = ("add", SUM, VALUE, ZERO, INDEX, OTHER)
    trace = trace_of(*CHECK, GUARD, ("load", VALUE, OBJECT), full, ("add", SUM, SUM))
    assert ends(after_load(trace))[-2:] == [5, 10]


def test_a_result_does_not_wait_for_a_later_check_that_reuses_its_register():
    first = [("cmp", FLAGS, ZERO), GUARD, ("load", VALUE, OBJECT)]
    later = [("load", SHAPE, SHAPE), ("cmp", FLAGS, SHAPE), ("nop", OTHER, OTHER, ZERO, FLAGS)]
    trace = trace_of(*first, *later * 100, ("add", SUM, VALUE))
    assert ends(after_load(trace))[-1] == 5
