"""Dumps that are not what the engines here write."""

import io

import pytest

from helpers.assembler import INDEX, assemble, dump
from jitasm import CaptureError, statistics
from jitasm.analysis import Capture
from jitasm.jitdump import Blob

BOUNDS = "xor ecx,ecx; lea rax,[rdi+rsi]; cmp rsi,rdx; cmova rax,rcx; mov eax,[rax]"


def described(name, code):
    capture = Capture()
    capture.add(io.BytesIO(dump([Blob(name, 0x1000, code)])))
    return statistics.describe(capture)


def test_another_jits_mitigations_are_unknown_and_its_counts_stand():
    found = described("wasm[0]::function[3]", assemble(BOUNDS))
    assert (found["mitigations"], found["cmov_load"], found["classes"]["bounds"]) == ("unknown", 1, 1)


def test_the_interpreters_own_code_is_not_javascript():
    assert described("BlinterpOp: GetElem", assemble(INDEX))["mitigations"] == "unknown"


def test_a_huge_function_is_refused_before_it_is_decoded():
    with pytest.raises(CaptureError, match="limit for one function is 4 MiB"):
        described("Ion: f", b"\x90" * (15 << 20))


def test_the_verdict_comes_first_and_fences_can_be_listed(cli):
    (cli.folder / "code.dump").write_bytes(dump([Blob("Ion: calls", 0x1000, assemble("call rax; lfence"))]))
    lines = cli.run("asm", "code.dump", "--show", "lfence").stdout.splitlines()
    assert lines[0].startswith("# The code holds up to 1 fences")
    assert {"call rax", "lfence"} <= set(map(str.strip, lines))
