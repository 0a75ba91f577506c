"""Knows a function's loads again in another process, which compiled that function for itself."""

import re
import zlib
from collections import Counter
from typing import NamedTuple

from jitasm.decode import ops
from jitasm.decode.jitdump import Blob
from jitasm.decode.x86 import X86Code

#: Registers and addresses differ between two compilations of the same code.
_INCIDENTAL = re.compile(r"\b(?:[re]\w{1,3}|[xy]mm\d+|0x[0-9a-f]{6,})\b")
#: On each side. A load whose neighbours differ is taken for another.
_NEIGHBOURS = 3


class Load(NamedTuple):
    #: The same for the same load in another copy of the function.
    key: str
    offset: int
    text: str
    #: Where the samples land that it causes: on the next instruction, or past a branch that is fused with it.
    sampled_at: tuple[int, ...]


def loads_in(blob: Blob) -> list[Load]:
    code = X86Code(blob.code, blob.address)
    positions = [
        at for at in range(code.length) if code.op(at).loads and code.op(at).kind != ops.STOP
    ]
    texts = list(map(code.text, positions))
    forms = [_INCIDENTAL.sub("", text) for text in texts]
    found, ranks = [], Counter[int]()
    for number, (at, text) in enumerate(zip(positions, texts, strict=True)):
        before, after = (
            forms[max(number - _NEIGHBOURS, 0) : number],
            forms[number : number + _NEIGHBOURS + 1],
        )
        ranks[context := zlib.crc32(repr((before, after)).encode())] += 1
        fused = code.op(at).kind in (ops.COMPARE, ops.TEST) and at + 1 < code.length
        passed = [at, at + 1] if fused and code.op(at + 1).kind == ops.BRANCH else [at]
        ends = tuple(code.offset(each) + code.op(each).size for each in passed)
        found.append(Load(f"{context:08x}.{ranks[context]}", code.offset(at), text, ends))
    return found
