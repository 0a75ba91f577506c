"""Recognises a function's loads in another process, which compiled that function for itself."""

import re
import zlib
from collections import Counter
from typing import NamedTuple

from jitasm.decode import ops
from jitasm.decode.jitdump import Blob
from jitasm.decode.ops import Code, Op
from jitasm.decode.x86 import X86Code

#: Registers and addresses differ between two compilations of the same code.
_INCIDENTAL = re.compile(r"\b(?:[re]\w{1,3}|[xy]mm\d+|0x[0-9a-f]{6,})\b")
#: The loads on each side that identify a load. One whose neighbours differ is taken for another.
_NEIGHBOURS = 3


class Load(NamedTuple):
    #: The same for the same load in another copy of the function.
    key: str
    offset: int
    text: str
    #: Where its samples land: on the next instruction, or past a branch that is fused with it.
    sampled_at: tuple[int, ...]


def _is_data_load(op: Op) -> bool:
    return op.loads and op.kind != ops.STOP


def _sampled_at(code: Code, position: int) -> tuple[int, ...]:
    following = position + 1
    retired = [position]
    can_fuse = code.op(position).kind in (ops.COMPARE, ops.TEST) and following < code.length
    if can_fuse and code.op(following).kind == ops.BRANCH:
        retired.append(following)
    return tuple(code.offset(last) + code.op(last).size for last in retired)


def loads_in(blob: Blob) -> list[Load]:
    """Returns the loads of an x86-64 code object, without its returns and indirect calls."""
    code = X86Code(blob.code, blob.address)
    positions = [position for position in range(code.length) if _is_data_load(code.op(position))]
    texts = [code.text(position) for position in positions]
    forms = [_INCIDENTAL.sub("", text) for text in texts]
    loads = []
    ranks: Counter[int] = Counter()
    for number, position in enumerate(positions):
        before = forms[max(number - _NEIGHBOURS, 0) : number]
        onwards = forms[number : number + _NEIGHBOURS + 1]
        context = zlib.crc32(repr((before, onwards)).encode())
        ranks[context] += 1
        key = f"{context:08x}.{ranks[context]}"
        loads.append(Load(key, code.offset(position), texts[number], _sampled_at(code, position)))
    return loads
