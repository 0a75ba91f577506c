"""Simulates set-associative caches and tables that replace the least recently used entry."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitasm.execution.stream import Numbers

_EMPTY = -1


def stack_depths(keys: Numbers, sets: int, most_ways: int) -> NDArray[np.int8]:
    """Returns the LRU stack distance of each access within its set, up to `most_ways`.

    An access hits if its distance is less than the ways (Mattson's stack algorithm). A key's set is
    the key modulo `sets`. All accesses go down the stack together, one way at a time.
    """
    depths = np.full(len(keys), most_ways, np.int8)
    places = (keys % sets).astype(np.min_scalar_type(sets)).argsort(kind="stable")
    wanted = keys[places]
    pushed = wanted
    for way in range(most_ways):
        # A way holds what the last access that got this far pushed into it.
        held = np.append(_EMPTY, pushed)[:-1]
        misses = held != wanted
        depths[places[~misses]] = way
        places = places[misses]
        wanted = wanted[misses]
        pushed = held[misses]
    return depths


def last_uses(keys: Numbers) -> Numbers:
    """Returns each key once, in the order of last use. That leaves any LRU cache as all would."""
    return np.asarray(pd.unique(keys[::-1]))[::-1]
