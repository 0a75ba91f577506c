"""Writes a trace for the ChampSim simulator, and the side file that says what lies at its addresses."""

import csv
from collections import defaultdict
from functools import lru_cache
from io import BufferedIOBase
from typing import TextIO

import numpy as np

from jitasm.capture.table import inert
from jitasm.classify import sites
from jitasm.decode.jitdump import Blob
from jitasm.decode.tiers import tier_of
from jitasm.execution.effects import FLAGS, POINTER, STACK, Effects, effects_in
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Block, Blocks, Burst, Numbers
from jitasm.patching.replacements import Object, is_nop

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
    [
        ("head", RECORD.descr[:5]),
        ("length", "u1"),
        ("loads", "?"),
        ("stores", "?"),
        ("conditional", "?"),
    ],
    align=True,
)
#: Nothing writes it. An indirect branch that reads no other register has to read one, to be taken for indirect.
_TARGET = 27
_MAP_COLUMNS = (
    *("start", "end", "first_record", "tier", "function"),
    *("class", "idiom", "load_distance", "without_cmov", "served_by"),
)

_Registers = tuple[int, ...]


def _registers(effects: Effects) -> tuple[_Registers, _Registers]:
    """Written and read. ChampSim tells the kind of a branch from these alone."""
    others = tuple(register for register in effects.reads if register not in (STACK, FLAGS)) or (
        _TARGET,
    )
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
    for offset, length, effects in zip(
        block.offsets(), block.lengths, effects_in(block), strict=True
    ):
        writes, reads = _registers(effects)
        is_branch = bool(effects.branch)
        head = (
            block.address + offset,
            is_branch,
            is_branch,
            (*writes, 0, 0)[:2],
            (*reads, 0, 0, 0, 0)[:4],
        )
        rows.append(
            (
                head,
                length,
                effects.load_bytes > 0,
                effects.store_bytes > 0,
                effects.branch == "conditional",
            )
        )
    return rows


@lru_cache(4096)
def _site_rows(blob: Blob) -> list[tuple[int, int, tuple[object, ...]]]:
    """Returns the offset and the size of each site and fence, with the columns of the map from the class on."""
    decoded, rows = Object(blob), list[tuple[int, int, tuple[object, ...]]]()
    code, removals = (
        decoded.code,
        {each.removal.offset: each.removal for each in decoded.replaceable()},
    )
    found = {
        site.offset: site for site in [*sites.find_sites(blob, code), *sites.fences(blob, code)]
    }
    for offset, site in sorted(found.items()):
        without, served_by = "", ""
        if (removal := removals.get(offset)) and removal.sequence:
            without = "nop" if all(map(is_nop, removal.cmov)) else "mov"
            served_by = " ".join(
                hex(blob.address + edit.offset)
                for edit in removal.sequence
                if edit.offset != offset
            )
        size = code.op(code.position_at(offset) or 0).size
        rows.append((offset, size, (site.kind, site.idiom, site.load_distance, without, served_by)))
    return rows


class ChampSimWriter:
    def __init__(self, blocks: Blocks, stream: BufferedIOBase) -> None:
        self.written = 0
        self._blocks, self._stream = blocks, stream
        #: These are by the number of an instruction, and are filled in as its block is first met.
        self._fixed = np.empty(0, _FIXED)
        #: This says how often each block is in the trace.
        self.times = np.zeros(0, np.int64)
        #: By block, the record at which it first ran.
        self._first_records: dict[int, int] = {}
        #: The last instruction waits for the next one, whose address says whether it branched.
        self._held = np.empty(0, np.int64), np.empty((0, 2), np.uint64)

    def _describe(self, path: Numbers) -> None:
        blocks = self._blocks
        if len(self.times) < len(blocks.all):
            self._fixed = np.append(
                self._fixed, np.zeros(blocks.sizes.sum() - len(self._fixed), _FIXED)
            )
            self.times = np.append(
                self.times, np.zeros(len(blocks.all) - len(self.times), np.int64)
            )
        met = np.unique(path)
        new = met[self._fixed["length"][blocks.firsts[met]] == 0]
        rows = [row for number in new.tolist() for row in _fixed(blocks.all[number])]
        self._fixed[blocks.instructions(new)] = np.array(rows, _FIXED)

    def add(self, burst: Burst, limit: int) -> None:
        """It writes nothing past `limit` records in all, and needs one instruction more than that."""
        self._describe(burst.path)
        sizes = self._blocks.sizes[burst.path]
        starts = self.written + len(self._held[0]) + sizes.cumsum() - sizes
        numbers, places = np.unique(burst.path[starts < limit], return_index=True)
        self.times += np.bincount(burst.path[starts < limit], minlength=len(self.times))
        self._first_records = (
            dict(zip(numbers.tolist(), starts[places].tolist(), strict=True)) | self._first_records
        )
        instructions = np.append(self._held[0], self._blocks.instructions(burst.path))[
            : limit - self.written + 1
        ]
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
        for first, blob in sorted(
            (min(records), owners.blobs[number]) for number, records in met.items()
        ):
            about = first, tier_of(blob.name), inert(blob.name)
            for offset, size, what in [(0, len(blob.code), ("",) * 5), *_site_rows(blob)]:
                table.writerow(
                    [hex(blob.address + offset), hex(blob.address + offset + size), *about, *what]
                )
