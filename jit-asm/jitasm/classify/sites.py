"""Lists the sites of one code object: each conditional move and index mask, with class and use."""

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
    #: The first access whose address depends on the result: "load", "store" or None.
    first_use: str | None
    distance: int | None
    #: Whether the result is the "base" or the "index" of that access.
    role: str | None
    load_distance: int | None
    #: From the start of the sequence to the end of the move.
    code: bytes
    #: The instructions that would not be there without the mitigation, and their bytes.
    added: tuple[int, int]
    #: Makes the window as annotated assembly, which most sites never need.
    listing: Callable[[], str]
    #: Makes the instructions on the path from the start of the sequence to its first use.
    window: Callable[[], list[Instruction]]


def decode(blob: Blob, architecture: str) -> Code:
    code: Code
    if architecture == jitdump.X86_64:
        code = X86Code(blob.code, blob.address)
    else:
        # Capstone is slow to import, and only ARM64 needs it.
        from jitasm.decode.arm64 import Arm64Code

        code = Arm64Code(blob.code, blob.address)
    code.wasm = tier_of(blob.name) == "Wasm"
    return code


def holds_constant(blob: Blob, architecture: str, value: int) -> bool:
    """Tells whether a 32-bit constant is in the code. ARM64 may build one from two moves."""
    if value.to_bytes(4, "little") in blob.code:
        return True
    if architecture == jitdump.X86_64:
        return False
    from jitasm.decode.arm64 import builds_constant

    return builds_constant(blob.code, value)


def _window(
    blob: Blob, code: Code, start: int, position: int, idiom: str, use: Use | None
) -> list[Instruction]:
    notes = [(before, "") for before in range(start, position)]
    notes.append((position, idiom))
    if use:
        notes += [(between, "") for between in dataflow.path(code, position, use)[:-1]]
        notes.append((use.position, f"first use, at distance {use.distance}"))
    return assembly.instructions(code, blob.code, notes)


def _listing(code: Code, window: Callable[[], list[Instruction]]) -> str:
    return assembly.source(code.directives, window())


def _bytes(blob: Blob, code: Code, first: int, last: int) -> bytes:
    """Returns the bytes of a range of positions, without a constant pool that lies in between."""
    data = b""
    for position in range(first, last + 1):
        offset = code.offset(position)
        data += blob.code[offset : offset + code.op(position).size]
    return data


def find_sites(blob: Blob, code: Code, horizon: int = HORIZON) -> list[Site]:
    """Returns every site, with its result followed for up to `horizon` instructions."""
    sites = []
    for position in site_positions(code):
        kind, idiom, guarded, start, added = classify(code, position)
        use, load = dataflow.uses(code, position, horizon)
        first_use = distance = role = None
        if use:
            first_use = "load" if use.loads else "store"
            distance = use.distance
            role = "base" if use.as_base else "index"
        added_bytes = sum([code.op(added_at).size for added_at in added])
        window = partial(_window, blob, code, start, position, idiom, use)
        site = Site(
            offset=code.offset(position),
            kind=kind,
            idiom=idiom,
            guarded=guarded,
            first_use=first_use,
            distance=distance,
            role=role,
            load_distance=load.distance if load else None,
            code=_bytes(blob, code, start, position),
            added=(len(added), added_bytes),
            listing=partial(_listing, code, window),
            window=window,
        )
        sites.append(site)
    return sites


def fences(blob: Blob, code: Code) -> list[Site]:
    """Returns the barriers that are a mitigation by themselves, as examples to list.

    The table of sites has no rows for them.
    """
    barriers = []
    for position in own_barriers(code):
        start = max(position - _BEFORE_FENCE, 0)
        window = partial(_window, blob, code, start, position, "", None)
        encoding = _bytes(blob, code, position, position)
        barrier = Site(
            offset=code.offset(position),
            kind=code.barrier,
            idiom=code.barrier,
            guarded=False,
            first_use=None,
            distance=None,
            role=None,
            load_distance=None,
            code=encoding,
            added=(1, len(encoding)),
            listing=partial(_listing, code, window),
            window=window,
        )
        barriers.append(barrier)
    return barriers
