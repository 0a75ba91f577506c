"""What some executed code consists of, by function and by class of guard, to hold a trace against the exact counts."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from jitasm.classify import sites
from jitasm.classify.rules import MITIGATIONS
from jitasm.decode.jitdump import X86_64
from jitasm.decode.record_names import Function, function_of
from jitasm.decode.tiers import tier_of
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Blocks, Numbers

KINDS = (*MITIGATIONS, "lfence")
ENGINE = Function("(the engine's own code)", "", 0)
#: A class is judged from this rate in 1,000 instructions on, and may be off by this share of it.
LEAST_RATE, RATE_TOLERANCE = 1, 0.05
#: A function is judged from this percentage of the instructions on, and may be off by so many points.
LEAST_PCT, PCT_TOLERANCE = 10, 5

Values = NDArray[np.float64]


class Mix(NamedTuple):
    #: These are percentages of the instructions, the largest first.
    functions: Mapping[Function, float]
    #: These are executions in 1,000 instructions.
    classes: Mapping[str, float]

    def differences(self, traced: "Mix") -> list[str]:
        """Says where a trace differs from this mix by more than the tolerances."""
        found = []
        for function, pct in self.functions.items():
            if (
                pct > LEAST_PCT
                and abs((own := traced.functions.get(function, 0)) - pct) > PCT_TOLERANCE
            ):
                found.append(
                    f"{function.name} is {pct:.0f}% of the work and {own:.0f}% of the trace"
                )
        for kind, rate in self.classes.items():
            if (
                rate > LEAST_RATE
                and abs((own := traced.classes.get(kind, 0)) - rate) > RATE_TOLERANCE * rate
            ):
                found.append(
                    f"{kind} runs {rate:.1f} times in 1,000 instructions, and {own:.1f} times in the trace"
                )
        return found


class Census:
    """It knows each block's function and guards. A tally has the guards of each class, then each function's size."""

    def __init__(self, blocks: Blocks, owners: Owners) -> None:
        @cache
        def guards_in(number: int) -> list[tuple[int, str]]:
            blob = owners.blobs[number]
            code = sites.decode(blob, X86_64)
            found = [*sites.find_sites(blob, code, 1), *sites.fences(blob, code)]
            return [(site.offset, site.kind) for site in found if site.kind in KINDS]

        @cache
        def function_in(number: int) -> Function:
            name = owners.blobs[number].name
            return function_of(name) or Function(f"({tier_of(name)})", "", 0)

        numbers, entries = {ENGINE: 0}, []
        #: This is the number of each block's function.
        self.function_numbers = np.zeros(len(blocks.all), np.int64)
        for number, block in enumerate(blocks.all):
            if place := owners.place(number, 0):
                self.function_numbers[number] = numbers.setdefault(
                    function_in(place[0]), len(numbers)
                )
                inside = range(place[1], place[1] + len(block.code))
                entries += [
                    (number, KINDS.index(kind))
                    for offset, kind in guards_in(place[0])
                    if offset in inside
                ]
        self.functions = list(numbers)
        guards = np.array(entries, np.int64).reshape(-1, 2)
        rows = np.append(guards[:, 0], np.arange(len(blocks.all)))
        columns = np.append(guards[:, 1], len(KINDS) + self.function_numbers)
        values = np.append(np.ones(len(guards)), blocks.sizes)
        self._table = sparse.csr_array(
            (values, (columns, rows)), (len(KINDS) + len(numbers), len(blocks.all))
        )

    def tally(self, times: Numbers) -> Values:
        """Takes how often each block ran."""
        return np.asarray(self._table[:, : len(times)] @ times, float)

    def mix(self, tally: Values) -> Mix:
        shares = tally / tally[len(KINDS) :].sum()
        functions = zip(self.functions, (100 * shares[len(KINDS) :]).tolist(), strict=False)
        ordered = sorted((each for each in functions if each[1]), key=lambda each: -each[1])
        return Mix(dict(ordered), dict(zip(KINDS, (1000 * shares).tolist(), strict=False)))
