"""A stand-in for ChampSim, which cannot be fetched in a test, and small traces to give it."""

import lzma

import numpy as np

from jitasm.execution.champsim import RECORD
from jitasm.execution.effects import FLAGS, POINTER
from jitasm.traces import map_of

#: A record takes one cycle. One that reads the flags takes 256 / rob_size more.
STAND_IN = """#!/usr/bin/env python3
import json, lzma, os, sys
options = dict(word[2:].split("=") for word in sys.argv[2:-1])
data = (lzma.open if sys.argv[-1].endswith(".xz") else open)(sys.argv[-1], "rb").read()
first, count = int(options["warmup-instructions"]), int(options["simulation-instructions"])
assert len(data) == 64 * (first + count)
rob_size = int(os.environ.get("CHAMPSIM_rob_size", 256))
print(f"CHAMPSIM_rob_size={rob_size}")
waits = sum(25 in data[at + 12 : at + 16] for at in range(64 * first, len(data), 64))
cycles = count + waits * 256 // rob_size
statistics = [{"roi": {"cores": [{"instructions": count, "cycles": cycles}]}}]
json.dump(statistics, open(options["json"], "w"))
print(sys.argv[-1], file=open(sys.argv[0] + ".calls", "a"))
"""
#: The loop's cmovs: a guard that can be removed, one that cannot, and the program's own.
_MAP = """start,end,first_record,tier,function,class,load_distance,without_cmov
0x1000,0x1010,0,Ion,Ion: f (a.js:1:1),,,
0x1001,0x1002,0,,,index,1,nop
0x1003,0x1004,0,,,string,1,
0x1004,0x1005,0,,,other,,
"""


def write_loop(file, iterations):
    """Writes a trace whose iterations have a branch, a cmov, a load and two more cmovs."""
    loop = np.zeros(5, RECORD)
    loop["address"] = range(0x1000, 0x1005)
    loop["is_branch"][0] = 1
    loop["writes"][:, 0] = [POINTER, 3, 4, 7, 8]
    loop["reads"][[1, 3, 4], 2] = FLAGS
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(lzma.compress(np.tile(loop, iterations).tobytes(), preset=0))
    map_of(file).write_text(_MAP)
