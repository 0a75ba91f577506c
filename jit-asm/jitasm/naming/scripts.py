"""Names SpiderMonkey's code from the process's own memory, because a release build writes no names anywhere.

A script's first word is its entry point. From the script, other pointers lead to the cells of its Ion and Baseline
code. A name is given only where such a chain ends at the very cell that the code points to.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jitasm.classify import sites
from jitasm.decode import ops
from jitasm.decode.jitdump import X86_64, Blob
from jitasm.decode.record_names import ANONYMOUS, Function, function_of, record_name
from jitasm.decode.tiers import tier_of
from jitasm.live.memory import Memory
from jitasm.naming import heap

Path = tuple[int, ...]
_TOP_LEVEL = "(top level)"
#: SpiderMonkey has more than this many.
_BYTECODES = 150
#: This is x86-64's move of a 64-bit constant that fits an address.
_POINTER = re.compile(rb"[\x48\x49][\xb8-\xbf](.{6})\0\0", re.S)


@dataclass(frozen=True)
class Layout:
    """Where one build keeps things, as `calibrate` found it. A path is the offsets of pointers, from a script."""

    #: By tier, to the cell of the code.
    code: Mapping[str, Path]
    #: To the function, and on to its name.
    name: Path
    #: In the function, of the pointer back to its script.
    back: int
    file: Path
    #: In the script, of two 32-bit numbers, and the number that its first column has.
    line: int
    column: int
    first_column: int
    #: For each, the bits in a string's flags that went with it.
    inline: int
    narrow: int
    architecture: str = X86_64


def _name(memory: Memory, layout: Layout, script: int) -> str | None:
    if memory.follow(script, layout.name[0], layout.back) != script:
        return _TOP_LEVEL
    if not (atom := memory.follow(script, *layout.name)):
        return ANONYMOUS
    flags = heap.flags_of(memory, atom)
    if any(flags & bits not in (0, bits) for bits in (layout.inline, layout.narrow)):
        return None  # No landmark had this form.
    text = heap.text_of(
        memory, atom, heap.Form(bool(flags & layout.inline), bool(flags & layout.narrow))
    )
    return ANONYMOUS if text == "" else text


def _function(memory: Memory, layout: Layout, script: int) -> Function | None:
    name = _name(memory, layout, script)
    file = heap.c_string(
        memory, memory.number(memory.follow(script, *layout.file[:-1]) + layout.file[-1])
    )
    line, column = (memory.number(script + offset, 4) for offset in (layout.line, layout.column))
    return Function(name, file, line, column + 1 - layout.first_column) if name and file else None


def _of_scripts(memory: Memory, layout: Layout, blobs: Sequence[Blob]) -> dict[int, str]:
    """Record names by address. Code that two different functions claim gets none."""
    claims: dict[int, set[str]] = defaultdict(set)
    entries = [blob for blob in blobs if tier_of(blob.name).removesuffix("IC") in layout.code]
    for script, entry in heap.holders(memory, entries):
        cells = {tier: memory.follow(script, *path) for tier, path in layout.code.items()}
        own = {
            tier: address
            for tier, cell in cells.items()
            if (address := memory.follow(cell, 0)) and memory.follow(address, -8) == cell
        }
        if entry in own.values() and (function := _function(memory, layout, script)):
            for tier, address in own.items():
                claims[address].add(record_name(tier, function))
    return {address: names.pop() for address, names in claims.items() if len(names) == 1}


def _owner(stub: Blob, optimised: Sequence[Blob], architecture: str) -> Function | None:
    """One of Ion's inline caches ends by jumping back into the code that owns it."""
    owners, code = set(), sites.decode(stub, architecture)
    for position in range(code.length):
        if (op := code.op(position)).kind == ops.JUMP:
            target = (stub.address + code.offset(position) + op.value) % (1 << 64)
            at = bisect_right(optimised, target, key=lambda blob: blob.address) - 1
            if at >= 0 and target < optimised[at].address + len(optimised[at].code):
                owners.add(function_of(optimised[at].name))
    return owners.pop() if len(owners) == 1 else None


def _is_interpreter(blob: Blob) -> bool:
    """It alone has a table with an entry for each bytecode."""
    words = np.frombuffer(blob.code, "<u8", len(blob.code) // 8)
    return bool(
        ((words >= blob.address) & (words < blob.address + len(blob.code))).sum() >= _BYTECODES
    )


def named(memory: Memory, layout: Layout, blobs: Sequence[Blob]) -> list[Blob]:
    """The same code objects, which are live now, with every name that can be proved.

    Baseline's inline caches get none: all scripts share them.
    """
    names = _of_scripts(memory, layout, blobs)
    found = [blob._replace(name=names.get(blob.address, blob.name)) for blob in blobs]
    optimised = sorted(
        (blob for blob in found if tier_of(blob.name) == "Ion"), key=lambda blob: blob.address
    )
    for number, blob in enumerate(found):
        if tier_of(blob.name) == "IonIC" and (
            owner := _owner(blob, optimised, layout.architecture)
        ):
            found[number] = blob._replace(name=record_name("IonIC", owner))
        elif tier_of(blob.name) == "Trampoline" and _is_interpreter(blob):
            found[number] = blob._replace(name="BaselineInterpreter")
    return found


def referrers(memory: Memory, layout: Layout, blobs: Sequence[Blob], name: str) -> set[Function]:
    """Returns the functions whose Ion code checks for a function of that name, or for its script, as a caller's does.

    `blobs` are live and named.
    """
    found = set()
    for blob in blobs:
        if (
            tier_of(blob.name) == "Ion"
            and (function := function_of(blob.name))
            and function.name != name
        ):
            cells = {
                int.from_bytes(low_bytes, "little") for low_bytes in _POINTER.findall(blob.code)
            }
            cells |= {
                memory.follow(cell, 0) for cell in cells
            }  # Code reaches a young object through a table.
            scripts = cells | {memory.follow(cell, layout.back) for cell in cells}
            if any(_name(memory, layout, script) == name for script in scripts if script):
                found.add(function)
    return found
