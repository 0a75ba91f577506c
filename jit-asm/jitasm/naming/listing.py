"""Lists one whole code object as text, with the instructions of its mitigation sequences marked."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from jitasm.classify import sites
from jitasm.classify.rules import MITIGATIONS, classify, own_barriers, site_positions
from jitasm.decode import ops
from jitasm.decode.jitdump import Blob
from jitasm.decode.ops import Code

_PADDING = ("hlt", "int3")


class Line(NamedTuple):
    offset: int
    text: str
    #: The class of the sequence that it belongs to, or nothing.
    mark: str


class CodeListing(NamedTuple):
    lines: list[Line]
    #: The sites of each class that it has.
    classes: dict[str, int]
    #: What an assembler has to be told before it reads the lines.
    directives: tuple[str, ...]


def _lines(code: Code, marks: Mapping[int, str]) -> list[Line]:
    """Returns a line for each instruction, but for padding that nothing runs into."""
    lines = []
    for position in range(code.length):
        text = code.text(position)
        if text in _PADDING and code.op(max(position - 1, 0)).kind == ops.STOP:
            continue
        lines.append(Line(code.offset(position), text, marks.get(position, "")))
    return lines


def listing(blob: Blob, architecture: str, *, text: bool = True) -> CodeListing:
    """Lists a code object. Without `text` it has no lines, and takes much less time."""
    code = sites.decode(blob, architecture)
    marks = dict.fromkeys(own_barriers(code), code.barrier)
    classes = Counter(marks.values())
    for position in site_positions(code):
        site = classify(code, position)
        if site.kind in MITIGATIONS:
            classes[site.kind] += 1
            marks |= dict.fromkeys(site.added, site.kind)
    lines = _lines(code, marks) if text else []
    return CodeListing(lines, dict(classes.most_common()), code.directives)
