"""Counts, in the sampled regions of a run, what a hardware detector of guards would meet."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np

from jitasm.capture.executions import GadgetCounts, SampledGadgets
from jitasm.capture.gadgets import ALL, TABLE_ENTRIES, TABLE_WAYS, WINDOWS
from jitasm.classify.rules import MITIGATIONS
from jitasm.classify.sites import decode
from jitasm.decode.jitdump import ARM64, Blob
from jitasm.decode.ops import Op
from jitasm.execution import gadget_flow, lru
from jitasm.execution.gadget_flow import InstructionRun
from jitasm.execution.gadget_regions import Region
from jitasm.execution.mix import Census
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Blocks, Numbers

_NO_GUARD = -1
#: The low bits of an ARM64 instruction's address are always 0, so no table is indexed by them.
_ARM64_ALIGNMENT = 4


@cache
def _op(encoding: bytes, architecture: str) -> Op:
    return decode(Blob("", 0, encoding), architecture).op(0)


class _Instructions:
    """Knows which of a process's instructions are guards, by their numbers in its blocks."""

    def __init__(self, blocks: Blocks, owners: Owners) -> None:
        self.blocks = blocks
        total = int(blocks.sizes.sum())
        #: For each instruction, the place of its class in MITIGATIONS, and a guard's address
        #: in units of the architecture's alignment.
        self.kinds = np.full(total, _NO_GUARD, np.int8)
        self.addresses = np.zeros(total, np.int64)
        self._has_guard = np.zeros(len(blocks.all), bool)
        self._ops: dict[int, list[Op]] = {}
        alignment = _ARM64_ALIGNMENT if blocks.architecture == ARM64 else 1
        for number, offset, kind in Census(blocks, owners).guards:
            block = blocks.all[number]
            if kind in MITIGATIONS and offset in block.offsets():
                instruction = blocks.firsts[number] + block.offsets().index(offset)
                self.kinds[instruction] = MITIGATIONS.index(kind)
                self.addresses[instruction] = (block.address + offset) // alignment
                self._has_guard[number] = True

    def guards_on(self, path: Numbers) -> Numbers:
        instructions = self.blocks.instructions(path[self._has_guard[path]])
        guards: Numbers = instructions[self.kinds[instructions] != _NO_GUARD]
        return guards

    def ops_on(self, path: Numbers) -> list[Op]:
        ops = []
        for number in path.tolist():
            if number not in self._ops:
                block = self.blocks.all[number]
                spans = zip(block.offsets(), block.lengths, strict=True)
                encodings = [block.code[at : at + size] for at, size in spans]
                self._ops[number] = [_op(code, self.blocks.architecture) for code in encodings]
            ops += self._ops[number]
        return ops


