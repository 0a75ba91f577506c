"""Machine code from GNU as, for x86-64 and ARM64."""

import io
import re
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from jitasm.classify import sites
from jitasm.decode import jitdump
from jitasm.decode.jitdump import ARM64, X86_64, Blob

INDEX = "xor r11d,r11d; cmp eax,ebx; jae out; cmovae eax,r11d; mov rsi,[rcx+rax*8]"
OBJECT = "xor edx,edx; movabs r11,0x7f0012345678; cmp [rax],r11; jne out; cmovne rax,rdx; nop; mov rdx,[rax+0x20]"
INLINE_CHARACTERS = (
    "lea rdi,[rbx+8]; test dword ptr [rbx],0x40; cmove rdi,[rbx+8]; movzx eax,byte ptr [rdi+rcx]"
)


@cache
def assemble(text, architecture=X86_64):
    prefix, syntax = (
        ("aarch64-linux-gnu-", "") if architecture == ARM64 else ("", ".intel_syntax noprefix\n")
    )
    with tempfile.TemporaryDirectory() as folder:
        source = f"{syntax}{text}\nout: ret\n"
        subprocess.run(
            [f"{prefix}as", "-o", "code.o"], input=source.encode(), cwd=folder, check=True
        )
        subprocess.run(
            [f"{prefix}objcopy", "-O", "binary", "-j", ".text", "code.o", "code"],
            cwd=folder,
            check=True,
        )
        return Path(folder, "code").read_bytes()


def sites_in(text, architecture=X86_64):
    blob = Blob("Ion: test", 0x7F0000001000, assemble(text, architecture))
    return sites.find_sites(blob, sites.decode(blob, architecture))


def dump(blobs, architecture=X86_64):
    stream = io.BytesIO()
    jitdump.write(stream, blobs, architecture)
    return stream.getvalue()


def through_llvm_mca(source, architecture):
    """The instructions that it read in each region. It passes over a line that it cannot read, and still succeeds."""
    target = (
        ["-mtriple=aarch64", "-mcpu=apple-a14"]
        if architecture == ARM64
        else ["-mtriple=x86_64", "-mcpu=skylake"]
    )
    done = subprocess.run(
        ["llvm-mca", *target, "-iterations=1"], input=source, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    assert "error" not in done.stderr, done.stderr
    return [int(count) for count in re.findall(r"^Instructions: +(\d+)", done.stdout, re.M)]
