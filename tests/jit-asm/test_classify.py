import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers.assembler import INDEX, INLINE_CHARACTERS, OBJECT, assemble, sites_in
from jitasm.classify import sites
from jitasm.classify.rules import CLASSES
from jitasm.decode.jitdump import ARM64, X86_64, Blob

X86 = [
    ("index", INDEX),
    ("index", "xor edx,edx; cmp rax,rbx; cmovb rdx,rax; vmovsd xmm0,[rax+rdx*8]"),
    ("index", "cmp eax,ebx; jae out; cmovae eax,ebx; mov ecx,[r15+rax]"),
    ("index", "cmp eax,256; jae out; and eax,255; mov rax,[rcx+rax*8]"),
    ("index", "cmp r9d,16; {disp32} jae out; and r9d,15"),
    ("object", OBJECT),
    ("object", "cmp rsi,r11; je out; cmove rdx,rbx"),
    ("string", "xor edi,edi; test dword ptr [rbx],0x10; cmove rbx,rdi"),
    ("string", "xor ebx,ebx; test dword ptr [rdx],0x10; cmove rbx,[rdx+8]"),
    ("string", "mov edi,0x410; and edi,[rbx]; cmp edi,0x10; cmovne rbx,rdi"),
    ("value", "movabs r11,0xfff80000ffffffff; cmp r11,rax; cmovb rax,r11"),
    (
        "poison",
        "cmp rcx,rsi; jae out; mov r10d,0; cmovae r12,r10; mov ecx,[r14+rcx*4]; and rcx,r12",
    ),
    ("other", INLINE_CHARACTERS),
    ("other", "xor r11d,r11d; cmp eax,ebx; cmovae eax,r11d"),
    ("other", "cmp eax,ebx; cmovg eax,ebx; mov ecx,[rsi+rax*4]"),
    ("other", "cmp rax,rbx; cmova rax,rbx"),
    ("other", "test ecx,ecx; cmove rax,rbx"),
    ("other", "mov r11d,7; cmp eax,ebx; jae out; cmovae eax,r11d"),
    ("other", "xor r11d,r11d; cmp eax,ebx; jae out; add ecx,1; cmovae eax,r11d"),
]
ARM = [
    ("index", "cmp w1,w0; b.ls out; csel w0,w0,wzr,hi; ldr x2,[x3,x0,lsl 3]"),
    ("index", "cmp w0,w1; csel w2,w0,wzr,lo; ldr x2,[x3,x2,lsl 3]"),
    ("object", "ldr x16,[x0]; cmp x16,x17; b.ne out; csel x0,xzr,x0,ne; ldr x1,[x0,8]"),
    ("string", "ldr w16,[x0]; tst w16,0x10; csel x0,xzr,x0,eq"),
    ("value", "mov x16,0xffffffff; movk x16,0xfff8,lsl 48; cmp x16,x0; csel x0,x16,x0,lo"),
    ("poison", "cmp x0,x1; b.hs out; csel x23,x23,xzr,lo; csdb"),
    ("poison", "adr x16,out; cmp x2,x16; csetm x23,eq; csdb"),
    ("index", "cmp w5,256; b.hs out; and w5,w5,255"),
    (
        "string",
        "mov x2,0; ldr w17,[x3]; tst w17,0x10; b.ne 1f; ldr x16,[x3,8]; csel x2,x16,x2,eq; 1: nop",
    ),
    ("string", "mov w4,0x210; ldr w16,[x2]; and w4,w4,w16; cmp w4,0x10; csel x2,x4,x2,ne"),
    (
        "other",
        "add x8,x7,8; ldr w17,[x7]; tst w17,0x40; b.ne 1f; ldr x16,[x7,8]; csel x8,x16,x8,eq; "
        "1: nop",
    ),
    ("other", "cmp w0,w1; csel w0,w0,w1,gt"),
]
#: SpiderMonkey's, with a veneer after it, and V8's. The data in each reads as a csel.
POOLS = [
    "b 9f; .word 0xffff0003,0x1a9f8000,0; b out; 9:",
    "b 9f; .word 0x5800007f; blr xzr; .word 0x1a9f8000,0; 9:",
]


@pytest.mark.parametrize(
    ("architecture", "kind", "text"),
    [(X86_64, *row) for row in X86] + [(ARM64, *row) for row in ARM],
)
def test_each_idiom_and_look_alike(architecture, kind, text):
    assert [site.kind for site in sites_in(text, architecture)] == [kind]


