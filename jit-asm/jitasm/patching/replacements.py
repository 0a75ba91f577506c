"""Finds harmless bytes of the same length for each guard, where they provably compute the same.

- A move that repeats the condition of a branch before it never acts on the path that is taken. It
  becomes a NOP.
- A string guard that acts makes the access after it fault, so it does not act in a run that goes
  on. It becomes a NOP.
- An index mask without a branch gives the index whenever that is in bounds, and the engine uses it
  only then. It becomes a mov.
- An lfence computes nothing. It becomes a NOP.

Rope guards and the value clamp choose between real values, and are left alone. So is an `and`,
which sets flags.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from iced_x86 import FlowControl

from jitasm.classify import sites
from jitasm.classify.rules import MITIGATIONS
from jitasm.classify.sites import Site
from jitasm.decode import dataflow, ops
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.decode.ops import Code
from jitasm.decode.x86 import LONGEST_INSTRUCTION
from jitasm.patching.flow import Flow

LFENCE = "lfence"

#: One instruction of each length, as Intel's and AMD's manuals recommend.
_NOPS = {
    1: bytes.fromhex("90"),
    2: bytes.fromhex("6690"),
    3: bytes.fromhex("0f1f00"),
    4: bytes.fromhex("0f1f4000"),
    5: bytes.fromhex("0f1f440000"),
    6: bytes.fromhex("660f1f440000"),
    7: bytes.fromhex("0f1f8000000000"),
    8: bytes.fromhex("0f1f840000000000"),
    9: bytes.fromhex("660f1f840000000000"),
    10: bytes.fromhex("66660f1f840000000000"),
    11: bytes.fromhex("6666660f1f840000000000"),
}
_LONGEST_NOP = max(_NOPS)
_FENCE = bytes.fromhex("0faee8")
#: Assemblers pad with up to this many prefixes. Some decoders stall on more.
_MOST_PREFIXES = 5
_NO_EFFECT_PREFIX = b"\x3e"
_MOV = b"\x8b"
#: A cmov between registers has an optional REX byte, two of opcode, and one that names them.
_REGISTER_CMOV_BYTES = 4
_STRING_GUARDS = ("string guard", "string, several flags")
_BRANCHLESS = "index, without a branch"
#: Wasm's idioms. Their limit may be read from memory.
_CLAMPS = ("index, clamped to the limit", "index, on the way to a trap")
#: The instructions that an idiom has besides its move. The others have one, which makes the zero.
_FEEDERS = {
    _BRANCHLESS: 2,
    **dict.fromkeys(_CLAMPS, 0),
    "string guard": 2,
    "string, several flags": 3,
}


class Edit(NamedTuple):
    offset: int
    old: bytes
    new: bytes

    @property
    def end(self) -> int:
        return self.offset + len(self.old)


class Removal(NamedTuple):
    offset: int
    #: A class of site, or LFENCE.
    kind: str
    #: The instructions from the move to the first load whose address depends on it.
    load_distance: int | None
    #: The edits that take out the move alone. Empty where nothing is proved.
    cmov: tuple[Edit, ...] = ()
    #: The edits that also take out all that serves the move.
    sequence: tuple[Edit, ...] = ()
    #: Whether `sequence` leaves none of its instructions.
    whole: bool = False


class Replaceable(NamedTuple):
    removal: Removal
    idiom: str
    #: The edits that put an lfence in place of the sequence. Empty where nothing is proved, or
    #: where none fits.
    fence: tuple[Edit, ...] = ()


def _nops(size: int) -> bytes:
    """Returns the fewest NOPs that fill the given number of bytes."""
    whole, rest = divmod(size, _LONGEST_NOP)
    return whole * _NOPS[_LONGEST_NOP] + _NOPS.get(rest, b"")


def is_nop(edit: Edit) -> bool:
    return edit.new == _nops(len(edit.new))


def _can_join(run: Edit, edit: Edit, flow: Flow) -> bool:
    return is_nop(run) and run.end == edit.offset and flow.is_straight(run.offset, edit.offset)


def _runs(edits: Iterable[Edit], flow: Flow) -> list[Edit]:
    """Joins each NOP with an adjacent edit after it, unless a jump leads between the two."""
    runs: list[Edit] = []
    for edit in sorted(set(edits)):
        if runs and _can_join(runs[-1], edit, flow):
            run = runs.pop()
            old = run.old + edit.old
            kept = b"" if is_nop(edit) else edit.new
            runs.append(Edit(run.offset, old, _nops(len(old) - len(kept)) + kept))
        else:
            runs.append(edit)
    return runs


def _takes_prefixes(code: bytearray, offset: int, count: int) -> bool:
    """Tells whether that many more prefixes leave the instruction at an offset as it is."""
    if count > _MOST_PREFIXES:
        return False
    instruction = Flow(bytes(code[offset : offset + LONGEST_INSTRUCTION])).at(0)
    if instruction.flow_control != FlowControl.NEXT or instruction.has_segment_prefix:
        return False
    return count + instruction.len <= LONGEST_INSTRUCTION


def compacted(code: bytes, edits: Iterable[Edit], flow: Flow, *, may_prefix: bool) -> bytearray:
    """Returns the code with those edits and as few NOPs as possible, since a compiler leaves none.

    A short run of NOPs becomes prefixes of the next instruction, which have no effect. That
    instruction's own bytes stay where they are, so a jump to it still finds it.
    """
    patched = bytearray(code)
    for run in reversed(_runs(edits, flow)):
        new = run.new
        if may_prefix and is_nop(run) and _takes_prefixes(patched, run.end, len(new)):
            new = _NO_EFFECT_PREFIX * len(new)
        patched[run.offset : run.end] = new
    return patched


def _fenced(sequence: Sequence[Edit], move: Edit, flow: Flow) -> tuple[Edit, ...]:
    """Puts an lfence where the move was. It has to fit into the move and the edits just before."""
    new = _FENCE
    if not is_nop(move):
        new += move.new.removeprefix(_NO_EFFECT_PREFIX)
    *earlier, last = _runs(sequence, flow)
    room = len(last.old) - len(new)
    if room < 0:
        return ()
    return (*earlier, Edit(last.offset, last.old, _nops(room) + new))


class Replacer:
    """Works out the edits for the guards of one x86-64 code object."""

    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        self.code: Code = sites.decode(blob, X86_64)
        self.flow = Flow(blob.code)

    def position_of(self, site: Site) -> int:
        position = self.code.position_at(site.offset)
        assert position is not None
        return position

    def _bytes_at(self, position: int) -> bytes:
        offset = self.code.offset(position)
        return self.blob.code[offset : offset + self.code.op(position).size]

    def _nop(self, position: int) -> list[Edit]:
        """Returns the edit that makes an instruction one NOP, or none if it is too long."""
        old = self._bytes_at(position)
        if len(old) not in _NOPS:
            return []
        return [Edit(self.code.offset(position), old, _NOPS[len(old)])]

    def _mov(self, position: int) -> list[Edit]:
        """Returns the edit that makes a cmov between registers a mov."""
        old = self._bytes_at(position)
        rex = old[:-3]
        registers = old[-1:]
        return [Edit(self.code.offset(position), old, _NO_EFFECT_PREFIX + rex + _MOV + registers)]

    def _without_move(self, site: Site, position: int, flags_at: int) -> list[Edit]:
        """Returns the edit that takes out a site's move, or none if nothing is proved."""
        op = self.code.op(position)
        is_between_registers = op.first >= 0 and op.size <= _REGISTER_CMOV_BYTES
        if not is_between_registers and site.idiom not in _CLAMPS:
            return []
        if not self.flow.is_straight(self.code.offset(flags_at), site.offset):
            return []
        if site.idiom == _BRANCHLESS:
            return self._mov(position)
        _, branches = dataflow.flags_source(self.code, position)
        never_acts = op.condition in branches
        would_fault = site.idiom in _STRING_GUARDS and site.role == "base"
        return self._nop(position) if never_acts or would_fault else []

    def _may_read_between(self, first: int, last: int, register: int) -> bool:
        """Tells whether anything but comparisons of other registers lies between two positions."""
        for position in range(first + 1, last):
            op = self.code.op(position)
            if op.kind != ops.COMPARE or register in (op.first, op.second):
                return True
        return False

    def _without_zero(self, site: Site, position: int) -> list[Edit]:
        """Returns the edit that takes out a site's zero, if the move was all that needed it."""
        op = self.code.op(position)
        register = op.second if site.idiom == _BRANCHLESS else op.first
        zeroed_at = dataflow.definition(self.code, position, register)
        if zeroed_at is None:
            return []
        zeroing = self.code.op(zeroed_at)
        if zeroing.kind != ops.CONSTANT or zeroing.value != 0:
            return []
        offset = self.code.offset(zeroed_at)
        if site.idiom == _BRANCHLESS:
            # The mov replaces the zero, so only what lies between could read it.
            is_needed = self._may_read_between(zeroed_at, position, op.target)
        else:
            is_needed = self.flow.result_needed(offset, site.offset)
        if is_needed or self.flow.flags_needed(offset, site.offset):
            return []
        return self._nop(zeroed_at)

    def _removal(self, site: Site) -> Removal:
        unproved = Removal(site.offset, site.kind, site.load_distance)
        position = self.position_of(site)
        flags_at, _ = dataflow.flags_source(self.code, position)
        if flags_at is None or site.kind == "poison":
            return unproved
        move = self._without_move(site, position, flags_at)
        if not move:
            return unproved
        feeders = self._without_zero(site, position)
        if not self.flow.flags_needed(self.code.offset(flags_at), site.offset):
            feeders += self._nop(flags_at)
        return unproved._replace(
            cmov=tuple(move),
            sequence=tuple(sorted(move + feeders)),
            whole=len(feeders) >= _FEEDERS.get(site.idiom, 1),
        )

    def replaceable(self) -> list[Replaceable]:
        """Returns the edits for each mitigation site, and then for each lfence."""
        guards = []
        for site in sites.find_sites(self.blob, self.code):
            if site.kind not in MITIGATIONS:
                continue
            removal = self._removal(site)
            fence = _fenced(removal.sequence, removal.cmov[0], self.flow) if removal.cmov else ()
            guards.append(Replaceable(removal, site.idiom, fence))
        for position in self.code.barriers:
            edits = tuple(self._nop(position))
            removal = Removal(self.code.offset(position), LFENCE, None, sequence=edits, whole=True)
            guards.append(Replaceable(removal, LFENCE))
        return guards
