"""Adds cells to one subtest until its intervals are narrow or its time is spent."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from jitasm.naming import Function
from jitasm.patching import Selection
from jitstats.explanation.estimates import Estimates
from jitstats.explanation.record import CONTROL, VIEWS, Subtest, variant

#: Stopping on width keeps its coverage from ten cells on. Fewer than three give no interval worth printing.
_CELLS_TO_JUDGE, _FEWEST_CELLS = 10, 3


@dataclass(frozen=True)
class Limits:
    precision_pct: float
    seconds: float | None
    cells: int | None

    def reached(self, subtest: Subtest, seconds: float) -> str | None:
        """Why to stop now, if at all. It starts no cell that would end after its time."""
        done = len(subtest.cells)
        if self.cells and done >= self.cells:
            return "rounds"
        if not self.cells and done >= _CELLS_TO_JUDGE:
            estimates = Estimates(subtest)
            names = [CONTROL, *(variant(each.key, view) for each in subtest.experiments for view in VIEWS)]
            watched = list(filter(None, map(estimates.won, names))) or [estimates.cost()]
            if max(interval.half_width for interval in watched) <= self.precision_pct:
                return "precision"
        if self.seconds is not None and done >= _FEWEST_CELLS and seconds * (done + 1) / done > self.seconds:
            return "budget"
        return None


def leaders(subtest: Subtest, functions: Mapping[str, Function], most: int = 1) -> dict[str, Selection]:
    """The top function, and those after it that lie within its interval."""
    shares = Estimates(subtest).shares() if subtest.cells else {}
    ranked = [key for key in shares if key in functions][:most]
    return {
        key: Selection(f"function:{functions[key].name}", function=functions[key].name, only=functions[key])
        for key in ranked
        if shares[ranked[0]].contains(shares[key].estimate)
    }


def fill(
    subtest: Subtest,
    measure: Callable[[Mapping[str, Selection], bool], None],
    selections: Mapping[str, Selection],
    functions: Mapping[str, Function] | None,
    limits: Limits,
    clock: Callable[[], float] = time.monotonic,
) -> None:
    """`measure` adds a cell, which only confirms if so told. With `functions`, the top one is tested too.

    Each cell tests the one or two that lead in the cells before it, so no cell both picks a function and tests it.
    If the lead changed late, a few more cells test the last leader, and are left out of the ranking.
    """
    started = clock()
    while not (reason := limits.reached(subtest, clock() - started)):
        measure({**selections, **leaders(subtest, functions or {}, 2)}, False)
    subtest.stopped = reason
    top = leaders(subtest, functions or {})
    for key in top:
        tested = sum(key in cell.sites for cell in subtest.cells)
        for _ in range(min(_FEWEST_CELLS, len(subtest.cells)) - tested):
            measure(top, True)
