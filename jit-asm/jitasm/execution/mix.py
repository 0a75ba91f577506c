"""Breaks executed code down by function and class of guard, to check a trace by exact counts."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jitasm.classify import sites
from jitasm.classify.rules import MITIGATIONS
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of
from jitasm.decode.tiers import tier_of
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Blocks, Numbers

KINDS = (*MITIGATIONS, "lfence")
ENGINE = Function("(the engine's own code)", "", 0)
#: A class is judged from this rate in 1,000 instructions on.
LEAST_RATE = 1
#: A class may be off by this share of its rate.
RATE_TOLERANCE = 0.05
#: A function is judged from this percentage of the instructions on.
LEAST_PCT = 10
#: A function may be off by so many points.
PCT_TOLERANCE = 5

Values = NDArray[np.float64]


class Mix(NamedTuple):
    #: Percentages of the instructions, the largest first.
    functions: Mapping[Function, float]
    #: Executions in 1,000 instructions.
    classes: Mapping[str, float]

    def differences(self, traced: "Mix") -> list[str]:
        """Says where a trace differs from this mix by more than the tolerances."""
        differences = []
        for function, pct in self.functions.items():
            traced_pct = traced.functions.get(function, 0)
            if pct > LEAST_PCT and abs(traced_pct - pct) > PCT_TOLERANCE:
                differences.append(
                    f"{function.name} is {pct:.0f}% of the work and {traced_pct:.0f}% of the trace"
                )
        for kind, rate in self.classes.items():
            traced_rate = traced.classes.get(kind, 0)
            if rate > LEAST_RATE and abs(traced_rate - rate) > RATE_TOLERANCE * rate:
                differences.append(
                    f"{kind} runs {rate:.1f} times in 1,000 instructions, "
                    f"and {traced_rate:.1f} times in the trace"
                )
        return differences


class _Contents(NamedTuple):
    """The function of a code object, and the offset and the class of each of its guards."""

    function: Function
    guards: list[tuple[int, str]]


def _contents(blob: Blob, architecture: str) -> _Contents:
    function = function_of(blob.name) or Function(f"({tier_of(blob.name)})", "", 0)
    code = sites.decode(blob, architecture)
    sites_and_fences = sites.find_sites(blob, code, horizon=1) + sites.fences(blob, code)
    guards = [(site.offset, site.kind) for site in sites_and_fences if site.kind in KINDS]
    return _Contents(function, guards)


class Census:
    """Knows the function and the guards of each basic block, and so what any execution consists of.

    A tally is a vector: the executed guards of each class, and then each function's instructions.
    """

    def __init__(self, blocks: Blocks, owners: Owners) -> None:
        #: The number of each block's function.
        self.function_numbers = np.zeros(len(blocks.all), np.int64)
        numbers = {ENGINE: 0}
        contents: dict[int, _Contents] = {}
        #: The block of each guard and fence, its offset in that, and its class.
        self.guards: list[tuple[int, int, str]] = []
        for number, block in enumerate(blocks.all):
            place = owners.place(number, 0)
            if not place:
                continue
            if place.owner not in contents:
                contents[place.owner] = _contents(owners.blobs[place.owner], blocks.architecture)
            function, guards = contents[place.owner]
            self.function_numbers[number] = numbers.setdefault(function, len(numbers))
            inside = range(place.offset, place.offset + len(block.code))
            for offset, kind in guards:
                if offset in inside:
                    self.guards.append((number, offset - place.offset, kind))
        self.functions = list(numbers)
        guard_blocks = [block for block, _, _ in self.guards]
        guard_kinds = [KINDS.index(kind) for _, _, kind in self.guards]
        rows = np.append(np.array(guard_kinds, np.int64), len(KINDS) + self.function_numbers)
        columns = np.append(np.array(guard_blocks, np.int64), np.arange(len(blocks.all)))
        values = np.append(np.ones(len(guard_blocks)), blocks.sizes)
        shape = (len(KINDS) + len(self.functions), len(blocks.all))
        #: Each column is the tally of one execution of a block.
        self._tallies = sparse.csr_array((values, (rows, columns)), shape)

    def tally(self, times: Numbers) -> Values:
        """Returns the tally of an execution in which each block ran so many times."""
        return np.asarray(self._tallies[:, : len(times)] @ times, float)

    def mix(self, tally: Values) -> Mix:
        shares = tally / tally[len(KINDS) :].sum()
        rates = (1000 * shares[: len(KINDS)]).tolist()
        pcts = (100 * shares[len(KINDS) :]).tolist()
        executed = [pair for pair in zip(self.functions, pcts, strict=False) if pair[1]]
        executed.sort(key=lambda pair: -pair[1])
        return Mix(dict(executed), dict(zip(KINDS, rates, strict=True)))
