"""What an architect takes away: rows that say where they are from, each site's window, and assembly."""

import pytest

import jitstats
from helpers.assembler import INDEX, OBJECT, assemble, dump, sites_in, through_llvm_mca
from jitasm import CaptureError
from jitasm.decode.jitdump import ARM64, X86_64, Blob
from jitasm.reading import read_sites

#: Two sites, the second far from its use and with a jump on the way. Around them, what a formatter can get wrong.
CODE = {
    X86_64: f"""1: {INDEX}; fld qword ptr [rsp]; inc qword ptr [rax]; movsd xmm0,[rip+3f]; jne 1b; .byte 0xe8,0,0,0,0x80
        {OBJECT.partition("nop")[0]} nop; nop; jmp 2f; hlt; 2: nop; nop; mov rdx,[rax]; ret; .byte 6; 3: .quad 0""",
    ARM64: """1: cmp w1,w0; b.ls out; csel w0,w0,wzr,hi; ldr x2,[x3,x0]; ldr x6,3f; tbz w0,3,1b; adr x1,1b; bl .-0x8000
        ldr x16,[x0]; cmp x16,x17; b.ne out; csel x0,xzr,x0,ne; nop; nop; b 2f; brk 0; 2: nop; nop; ldr x1,[x0]; ret
        .word 0xd4a00000; 3: .quad 0""",
}


@pytest.mark.parametrize("architecture", CODE)
def test_every_kind_of_listing_goes_into_llvm_mca_as_it_is(cli, architecture):
    blob = Blob("Ion: f (two\nlines.js:1:1)", 0x1000, assemble(CODE[architecture], architecture))
    (cli.folder / "code.dump").write_bytes(dump([blob], architecture))
    printed = cli.run(
        "asm", "code.dump", "--show", "object", "--function", "f", "--out", "out"
    ).stdout
    windows = [len(each.site.window()) for each in read_sites(cli.folder / "code.dump")]
    shown, whole = through_llvm_mca(printed, architecture)
    assert shown == windows[1]
    assert whole > sum(windows)
    listings = jitstats.load(cli.folder / "out").sites["listing"]
    assert [through_llvm_mca(listing, architecture) for listing in listings] == [
        [count] for count in windows
    ]


def test_a_window_is_the_path_to_the_first_use():
    (site,) = sites_in("cmp eax,ebx; jae out; cmovae eax,ebx; jmp 1f; hlt; 1: mov ecx,[r15+rax]")
    assert [each.text.split()[0] for each in site.window()] == [
        "cmp",
        "jae",
        "cmovae",
        "jmp",
        "mov",
    ]
    assert b"".join(each.code for each in site.window()[:3]) == site.code
    assert site.window()[-1].code == assemble("mov ecx,[r15+rax]")[:-1]


def test_a_cut_file_gives_its_sites_and_then_says_so(tmp_path):
    (file := tmp_path / "cut.dump").write_bytes(
        dump([Blob("Ion: f", 0x1000, assemble(INDEX))] * 2)[:-3]
    )
    found = read_sites(file)
    assert next(found)[:5] == (file, X86_64, "Ion", "Ion: f", 0x1007)
    with pytest.raises(CaptureError, match="is cut"):
        next(found)


def test_two_files_of_one_name_are_told_apart(cli):
    for folder, text in (("a", INDEX), ("=b", OBJECT)):
        (cli.folder / folder).mkdir()
        (cli.folder / folder / "code.dump").write_bytes(
            dump([Blob("Ion: f", 0x1000, assemble(text))])
        )
    cli.run("asm", "a/code.dump", "=b/code.dump", "--out", "out")
    rows = jitstats.load(cli.folder / "out").sites
    assert list(zip(rows["file"], rows["class"], strict=True)) == [
        ("a/code.dump", "index"),
        ("=b/code.dump", "object"),
    ]
    assert '"\'=b/code.dump"' in (cli.folder / "out/captures/sites.csv").read_text()
