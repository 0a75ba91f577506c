"""Writes a trace for the ChampSim simulator, and the map that says what lies at its addresses."""

import csv
from functools import lru_cache
from io import BufferedIOBase
from typing import NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray

from jitasm.capture.table import inert
from jitasm.classify import sites
from jitasm.decode.jitdump import Blob
from jitasm.decode.tiers import tier_of
from jitasm.execution.effects import FLAGS, POINTER, STACK, Effects, effects_in
from jitasm.execution.owners import Owners
from jitasm.execution.stream import Block, Blocks, Burst, Numbers
from jitasm.patching.replacements import Replacer, is_nop

#: The registers that a record can name.
_MAX_WRITES = 2
_MAX_READS = 4
RECORD = np.dtype(
    [
        ("address", "<u8"),
        ("is_branch", "u1"),
        ("taken", "u1"),
        ("writes", "u1", _MAX_WRITES),
        ("reads", "u1", _MAX_READS),
        ("written", "<u8", 2),
        ("read", "<u8", 4),
    ]
)
#: The fields of a record that are the same each time that an instruction runs, but for a
#: conditional branch that is not taken.
_HEAD_FIELDS = ["address", "is_branch", "taken", "writes", "reads"]
#: An instruction's head, and what is needed to fill in the rest of its records.
_TEMPLATE = np.dtype(
    [
        ("head", [(name, RECORD[name]) for name in _HEAD_FIELDS]),
        ("length", "u1"),
        ("loads", "?"),
        ("stores", "?"),
        ("conditional", "?"),
    ],
    align=True,
)
#: A register that nothing writes. ChampSim takes a branch for indirect only if it reads some
#: ordinary register, so one that has no other reads this.
_TARGET = 27
_OBJECT_COLUMNS = ("start", "end", "first_record", "tier", "function")
_SITE_COLUMNS = ("class", "idiom", "load_distance", "without_cmov", "served_by")

_Registers = tuple[int, ...]


def _target_registers(effects: Effects) -> _Registers:
    """Returns the registers from which an indirect branch takes its target."""
    registers = tuple(register for register in effects.reads if register not in (STACK, FLAGS))
    return registers or (_TARGET,)


def _registers(effects: Effects) -> tuple[_Registers, _Registers]:
    """Returns the written and the read registers, from which ChampSim tells a branch's kind."""
    writes: _Registers = (POINTER,)
    reads: _Registers
    if effects.branch in ("call", "indirect call", "return"):
        writes = (POINTER, STACK)
    match effects.branch:
        case "conditional":
            reads = (POINTER, *effects.reads)
        case "jump":
            reads = ()
        case "indirect jump":
            reads = _target_registers(effects)
        case "call":
            reads = (POINTER, STACK)
        case "indirect call":
            reads = (POINTER, STACK, *_target_registers(effects))
        case "return":
            reads = (STACK,)
        case None:
            return effects.writes, effects.reads
    return writes, reads


def _padded(registers: _Registers, count: int) -> _Registers:
    """Returns exactly so many registers. 0 is no register."""
    return (registers + (0,) * count)[:count]


def _templates(block: Block) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    instructions = zip(block.offsets(), block.lengths, effects_in(block), strict=True)
    for offset, length, effects in instructions:
        writes, reads = _registers(effects)
        is_branch = taken = effects.branch is not None
        head = (
            block.address + offset,
            is_branch,
            taken,
            _padded(writes, _MAX_WRITES),
            _padded(reads, _MAX_READS),
        )
        is_conditional = effects.branch == "conditional"
        rows.append((head, length, effects.load_bytes > 0, effects.store_bytes > 0, is_conditional))
    return rows


def _records(templates: NDArray[np.void], accesses: NDArray[np.uint64]) -> NDArray[np.void]:
    """Returns a record for each executed instruction but the last."""
    next_addresses = templates["head"]["address"][1:]
    templates = templates[:-1]
    records = np.zeros(len(templates), RECORD)
    records[_HEAD_FIELDS] = templates["head"]
    falls_through = next_addresses == records["address"] + templates["length"]
    records["taken"][templates["conditional"] & falls_through] = 0
    # Valgrind carries out a few instructions, such as bt, through memory that they do not touch.
    records["read"][:, 0] = np.where(templates["loads"], accesses[:-1, 0], 0)
    records["written"][:, 0] = np.where(templates["stores"], accesses[:-1, 1], 0)
    return records


class _MapRow(NamedTuple):
    """Some bytes of a code object, and their values in the map's columns for a site."""

    offset: int
    size: int
    site_columns: tuple[object, ...]


