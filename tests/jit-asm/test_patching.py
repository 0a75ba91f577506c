import ctypes
import mmap
import os
import struct
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from iced_x86 import Decoder

from helpers.assembler import INDEX, INLINE_CHARACTERS, OBJECT, assemble, removals_in
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.decode.record_names import Function
from jitasm.live.memory import Memory, mappings
from jitasm.naming.listing import listing
from jitasm.patching.live import Patcher
from jitasm.patching.selection import CMOV, FENCE, SEQUENCE, Guard, parse_selection

BRANCHLESS = "xor edx,edx; cmp rax,rbx; cmovb rdx,rax; mov rsi,[rcx+rdx*8]"
STRING = "xor edi,edi; test dword ptr [rbx],0x10; cmove rbx,rdi; mov rdi,[rbx+8]"
ROPE = "xor ebx,ebx; test dword ptr [rdx],0x10; cmove rbx,[rdx+8]; mov eax,[rbx]"
VALUE = "movabs r11,0xfff80000ffffffff; cmp r11,rax; cmovb rax,r11"
#: Returns array[array[rsi]], or -1 out of bounds. The array is at rdi, with its length first.
LOOKUP = """
    mov rcx,[rdi]; mov rax,-1
    xor r11d,r11d; cmp rsi,rcx; jae out; cmovae rsi,r11; mov r8,[rdi+rsi*8+8]
    xor r9d,r9d; cmp r8,rcx; cmovb r9,r8; mov rax,[rdi+r9*8+8]; lfence
"""


def after(text, view):
    code = bytearray(assemble(text))
    for removal in removals_in(text):
        for offset, old, new in getattr(removal, view):
            assert (code[offset : offset + len(old)], len(new)) == (old, len(old))
            code[offset : offset + len(old)] = new
    return " ".join(
        line.text.split()[0] for line in listing(Blob("", 0x1000, bytes(code)), X86_64).lines[:-1]
    )


@pytest.mark.parametrize(
    ("text", "cmov", "sequence"),
    [
        (INDEX, "xor cmp jae nop mov", "nop cmp jae nop mov"),
        (OBJECT, "xor mov cmp jne nop nop mov", "xchg mov cmp jne nop nop mov"),
        (BRANCHLESS, "xor cmp mov mov", "xchg nop mov mov"),
        (STRING, "xor test nop mov", "xchg nop nop mov"),
        ("lfence", "lfence", "nop"),
        # What something else still needs stays.
        (f"{INDEX}; add rsi,r11", "xor cmp jae nop mov add", "xor cmp jae nop mov add"),
        (f"{BRANCHLESS}; setb al", "xor cmp mov mov setb", "xchg cmp mov mov setb"),
        (
            INDEX.replace("jae out", "jae 1f") + "; ret; 1: push r11",
            *["xor cmp jae nop mov ret push"] * 2,
        ),
    ],
)
def test_each_view_takes_out_its_own_instructions(text, cmov, sequence):
    """A NOP of two bytes reads as xchg."""
    assert (after(text, CMOV), after(text, SEQUENCE)) == (cmov, sequence)


@pytest.mark.parametrize(
    "text",
    [
        ROPE,
        VALUE,
        INDEX.replace("cmovae", "1: cmovae") + "; cmp eax,edx; jmp 1b",
        "xor edi,edi; test dword ptr [rbx],0x10; cmove rbx,rdi",
    ],
)
def test_a_site_with_no_proof_is_counted_and_left_alone(text):
    [removal] = removals_in(text)
    assert (removal.cmov, removal.sequence) == ((), ())


def test_a_look_alike_is_no_site():
    assert removals_in(INLINE_CHARACTERS) == []


def test_selections_take_what_they_name():
    near, far = removals_in(f"{INDEX}; {OBJECT}")
    guards = [
        Guard(near.kind, "", "Ion", Function("f", "a.js", 1), near.load_distance),
        Guard(far.kind, "", "Ion", Function("g", "a.js", 2), far.load_distance),
    ]

    def taken(spec):
        return [parse_selection(spec).matches(guard) for guard in guards]

    assert taken("all") == taken("window:2") == [True, True]
    assert taken("index") == taken("function:f") == [True, False]
    assert taken("adjacent") == taken("window:1") == [True, False]
    assert taken("Object") == taken("function:g") == [False, True]


@pytest.mark.parametrize(
    ("spec", "name", "taken"),
    [
        ("tier:ionic", "tier:IonIC", "bc"),
        ("Object + tier:IonIC", "object+tier:IonIC", "b"),
        ("index,object+tier:Ion+tier:IonIC", "index+object+tier:Ion+tier:IonIC", "ab"),
        ("idiom:object guard, list", "idiom:object-list", "b"),
        ("function:a+b,c+adjacent", "function:a+b,c+adjacent", "a"),
        ("all=LFENCE", "all=lfence", "abd"),
    ],
)
def test_selectors_of_one_kind_add_up_and_those_of_two_narrow(spec, name, taken):
    guards = {
        "a": Guard("index", "index, without a branch", "Ion", Function("a+b,c", "", 1), 1),
        "b": Guard("object", "object guard, list", "IonIC", Function("a+b,c", "", 1), 2),
        "c": Guard("lfence", "lfence", "IonIC", None, None),
        "d": Guard("object", "object guard", "BaselineIC", None, 1),
    }
    selection = parse_selection(spec)
    assert selection.name == name
    assert "".join(key for key, guard in guards.items() if selection.matches(guard)) == taken
    assert parse_selection(name) == selection


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ("tier:Turbo", "IonIC"),
        ("idiom:", "index-fused"),
        ("lfence=lfence", "alone"),
        ("adjacent+window:2", "a separate --what-if"),
    ],
)
def test_a_bad_combination_says_what_would_do(spec, said):
    with pytest.raises(ValueError, match=said):
        parse_selection(spec)


