"""Finds a build's layout from functions whose names and places are known, so that no offset is assumed.

Each offset is searched for, and has to give the right answer for every landmark. A build that is laid out in some
other way then yields no layout, and so no names, where fixed offsets would yield wrong ones.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple, TypeVar

from jitasm import CaptureError
from jitasm.classify.sites import holds_constant
from jitasm.decode.jitdump import Blob
from jitasm.decode.tiers import tier_of
from jitasm.live.machine import machine_of
from jitasm.live.memory import Memory
from jitasm.naming import heap
from jitasm.naming.scripts import Layout, Path

_T = TypeVar("_T", int, Path)

#: The words to try in each object on the way, from the script on.
_SCRIPT = 10
_TO_NAME = (_SCRIPT, 10)
_TO_CODE = (_SCRIPT, 40, 8)
_TO_FILE = (_SCRIPT, 8, 40)
_FORMS = [heap.Form(*each) for each in product((False, True), repeat=2)]


class Landmark(NamedTuple):
    """A function that has Baseline and Ion code.

    Among them, landmarks need short and long names, of Latin-1 and other characters, and more than one file.
    """

    #: A 32-bit constant that only its code holds.
    marker: int
    name: str
    #: How the name of its file ends.
    file: str
    line: int
    #: Of the bracket that opens its parameters, from 1.
    column: int


class _Found(NamedTuple):
    landmark: Landmark
    script: int
    cells: dict[str, int]


def _unknown(what: str) -> CaptureError:
    return CaptureError(f"this build does not keep {what} where jitcost can find and prove it.")


def _walk(memory: Memory, address: int, widths: Sequence[int]) -> Iterator[tuple[Path, int]]:
    if not widths:
        yield (), address
        return
    for offset in range(0, 8 * widths[0], 8):
        if (target := memory.follow(address, offset)) >> 16:
            yield from (((offset, *rest), end) for rest, end in _walk(memory, target, widths[1:]))


def _agreed(what: str, found: Sequence[_Found], candidates: Callable[[_Found], Iterable[_T]]) -> _T:
    """Of those that suit every landmark, the nearest: a farther one may lead through a neighbour in the heap."""
    if not (common := set.intersection(*(set(candidates(each)) for each in found))):
        raise _unknown(what)
    return min(common)


def _form(memory: Memory, atom: int, name: str) -> heap.Form | None:
    return next((form for form in _FORMS if heap.text_of(memory, atom, form) == name), None)


def _name_paths(memory: Memory, script: int, name: str) -> list[Path]:
    """With the offset of the pointer back in the last place."""
    return [
        (*path, back)
        for path, atom in _walk(memory, script, _TO_NAME)
        if _form(memory, atom, name)
        for (back,), end in _walk(memory, memory.follow(script, path[0]), _TO_NAME[1:])
        if end == script
    ]


def _file_paths(memory: Memory, each: _Found) -> Iterator[Path]:
    for path, box in _walk(memory, each.script, _TO_FILE):
        for offset in (0, 8, 16):
            if heap.c_string(memory, memory.number(box + offset)).endswith(each.landmark.file):
                yield (*path, offset)


def _code_paths(memory: Memory, tier: str, each: _Found) -> list[Path]:
    """Not through the entry point: what code holds depends on what it does, and landmarks all do the same."""
    return [
        path
        for path, end in _walk(memory, each.script, _TO_CODE)
        if path[0] and end == each.cells[tier]
    ]


def _offsets(memory: Memory, script: int, value: int) -> list[int]:
    return [
        offset for offset in range(0, 8 * _SCRIPT, 4) if memory.number(script + offset, 4) == value
    ]


def _flag(what: str, flags: Sequence[int], wanted: Sequence[bool]) -> int:
    """The bits that are set in exactly those strings."""
    bits = [
        1 << bit for bit in range(32) if [bool(each >> bit & 1) for each in flags] == list(wanted)
    ]
    if not bits or len(set(wanted)) < 2:
        raise _unknown(what)
    return sum(bits)


def _locate(memory: Memory, blobs: Sequence[Blob], landmark: Landmark, architecture: str) -> _Found:
    own = {
        tier_of(blob.name): blob
        for blob in blobs
        if holds_constant(blob, architecture, landmark.marker)
    }
    if not {"Ion", "Baseline"} <= own.keys():
        raise CaptureError(
            "the functions by which names are found were not compiled by both Baseline and Ion."
        )
    scripts = [
        at for at, _ in heap.holders(memory, [own["Ion"]]) if _name_paths(memory, at, landmark.name)
    ]
    if len(scripts) != 1:
        raise _unknown("a function's name")
    return _Found(
        landmark,
        scripts[0],
        {tier: heap.cell_of(memory, own[tier]) for tier in ("Ion", "Baseline")},
    )


def calibrate(memory: Memory, blobs: Sequence[Blob], landmarks: Sequence[Landmark]) -> Layout:
    """`blobs` is the live code of an idle process. Raises CaptureError."""
    architecture = machine_of(memory.pid).architecture
    found = [_locate(memory, blobs, landmark, architecture) for landmark in landmarks]
    *name, back = _agreed(
        "a function's name",
        found,
        lambda each: _name_paths(memory, each.script, each.landmark.name),
    )
    atoms = [memory.follow(each.script, *name) for each in found]
    forms = [
        _form(memory, atom, landmark.name) for atom, landmark in zip(atoms, landmarks, strict=True)
    ]
    flags = [heap.flags_of(memory, atom) for atom in atoms]

    def columns(each: _Found) -> list[Path]:
        own = each.landmark.column - 1
        return [
            (offset, first)
            for first in (0, 1)
            for offset in _offsets(memory, each.script, own + first)
        ]

    column, first_column = _agreed("a function's column", found, columns)
    return Layout(
        code={
            tier: _agreed(f"{tier} code", found, partial(_code_paths, memory, tier))
            for tier in found[0].cells
        },
        name=tuple(name),
        back=back,
        file=_agreed("a script's file name", found, partial(_file_paths, memory)),
        line=_agreed(
            "a function's line",
            found,
            lambda each: _offsets(memory, each.script, each.landmark.line),
        ),
        column=column,
        first_column=first_column,
        inline=_flag("the form of a string", flags, [bool(form and form.inline) for form in forms]),
        narrow=_flag(
            "the width of a string", flags, [bool(form and form.narrow) for form in forms]
        ),
        architecture=architecture,
    )
