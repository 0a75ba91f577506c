"""What an architect takes away: rows with their origin, each site's window, and assembly."""

import pytest

import jitstats
from helpers.assembler import INDEX, OBJECT, assemble, dump, sites_in, through_llvm_mca
from helpers.in_process import command_in
from jitasm import CaptureError
from jitasm.decode.jitdump import ARM64, X86_64, Blob
from jitasm.reading import read_sites

#: Two sites, the second far from its use and with a jump on the way. Around them is what a
#: formatter can get wrong.
CODE = {
    X86_64: f"""1: {INDEX}; fld qword ptr [rsp]; inc qword ptr [rax]; movsd xmm0,[rip+3f]
        jne 1b; .byte 0xe8,0,0,0,0x80
        {OBJECT.partition("nop")[0]} nop; nop; jmp 2f; hlt; 2: nop; nop; mov rdx,[rax]; ret
        .byte 6; 3: .quad 0""",
    ARM64: """1: cmp w1,w0; b.ls out; csel w0,w0,wzr,hi; ldr x2,[x3,x0]
        ldr x6,3f; tbz w0,3,1b; adr x1,1b; bl .-0x8000
        ldr x16,[x0]; cmp x16,x17; b.ne out; csel x0,xzr,x0,ne
        nop; nop; b 2f; brk 0; 2: nop; nop; ldr x1,[x0]; ret
        .word 0xd4a00000; 3: .quad 0""",
}


@pytest.fixture
def asm(tmp_path, monkeypatch, capsys):
    """Runs `jitcost asm` in the test's folder, and returns what it printed."""
    command = command_in(tmp_path, monkeypatch, capsys)

    def run(*words):
        done = command("asm", *words)
        assert done.code == 0, done.err
        return done.out

    return run


@pytest.mark.parametrize("architecture", CODE)
def test_every_kind_of_listing_goes_into_llvm_mca_as_it_is(asm, tmp_path, architecture):
    blob = Blob("Ion: f (two\nlines.js:1:1)", 0x1000, assemble(CODE[architecture], architecture))
    (tmp_path / "code.dump").write_bytes(dump([blob], architecture))
    printed = asm("code.dump", "--show", "object", "--function", "f", "--out", "out")
    windows = [len(located.site.window()) for located in read_sites(tmp_path / "code.dump")]
    shown, whole = through_llvm_mca(printed, architecture)
    assert shown == windows[1]
    assert whole > sum(windows)
    listings = jitstats.load(tmp_path / "out").sites["listing"]
    counts = [through_llvm_mca(listing, architecture) for listing in listings]
    assert counts == [[count] for count in windows]


def test_a_window_is_the_path_to_the_first_use():
    (site,) = sites_in("cmp eax,ebx; jae out; cmovae eax,ebx; jmp 1f; hlt; 1: mov ecx,[r15+rax]")
    mnemonics = [instruction.text.split()[0] for instruction in site.window()]
    assert mnemonics == ["cmp", "jae", "cmovae", "jmp", "mov"]
    assert b"".join(each.code for each in site.window()[:3]) == site.code
    assert site.window()[-1].code == assemble("mov ecx,[r15+rax]")[:-1]


def test_a_cut_file_gives_its_sites_and_then_says_so(tmp_path):
    (file := tmp_path / "cut.dump").write_bytes(
        dump([Blob("Ion: f", 0x1000, assemble(INDEX))] * 2)[:-3]
    )
    found = read_sites(file)
    assert next(found)[:5] == (file, X86_64, "Ion", "Ion: f", 0x1007)
    with pytest.raises(CaptureError, match="is truncated"):
        next(found)


def test_two_files_of_one_name_are_told_apart(asm, tmp_path):
    for folder, text in (("a", INDEX), ("=b", OBJECT)):
        blob = Blob("Ion: f", 0x1000, assemble(text))
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "code.dump").write_bytes(dump([blob]))
    asm("a/code.dump", "=b/code.dump", "--out", "out")
    rows = jitstats.load(tmp_path / "out").sites
    assert list(zip(rows["file"], rows["class"], strict=True)) == [
        ("a/code.dump", "index"),
        ("=b/code.dump", "object"),
    ]
    assert '"\'=b/code.dump"' in (tmp_path / "out/captures/sites.csv").read_text()