@lru_cache(4096)
def _map_rows(blob: Blob) -> list[_MapRow]:
    """Returns a row for the whole object, and then one for each of its sites and fences."""
    replacer = Replacer(blob)
    code = replacer.code
    removals = {site.removal.offset: site.removal for site in replacer.replaceable()}
    sites_and_fences = sites.find_sites(blob, code) + sites.fences(blob, code)
    rows = [_MapRow(0, len(blob.code), ("",) * len(_SITE_COLUMNS))]
    for site in sorted(sites_and_fences, key=lambda site: site.offset):
        without_cmov = served_by = ""
        removal = removals.get(site.offset)
        if removal and removal.sequence:
            without_cmov = "nop" if all(map(is_nop, removal.cmov)) else "mov"
            feeders = [edit.offset for edit in removal.sequence if edit.offset != site.offset]
            served_by = " ".join(hex(blob.address + offset) for offset in feeders)
        size = code.op(replacer.position_of(site)).size
        columns = (site.kind, site.idiom, site.load_distance, without_cmov, served_by)
        rows.append(_MapRow(site.offset, size, columns))
    return rows


class ChampSimWriter:
    """Writes the bursts of one process as a trace."""

    def __init__(self, blocks: Blocks, stream: BufferedIOBase) -> None:
        #: The records so far.
        self.written = 0
        #: How often each block is in the trace.
        self.times = np.zeros(0, np.int64)
        self._blocks = blocks
        self._stream = stream
        #: By the number of an instruction. Each is filled in when its block is first met.
        self._templates = np.empty(0, _TEMPLATE)
        #: By block, the record at which it first ran.
        self._first_records: dict[int, int] = {}
        #: The last instruction waits for the next one, whose address says whether it branched.
        self._held_instruction = np.empty(0, np.int64)
        self._held_accesses = np.empty((0, 2), np.uint64)

    def _make_templates(self, path: Numbers) -> None:
        blocks = self._blocks
        new_blocks = len(blocks.all) - len(self.times)
        if new_blocks:
            new_instructions = blocks.sizes.sum() - len(self._templates)
            self._templates = np.append(self._templates, np.zeros(new_instructions, _TEMPLATE))
            self.times = np.append(self.times, np.zeros(new_blocks, np.int64))
        met = np.unique(path)
        blank = met[self._templates["length"][blocks.firsts[met]] == 0]
        rows = []
        for number in blank.tolist():
            rows += _templates(blocks.all[number])
        self._templates[blocks.instructions(blank)] = np.array(rows, _TEMPLATE)

    def _count_blocks(self, path: Numbers, limit: int) -> None:
        """Notes how often and from when each block runs, as far as the trace goes."""
        sizes = self._blocks.sizes[path]
        starts = self.written + len(self._held_instruction) + sizes.cumsum() - sizes
        traced = path[starts < limit]
        self.times += np.bincount(traced, minlength=len(self.times))
        numbers, first_places = np.unique(traced, return_index=True)
        first_records = dict(zip(numbers.tolist(), starts[first_places].tolist(), strict=True))
        self._first_records = first_records | self._first_records

    def add(self, burst: Burst, limit: int) -> None:
        """Writes a burst, up to `limit` records in all. That takes one instruction more."""
        self._make_templates(burst.path)
        self._count_blocks(burst.path, limit)
        instructions = np.append(self._held_instruction, self._blocks.instructions(burst.path))
        instructions = instructions[: limit - self.written + 1]
        accesses = np.concatenate([self._held_accesses, burst.accesses])[: len(instructions)]
        self._held_instruction = instructions[-1:]
        self._held_accesses = accesses[-1:]
        records = _records(self._templates.take(instructions), accesses)
        self._stream.write(records.tobytes())
        self.written += len(records)

    def interrupt(self) -> None:
        """Notes that the next burst does not follow on from the last."""
        self._held_instruction = self._held_instruction[:0]
        self._held_accesses = self._held_accesses[:0]

    def write_map(self, owners: Owners, stream: TextIO) -> None:
        """Writes a row for each code object in the trace, and then for its sites and fences."""
        first_records: dict[int, int] = {}
        for block, record in self._first_records.items():
            if place := owners.place(block, 0):
                first_records[place.owner] = min(record, first_records.get(place.owner, record))
        objects = [(record, owners.blobs[owner]) for owner, record in first_records.items()]
        table = csv.writer(stream, lineterminator="\n")
        table.writerow(_OBJECT_COLUMNS + _SITE_COLUMNS)
        for first_record, blob in sorted(objects):
            about = (first_record, tier_of(blob.name), inert(blob.name))
            for offset, size, site_columns in _map_rows(blob):
                start = blob.address + offset
                table.writerow([hex(start), hex(start + size), *about, *site_columns])
