"""Instructions as text that LLVM's assembler reads, so that a listing goes into llvm-mca as it is."""

from collections.abc import Iterable
from typing import NamedTuple

from jitasm.decode.ops import Code

#: After an instruction. LLVM takes it on every target.
COMMENT = "//"


class Instruction(NamedTuple):
    #: From the start of its code object.
    offset: int
    code: bytes
    text: str
    #: What it is to a site, or nothing.
    note: str = ""


def instructions(code: Code, data: bytes, notes: Iterable[tuple[int, str]]) -> list[Instruction]:
    """Those at these positions, each with its note. `data` is what `code` was decoded from."""
    return [
        Instruction(
            at := code.offset(position),
            data[at : at + code.op(position).size],
            code.text(position),
            note,
        )
        for position, note in notes
    ]


def source(directives: Iterable[str], lines: Iterable[Instruction]) -> str:
    """`directives` are those of the architecture's `Code`."""
    return "\n".join(
        [
            *directives,
            *(f"{text}  {COMMENT} {note}" if note else text for _, _, text, note in lines),
        ]
    )
