"""The built ChampSim, on traces whose cycles can be worked out on paper.

Building it needs its repository, so `npm test` leaves this file out. After a change to
prefs/champsim.toml, run `npm test -- tests/built_champsim.py`.
"""

import numpy as np
import pytest

from jitasm.execution.champsim import RECORD
from jitasm.execution.effects import FLAGS, POINTER, STACK
from jitcost.experiments.simulate import champsim
from jitcost.study.mitigations import data

CORE = data("champsim")["core"]
CODE = 0x400000
DATA = 0x10000000
RAX = 10
#: The registers that are written and read, from which ChampSim tells the kind of an instruction.
KINDS = {
    "jump": ((POINTER, 0), (0, 0)),
    "indirect": ((POINTER, 0), (RAX, 0)),
    "call": ((POINTER, STACK), (POINTER, STACK)),
    "return": ((POINTER, STACK), (STACK, 0)),
    "taken": ((POINTER, 0), (POINTER, FLAGS)),
    "not taken": ((POINTER, 0), (POINTER, FLAGS)),
}


@pytest.fixture
def cycles_of(tmp_path):
    program = champsim.built(install=True)

    def cycles_of(loop, measured=12_000):
        """Returns the cycles for each record of a loop that has been warmed up."""
        warm_up = max(2 * len(loop), 6000)
        trace = tmp_path / "trace"
        np.resize(loop, warm_up + measured).tofile(trace)
        return champsim.cycles(program, trace, warm_up, measured, {}) / measured

    return cycles_of


def pointer_chase(kilobytes):
    lines = np.random.default_rng(0).permutation(kilobytes * 16)
    loop = np.zeros(len(lines), RECORD)
    loop["address"] = CODE
    loop["writes"][:, 0] = RAX
    loop["reads"][:, 0] = RAX
    loop["read"][:, 0] = DATA + 64 * lines
    return loop


def branches(*offsets_and_kinds):
    """Returns a loop in which each branch leads to the next."""
    loop = np.zeros(len(offsets_and_kinds), RECORD)
    for record, (offset, kind) in zip(loop, offsets_and_kinds, strict=True):
        record["address"] = CODE + offset
        record["is_branch"] = 1
        record["taken"] = kind != "not taken"
        record["writes"], record["reads"][:2] = KINDS[kind]
    return loop


def test_a_load_from_the_first_cache_takes_four_cycles(cycles_of):
    assert cycles_of(pointer_chase(16)) == pytest.approx(4, abs=0.2)


def test_the_second_cache_counts_its_latency_in_the_cycles_of_the_core(cycles_of):
    # ChampSim charges half of a cache's latency for a hit, and the other half for a fill.
    assert cycles_of(pointer_chase(128)) >= 4 + CORE["L2C"]["latency"] / 2


@pytest.mark.parametrize(
    "loop",
    [
        [(0, "jump"), (64, "jump"), (2, "jump"), (128, "jump")],
        [(0, "indirect"), (4 * 4096, "indirect")],
        [(0, "call"), (64, "return"), (5, "jump"), (1024, "call"), (64, "return"), (1026, "jump")],
    ],
    ids=["jumps within four bytes", "indirect jumps with one hash", "calls of two lengths"],
)
def test_branches_with_fixed_targets_are_predicted_wherever_they_lie(cycles_of, loop):
    assert cycles_of(branches(*loop)) == pytest.approx(1, abs=0.05)  # One taken branch a cycle.


def test_a_branch_does_not_wait_for_the_one_before_it(cycles_of):
    loop = branches(*[(4 * number, "not taken") for number in range(5)], (20, "taken"))
    assert cycles_of(loop) < 0.5
