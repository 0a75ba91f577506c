import ctypes
import os
import struct
import subprocess
import sys
import time
from contextlib import closing

import pytest

from helpers.assembler import assemble
from helpers.cli import wait_for
from jitasm.decode.jitdump import Blob
from jitasm.sampling.attribution import CodeMap
from jitasm.sampling.native import NativeCode
from jitasm.sampling.samplers import InterruptSampler, ProfilerSample, open_sampler

RUN_CODE = """
import ctypes, mmap, sys
page = mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE, prot=7)
page.write(bytes.fromhex(sys.argv[1]))
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
print(address, flush=True)
ctypes.CFUNCTYPE(None)(address)()
"""


def words(*values):
    return struct.pack(f"={len(values)}Q", *values)


@pytest.mark.parametrize(("make", "wanted"), [(open_sampler, 2000), (InterruptSampler, 50)])
def test_samples_have_the_address_the_registers_and_the_stack(make, wanted):
    """So many that the clock's ring buffer wraps."""
    code = assemble("mov r13,0x1badc0de; push 0x5eed; 1: jmp 1b")
    with subprocess.Popen(
        [sys.executable, "-c", RUN_CODE, code.hex()], stdout=subprocess.PIPE
    ) as child:
        try:
            loop, samples = int(child.stdout.readline()) + len(code) - 3, []
            with closing(make(child.pid, 8000)) as sampler:

                def enough():
                    time.sleep(sampler.pause())
                    sampler.tick()
                    samples.extend(
                        sample for sample in sampler.take() if samples or sample.address == loop
                    )
                    return len(samples) > wanted

                wait_for(enough)
            assert NativeCode(child.pid).function_at(loop) is None
        finally:
            child.kill()
    assert {
        (each.address, each.stack[:8], words(0x1BADC0DE) in each.registers) for each in samples
    } == {(loop, words(0x5EED), True)}


def test_a_stripped_librarys_functions_are_told_apart():
    native, library = NativeCode(os.getpid()), ctypes.CDLL(None)
    first, second = (
        ctypes.cast(each, ctypes.c_void_p).value for each in (library.fopen, library.getenv)
    )
    assert native.function_at(first) == native.function_at(first + 9) != native.function_at(second)
    assert native.function_at(first)[1] - native.function_at(second)[1] == first - second


def script(name, address, code=bytes(64), tier="Ion"):
    return Blob(f"{tier}: {name} (a.js:1:1)", address, code)


def owner(code, sample):
    return (place := code.place_of(sample)) and place.function and place.function.name


def test_code_keeps_its_name_when_it_is_freed_and_loses_it_when_its_place_is_taken():
    earlier = [
        script("freed", 0x100),
        script("invalidated", 0x200),
        script("old", 0x300),
        script("twin", 0x400),
    ]
    now = [
        Blob("Ion: unnamed", 0x200, bytes(64)),
        script("new", 0x310),
        script("other twin", 0x400),
    ]
    code = CodeMap(now, earlier)
    found = [
        owner(code, ProfilerSample(address)) for address in (0x100, 0x140, 0x220, 0x320, 0x400)
    ]
    assert found == ["freed", None, "invalidated", None, None]


def test_shared_code_counts_in_the_function_that_called_it():
    def calling(name, address, target):
        return script(name, address, b"\xe8" + struct.pack("<i", target - address - 5) + bytes(9))

    code = CodeMap(
        [
            Blob("Trampoline: unnamed", 0x9000, bytes(512)),
            Blob("BaselineIC: unnamed", 0xA000, bytes(64)),
            calling("caller", 0x1000, 0x9100),
            calling("caller of another stub", 0x2000, 0x9000),
            script("outer", 0x3000),
            script("slow", 0x4000, tier="Baseline"),
        ]
    )
    stale = words(7, 0x3010, 0x2005)
    assert owner(code, ProfilerSample(0x9110, words(1, 0x1005), stale)) == "caller"
    assert owner(code, ProfilerSample(0x9110, words(1), words(7, 0x3010))) is None
    assert owner(code, ProfilerSample(0xA010, b"", words(0x4000, 0x3010, 0x4010))) == "slow"
    assert owner(code, ProfilerSample(0xA010)) is None