@pytest.mark.parametrize(
    ("after", "use"),
    [
        ("mov rsi,[rcx+rax*8]", ("load", 1, "index", 1)),
        ("nop; mov rdx,rax; lea rdx,[rdx+8]; mov rsi,[rdx]", ("load", 4, "base", 4)),
        ("mov [rax],rsi; add rsi,[rax]", ("store", 1, "base", 2)),
        ("jmp 1f; mov rsi,[rax]; 1: mov rsi,[rbx+rax]", ("load", 2, "index", 2)),
        ("mov al,1; mov rsi,[rax]", ("load", 2, "base", 2)),
        ("mov eax,1; mov rsi,[rax]", (None, None, None, None)),
        ("xor eax,eax; mov rsi,[rax]", (None, None, None, None)),
        ("lea rsi,[rax+8]; mov rsi,[rbx]", (None, None, None, None)),
        ("call out; mov rsi,[rax]", (None, None, None, None)),
        ("1: jmp 1b", (None, None, None, None)),
    ],
)
def test_the_first_use_follows_the_registers(after, use):
    (site,) = sites_in(f"cmp rax,rbx; cmovl rax,rbx; {after}")
    assert (site.first_use, site.distance, site.role, site.load_distance) == use


@pytest.mark.parametrize("pool", POOLS)
def test_a_constant_pool_may_lie_anywhere_in_a_sequence(pool):
    for kind, text in ARM:
        parts = text.split("; ")
        for cut in range(1, len(parts)):
            found = sites_in("; ".join([*parts[:cut], pool, *parts[cut:]]), ARM64)
            assert [site.kind for site in found] == [kind], parts[cut]


def test_a_jump_that_only_stands_before_a_pool_hides_no_code():
    assert len(sites_in("b out; .word 0xffff0001; cmp w0,w1; csel w2,w0,wzr,lo", ARM64)) == 1


@pytest.mark.parametrize(
    "text",
    [
        "cmp eax,256; jae out; and eax,127",
        "cmp eax,256; jge out; and eax,255",
        "cmp ebx,256; jae out; and eax,255",
    ],
)
def test_an_and_that_repeats_no_bounds_check_is_no_site(text):
    assert sites_in(text) == []


def test_arm64_uses_and_barriers():
    text = "cmp w1,w0; b.ls out; csel w0,w0,wzr,hi; csdb; add x4,x3,x0; str x2,[x4]; ldr x2,[x4,8]"
    (site,) = sites_in(text, ARM64)
    assert (site.first_use, site.distance, site.role, site.load_distance) == ("store", 3, "base", 4)
    assert sites.decode(Blob("", 0, assemble(text, ARM64)), ARM64).barriers == [3]


@pytest.mark.parametrize(
    ("architecture", "text"),
    [
        (X86_64, "movsd xmm0,[rip+1f]; ret; .balign 8,0xf4; 1: cmove rax,rbx; cmove rax,rbx"),
        (X86_64, "ret; jmp [rip+2]; ud2; cmove rax,rbx; cmove rax,rbx"),
        (X86_64, "movabs rax,0xc3440f48c3440f48"),
        (ARM64, "br x16; .quad 0x7f001a9f8000"),
        (ARM64, "ldr x0,1f; ret; 1: csel w0,w0,wzr,hi; csel w0,w0,wzr,hi"),
    ],
)
def test_data_in_the_code_is_no_cmov(architecture, text):
    blob = Blob("Ion", 0x7F001A9F8000, assemble(text, architecture))
    assert sites.find_sites(blob, sites.decode(blob, architecture)) == []


@pytest.mark.slow
@given(st.permutations(["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "r8", "r12", "r15"]))
def test_the_class_does_not_depend_on_the_registers(registers):
    a, b, c, d = registers[:4]
    index = f"xor {c},{c}; cmp {a},{b}; jae out; cmovae {a},{c}; mov {c},[{d}+{a}*8]"
    guard = f"xor {c},{c}; cmp [{a}],{b}; jne out; cmovne {a},{c}; mov {c},[{a}+8]"
    assert [site.kind for site in sites_in(f"{index}; {guard}")] == ["index", "object"]


@given(st.data(), st.sampled_from([X86_64, ARM64]))
def test_any_bytes_give_sound_sites(data, architecture):
    known = [assemble(text, architecture) for _, text in (X86 if architecture == X86_64 else ARM)]
    code = b"".join(
        data.draw(st.lists(st.binary(max_size=12) | st.sampled_from(known), max_size=8))
    )
    blob = Blob("Ion", data.draw(st.integers(0, 2**47)), code)
    for site in sites.find_sites(blob, sites.decode(blob, architecture)):
        assert site.kind in CLASSES
        assert site.code in code
        assert (
            site.load_distance is None or 1 <= site.distance <= site.load_distance <= sites.HORIZON
        )
