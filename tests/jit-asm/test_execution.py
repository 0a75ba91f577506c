"""The Valgrind tool on programs whose every instruction is known, and what its stream yields."""

import csv
import io
import lzma
from collections import Counter
from functools import partial

import numpy as np
import pytest

from helpers.assembler import INDEX, assemble, dump
from helpers.counted import DATA, STACK_TOP, TEXT, described, run_program
from jitasm import CaptureError
from jitasm.capture import executions
from jitasm.capture.executions import Counted, Object, Reach, Work
from jitasm.capture.weights import weights_of
from jitasm.decode.jitdump import Blob
from jitasm.execution.champsim import RECORD, ChampSimWriter
from jitasm.execution.counting import Counting
from jitasm.execution.loads import loads_in
from jitasm.execution.owners import Owners
from jitasm.execution.stores import LoadFigures, StoreModel
from jitasm.execution.stream import Block, Blocks, mark

#: The instructions that write the last mark.
CLOSING = 5
#: The guard's load is on the path that is taken once in four iterations. Reading straight on, one
#: would always find it.
LOOP = """mov ecx, 1000; mov qword ptr [rbx], 7
round: mov rax, rbx; xor edx, edx; cmp qword ptr [rax], 7; jne done; cmovne rax, rdx
test ecx, 3; jnz next; mov rdx, [rax + 8]
next: xor eax, eax; dec ecx; jnz round
done: lfence"""


@pytest.fixture
def run(tmp_path):
    return partial(run_program, tmp_path)


@pytest.mark.parametrize("burst", [7, 1 << 20])
def test_counts_are_exact_and_a_pair_counts_only_if_its_load_ran(run, tmp_path, burst):
    ran = run(LOOP, mark(1 << 40, burst))
    counting = Counting(ran.blocks, 64)
    for number, each in enumerate(ran.bursts):
        counting.add(each.path)
        if number % 100 == 99 or each.last:
            counting.close_window(continues=not each.last)
    counted = counting.counted(ran.owners)
    counted.work = Work(iterations=[1], warm_up_iterations=[0], same_tier_pct=None)
    found = described(tmp_path, ran.owners.blobs, counted)
    exact, instructions = found["exact"], 2 + 10 * 1000 + 250 + 1 + CLOSING
    assert exact["instructions"] == ran.bursts[-1].executed == instructions
    counts = exact["counts"]
    keys = ("cmov", "cmov_load", "cmov_load_adjacent", "lfence")
    assert [counts[key] for key in keys] == [1000, 250, 0, 1]
    assert exact["per_1000"]["classes"]["object"] == 1000 * 1000 / instructions
    assert [
        (each["name"], each["instructions"], each["classes"]) for each in exact["functions"]
    ] == [("f", instructions, {"object": 1000})]
    assert found["distances"]["dynamic"]["at"] == {"3": 250}
    assert (found["cmov_load"], found["dynamic"]["weighted_by"]) == (1, "instructions")
    with pytest.raises(CaptureError, match="--window 64 or less"):
        described(tmp_path, ran.owners.blobs, counted, window=65)


def test_a_repeated_string_instruction_counts_once_and_gaps_are_counted_but_not_recorded(run):
    assert run("mov rdi, rbx; mov ecx, 500; rep stosb; nop").bursts[-1].executed == 4 + CLOSING
    ran = run("mov ecx, 5000; again: dec ecx; jnz again", mark(400, 100, 1000))
    sizes = [int(ran.blocks.sizes[burst.path].sum()) for burst in ran.bursts]
    assert (sizes, ran.bursts[-1].executed) == ([101, 100, 100, 100, 0], 10_001 + CLOSING)


@pytest.mark.parametrize(
    ("body", "instructions"),
    [
        ("mov ecx, 100; again: nop; loop again; nop; nop", 1 + 2 * 100 + 2),
        ("mov ecx, 100; again: loop again; nop", 1 + 100 + 1),
        ("mov rcx, [rbx]; jrcxz over; nop; nop; over: nop", 3),
    ],
    ids=["loop", "loop to itself", "jrcxz"],
)
def test_what_follows_a_branch_on_rcx_counts_only_when_it_runs(run, body, instructions):
    assert run(body).bursts[-1].executed == instructions + CLOSING


