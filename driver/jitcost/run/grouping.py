"""Keeps memory bounded: many arms are measured in groups, each of which has the baseline."""

import math
import random
from collections.abc import Sequence
from typing import TypeVar

from jitcost.arms.arm import Arm
from jitcost.core import defaults
from jitcost.core.errors import JitcostError
from jitcost.host import machine

T = TypeVar("T")


def capacity(arms: Sequence[Arm], lanes: int = 1) -> int:
    """How many arms can be up at once, in each lane."""
    each, free = max(arm.engine.memory_bytes for arm in arms), machine.available_memory() // lanes
    needed = min(len(arms), 4 if any(arm.parent_of for arm in arms) else 2)
    if free < needed * each:
        raise JitcostError(
            f"too little memory: {needed} arms at once need about {needed * each >> 20} MiB, and {free >> 20} MiB "
            "is available. Close other programs, or use --protocol official, which runs one arm at a time."
        )
    return min(free // each, defaults.MAX_GROUP)


def split(arms: Sequence[T], size: int, chance: random.Random) -> list[list[T]]:
    """Groups of nearly equal size, drawn anew in each round. The first arm is in all of them."""
    baseline, *others = arms
    chance.shuffle(others)
    count = math.ceil(len(others) / (size - 1)) if others else 1
    return [[baseline, *others[start::count]] for start in range(count)]
