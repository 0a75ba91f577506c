"""One whole code object as text, with the instructions of its mitigation sequences marked."""

from collections import Counter
from typing import NamedTuple

from jitasm.classify import sites
from jitasm.classify.rules import MITIGATIONS, classify, own_barriers, site_positions
from jitasm.decode import ops
from jitasm.decode.jitdump import Blob

_PADDING = ("hlt", "int3")


class Line(NamedTuple):
    offset: int
    text: str
    #: The class of the sequence that it belongs to, or nothing.
    mark: str


class Listing(NamedTuple):
    lines: list[Line]
    #: The sites of each class that it has.
    classes: dict[str, int]
    #: What an assembler has to be told before it reads the lines.
    directives: tuple[str, ...] = ()


def listing(blob: Blob, architecture: str, *, text: bool = True) -> Listing:
    """Without `text` it has no lines, and takes much less time."""
    code = sites.decode(blob, architecture)
    marks = dict.fromkeys(own_barriers(code), code.barrier)
    classes = Counter(marks.values())
    for position in site_positions(code):
        if (verdict := classify(code, position)).kind in MITIGATIONS:
            classes[verdict.kind] += 1
            marks |= dict.fromkeys(verdict.added, verdict.kind)
    lines = [
        Line(code.offset(position), words, marks.get(position, ""))
        for position in range(code.length * text)
        if (words := code.text(position)) not in _PADDING
        or code.op(max(position - 1, 0)).kind != ops.STOP
    ]
    return Listing(lines, dict(classes.most_common()), code.directives)
