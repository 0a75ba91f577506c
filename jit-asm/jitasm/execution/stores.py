"""Where loads meet stores whose addresses are not yet known, as far as dataflow can tell.

With SSBD such a load has to wait. Time here is that of an ideal out-of-order core: it predicts every branch, hits
the first cache with every load, and has units for everything.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

from jitasm.execution.effects import REGISTERS, STACK, Effects, effects_in
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Blocks, Burst

#: Instructions in flight, and those that enter in one cycle. A store is "recent" while it is in flight.
_WINDOW, _WIDTH = 256, 6
#: In cycles. All else takes one.
_LOAD = 4


@dataclass(slots=True)
class LoadFigures:
    """Sums over the executions of one load, or of several."""

    executions: int = 0
    #: Those with an earlier store whose address was not known when the load's own was.
    behind_unknown: int = 0
    #: Over those, what lay between the last such store and the load.
    instructions_between: int = 0
    stores_between: int = 0
    #: Those that read a byte which a recent store wrote.
    dependent: int = 0

    def __add__(self, other: "LoadFigures") -> "LoadFigures":
        return LoadFigures(*map(sum, zip(astuple(self), astuple(other), strict=True)))


def _run(
    steps: Iterable[tuple[int, Effects, Sequence[int]]],
    loads: dict[int, LoadFigures],
    *,
    bypass: bool,
) -> float:
    """The cycles that these take. Without `bypass`, a load waits for the address of every earlier store."""
    ready = [0.0] * REGISTERS
    retired = [0.0] * _WINDOW
    #: When its address is known, its position, and its number. Each is known sooner than those before it.
    unknown: list[tuple[float, int, int]] = []
    #: By byte, the position of the last store, and when its value is there.
    written: dict[int, tuple[int, float]] = {}
    entered = finished = 0.0
    stores = 0
    for position, (instruction, effects, (read_at, written_at)) in enumerate(steps):
        entered = max(entered + 1 / _WIDTH, retired[position % _WINDOW])
        done = max([entered, *map(ready.__getitem__, effects.reads)]) + 1
        if effects.load_bytes and read_at:
            issued = max([entered, *map(ready.__getitem__, effects.load_address)])
            figures = loads[instruction]
            figures.executions += 1
            if unknown and unknown[0][0] > issued:
                _, its_position, its_number = next(
                    store for store in reversed(unknown) if store[0] > issued
                )
                figures.behind_unknown += 1
                figures.instructions_between += position - its_position - 1
                figures.stores_between += stores - its_number
                issued = issued if bypass else unknown[0][0]
            sources = filter(None, map(written.get, range(read_at, read_at + effects.load_bytes)))
            if values := [value for at, value in sources if position - at <= _WINDOW]:
                figures.dependent += 1
                issued = max(issued, *values)
            done = max(done, issued + _LOAD)
        if effects.store_bytes and written_at:
            known = max([entered, *map(ready.__getitem__, effects.store_address)])
            stores += 1
            while unknown and unknown[-1][0] <= known:
                unknown.pop()
            unknown.append((known, position, stores))
            written.update(
                dict.fromkeys(range(written_at, written_at + effects.store_bytes), (position, done))
            )
        for register in effects.writes:
            if (
                register != STACK or not effects.moves_stack
            ):  # A core follows pushes and pops as it decodes them.
                ready[register] = done
        finished = retired[position % _WINDOW] = max(finished, done)
    return finished


class StoreModel:
    """Of one process. Each burst begins with an empty core."""

    def __init__(self, blocks: Blocks) -> None:
        self.instructions = 0
        #: As loads pass stores, and as they wait for them.
        self.cycles = self.cycles_with_ssbd = 0.0
        self._blocks = blocks
        self._effects: list[Effects] = []
        #: For each instruction, its block and its offset in that.
        self._places: list[tuple[int, int]] = []
        self._loads: dict[int, LoadFigures] = defaultdict(LoadFigures)

    def add(self, burst: Burst) -> None:
        for number in range(self._places[-1][0] + 1 if self._places else 0, len(self._blocks.all)):
            self._effects += effects_in(block := self._blocks.all[number])
            self._places += [(number, offset) for offset in block.offsets()]
        numbers = self._blocks.instructions(burst.path).tolist()
        steps = list(
            zip(
                numbers,
                map(self._effects.__getitem__, numbers),
                burst.accesses.tolist(),
                strict=True,
            )
        )
        self.instructions += len(steps)
        self.cycles += _run(steps, self._loads, bypass=True)
        self.cycles_with_ssbd += _run(steps, defaultdict(LoadFigures), bypass=False)

    def total(self) -> LoadFigures:
        """Of every load, the engine's own among them."""
        return sum(self._loads.values(), LoadFigures())

    def by_place(self, owners: Owners) -> dict[tuple[int, int], LoadFigures]:
        """By the number of a code object, and the offset in it."""
        found: dict[tuple[int, int], LoadFigures] = defaultdict(LoadFigures)
        for instruction, figures in self._loads.items():
            if place := owners.place(*self._places[instruction]):
                found[place] += figures
        return dict(found)
