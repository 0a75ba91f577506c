"""The gadget statistics of small programs whose answers can be worked out on paper."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pytest

from helpers.counted import capture_of, run_program
from jitasm.capture.executions import GadgetCounts, SampledGadgets
from jitasm.capture.gadgets import summarize
from jitasm.execution import gadgets, lru
from jitasm.execution.gadget_regions import RegionSampler
from jitasm.execution.stream import mark
from jitstats.kinds.capture import gadget_figures
from jitstats.kinds.capture import gadgets as output

#: A round has 16 instructions. Its object guard checks a word in memory, in each of some objects in
#: turn, and two loads follow. Its index mask checks a counter, and one load follows.
TWO_GUARDS = """mov ecx, 80000; mov r8d, 256; xor r11d, r11d; xor r9d, r9d; xor edx, edx
round: lea rax, [rbx + r9]; xor edx, edx; cmp [rax], r11; jne done; cmovne rax, rdx
mov rsi, [rax + 8]; mov r10, [rsi + rax]
movzx edi, cl; cmp edi, r8d; jae done; cmovae edi, edx; movzx esi, byte ptr [rbx + rdi]
add r9d, 64; and r9d, {objects} * 64 - 1; dec ecx; jnz round
done:"""
#: A round has 1,000 instructions: 24 index masks, which are 3 instructions and 9 bytes apart, and
#: then no guard.
CLUSTER = """mov ecx, 1000; xor eax, eax
round: .rept 24; xor edx, edx; cmp rax, rbx; cmovb rdx, rax; .endr
mov esi, 462; xor edx, edx; pause: dec esi; jnz pause
dec ecx; jnz round"""
#: The length reaches the comparison through two registers, and one index is checked twice.
LENGTH = """mov ecx, 80000; mov dword ptr [rbx], 300
round: mov r8d, [rbx]; lea r9d, [r8 - 1]; movzx edi, cl; xor edx, edx
cmp edi, r9d; jae done; cmovae edi, edx; movzx esi, byte ptr [rbx + rdi + 64]
movzx edi, cl; cmp edi, r9d; jae done; cmovae edi, edx; mov [rbx + rdi + 64], sil
dec ecx; jnz round
done:"""


def statistics_of(folder, body):
    return capture_of(folder, body)["exact"]["gadgets"]


def near(value):
    """A region may begin and end within a round."""
    return pytest.approx(value, rel=0.02)


@pytest.fixture(scope="module")
def two_guards(tmp_path_factory):
    return capture_of(tmp_path_factory.mktemp("guards"), TWO_GUARDS.format(objects=8))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    return capture_of(tmp_path_factory.mktemp("cluster"), CLUSTER)


def test_evenly_spread_guards_fill_each_window_alike(two_guards):
    found = two_guards["exact"]["gadgets"]
    for statistics, apart in [(found, 8), (found["by_class"]["index"], 16)]:
        assert statistics["in_flight"] == [
            {"window": size, "mean": size / apart, "p99": size // apart, "max": size // apart}
            for size in (64, 128, 256, 512)
        ]


def test_a_cluster_of_guards_sets_the_percentile_and_the_most_apart_from_the_mean(cluster):
    """Of 1,000 windows of 64 instructions, 3 hold 22 guards, and 10 more hold 21."""
    smallest, *_, largest = cluster["exact"]["gadgets"]["in_flight"]
    assert smallest == {"window": 64, "mean": near(0.024 * 64), "p99": 21, "max": 22}
    assert largest == {"window": 512, "mean": near(0.024 * 512), "p99": 24, "max": 24}


def test_dependent_loads_and_the_source_of_the_condition_go_by_class(two_guards):
    found = two_guards["exact"]["gadgets"]
    classes = [found["by_class"]["object"], found["by_class"]["index"], found]
    assert [each["loads_per_guard"] for each in classes] == [2, 1, near(1.5)]
    assert [each["condition_from_load_pct"] for each in classes] == [100, 0, near(50)]
    assert [each["condition_missed_l1_pct"] for each in classes] == [0, None, 0]
    assert found["loads_pct"] == {"0": 0, "1": near(50), "2": near(50), "3": 0, "4+": 0}


@pytest.mark.parametrize(("objects", "missed_pct"), [(256, 0), (1024, 99.6)])
def test_the_check_misses_the_l1_once_the_objects_outgrow_it(tmp_path, objects, missed_pct):
    """The masked loads keep the lines of the first four objects in the cache."""
    found = statistics_of(tmp_path, TWO_GUARDS.format(objects=objects))["by_class"]["object"]
    assert found["condition_missed_l1_pct"] == pytest.approx(missed_pct, abs=0.4)


def test_a_check_repeats_only_in_a_window_that_holds_the_last_one_of_that_object(two_guards):
    """An object comes round after 128 instructions, and an index after 4,096."""
    by_class = two_guards["exact"]["gadgets"]["by_class"]
    assert [size["pct"] for size in by_class["object"]["repeated"]] == [0, 0, 100, 100]
    assert [size["pct"] for size in by_class["index"]["repeated"]] == [0, 0, 0, 0]


def test_a_length_is_followed_through_registers_and_a_store_repeats_an_index(tmp_path):
    found = statistics_of(tmp_path, LENGTH)
    assert (found["condition_from_load_pct"], found["loads_per_guard"]) == (100, near(0.5))
    assert [size["pct"] for size in found["repeated"]] == [near(50)] * 4


def test_a_guard_that_protects_no_access_has_no_share_of_repeats(cluster):
    found = cluster["exact"]["gadgets"]
    assert (found["subject_known_pct"], found["repeated"][0]["pct"]) == (0, None)


def test_a_table_hits_only_in_the_sets_that_hold_all_their_guards(cluster):
    """Of 16 sets, 8 get one guard and 8 get two. Of 8 sets, each gets three."""
    tables = cluster["exact"]["gadgets"]["pc_table"]
    hits = {(table["entries"], table["ways"]): table["hit_pct"] for table in tables}
    assert [hits[16, ways] for ways in (1, 2, 4, 8)] == [near(100 / 3), 0, 0, 0]
    assert [hits[32, ways] for ways in (1, 2, 4, 8)] == [100] * 4
    assert output.sizing_table(cluster).rows == [["a", *["32 (100.0%)"] * 4]]


def test_a_trace_beside_the_counts_changes_no_statistic(tmp_path, two_guards):
    with_all_accesses = capture_of(tmp_path, TWO_GUARDS.format(objects=8), only_sample=False)
    assert with_all_accesses["exact"]["gadgets"] == two_guards["exact"]["gadgets"]


def test_the_short_bursts_of_a_simulation_give_the_same_statistics(tmp_path, two_guards):
    ran = run_program(tmp_path, TWO_GUARDS.format(objects=8), mark(1 << 40, 20_000))
    sampler = RegionSampler(ran.blocks)
    sampler.begin_stretch(ran.bursts[-1].executed, 10 * 20_000, 1)
    for first in range(0, len(ran.bursts), 10):
        sampler.offer_pieces(ran.bursts[first : first + 10])
    pieced = summarize([gadgets.count(sampler.regions, ran.blocks, ran.owners)])["by_class"]
    whole = two_guards["exact"]["gadgets"]["by_class"]
    for key in ("in_flight", "loads_per_guard", "condition_missed_l1_pct", "repeated"):
        assert pieced["object"][key] == whole["object"][key]


def test_work_that_is_too_short_for_a_region_has_no_statistics(tmp_path):
    assert statistics_of(tmp_path, LENGTH.replace("80000", "10")) is None


def test_the_tables_the_plots_and_the_csv_have_the_figures_of_the_json(two_guards):
    frames = output.data({"captures": [two_guards]}, "Suite")
    frames = {name: pd.DataFrame(records) for name, records in frames.items()}
    index = {name: frame.query("`class` == 'index'") for name, frame in frames.items()}
    found = two_guards["exact"]["gadgets"]["by_class"]["index"]
    assert index["pc-table"][["entries", "ways", "hit_pct"]].to_dict("records") == found["pc_table"]
    assert index["windows"]["in_flight_p99"].tolist() == [4, 8, 16, 32]
    assert index["gadgets"]["exact_per_1000"].item() == near(found["sampled_per_1000"])
    row = ["a", "index", "1.00", "0.0", "0.0", "unavailable"]
    assert row in output.dependence_table(two_guards).rows
    mean, *_ = gadget_figures.draw(two_guards)[1].figure.axes[0].lines
    assert list(mean.get_ydata()) == [8, 16, 32, 64]


def test_subtests_are_pooled_by_their_instructions():
    def sample(instructions, loads):
        counts = GadgetCounts(loads={loads: instructions // 10}, in_flight={64: {7: instructions}})
        return SampledGadgets(
            regions=1, instructions=1, weighted_instructions=instructions, by_class={"all": counts}
        )

    pooled = summarize([sample(3000, 1), sample(1000, 5)])
    assert (pooled["loads_per_guard"], pooled["in_flight"][0]["mean"]) == (2, 7)
    assert summarize([sample(3000, 1), None]) is None


@pytest.mark.parametrize("sets", [1, 4, 256])
def test_stack_depths_are_those_of_a_plain_list_also_after_condensed_history(sets):
    keys = np.random.default_rng(0).zipf(1.2, 3000) % 5000
    stacks = defaultdict(list)
    expected = []
    for key in keys.tolist():
        stack = stacks[key % sets]
        expected.append(stack.index(key) if key in stack[:8] else 8)
        stack[:] = [key, *(other for other in stack if other != key)]
    assert lru.stack_depths(keys, sets, 8).tolist() == expected
    condensed = np.append(lru.last_uses(keys[:2000]), keys[2000:])
    assert lru.stack_depths(condensed, sets, 8)[-1000:].tolist() == expected[2000:]
