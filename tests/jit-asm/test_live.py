import subprocess
import sys
from collections import Counter

import pytest

from helpers.assembler import assemble
from helpers.cli import wait_for
from jitasm.live import access, stepping
from jitasm.live.spidermonkey import Recording, executable_ranges
from jitcost.arms.survey import Surveyor
from jitcost.engines.base import Settings
from jitcost.harness.page import Content
from specctl import procs

RUN_CODE = """
import ctypes, mmap, sys
page = mmap.mmap(-1, 4096, prot=7)
page.write(bytes.fromhex(sys.argv[1]))
address = ctypes.addressof(ctypes.c_char.from_buffer(page))
print(address, flush=True)
ctypes.CFUNCTYPE(None)(address)()
"""


def test_stepping_counts_a_known_loop_exactly_and_lets_it_go_on():
    code = assemble("1: nop; nop; nop; jmp 1b")
    with subprocess.Popen(
        [sys.executable, "-c", RUN_CODE, code.hex()], stdout=subprocess.PIPE
    ) as child:
        try:
            start = int(child.stdout.readline())

            def window():
                with stepping.stopped(child.pid) as thread:
                    addresses = thread.window(400)
                return addresses[:1] and start <= addresses[0] < start + 4 and addresses

            assert Counter(wait_for(window)) == dict.fromkeys(range(start, start + 4), 100)
            before = procs.process_cpu_ns(child.pid)
            wait_for(lambda: procs.process_cpu_ns(child.pid) > before + 20e6)
        finally:
            child.kill()


@pytest.mark.engine
def test_code_that_the_gc_frees_is_kept_and_accounted_for(tmp_path):
    (tmp_path / "hot.js").write_text(
        "function hot(i) { return i ^ 0x1badc0de; } for (var i = 0; i < 1e5; i++) hot(i);"
    )
    (tmp_path / "free.js").write_text(
        "hot = null; gc(undefined, 'shrinking'); gc(undefined, 'shrinking');"
    )
    launch = (
        Surveyor(install=True)
        .engine("spidermonkey")
        .launch(Settings(flags=["--ion-offthread-compile=off"]))
    )
    try:
        page = launch.open(Content())
        page.load([tmp_path / "hot.js"])
        merged, late = Recording(page.pid), Recording(page.pid)
        merged.snapshot(1)
        page.load([tmp_path / "free.js"])
        for recording in (merged, late):
            recording.snapshot(2)
    finally:
        launch.close()
    marker = (0x1BADC0DE).to_bytes(4, "little")
    assert any(marker in blob.code for blob in merged.blobs)
    assert not any(marker in blob.code for blob in late.blobs)
    assert merged.accounting()["freed_bytes"] > merged.accounting()["freed_unseen_bytes"]


def test_only_anonymous_executable_mappings_are_read():
    maps = [
        "1000-2000 r-xp 0 0:0 0",
        "2000-3000 rwxp 0 0:0 0",
        "3000-4000 rw-p 0 0:0 0",
        "5000-6000 r-xp 0 8:1 7 /lib/x.so",
        "7000-8000 r-xp 0 0:0 0 [vdso]",
    ]
    assert executable_ranges("\n".join(maps)) == [(0x1000, 0x3000)]


@pytest.mark.parametrize(
    ("scope", "remedy"), [("1", "SYS_PTRACE"), ("2", "sysctl"), ("3", "reboot")]
)
def test_a_refusal_says_how_to_allow_it(tmp_path, scope, remedy):
    (tmp_path / "scope").write_text(scope)
    assert remedy in str(access.refused("trace", 1, tmp_path / "scope"))
