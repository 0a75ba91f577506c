"""Which checks are seen in machine code, and which of them count as guarded."""

import pytest

from helpers.assembler import INDEX, OBJECT, assemble
from jitasm.classify import sites
from jitasm.classify.checks import find_checks
from jitasm.decode.jitdump import ARM64, X86_64, Blob

CALL = "call out; add rsp,8; test al,0xff; je out; mov rcx,[rsp+16]"
MASK = "movabs r11,0xfff80000ffffffff; cmp r11,rax; cmovb rax,r11"
TRAP = "cmp rax,rcx; jb 1f; {}; ud2; 1: mov eax,[r15+rax]"


def checks_in(text, tier="Ion", architecture=X86_64):
    blob = Blob(f"{tier}: test", 0x7F0000001000, assemble(text, architecture))
    code = sites.decode(blob, architecture)
    return [(check.kind, check.guarded, check.flaw) for check in find_checks(code)]


@pytest.mark.parametrize(
    ("kind", "guarded", "unguarded"),
    [
        ("index", INDEX, "cmp eax,ebx; jae out; mov rsi,[rcx+rax*8]"),
        ("object", OBJECT, "movabs r11,0x7f0012345678; cmp [rax],r11; jne out"),
        ("fence", f"{CALL}; lfence", CALL),
        ("value", f"vmovq rax,xmm0; {MASK}", "vmovq rax,xmm0; mov [rbx],rax"),
    ],
)
def test_a_check_is_one_check_with_its_guard_and_without(kind, guarded, unguarded):
    assert checks_in(guarded) == [(kind, True, None)]
    assert checks_in(unguarded) == [(kind, False, None)]


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("fence", "blr x8; tst w0,0xff; b.eq out; ldr x2,[x28,16]"),
        ("value", "fmov x0,d0; str x0,[x1]"),
    ],
)
def test_a_missing_fence_or_mask_is_seen_on_arm64(kind, text):
    assert checks_in(text, architecture=ARM64) == [(kind, False, None)]


def test_a_cmov_on_the_way_to_wasms_trap_does_not_guard_the_access():
    assert checks_in(TRAP.format("cmovb rax,rcx"), "Wasm") == [("index", False, "trap")]
    assert checks_in(TRAP.format(""), "Wasm") == [("index", False, None)]
    on_the_way_to_the_access = "cmp rax,rcx; jae out; cmovae rax,rcx; mov eax,[r15+rax]"
    assert checks_in(on_the_way_to_the_access, "Wasm") == [("index", True, None)]


def test_a_cmov_that_selects_whatever_a_register_holds_does_not_guard_the_object():
    text = "mov rdi,rcx; mov rbx,[rdx]; cmp rbx,r11; jne out; cmovne rdx,rdi"
    assert checks_in(text) == [("object", False, "unzeroed")]


def test_the_check_of_an_entry_in_a_wasm_table_is_seen():
    text = "cmp [r14+8],r12d; jbe out; shl r12d,4; add rax,r12; mov rbx,[rax+8]"
    assert checks_in(text, "Wasm") == [("index", False, None)]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param("cmp edi,1; jae 1f; nop; 1: mov rbx,[rax+rdi*8]", id="both ways lead on"),
        pytest.param(
            "mov rcx,[rsp]; movabs r11,0xfffa800000000009; cmp rcx,r11; jne out", id="value"
        ),
        pytest.param(
            "mov rdx,[rdx+24]; movabs rbx,0x7f00123456; cmp [rbx],rdx; jne out", id="getter"
        ),
        pytest.param("call out; test ecx,ecx; je out; pop rcx", id="result of JIT code"),
        pytest.param("vmovq rax,xmm0; shr rax,52", id="exponent"),
    ],
)
def test_what_only_looks_like_a_check_is_none(text):
    assert checks_in(text) == []
