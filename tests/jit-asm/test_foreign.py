"""Dumps that are not what the engines here write."""

import io

import pytest

from helpers.assembler import INDEX, assemble, dump
from helpers.in_process import command_in
from jitasm import CaptureError
from jitasm.capture import statistics
from jitasm.capture.analysis import Capture
from jitasm.decode.jitdump import ARM64, X86_64, Blob
from jitstats.kinds.capture import sentences, tables

BOUNDS = "xor ecx,ecx; lea rax,[rdi+rsi]; cmp rsi,rdx; cmova rax,rcx; mov eax,[rax]"


def described(name, code, architecture=X86_64):
    capture = Capture()
    capture.add(io.BytesIO(dump([Blob(name, 0x1000, code)], architecture)))
    return statistics.describe(capture)


@pytest.mark.parametrize(
    "text",
    [BOUNDS, BOUNDS.replace("cmova", "cmovae"), BOUNDS.replace("eax,[rax]", "[rax],ebx")],
    ids=["load", "byte or table", "store"],
)
def test_wasmtimes_spectre_guard_is_a_mitigation(text):
    found = described("wasm[0]::function[3]", assemble(text))
    assert (found["mitigations"], found["classes"]["bounds"]) == (["bounds"], 1)
    assert "contains 1 guard." in sentences.answer({"captures": [found]})


def test_another_jits_mitigations_are_unknown_where_none_is_seen_and_its_counts_stand():
    found = described("wasm[0]::function[3]", assemble(BOUNDS.replace("xor ecx,ecx;", "")))
    assert found["mitigations"] == "unknown"
    assert (found["cmov_load"], found["classes"]["other"]) == (1, 1)


def test_the_same_select_in_an_engines_wasm_is_the_programs_own():
    assert described("Wasm: f", assemble(BOUNDS))["mitigations"] == []


def test_the_interpreters_own_code_is_not_javascript():
    assert described("BlinterpOp: GetElem", assemble(INDEX))["mitigations"] == "unknown"


def test_a_mask_is_a_site_and_no_cmov():
    found = described("Ion: f", assemble("cmp eax,256; jae out; and eax,255; mov rax,[rcx+rax*8]"))
    assert (found["classes"]["index"], found["cmov"], found["cmov_load"]) == (1, 0, 0)
    assert {each["static"]["recall"] for each in found["detectors"].values()} == {0}


@pytest.mark.parametrize(
    ("text", "kind"), [("blr x16; csdb", "csdb"), ("csel x23,x23,xzr,lo; csdb", "poison")]
)
def test_csdb_has_its_own_name_and_belongs_to_the_poison_that_it_follows(text, kind):
    found = described("Ion: f", assemble(text, ARM64), ARM64)
    assert (found["mitigations"], found["csdb"], found["lfence"]) == ([kind], 1, 0)
    assert "lfence" not in tables.static_table([found]).header


def test_a_huge_function_is_refused_before_it_is_decoded():
    with pytest.raises(CaptureError, match="limit for one function is 4 MiB"):
        described("Ion: f", b"\x90" * (15 << 20))


def test_the_verdict_comes_first_and_fences_can_be_listed(tmp_path, monkeypatch, capsys):
    blob = Blob("Ion: calls", 0x1000, assemble("call rax; lfence"))
    (tmp_path / "code.dump").write_bytes(dump([blob]))
    done = command_in(tmp_path, monkeypatch, capsys)("asm", "code.dump", "--show", "lfence")
    assert done.code == 0, done.err
    lines = done.out.splitlines()
    assert lines[0].startswith("# The code contains up to 1 fence,")
    assert {"call rax", "lfence"} <= set(map(str.strip, lines))
