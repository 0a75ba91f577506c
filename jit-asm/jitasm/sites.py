"""The sites of one code object: every conditional move, with its class and its first use."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from jitasm import dataflow, jitdump
from jitasm.classify import classify
from jitasm.jitdump import Blob
from jitasm.ops import Code
from jitasm.x86 import X86Code

#: The default for "cmov, then a dependent load within this many instructions".
WINDOW = 16
#: Uses are followed this far, or as far as the window if that is more.
HORIZON = 64
#: A listing shows at most this many instructions between a move and its use.
_SHOWN = 3


class Site(NamedTuple):
    offset: int
    kind: str
    idiom: str
    guarded: bool
    #: "load", "store" or None, with its distance and whether the result is the "base" or the "index".
    first_use: str | None
    distance: int | None
    role: str | None
    load_distance: int | None
    #: From the start of the sequence to the end of the move.
    code: bytes
    #: The instructions that would not be there without the mitigation, and their bytes.
    added: tuple[int, int]
    #: Makes the annotated listing, which most sites never need.
    listing: Callable[[], str]


def decode(blob: Blob, architecture: str) -> Code:
    if architecture == jitdump.X86_64:
        return X86Code(blob.code, blob.address)
    from jitasm.arm64 import Arm64Code  # Capstone is slow to import, and is needed for nothing else.

    return Arm64Code(blob.code, blob.address)


def _listing(code: Code, start: int, position: int, idiom: str, use: dataflow.Use | None) -> str:
    lines = [code.text(each) for each in range(start, position + 1)]
    lines[-1] += f"  ; {idiom}"
    if use:
        straight = use.position - position == use.distance <= _SHOWN + 1
        lines += [code.text(each) for each in range(position + 1, use.position)] if straight else ["..."]
        lines.append(f"{code.text(use.position)}  ; first use, at distance {use.distance}")
    return "\n".join(lines)


def find_sites(blob: Blob, code: Code, horizon: int = HORIZON) -> list[Site]:
    sites = []
    for position in code.selects:
        kind, idiom, guarded, start, added = classify(code, position)
        use, load = dataflow.uses(code, position, horizon)
        offset = code.offset(position)
        sites.append(
            Site(
                offset,
                kind,
                idiom,
                guarded,
                ("load" if use.loads else "store") if use else None,
                use.distance if use else None,
                ("base" if use.as_base else "index") if use else None,
                load.distance if load else None,
                blob.code[code.offset(start) : offset + code.op(position).size],
                (len(added), sum([code.op(each).size for each in added])),
                partial(_listing, code, start, position, idiom, use),
            )
        )
    return sites
