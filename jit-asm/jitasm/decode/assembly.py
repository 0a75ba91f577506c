"""Writes instructions as text that LLVM's assembler reads, so that llvm-mca takes a listing."""

from collections.abc import Iterable
from typing import NamedTuple

from jitasm.decode.ops import Code

#: Starts a comment after an instruction. LLVM takes it on every target.
COMMENT = "//"


class Instruction(NamedTuple):
    #: From the start of its code object.
    offset: int
    code: bytes
    text: str
    #: The part that it plays in a site, or nothing.
    note: str = ""


def instructions(code: Code, data: bytes, notes: Iterable[tuple[int, str]]) -> list[Instruction]:
    """Returns an instruction for each position and note. `code` was decoded from `data`."""
    listed = []
    for position, note in notes:
        offset = code.offset(position)
        encoding = data[offset : offset + code.op(position).size]
        listed.append(Instruction(offset, encoding, code.text(position), note))
    return listed


def source(directives: Iterable[str], listed: Iterable[Instruction]) -> str:
    """Returns the instructions as assembly, after the `directives` of their `Code`."""
    lines = list(directives)
    for _, _, text, note in listed:
        lines.append(f"{text}  {COMMENT} {note}" if note else text)
    return "\n".join(lines)
