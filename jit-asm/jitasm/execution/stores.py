"""Finds where loads meet stores whose addresses are not yet known, as far as dataflow can tell.

With SSBD such a load has to wait. Time here is that of an ideal out-of-order core: it predicts
every branch, hits the first cache with every load, and has units for everything.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass

from jitasm.execution.effects import REGISTERS, STACK, Effects, effects_in
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Blocks, Burst

#: The instructions in flight. A store is "recent" while it is in flight.
_WINDOW = 256
#: The instructions that enter in one cycle.
_WIDTH = 6
#: Everything but a load takes one cycle.
_LOAD_CYCLES = 4

#: An executed instruction: its number, its effects, and the addresses that it read and wrote.
_Step = tuple[int, Effects, Sequence[int]]
#: A store: the cycle in which its address is known, its position, and its number among the stores.
_Store = tuple[float, int, int]


@dataclass(slots=True)
class LoadFigures:
    """Sums over the executions of one load, or of several."""

    executions: int = 0
    #: The executions with an earlier store whose address was not known when the load's own was.
    behind_unknown: int = 0
    #: Over those, what lay between the last such store and the load.
    instructions_between: int = 0
    stores_between: int = 0
    #: The executions that read a byte which a recent store wrote.
    dependent: int = 0

    def __add__(self, other: "LoadFigures") -> "LoadFigures":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return LoadFigures(*(mine + theirs for mine, theirs in pairs))


def _last_unknown(stores: list[_Store], cycle: float) -> _Store:
    """Returns the last store whose address is not known by that cycle. There has to be one."""
    return next(store for store in reversed(stores) if store[0] > cycle)


def _run(steps: Iterable[_Step], loads: dict[int, LoadFigures], *, bypass: bool) -> float:
    """Returns the cycles that the steps take, and adds to the figures of their `loads`.

    Without `bypass`, a load waits for the address of every earlier store. The loop runs for
    millions of instructions, so it is kept in one function.
    """
    ready = [0.0] * REGISTERS
    ready_at = ready.__getitem__
    retired = [0.0] * _WINDOW
    # The stores that a load may wait for. Each one's address is known sooner than those before it.
    unknown: list[_Store] = []
    # By byte, the position of the last store to it, and when its value is there.
    written: dict[int, tuple[int, float]] = {}
    entered = finished = 0.0
    stores = 0
    for position, (instruction, effects, (read_at, written_at)) in enumerate(steps):
        entered = max(entered + 1 / _WIDTH, retired[position % _WINDOW])
        done = max([entered, *map(ready_at, effects.reads)]) + 1

        if effects.load_bytes and read_at:
            issued = max([entered, *map(ready_at, effects.load_address)])
            figures = loads[instruction]
            figures.executions += 1
            all_known = unknown[0][0] if unknown else 0.0
            if all_known > issued:
                _, store_position, store_number = _last_unknown(unknown, issued)
                figures.behind_unknown += 1
                figures.instructions_between += position - store_position - 1
                figures.stores_between += stores - store_number
                if not bypass:
                    issued = all_known
            read_bytes = range(read_at, read_at + effects.load_bytes)
            writers = filter(None, map(written.get, read_bytes))
            forwarded = [cycle for stored_at, cycle in writers if position - stored_at <= _WINDOW]
            if forwarded:
                figures.dependent += 1
                issued = max(issued, *forwarded)
            done = max(done, issued + _LOAD_CYCLES)

        if effects.store_bytes and written_at:
            known = max([entered, *map(ready_at, effects.store_address)])
            stores += 1
            while unknown and unknown[-1][0] <= known:
                unknown.pop()
            unknown.append((known, position, stores))
            written_bytes = range(written_at, written_at + effects.store_bytes)
            written.update(dict.fromkeys(written_bytes, (position, done)))

        for register in effects.writes:
            # A core follows pushes and pops as it decodes them.
            if register != STACK or not effects.moves_stack:
                ready[register] = done
        finished = max(finished, done)
        retired[position % _WINDOW] = finished
    return finished


class StoreModel:
    """Runs the bursts of one process through the ideal core. Each burst finds the core empty."""

    def __init__(self, blocks: Blocks) -> None:
        self.instructions = 0
        #: The cycles as loads pass stores, and as they wait for them.
        self.cycles = 0.0
        self.cycles_with_ssbd = 0.0
        self._blocks = blocks
        self._known_blocks = 0
        #: For each instruction, its effects, and its block with its offset in that.
        self._effects: list[Effects] = []
        self._places: list[tuple[int, int]] = []
        self._loads: dict[int, LoadFigures] = defaultdict(LoadFigures)

    def add(self, burst: Burst) -> None:
        for number in range(self._known_blocks, len(self._blocks.all)):
            block = self._blocks.all[number]
            self._effects += effects_in(block)
            self._places += [(number, offset) for offset in block.offsets()]
        self._known_blocks = len(self._blocks.all)
        numbers = self._blocks.instructions(burst.path).tolist()
        effects = [self._effects[number] for number in numbers]
        steps = list(zip(numbers, effects, burst.accesses.tolist(), strict=True))
        self.instructions += len(steps)
        self.cycles += _run(steps, self._loads, bypass=True)
        self.cycles_with_ssbd += _run(steps, defaultdict(LoadFigures), bypass=False)

    def total(self) -> LoadFigures:
        """Returns the figures of all loads together, the engine's own among them."""
        return sum(self._loads.values(), LoadFigures())

    def by_place(self, owners: Owners) -> dict[tuple[int, int], LoadFigures]:
        """Returns the figures by the number of a code object and the offset in it."""
        by_place: dict[tuple[int, int], LoadFigures] = defaultdict(LoadFigures)
        for instruction, figures in self._loads.items():
            if place := owners.place(*self._places[instruction]):
                by_place[place] += figures
        return dict(by_place)
