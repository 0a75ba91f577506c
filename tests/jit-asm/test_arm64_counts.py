"""The QEMU plugin on ARM64 programs whose counts can be worked out on paper."""

import pytest

from helpers.counted import capture_of
from jitasm.decode.jitdump import ARM64
from jitstats.kinds.capture import tables

pytestmark = pytest.mark.engine

#: The instructions that write the last mark.
CLOSING = 5
#: A round has 16 instructions, and x19 points to the data. The object guard checks a word of each
#: of some objects in turn, and two loads follow. The index mask checks a counter, and its load is
#: the next instruction.
TWO_GUARDS = """mov x3, 65536; mov w8, 256; mov x11, 0; mov x9, 0
round: add x4, x19, x9; ldr x16, [x4]; cmp x16, x11; b.ne done; csel x4, xzr, x4, ne
ldr x5, [x4, 8]; ldr x10, [x4, x5]
and w7, w3, 255; cmp w8, w7; b.ls done; csel w7, w7, wzr, hi; ldrb w5, [x19, x7]
add x9, x9, 64; and x9, x9, {objects} * 64 - 1; subs x3, x3, 1; b.ne round
done: csdb"""
ROUNDS = 65536
#: Sixteen guards lie three instructions apart, in straight code that is longer than a block may be.
CLUSTER = """mov x3, 10000; mov x4, 0
round: .rept 90; nop; .endr
.rept 16; cmp x4, x19; csel x5, x4, xzr, lo; nop; .endr
subs x3, x3, 1; b.ne round"""


@pytest.fixture(scope="module")
def two_guards(tmp_path_factory):
    body = TWO_GUARDS.format(objects=8)
    return capture_of(tmp_path_factory.mktemp("guards"), body, architecture=ARM64)


def test_the_counts_of_a_masked_loop_are_those_of_a_count_by_hand(two_guards):
    exact = two_guards["exact"]
    counts = exact["counts"]
    assert exact["instructions"] == 4 + 16 * ROUNDS + 1 + CLOSING
    assert (counts["classes"]["index"], counts["classes"]["object"]) == (ROUNDS, ROUNDS)
    assert (counts["cmov_load"], counts["cmov_load_adjacent"]) == (2 * ROUNDS, 2 * ROUNDS)


def test_an_executed_csdb_goes_by_its_own_name(two_guards):
    counts = two_guards["exact"]["counts"]
    assert (counts["csdb"], counts["lfence"]) == (1, 0)
    headers = {name for table in tables.tables({"captures": [two_guards]}) for name in table.header}
    assert "csdb" in headers
    assert "lfence" not in headers


def test_the_gadget_statistics_are_those_of_the_same_loop_on_x86(two_guards):
    statistics = two_guards["exact"]["gadgets"]
    objects, indices = statistics["by_class"]["object"], statistics["by_class"]["index"]
    assert [size["max"] for size in statistics["in_flight"]] == [8, 16, 32, 64]
    assert (objects["loads_per_guard"], indices["loads_per_guard"]) == (2, 1)
    assert (objects["condition_from_load_pct"], indices["condition_from_load_pct"]) == (100, 0)
    assert objects["condition_missed_l1_pct"] == 0
    assert [size["pct"] for size in objects["repeated"]] == [0, 0, 100, 100]
    assert [size["pct"] for size in indices["repeated"]] == [0, 0, 0, 0]


def test_the_check_misses_the_l1_once_the_objects_outgrow_it(tmp_path):
    """The masked loads keep the lines of the first four objects in the cache."""
    capture = capture_of(tmp_path, TWO_GUARDS.format(objects=1024), architecture=ARM64)
    objects = capture["exact"]["gadgets"]["by_class"]["object"]
    assert objects["condition_missed_l1_pct"] == pytest.approx(99.6, abs=0.4)


def test_a_table_is_indexed_by_instruction_and_not_by_byte(tmp_path):
    """By their bytes, the 16 guards would fall into only 4 of 16 sets."""
    exact = capture_of(tmp_path, CLUSTER, architecture=ARM64)["exact"]
    hits = {(row["entries"], row["ways"]): row["hit_pct"] for row in exact["gadgets"]["pc_table"]}
    assert exact["instructions"] == 2 + 10000 * (90 + 16 * 3 + 2) + CLOSING
    assert (hits[8, 1], hits[16, 1]) == (0, 100)