class _Tally:
    """Adds up the regions of one process, for each class and for all together."""

    def __init__(self, instructions: _Instructions) -> None:
        self.by_class: dict[str, GadgetCounts] = defaultdict(GadgetCounts)
        self._instructions = instructions
        #: For each region, the guards that reach a table, and their weights. Those that only bring
        #: it up to date weigh nothing.
        self._table_guards: list[Numbers] = []
        self._table_weights: list[Numbers] = []

    def add(self, region: Region) -> None:
        numbers = self._instructions.blocks.instructions(region.path)
        kinds = self._instructions.kinds[numbers]
        guards = np.flatnonzero(kinds != _NO_GUARD)
        skipped = self._instructions.guards_on(region.skipped)
        is_measured = (region.measured.start <= guards) & (guards < region.measured.stop)
        self._table_guards += [skipped, numbers[guards]]
        self._table_weights += [np.zeros_like(skipped), region.weight * is_measured]
        if not len(guards):
            return
        self._add_in_flight(ALL, guards, region)
        for kind in np.unique(kinds[guards]).tolist():
            self._add_in_flight(MITIGATIONS[kind], np.flatnonzero(kinds == kind), region)
        self._add_guards(guards, kinds.tolist(), region)

    def _add_in_flight(self, kind: str, guards: Numbers, region: Region) -> None:
        """Counts the guards in the windows that end with each instruction of a region."""
        so_far = np.bincount(guards, minlength=region.measured.stop).cumsum()
        ends = np.arange(region.measured.start, region.measured.stop)
        for window in WINDOWS:
            windows = np.bincount(so_far[ends] - so_far[ends - window]).tolist()
            histogram = self.by_class[kind].in_flight.setdefault(window, Counter())
            for in_flight, count in enumerate(windows):
                if in_flight and count:
                    histogram[in_flight] += count * region.weight

    def _add_guards(self, guards: Numbers, kinds: list[int], region: Region) -> None:
        executed = InstructionRun(
            ops=self._instructions.ops_on(region.path),
            addresses=region.addresses.tolist(),
            is_guard=[kind != _NO_GUARD for kind in kinds],
        )
        missed_l1 = region.missed_l1.tolist()
        earliest = region.measured.start - max(WINDOWS)
        last_checked: dict[tuple[str, int], int] = {}
        for guard in guards[(earliest <= guards) & (guards < region.measured.stop)].tolist():
            kind = MITIGATIONS[kinds[guard]]
            uses = gadget_flow.uses(executed, guard)
            if kind in ("object", "string"):
                subject = gadget_flow.checked_pointer(executed, guard)
            else:
                subject = uses.first_address
            checked_at = None
            if subject:
                checked_at = last_checked.get((kind, subject))
                last_checked[kind, subject] = guard
            if guard not in region.measured:
                continue
            loads = gadget_flow.condition_loads(executed, guard)
            missed = any(missed_l1[load] for load in loads)
            for counts in (self.by_class[kind], self.by_class[ALL]):
                counts.loads[uses.loads] += region.weight
                _count_condition(counts, bool(loads), missed, region.weight)
                if subject:
                    _count_subject(counts, guard, checked_at, region.weight)

    def add_tables(self) -> None:
        """Runs all guards through a table of each size and ways, and counts the hits by class."""
        guards = np.concatenate(self._table_guards)
        weights = np.concatenate(self._table_weights)
        addresses = self._instructions.addresses[guards]
        measured = np.flatnonzero(weights)
        kinds = self._instructions.kinds[guards[measured]]

        @cache
        def depths(sets: int) -> Numbers:
            return lru.stack_depths(addresses, sets, max(TABLE_WAYS))[measured].astype(np.int64)

        for entries in TABLE_ENTRIES:
            for ways in TABLE_WAYS:
                hits = weights[measured] * (depths(entries // ways) < ways)
                for kind, counts in self.by_class.items():
                    own = hits if kind == ALL else hits[kinds == MITIGATIONS.index(kind)]
                    counts.table_hits.setdefault(entries, Counter())[ways] = int(own.sum())


def _count_condition(counts: GadgetCounts, from_load: bool, missed: bool, weight: int) -> None:
    counts.seen += 1
    if from_load:
        counts.condition_from_load += weight
    if missed:
        counts.condition_missed_l1 += weight


def _count_subject(counts: GadgetCounts, guard: int, checked_at: int | None, weight: int) -> None:
    counts.subject_known += weight
    if checked_at is None:
        return
    for window in WINDOWS:
        if guard - checked_at < window:
            counts.repeated[window] += weight


def count(regions: Sequence[Region], blocks: Blocks, owners: Owners) -> SampledGadgets | None:
    """Returns the weighted counts of the regions, or None if the work was too short for any."""
    if not regions:
        return None
    tally = _Tally(_Instructions(blocks, owners))
    for region in regions:
        tally.add(region)
    tally.add_tables()
    return SampledGadgets(
        regions=len(regions),
        instructions=sum(len(region.measured) for region in regions),
        weighted_instructions=sum(len(region.measured) * region.weight for region in regions),
        by_class=dict(tally.by_class),
    )
