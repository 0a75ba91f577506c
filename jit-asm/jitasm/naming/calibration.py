"""Finds a build's layout from functions whose names and places are known, and assumes no offset.

Each offset is searched for, and has to give the right answer for every landmark. A build that is
laid out in some other way then yields no layout, and so no names, where fixed offsets would yield
wrong ones.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from jitasm import CaptureError
from jitasm.classify.sites import holds_constant
from jitasm.decode.jitdump import Blob
from jitasm.decode.tiers import tier_of
from jitasm.live.machine import machine_of
from jitasm.live.memory import Memory
from jitasm.naming import heap
from jitasm.naming.scripts import Chain, Layout

_Candidate = TypeVar("_Candidate", int, Chain)

_WORD = 8
_LOWEST_POINTER = 1 << 16
_SCRIPT_WORDS = 10
_FUNCTION_WORDS = 10
#: The words to try in each object on the way, from the script on.
_TO_NAME = (_SCRIPT_WORDS, _FUNCTION_WORDS)
_TO_CODE = (_SCRIPT_WORDS, 40, 8)
_TO_FILE = (_SCRIPT_WORDS, 8, 40)
#: Where the last object on the way to a file's name may point to the characters.
_FILE_OFFSETS = (0, 8, 16)
_TIERS = ("Ion", "Baseline")
_FORMS = [heap.Form(inline, narrow) for inline in (False, True) for narrow in (False, True)]


class Landmark(NamedTuple):
    """A function that has Baseline and Ion code.

    Among them, landmarks need short and long names, of Latin-1 and other characters, and more than
    one file.
    """

    #: A 32-bit constant that only its code holds.
    marker: int
    name: str
    #: How the name of its file ends.
    file: str
    line: int
    #: The column of the bracket that opens its parameters, from 1.
    column: int


class _LocatedLandmark(NamedTuple):
    landmark: Landmark
    #: The addresses of its script, and of the cell of each tier's code.
    script: int
    cells: dict[str, int]


def _unknown(what: str) -> CaptureError:
    return CaptureError(f"jitcost cannot reliably locate {what} in this build's memory.")


def _walk(memory: Memory, address: int, widths: Sequence[int]) -> Iterator[tuple[Chain, int]]:
    """Yields each chain of pointers from an address, and where it ends.

    `widths` has the number of words to try in each object on the way.
    """
    if not widths:
        yield (), address
        return
    for offset in range(0, _WORD * widths[0], _WORD):
        target = memory.follow(address, offset)
        if target >= _LOWEST_POINTER:
            for rest, end in _walk(memory, target, widths[1:]):
                yield (offset, *rest), end


def _agreed(what: str, by_landmark: Iterable[Iterable[_Candidate]]) -> _Candidate:
    """Returns the nearest candidate that suits every landmark.

    A farther one may lead through a neighbour in the heap.
    """
    common = set.intersection(*(set(candidates) for candidates in by_landmark))
    if not common:
        raise _unknown(what)
    return min(common)


def _form(memory: Memory, atom: int, name: str) -> heap.Form | None:
    """Returns the form in which a string reads as that name, if there is one."""
    for form in _FORMS:
        if heap.text_of(memory, atom, form) == name:
            return form
    return None


def _name_chains(memory: Memory, script: int, name: str) -> list[Chain]:
    """Returns the chains from a script to its name.

    Each has one offset more: that of the function's pointer back to the script.
    """
    chains = []
    for chain, atom in _walk(memory, script, _TO_NAME):
        if not _form(memory, atom, name):
            continue
        function = memory.follow(script, chain[0])
        for back, end in _walk(memory, function, [_FUNCTION_WORDS]):
            if end == script:
                chains.append(chain + back)
    return chains


def _file_chains(memory: Memory, located: _LocatedLandmark) -> Iterator[Chain]:
    for chain, holder in _walk(memory, located.script, _TO_FILE):
        for offset in _FILE_OFFSETS:
            file = heap.c_string(memory, memory.number(holder + offset))
            if file.endswith(located.landmark.file):
                yield (*chain, offset)


def _code_chains(memory: Memory, located: _LocatedLandmark, tier: str) -> Iterator[Chain]:
    """Yields the chains from a script to the cell of its code.

    None goes through the entry point, which is the first word: what code holds depends on what it
    does, and landmarks all do the same.
    """
    for chain, end in _walk(memory, located.script, _TO_CODE):
        if chain[0] != 0 and end == located.cells[tier]:
            yield chain


def _offsets(memory: Memory, script: int, value: int) -> list[int]:
    """Returns the offsets at which a script holds a 32-bit value."""
    offsets = range(0, _WORD * _SCRIPT_WORDS, 4)
    return [offset for offset in offsets if memory.number(script + offset, 4) == value]


def _columns(memory: Memory, located: _LocatedLandmark) -> Iterator[tuple[int, ...]]:
    """Yields each offset that may hold the column, with the number that the first column has."""
    for first_column in (0, 1):
        stored = located.landmark.column - 1 + first_column
        for offset in _offsets(memory, located.script, stored):
            yield offset, first_column


def _flag_bits(what: str, flags: Sequence[int], wanted: list[bool]) -> int:
    """Returns the bits that are set in the flags of exactly the wanted strings."""
    bits = 0
    for position in range(32):
        bit = 1 << position
        if [bool(string_flags & bit) for string_flags in flags] == wanted:
            bits |= bit
    if not bits or len(set(wanted)) < 2:
        raise _unknown(what)
    return bits


def _string_bits(
    memory: Memory, located: Sequence[_LocatedLandmark], to_name: Chain
) -> tuple[int, int]:
    """Returns the bits of a string's flags that say that it is inline, and that it is narrow."""
    flags = []
    is_inline = []
    is_narrow = []
    for landmark, script, _ in located:
        atom = memory.follow(script, *to_name)
        form = _form(memory, atom, landmark.name)
        flags.append(heap.flags_of(memory, atom))
        is_inline.append(form is not None and form.inline)
        is_narrow.append(form is not None and form.narrow)
    inline = _flag_bits("the form of a string", flags, is_inline)
    narrow = _flag_bits("the width of a string", flags, is_narrow)
    return inline, narrow


