"""Runs small programs of assembly under the Valgrind tool, and describes their counts."""

import io
import subprocess
from typing import NamedTuple

from helpers.assembler import dump
from jitasm.capture import executions, statistics
from jitasm.capture.analysis import Capture
from jitasm.decode.jitdump import Blob
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Blocks, mark, read_burst
from jitcost.experiments.capture import valgrind

TEXT, DATA, STACK_TOP = 0x500000, 0x600000, 0x601000
PROGRAM = """.intel_syntax noprefix
.globl _start
_start: mov esp, {stack}; mov ebx, {data}
lea rsi, [rip + begin]; mov edx, end - begin; mov eax, 1; mov edi, 1; syscall
{body}
lea rsi, [rip + end]; mov edx, 17; mov eax, 1; mov edi, 1; syscall
mov eax, 60; xor edi, edi; syscall
.section .rodata
begin: .ascii "jitcost-mark:{mark}\\n"
end: .ascii "jitcost-mark:end\\n"
.data
.zero 65536
"""


class Ran(NamedTuple):
    blocks: Blocks
    bursts: list
    owners: Owners


def run_program(folder, body, recording=None):
    source = PROGRAM.format(stack=STACK_TOP, data=DATA, body=body, mark=recording or mark(1 << 40))
    subprocess.run(["as", "-o", "p.o"], input=source.encode(), cwd=folder, check=True)
    link = ["ld", f"-Ttext={TEXT:#x}", f"-Tdata={DATA:#x}", "-o", "p", "p.o"]
    subprocess.run(link, cwd=folder, check=True)
    subprocess.run(["objcopy", "-O", "binary", "-j", ".text", "p", "text"], cwd=folder, check=True)
    file = folder / "stream"
    file.write_bytes(b"")
    command = valgrind.command(valgrind.built(install=True) / "tool", file, accesses=True)
    variables = {"VALGRIND_LAUNCHER": "-"}
    subprocess.run([*command, folder / "p"], env=variables, capture_output=True, check=True)
    blocks = Blocks()
    bursts = []
    stream = io.BytesIO(file.read_bytes())
    while not bursts or not bursts[-1].last:
        bursts.append(read_burst(stream.read, blocks))
    blob = Blob("Ion: f (f.js:1:1)", TEXT, (folder / "text").read_bytes())
    return Ran(blocks, bursts, Owners(blocks, [0] * len(blocks.all), [blob]))


def described(folder, blobs, counted, window=16):
    (file := folder / "a.jitdump").write_bytes(dump(blobs))
    executions.beside(file).write_text(counted.model_dump_json())
    capture = Capture(window=window)
    capture.add(file, "a")
    return statistics.describe(capture)
