"""Runs small programs of assembly under Valgrind or QEMU, and describes their counts."""

import io
import subprocess
from typing import NamedTuple

from helpers.assembler import dump
from jitasm.capture import executions, statistics
from jitasm.capture.analysis import Capture
from jitasm.capture.executions import Work
from jitasm.decode.jitdump import ARM64, X86_64, Blob
from jitasm.execution import gadgets
from jitasm.execution.counting import Counting
from jitasm.execution.gadget_regions import SAMPLE_INSTRUCTIONS, RegionSampler
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Blocks, mark, read_burst
from jitcost.experiments.capture import qemu, valgrind
from jitcost.setup import foreign

TEXT, DATA, STACK_TOP = 0x500000, 0x600000, 0x601000
BURST = 50_000
X86_PROGRAM = """.intel_syntax noprefix
.globl _start
_start: mov esp, {stack}; mov ebx, {data}
lea rsi, [rip + begin]; mov edx, end - begin; mov eax, 1; mov edi, 1; syscall
{body}
lea rsi, [rip + end]; mov edx, 17; mov eax, 1; mov edi, 1; syscall
mov eax, 60; xor edi, edi; syscall
"""
ARM64_PROGRAM = """.globl _start
_start: mov x19, {data}
adr x1, begin; mov x2, end - begin; mov x0, 1; mov x8, 64; svc 0
{body}
adr x1, end; mov x2, 17; mov x0, 1; mov x8, 64; svc 0
mov x0, 0; mov x8, 93; svc 0
"""
CONSTANTS = """.section .rodata
begin: .ascii "jitcost-mark:{mark}\\n"
end: .ascii "jitcost-mark:end\\n"
.data
.zero 65536
"""


class Ran(NamedTuple):
    blocks: Blocks
    bursts: list
    owners: Owners


def _build(folder, body, recording, architecture):
    """Writes the program `p`, and its code as `text`."""
    template = ARM64_PROGRAM if architecture == ARM64 else X86_PROGRAM
    prefix = "aarch64-linux-gnu-" if architecture == ARM64 else ""
    source = (template + CONSTANTS).format(stack=STACK_TOP, data=DATA, body=body, mark=recording)
    subprocess.run([f"{prefix}as", "-o", "p.o"], input=source.encode(), cwd=folder, check=True)
    link = [f"{prefix}ld", f"-Ttext={TEXT:#x}", f"-Tdata={DATA:#x}", "-o", "p", "p.o"]
    subprocess.run(link, cwd=folder, check=True)
    extract = [f"{prefix}objcopy", "-O", "binary", "-j", ".text", "p", "text"]
    subprocess.run(extract, cwd=folder, check=True)


def run_program(folder, body, recording=None, architecture=X86_64):
    _build(folder, body, recording or mark(1 << 40), architecture)
    file = folder / "stream"
    file.write_bytes(b"")
    if architecture == ARM64:
        command = foreign.emulator()
        variables = qemu.variables(qemu.built(install=True), file)
    else:
        command = valgrind.command(valgrind.built(install=True) / "tool", file, accesses=True)
        variables = {"VALGRIND_LAUNCHER": "-"}
    subprocess.run([*command, folder / "p"], env=variables, capture_output=True, check=True)
    blocks = Blocks(architecture)
    bursts = []
    stream = io.BytesIO(file.read_bytes())
    while not bursts or not bursts[-1].last:
        bursts.append(read_burst(stream.read, blocks))
    blob = Blob("Ion: f (f.js:1:1)", TEXT, (folder / "text").read_bytes())
    return Ran(blocks, bursts, Owners(blocks, [0] * len(blocks.all), [blob]))


def described(folder, blobs, counted, window=16, architecture=X86_64):
    (file := folder / "a.jitdump").write_bytes(dump(blobs, architecture))
    executions.beside(file).write_text(counted.model_dump_json())
    capture = Capture(window=window)
    capture.add(file, "a")
    return statistics.describe(capture)


def capture_of(folder, body, only_sample=True, architecture=X86_64):
    """Describes a program's run, with its gadget statistics."""
    recording = mark(1 << 40, BURST, sample=SAMPLE_INSTRUCTIONS, only_sample=only_sample)
    ran = run_program(folder, body, recording, architecture)
    counting = Counting(ran.blocks, 64)
    sampler = RegionSampler(ran.blocks)
    sampler.begin_stretch(ran.bursts[-1].executed, BURST, 1)
    for burst in ran.bursts:
        counting.add(burst.path)
        sampler.offer(burst)
    counting.close_window(continues=False)
    counted = counting.counted(ran.owners)
    counted.work = Work(iterations=[1], warm_up_iterations=[0], same_tier_pct=None)
    counted.gadgets = gadgets.count(sampler.regions, ran.blocks, ran.owners)
    return described(folder, ran.owners.blobs, counted, architecture=architecture) | {"arm": "arm"}