def test_stepped_instructions_are_followed_in_the_same_way():
    code, blocks = assemble(INDEX), Blocks()
    counting = Counting(blocks, 64)
    path = blocks.stepped(
        [0, 3, 5, 7, 11, 0, 3, 5, 7], lambda address, size: code[address : address + size]
    )
    counting.add(path)
    counting.close_window(continues=False)
    counted = counting.counted(Owners(blocks, [0] * len(blocks.all), [Blob("Ion: f", 0, code)]))
    assert (counted.sizes, counted.work) == ([9], None)
    assert Counter(row[2:] for row in counted.objects[0].selects) == {
        (1, Reach("load", 1, "index", 1)): 1,
        (1, Reach()): 1,
    }


def test_generated_code_in_no_object_is_pieced_together_and_a_reused_address_goes_by_time():
    blocks = Blocks()
    first = Blob("Ion: old", 100, bytes(8), 1)
    second = Blob("Ion: new", 100, bytes(8), 5)
    places = [
        (100, b"a", True),
        (100, b"a", True),
        (200, b"abc", True),
        (201, b"bcd", True),
        (204, b"e", True),
    ]
    places += [(204, b"x", True), (300, b"n", False)]
    blocks.extend(
        [Block(address, bytes([len(code)]), code, generated) for address, code, generated in places]
    )
    owners = Owners(blocks, [2, 6, 6, 6, 6, 6, 6], [first, second])
    assert owners.numbers.tolist() == [0, 1, 2, 2, 2, 3, -1]
    assert [blob[1:3] for blob in owners.blobs[2:]] == [(200, b"abcde"), (204, b"x")]


def test_a_table_needs_an_entry_for_each_address_even_in_copies_of_a_function(tmp_path):
    addresses = [0x1000, 0x2000, 0x3000, 0x3000]
    blobs = [Blob("Ion: f (f.js:1:1)", address, assemble(INDEX)) for address in addresses]
    objects = {at: Object(instructions=[(0, 50)], selects=[(7, 0, 10, Reach())]) for at in range(4)}
    found = described(tmp_path, blobs, Counted(sizes=[200], horizon=64, objects=objects))
    assert found["by_subtest"]["a"]["coverage"] == {
        "executed_sites": 3,
        "sites_for_pct": {"50": 1, "90": 3, "99": 3},
    }
    assert (found["exact"], found["dynamic"]["weighted_by"]) == (None, "time")
    with pytest.raises(CaptureError, match="is damaged"):
        described(
            tmp_path,
            blobs,
            Counted.model_construct(sizes=[], horizon=64, objects=objects, work=None),
        )


def kind_of(record):
    """By the documented meaning of registers 6, 25 and 26."""
    reads, writes = set(record["reads"].tolist()) - {0}, set(record["writes"].tolist()) - {0}
    kinds = {
        (frozenset(), False, False): "jump",
        (frozenset(), True, False): "indirect jump",
        (frozenset({25, 26}), False, False): "conditional",
        (frozenset({6, 26}), False, True): "call",
        (frozenset({6, 26}), True, True): "indirect call",
        (frozenset({6}), False, True): "return",
    }
    return (
        kinds[frozenset(reads & {6, 25, 26}), bool(reads - {6, 25, 26}), 6 in writes]
        if 26 in writes
        else None
    )


BRANCHES = """jmp over; callee: ret
over: call callee; lea rax, [rip + callee]; call rax; push rax; call [rsp]
lea rax, [rip + there]; mov [rbx + 16], rax; jmp qword ptr ds:0x600010; nop
there: xor eax, eax; jnz over; cmovz rax, [rbx + 24]; jz last; nop
last: bt rax, rcx; add [rbx + 32], rax; vaddsd xmm1, xmm2, [rbx + rax * 8]"""