def _locate(
    memory: Memory, blobs: Sequence[Blob], landmark: Landmark, architecture: str
) -> _LocatedLandmark:
    marked = [blob for blob in blobs if holds_constant(blob, architecture, landmark.marker)]
    by_tier = {tier_of(blob.name): blob for blob in marked}
    if any(tier not in by_tier for tier in _TIERS):
        raise CaptureError(
            "the test functions that jitcost uses to locate function names were not compiled by "
            "both Baseline and Ion."
        )
    holders = heap.holders(memory, [by_tier["Ion"]])
    scripts = [place for place, _ in holders if _name_chains(memory, place, landmark.name)]
    if len(scripts) != 1:
        raise _unknown("a function's name")
    cells = {tier: heap.cell_of(memory, by_tier[tier]) for tier in _TIERS}
    return _LocatedLandmark(landmark, scripts[0], cells)


def calibrate(memory: Memory, blobs: Sequence[Blob], landmarks: Sequence[Landmark]) -> Layout:
    """Returns the layout of an idle process whose live code is `blobs`. Raises CaptureError."""
    architecture = machine_of(memory.pid).architecture
    located = [_locate(memory, blobs, landmark, architecture) for landmark in landmarks]

    names = [_name_chains(memory, script, landmark.name) for landmark, script, _ in located]
    name_and_back = _agreed("a function's name", names)
    to_name = name_and_back[:-1]
    columns = [_columns(memory, function) for function in located]
    column, first_column = _agreed("a function's column", columns)
    to_code = {}
    for tier in _TIERS:
        chains = [_code_chains(memory, function, tier) for function in located]
        to_code[tier] = _agreed(f"{tier} code", chains)
    files = [_file_chains(memory, function) for function in located]
    to_file = _agreed("a script's file name", files)
    lines = [_offsets(memory, script, landmark.line) for landmark, script, _ in located]
    line = _agreed("a function's line", lines)
    inline, narrow = _string_bits(memory, located, to_name)
    return Layout(
        code=to_code,
        name=to_name,
        back=name_and_back[-1],
        file=to_file,
        line=line,
        column=column,
        first_column=first_column,
        inline=inline,
        narrow=narrow,
        architecture=architecture,
    )
