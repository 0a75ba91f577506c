"""Writes a trace for the ChampSim simulator, and the side file that says what lies at its addresses."""

import csv
from collections import defaultdict
from io import BufferedIOBase
from typing import TextIO

import numpy as np

from jitasm import jitdump, sites
from jitasm.execution.effects import FLAGS, POINTER, STACK, Effects, effects_in
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Block, Blocks, Burst
from jitasm.table import _inert
from jitasm.tiers import tier_of

__all__ = ["ChampSimWriter"]

RECORD = np.dtype(
    [
        ("address", "<u8"),
        ("is_branch", "u1"),
        ("taken", "u1"),
        ("writes", "u1", 2),
        ("reads", "u1", 4),
        ("written", "<u8", 2),
        ("read", "<u8", 4),
    ]
)
#: The part of a record that is the same each time, and what is needed to fill in the rest.
_FIXED = np.dtype(
    [("head", RECORD.descr[:5]), ("length", "u1"), ("loads", "?"), ("stores", "?"), ("conditional", "?")], align=True
)
#: Nothing writes it. An indirect branch that reads no other register has to read one, to be taken for indirect.
_TARGET = 27
_MAP_COLUMNS = ("start", "end", "first_record", "tier", "function", "class", "idiom")

_Registers = tuple[int, ...]


def _registers(effects: Effects) -> tuple[_Registers, _Registers]:
    """Written and read. ChampSim tells the kind of a branch from these alone."""
    others = tuple(register for register in effects.reads if register not in (STACK, FLAGS)) or (_TARGET,)
    match effects.branch:
        case "conditional":
            return (POINTER,), (POINTER, *effects.reads)
        case "jump":
            return (POINTER,), ()
        case "indirect jump":
            return (POINTER,), others
        case "call":
            return (POINTER, STACK), (POINTER, STACK)
        case "indirect call":
            return (POINTER, STACK), (POINTER, STACK, *others)
        case "return":
            return (POINTER, STACK), (STACK,)
        case None:
            return effects.writes, effects.reads


def _fixed(block: Block) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for offset, length, effects in zip(block.offsets(), block.lengths, effects_in(block), strict=True):
        writes, reads = _registers(effects)
        is_branch = bool(effects.branch)
        head = block.address + offset, is_branch, is_branch, (*writes, 0, 0)[:2], (*reads, 0, 0, 0, 0)[:4]
        rows.append((head, length, effects.load_bytes > 0, effects.store_bytes > 0, effects.branch == "conditional"))
    return rows


class ChampSimWriter:
    def __init__(self, blocks: Blocks, stream: BufferedIOBase) -> None:
        self.written = 0
        self._blocks, self._stream = blocks, stream
        self._fixed, self._known = np.empty(0, _FIXED), 0
        #: By block, the record at which it first ran.
        self._first_records: dict[int, int] = {}
        #: The last instruction waits for the next one, whose address says whether it branched.
        self._held = np.empty(0, np.int64), np.empty((0, 2), np.uint64)

    def add(self, burst: Burst, limit: int) -> None:
        """It writes nothing past `limit` records in all, and needs one instruction more than that."""
        if new := [row for block in self._blocks.all[self._known :] for row in _fixed(block)]:
            self._fixed, self._known = np.append(self._fixed, np.array(new, _FIXED)), len(self._blocks.all)
        sizes = self._blocks.sizes[burst.path]
        starts = self.written + len(self._held[0]) + sizes.cumsum() - sizes
        numbers, places = np.unique(burst.path[starts < limit], return_index=True)
        self._first_records = dict(zip(numbers.tolist(), starts[places].tolist(), strict=True)) | self._first_records
        instructions = np.append(self._held[0], self._blocks.instructions(burst.path))[: limit - self.written + 1]
        accesses = np.concatenate([self._held[1], burst.accesses])[: len(instructions)]
        self._held = instructions[-1:], accesses[-1:]
        fixed = self._fixed.take(instructions)
        own, following = fixed[:-1], fixed["head"]["address"][1:]
        records = np.zeros(len(own), RECORD)
        records[list(own["head"].dtype.names or ())] = own["head"]
        records["taken"][own["conditional"] & (following == records["address"] + own["length"])] = 0
        # Valgrind carries out a few instructions, such as bt, through memory that they do not touch.
        records["read"][:, 0] = accesses[:-1, 0] * own["loads"]
        records["written"][:, 0] = accesses[:-1, 1] * own["stores"]
        self._stream.write(records.tobytes())
        self.written += len(records)

    def interrupt(self) -> None:
        """The next burst does not follow on from the last."""
        self._held = self._held[0][:0], self._held[1][:0]

    def write_map(self, owners: Owners, stream: TextIO) -> None:
        """A row for each code object that the trace met, followed by one for each of its sites and fences."""
        met: dict[int, list[int]] = defaultdict(list)
        for block, record in self._first_records.items():
            if place := owners.place(block, 0):
                met[place[0]].append(record)
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(_MAP_COLUMNS)
        for first, blob in sorted((min(records), owners.blobs[number]) for number, records in met.items()):
            code = sites.decode(blob, jitdump.X86_64)
            found = {site.offset: site for site in [*sites.find_sites(blob, code), *sites.fences(blob, code)]}
            name, parts = _inert(blob.name), [(0, len(blob.code), "", "")]
            for position in range(code.length):
                if site := found.get(code.offset(position)):
                    parts.append((site.offset, code.op(position).size, site.kind, site.idiom))
            for offset, size, *what in parts:
                start = blob.address + offset
                table.writerow([hex(start), hex(start + size), first, tier_of(blob.name), name, *what])
