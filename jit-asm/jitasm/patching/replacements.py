"""For each mitigation site, harmless bytes of the same length, where they can be proved to compute the same.

- A move that repeats the condition of a branch before it never acts on the path that is taken: it becomes a NOP.
- A string guard that acts makes the access after it fault. So it does not act in a run that goes on: a NOP.
- An index mask without a branch gives the index whenever that is in bounds, and the engine uses it only then: a mov.
- An lfence computes nothing: a NOP.

Rope guards and the value clamp choose between real values, and are left alone. So is an `and`, which sets flags.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from iced_x86 import FlowControl

from jitasm.classify import sites
from jitasm.classify.rules import MITIGATIONS
from jitasm.classify.sites import Site
from jitasm.decode import dataflow, ops
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.decode.ops import Code
from jitasm.patching.flow import Flow

LFENCE = "lfence"

#: One instruction of each length, as Intel's and AMD's manuals recommend.
_NOPS = {
    len(nop): nop
    for nop in map(
        bytes.fromhex,
        (
            *("90", "6690", "0f1f00", "0f1f4000", "0f1f440000", "660f1f440000", "0f1f8000000000"),
            *(
                "0f1f840000000000",
                "660f1f840000000000",
                "66660f1f840000000000",
                "6666660f1f840000000000",
            ),
        ),
    )
}
_FENCE = bytes.fromhex("0faee8")
_LONGEST_INSTRUCTION = 15
#: Assemblers pad with up to this many prefixes. Some decoders stall on more.
_MOST_PREFIXES = 5
_NO_EFFECT_PREFIX, _MOV = b"\x3e", b"\x8b"
_STRING_GUARDS = ("string guard", "string, several flags")
_BRANCHLESS = "index, without a branch"
#: Wasm's. The limit may be read from memory.
_CLAMPS = ("index, clamped to the limit", "index, on the way to a trap")
#: The instructions that an idiom has besides its move, where that is more or less than the zero.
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


class Removal(NamedTuple):
    offset: int
    #: A class of site, or LFENCE.
    kind: str
    #: In instructions, to the first load whose address depends on the move.
    load_distance: int | None
    #: What takes out the move alone, and what takes out all that serves it too. Empty where nothing is proved.
    cmov: tuple[Edit, ...] = ()
    sequence: tuple[Edit, ...] = ()
    #: Whether `sequence` leaves none of its instructions.
    whole: bool = False


class Replaceable(NamedTuple):
    removal: Removal
    idiom: str
    #: These put an lfence in place of the sequence. They are empty where nothing is proved, or where none fits.
    fence: tuple[Edit, ...] = ()


def _nops(size: int) -> bytes:
    """Returns the fewest NOPs that fill so many bytes."""
    whole, rest = divmod(size, max(_NOPS))
    return whole * _NOPS[max(_NOPS)] + _NOPS.get(rest, b"")


def is_nop(edit: Edit) -> bool:
    return edit.new == _nops(len(edit.new))


def _runs(edits: Iterable[Edit], flow: Flow) -> Iterator[Edit]:
    """Joins each NOP with the edit that follows it at once, unless a jump leads between the two."""
    run = None
    for edit in sorted(set(edits)):
        follows_nop = run and is_nop(run) and run.offset + len(run.old) == edit.offset
        if run and follows_nop and flow.is_straight(run.offset, edit.offset):
            old, kept = run.old + edit.old, b"" if is_nop(edit) else edit.new
            run = Edit(run.offset, old, _nops(len(old) - len(kept)) + kept)
            continue
        if run:
            yield run
        run = edit
    if run:
        yield run


def compacted(code: bytes, edits: Iterable[Edit], flow: Flow, *, may_prefix: bool) -> bytearray:
    """Returns the code with those edits, and with as few NOPs as possible, since a compiler would leave none.

    A short run of NOPs becomes prefixes of the next instruction, which have no effect. That instruction's own bytes
    stay where they are, so a jump to it still finds it.
    """
    patched = bytearray(code)
    for run in reversed(list(_runs(edits, flow))):
        end = run.offset + len(run.new)
        patched[run.offset : end] = run.new
        if may_prefix and is_nop(run) and len(run.new) <= _MOST_PREFIXES:
            following = Flow(bytes(patched[end : end + _LONGEST_INSTRUCTION])).at(0)
            is_plain = (
                following.flow_control == FlowControl.NEXT and not following.has_segment_prefix
            )
            if is_plain and len(run.new) + following.len <= _LONGEST_INSTRUCTION:
                patched[run.offset : end] = _NO_EFFECT_PREFIX * len(run.new)
    return patched


def _fenced(sequence: Sequence[Edit], move: Edit, flow: Flow) -> tuple[Edit, ...]:
    """Puts an lfence where the move was. It has to fit into the move and the edits that lie just before it."""
    kept = b"" if is_nop(move) else move.new.removeprefix(_NO_EFFECT_PREFIX)
    *earlier, last = _runs(sequence, flow)
    if (room := len(last.old) - len(_FENCE + kept)) < 0:
        return ()
    return (*earlier, Edit(last.offset, last.old, _nops(room) + _FENCE + kept))


class Object:
    def __init__(self, blob: Blob) -> None:
        self.blob = blob
        self.code: Code = sites.decode(blob, X86_64)
        self.flow = Flow(blob.code)

    def bytes_at(self, position: int) -> bytes:
        offset = self.code.offset(position)
        return self.blob.code[offset : offset + self.code.op(position).size]

    def nop(self, position: int) -> list[Edit]:
        old = self.bytes_at(position)
        return [Edit(self.code.offset(position), old, _NOPS[len(old)])] if len(old) in _NOPS else []

    def mov(self, position: int) -> list[Edit]:
        """A move between registers is an optional REX byte, two of opcode and one that names them."""
        old = self.bytes_at(position)
        return [
            Edit(self.code.offset(position), old, _NO_EFFECT_PREFIX + old[:-3] + _MOV + old[-1:])
        ]

    def without_move(self, site: Site, position: int, flags_at: int) -> list[Edit]:
        code, op = self.code, self.code.op(position)
        of_registers = op.first >= 0 and op.size <= 4
        if not (of_registers or site.idiom in _CLAMPS) or not self.flow.is_straight(
            code.offset(flags_at), site.offset
        ):
            return []
        if site.idiom == _BRANCHLESS:
            return self.mov(position)
        never_acts = op.condition in dataflow.flags_source(code, position)[1]
        would_fault = site.idiom in _STRING_GUARDS and site.role == "base"
        return self.nop(position) if never_acts or would_fault else []

    def _feeders(self, site: Site, position: int, flags_at: int) -> list[Edit]:
        """The comparison and the constant, each if the move was all that needed it."""
        code, flow, op = self.code, self.flow, self.code.op(position)
        edits = [] if flow.flags_needed(code.offset(flags_at), site.offset) else self.nop(flags_at)
        zeroed = dataflow.definition(
            code, position, op.second if site.idiom == _BRANCHLESS else op.first
        )
        if (
            zeroed is not None
            and code.op(zeroed).kind == ops.CONSTANT
            and not code.op(zeroed).value
        ):
            at = code.offset(zeroed)
            if (
                site.idiom == _BRANCHLESS
            ):  # The mov replaces the zero, so only what lies between could read it.
                between = map(code.op, range(zeroed + 1, position))
                needed = any(
                    each.kind != ops.COMPARE or op.target in (each.first, each.second)
                    for each in between
                )
            else:
                needed = flow.result_needed(at, site.offset)
            if not needed and not flow.flags_needed(at, site.offset):
                edits += self.nop(zeroed)
        return edits

    def removal(self, site: Site) -> Removal:
        position = self.code.position_at(site.offset)
        assert position is not None
        flags_at = dataflow.flags_source(self.code, position)[0]
        if (
            flags_at is None
            or site.kind == "poison"
            or not (move := self.without_move(site, position, flags_at))
        ):
            return Removal(site.offset, site.kind, site.load_distance)
        feeders = self._feeders(site, position, flags_at)
        whole = len(feeders) >= _FEEDERS.get(site.idiom, 1)
        return Removal(
            site.offset,
            site.kind,
            site.load_distance,
            tuple(move),
            tuple(sorted(move + feeders)),
            whole,
        )

    def replaceable(self, horizon: int = sites.HORIZON) -> list[Replaceable]:
        """Returns one for each mitigation site and each lfence."""
        found = []
        for site in sites.find_sites(self.blob, self.code, horizon):
            if site.kind in MITIGATIONS:
                removal = self.removal(site)
                fence = (
                    _fenced(removal.sequence, removal.cmov[0], self.flow) if removal.cmov else ()
                )
                found.append(Replaceable(removal, site.idiom, fence))
        for at in self.code.barriers:
            found.append(
                Replaceable(
                    Removal(self.code.offset(at), LFENCE, None, (), tuple(self.nop(at)), True),
                    LFENCE,
                )
            )
        return found


def removals(blob: Blob, horizon: int = sites.HORIZON) -> list[Removal]:
    """Returns one for each mitigation site and each lfence of an x86-64 code object."""
    return [each.removal for each in Object(blob).replaceable(horizon)]
