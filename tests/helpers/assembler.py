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
from jitasm.patching.replacements import Replacer

INDEX = "xor r11d,r11d; cmp eax,ebx; jae out; cmovae eax,r11d; mov rsi,[rcx+rax*8]"
OBJECT = (
    "xor edx,edx; movabs r11,0x7f0012345678; cmp [rax],r11; jne out; cmovne rax,rdx; "
    "nop; mov rdx,[rax+0x20]"
)
INLINE_CHARACTERS = (
    "lea rdi,[rbx+8]; test dword ptr [rbx],0x40; cmove rdi,[rbx+8]; movzx eax,byte ptr [rdi+rcx]"
)


@cache
def assemble(text, architecture=X86_64):
    """Returns the bytes of the text, followed by a `ret` that has the label `out`."""
    prefix = "aarch64-linux-gnu-" if architecture == ARM64 else ""
    syntax = "" if architecture == ARM64 else ".intel_syntax noprefix"
    source = f"{syntax}\n{text}\nout: ret\n"
    assembler = [f"{prefix}as", "-o", "code.o"]
    extractor = [f"{prefix}objcopy", "-O", "binary", "-j", ".text", "code.o", "code"]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(assembler, input=source.encode(), cwd=folder, check=True)
        subprocess.run(extractor, cwd=folder, check=True)
        return Path(folder, "code").read_bytes()


def sites_in(text, architecture=X86_64):
    blob = Blob("Ion: test", 0x7F0000001000, assemble(text, architecture))
    return sites.find_sites(blob, sites.decode(blob, architecture))


def removals_in(text, name="Ion: test"):
    blob = Blob(name, 0x1000, assemble(text))
    return [guard.removal for guard in Replacer(blob).replaceable()]


def dump(blobs, architecture=X86_64):
    stream = io.BytesIO()
    jitdump.write(stream, blobs, architecture)
    return stream.getvalue()


def through_llvm_mca(source, architecture):
    """Returns the instructions that llvm-mca read in each region.

    It passes over a line that it cannot read, and still succeeds.
    """
    if architecture == ARM64:
        target = ["-mtriple=aarch64", "-mcpu=apple-a14"]
    else:
        target = ["-mtriple=x86_64", "-mcpu=skylake"]
    done = subprocess.run(
        ["llvm-mca", *target, "-iterations=1"], input=source, capture_output=True, text=True
    )
    assert not done.returncode, done.stderr
    assert "error" not in done.stderr, done.stderr
    return [int(count) for count in re.findall(r"^Instructions: +(\d+)", done.stdout, re.M)]
