"""The instruction sequences of `micro`, as the compiler has left them."""

import re
import subprocess

import pytest

from jitcost.workloads import micro

SEQUENCES = {
    "load": r"mov r8,QWORD PTR \[rsi\+r8\*8\]; dec",
    "masked_load": r"cmp r8,rdx; jae [^;]+; cmovae r8,r11; mov r8,QWORD PTR \[rsi\+r8\*8\]",
    "object_guard": (
        r"cmp QWORD PTR \[r8\],r9; jne [^;]+; cmovne r8,r11; mov r8,QWORD PTR \[r8\+0x8\]"
    ),
    "lfence": "lfence; dec",
    "indirect_call": "call rax; dec",
    "retpoline": r"call [^;]+; pause; lfence; jmp [^;]+; mov QWORD PTR \[rsp\],rax; ret",
    "lfence_retpoline": "lfence; jmp rax",
    "verw": "verw WORD PTR",
    "return_stack_fill": "(call [^;]+; int3; ){32}add rsp,0x100",
    "store_then_load": r"imul r8,r8; mov QWORD PTR \[rsi\+r8\*1\+0x1000\],r9; mov r8,QWORD PTR",
    "arithmetic": "(imul r8,r8; ){4}dec",
}


@pytest.mark.parametrize("name", SEQUENCES)
def test_each_sequence_survives_the_compiler(name):
    command = [
        "objdump",
        "-Mintel",
        "--no-show-raw-insn",
        f"--disassemble=sequence_{name}",
        micro.compiled(True),
    ]
    lines = re.findall(r"^ +\w+:\t(.*)", subprocess.check_output(command, text=True), re.M)
    assert re.search(SEQUENCES[name], "; ".join(" ".join(line.split()) for line in lines))
