"""The sites of one code object: every conditional move and index mask, with its class and its first use."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from jitasm.classify.rules import classify, own_barriers, site_positions
from jitasm.decode import assembly, dataflow, jitdump
from jitasm.decode.assembly import Instruction
from jitasm.decode.dataflow import Use
from jitasm.decode.jitdump import Blob
from jitasm.decode.ops import Code
from jitasm.decode.tiers import tier_of
from jitasm.decode.x86 import X86Code

#: The default for "cmov, then a dependent load within this many instructions".
WINDOW = 16
#: Uses are followed this far, or as far as the window if that is more.
HORIZON = 64
#: The instructions that a listing shows before a barrier.
_BEFORE_FENCE = 4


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
    #: Makes the window as annotated assembly, which most sites never need.
    listing: Callable[[], str]
    #: Makes the instructions from the start of the sequence to its first use, along the path that reaches it.
    window: Callable[[], list[Instruction]] = list


def decode(blob: Blob, architecture: str) -> Code:
    if architecture == jitdump.X86_64:
        code: Code = X86Code(blob.code, blob.address)
    else:
        from jitasm.decode.arm64 import (
            Arm64Code,  # Capstone is slow to import, and is needed for nothing else.
        )

        code = Arm64Code(blob.code, blob.address)
    code.wasm = tier_of(blob.name) == "Wasm"
    return code


def holds_constant(blob: Blob, architecture: str, value: int) -> bool:
    """Whether a 32-bit constant is in the code. ARM64 builds one from two moves, each with 16 bits of it."""
    if (whole := value.to_bytes(4, "little") in blob.code) or architecture == jitdump.X86_64:
        return whole
    from jitasm.decode.arm64 import builds_constant

    return builds_constant(blob.code, value)


def _window(
    blob: Blob, code: Code, start: int, position: int, idiom: str, use: Use | None
) -> list[Instruction]:
    notes = [*((each, "") for each in range(start, position)), (position, idiom)]
    if use:
        notes += [(each, "") for each in dataflow.path(code, position, use)[:-1]]
        notes.append((use.position, f"first use, at distance {use.distance}"))
    return assembly.instructions(code, blob.code, notes)


def _listing(code: Code, window: Callable[[], list[Instruction]]) -> str:
    return assembly.source(code.directives, window())


def _bytes(blob: Blob, code: Code, start: int, position: int) -> bytes:
    """Without a constant pool that lies in between."""
    return b"".join(
        [
            blob.code[(at := code.offset(each)) : at + code.op(each).size]
            for each in range(start, position + 1)
        ]
    )


def find_sites(blob: Blob, code: Code, horizon: int = HORIZON) -> list[Site]:
    sites = []
    for position in site_positions(code):
        kind, idiom, guarded, start, added = classify(code, position)
        use, load = dataflow.uses(code, position, horizon)
        window = partial(_window, blob, code, start, position, idiom, use)
        sites.append(
            Site(
                code.offset(position),
                kind,
                idiom,
                guarded,
                ("load" if use.loads else "store") if use else None,
                use.distance if use else None,
                ("base" if use.as_base else "index") if use else None,
                load.distance if load else None,
                _bytes(blob, code, start, position),
                (len(added), sum([code.op(each).size for each in added])),
                partial(_listing, code, window),
                window,
            )
        )
    return sites


def fences(blob: Blob, code: Code) -> list[Site]:
    """Barriers that are a mitigation by themselves, as examples to list. The tables have no rows for them."""
    found = []
    for position in own_barriers(code):
        window = partial(_window, blob, code, max(position - _BEFORE_FENCE, 0), position, "", None)
        where, own = (
            (code.offset(position), code.barrier, code.barrier),
            _bytes(blob, code, position, position),
        )
        found.append(
            Site(
                *where,
                False,
                None,
                None,
                None,
                None,
                own,
                (1, len(own)),
                partial(_listing, code, window),
                window,
            )
        )
    return found