@pytest.mark.parametrize("burst", [1, 1000])
def test_a_trace_has_every_kind_of_branch_with_its_registers_and_addresses(run, burst):
    ran, stream = run(BRANCHES, mark(1000, burst)), io.BytesIO()
    writer = ChampSimWriter(ran.blocks, stream)
    for each in ran.bursts:
        writer.add(each, 19)
    records = np.frombuffer(stream.getvalue(), RECORD)
    assert (RECORD.itemsize, len(records), writer.written) == (64, 19, 19)
    assert [(kind_of(each), each["taken"]) for each in records if each["is_branch"]] == [
        ("jump", 1),
        ("call", 1),
        ("return", 1),
        ("indirect call", 1),
        ("return", 1),
        ("indirect call", 1),
        ("return", 1),
        ("indirect jump", 1),
        ("conditional", 0),
        ("conditional", 1),
    ]
    assert not any(kind_of(each) or each["taken"] for each in records if not each["is_branch"])
    select, _, bit_test, add, vector = records[-5:]
    assert (sorted(select["reads"]), select["writes"].tolist()) == ([0, 7, 10, 25], [10, 0])
    assert (sorted(vector["reads"]), vector["writes"].tolist()) == ([0, 7, 10, 34], [33, 0])
    touched = [
        (each["read"][0], each["written"][0]) for each in (*records[1:3], select, bit_test, add)
    ]
    assert touched == [
        (0, STACK_TOP - 8),
        (STACK_TOP - 8, 0),
        (DATA + 24, 0),
        (0, 0),
        (DATA + 32, DATA + 32),
    ]
    writer.write_map(ran.owners, text := io.StringIO())
    whole, site = csv.DictReader(io.StringIO(text.getvalue()))
    assert whole["start"] == hex(TEXT)
    assert (whole["function"], whole["class"]) == ("Ion: f (f.js:1:1)", "")
    assert site["start"] == hex(select["address"])
    assert (site["class"], site["first_record"]) == ("other", "0")


def test_a_load_meets_a_store_whose_address_comes_late_and_depends_only_on_the_same_bytes(run):
    late = "mov [rbx], rbx; mov rax, [rbx]; mov rax, [rax]; mov dword ptr [rax + 64], 1"
    loads = "mov edx, [rbx + 68]; mov esi, [rbx + 130]; mov edi, [rax + 256]"
    ran = run(f"{late}; nop; mov [rbx + 128], ecx; {loads}")
    model = StoreModel(ran.blocks)
    model.add(ran.bursts[0])
    assert [figures for _, figures in sorted(model.by_place(ran.owners).items())] == [
        LoadFigures(1, 0, 0, 0, 1),
        LoadFigures(1, 0, 0, 0, 1),
        LoadFigures(1, 1, 2, 1, 0),
        LoadFigures(1, 1, 3, 1, 1),
        LoadFigures(1, 0, 0, 0, 0),
    ]


@pytest.mark.parametrize(("address", "slowed"), [("rbx + rax", True), ("rbx", False)])
def test_the_ideal_core_pays_only_where_a_store_s_address_depends_on_a_load(run, address, slowed):
    ran = run(f"mov ecx, 300; again: mov rax, [rbx]; mov [{address} + 64], ecx; dec ecx; jnz again")
    model = StoreModel(ran.blocks)
    model.add(ran.bursts[0])
    if slowed:
        assert model.cycles_with_ssbd > 3 * model.cycles
    else:
        assert model.cycles_with_ssbd == model.cycles


def test_a_load_is_known_again_whatever_its_registers_and_its_samples_lie_after_it():
    first = loads_in(
        Blob("", 0, assemble("mov rax, [rbx + 8]; cmp [rax], r11; jne out; mov rax, [rbx + 8]"))
    )
    moved = loads_in(
        Blob("", 0, assemble("nop; mov r9, [r8 + 8]; cmp [r9], rcx; jne out; mov rdx, [rsi + 8]"))
    )
    other = loads_in(
        Blob("", 0, assemble("mov rax, [rbx + 16]; cmp [rax], r11; jne out; mov rax, [rbx + 8]"))
    )
    keys = [[load.key for load in each] for each in (first, moved, other)]
    assert keys[0] == keys[1]
    assert len({*keys[0], *keys[2]}) == 6
    assert [load.sampled_at for load in first] == [(4,), (7, 9), (13,)]


def test_counts_go_with_their_own_code_only_even_if_that_is_compressed(tmp_path):
    blobs = [
        Blob(f"Ion: {name}", address, assemble(INDEX))
        for name, address in (("f", 0x1000), ("g", 0x2000))
    ]
    counted = Counted(sizes=[9], horizon=64, objects={1: Object(instructions=[(0, 9)])})
    (tmp_path / "a.trace.json").write_text(counted.model_dump_json())

    def read(data, name="a.jitdump"):
        (tmp_path / name).write_bytes(data)
        return weights_of(tmp_path / name, 16)

    with pytest.raises(CaptureError, match="is damaged, or"):
        read(dump(blobs)[:-20])
    counted.code_sha256 = executions.digest(blobs)
    (tmp_path / "a.trace.json").write_text(counted.model_dump_json())
    assert read(lzma.compress(dump(blobs)), "a.jitdump.xz")
    for other in (blobs[:1], blobs[::-1]):
        with pytest.raises(
            CaptureError, match=r"does not match the execution counts in a\.trace\.json"
        ):
            read(dump(other))
