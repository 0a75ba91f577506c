"""Decides what is measured next, from what is stored. It launches nothing and reads no clock."""

import random
from collections import Counter
from collections.abc import Sequence

from jitcost.protocols.base import Cell


def pending(cells: Sequence[Cell], stored: Counter[Cell], seed: int, round: int, group: int) -> list[Cell]:
    """Those of a round's cells that one group of arms still lacks, in the round's own random order."""
    left, waiting = stored.copy(), []
    for cell in random.Random(f"{seed}/{round}/cells/{group}").sample(cells, len(cells)):
        left[cell] -= 1
        waiting += [cell] * (left[cell] < 0)
    return waiting