@pytest.mark.parametrize(
    ("text", "tier", "view", "left"),
    [
        (INDEX, "Ion", SEQUENCE, "cmp jae mov"),
        (INDEX, "Ion", CMOV, "xor cmp jae nop mov"),
        (INDEX, "Ion", FENCE, "cmp jae nop lfence mov"),
        (INDEX, "Wasm", SEQUENCE, "nop cmp jae nop mov"),
        (STRING, "Ion", SEQUENCE, "nop nop mov"),
        (BRANCHLESS, "Ion", SEQUENCE, "nop mov mov"),
        (BRANCHLESS, "Ion", FENCE, "nop lfence mov mov"),
        (INDEX.replace("mov rsi", "jmp out; mov rsi"), "Ion", SEQUENCE, "cmp jae nop jmp mov"),
    ],
)
def test_live_code_keeps_as_few_nops_as_it_can(text, tier, view, left):
    compiled = Compiled(text)
    with Memory(os.getpid(), writable=True) as memory:
        patcher = Patcher(memory)
        patcher.add([compiled.blob._replace(name=f"{tier}: f (a.js:1:1)")])
        patcher.apply(parse_selection("all"), view)
    assert " ".join(str(each).split()[0] for each in Decoder(64, compiled.code)) == f"{left} ret"


@pytest.mark.parametrize(
    "spec", ["", "window", "window:0", "window:65", "window:²", "function:", "index:1", "value"]
)
def test_a_bad_selection_says_what_there_is(spec):
    with pytest.raises(ValueError, match="window:N"):
        parse_selection(spec)


class Compiled:
    """Code in this process, laid out as SpiderMonkey's: its header and its cell point to it."""

    def __init__(self, text):
        self.page = mmap.mmap(-1, 4096, prot=7)
        start = ctypes.addressof(ctypes.c_char.from_buffer(self.page))
        self.blob = Blob("Ion: lookup (a.js:1:1)", start + 16, assemble(text))
        self.page.write(struct.pack("<QQ", start + 16, start) + self.blob.code)
        self.call = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_uint64)(start + 16)

    @property
    def code(self):
        return self.page[16 : 16 + len(self.blob.code)]


@given(
    st.permutations(range(8)),
    st.integers(0, 2**64 - 1) | st.integers(0, 9),
    st.sampled_from([CMOV, SEQUENCE, FENCE]),
)
def test_patched_code_computes_the_same_and_is_put_back(elements, index, view):
    compiled, array = Compiled(LOOKUP), struct.pack("<9Q", 8, *elements)
    with Memory(os.getpid(), writable=True) as memory:
        patcher = Patcher(memory)
        patcher.add([compiled.blob])
        patcher.apply(parse_selection("all"), view)
        assert b"\x0f\x43" not in compiled.code
        assert b"\x0f\x42" not in compiled.code
        assert compiled.call(array, index) == (elements[elements[index]] if index < 8 else -1)
        assert not patcher.verify([compiled.blob.address])
        patcher.apply(None)
    assert compiled.code == compiled.blob.code


@pytest.mark.parametrize("fate", ["recompiled", "freed", "replaced"])
def test_code_that_changed_is_noticed_and_never_written(fate):
    compiled = Compiled(LOOKUP)
    address, size = compiled.blob.address, len(compiled.blob.code)
    with Memory(os.getpid(), writable=True) as memory:
        checking, writing = Patcher(memory), Patcher(memory)
        for patcher in (checking, writing):
            patcher.add([compiled.blob])
            patcher.apply(None)
        if fate == "freed":
            compiled.page[:8] = bytes(8)
        else:
            other = (
                assemble(LOOKUP.replace("r11", "r10")) if fate == "recompiled" else b"\x90" * size
            )
            compiled.page[16 : 16 + size] = other
        before = compiled.code
        assert checking.verify([address]) == {address}
        writing.apply(parse_selection("all"))
    assert compiled.code == before
    assert address not in writing


def test_its_own_patches_are_never_taken_for_the_engines_code():
    compiled = Compiled(LOOKUP)
    with Memory(os.getpid(), writable=True) as memory:
        patcher = Patcher(memory)
        patcher.add([compiled.blob])
        patcher.apply(parse_selection("all"))
        compiled.page[16:24] = b"\x90" * 8
        assert patcher.verify([compiled.blob.address])
        patcher.add([compiled.blob._replace(code=compiled.code)])
    assert compiled.blob.address not in patcher


def test_what_the_kernel_calls_the_heap_is_anonymous_memory():
    [line, *_] = [
        each for each in Path("/proc/self/maps").read_text().splitlines() if each.endswith("[heap]")
    ]
    start = int(line.partition("-")[0], 16)
    assert [each.file for each in mappings(os.getpid()) if each.start == start] == [""]
