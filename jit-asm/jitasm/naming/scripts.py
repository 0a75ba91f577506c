"""Names SpiderMonkey's code from the process's memory, because a release build writes no names.

A script's first word is its entry point. From the script, other pointers lead to the cells of its
Ion and Baseline code. A name is given only where such a chain ends at the very cell that the code
points to.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter

import numpy as np

from jitasm.classify import sites
from jitasm.decode import ops
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import ANONYMOUS, Function, function_of, record_name
from jitasm.decode.tiers import tier_of
from jitasm.live.memory import Memory
from jitasm.naming import heap

#: The offset of the pointer to follow in each object on the way from a script.
Chain = tuple[int, ...]

_TOP_LEVEL = "(top level)"
#: SpiderMonkey has more bytecodes than this.
_BYTECODES = 150
#: x86-64's move of a 64-bit constant that fits an address.
_POINTER = re.compile(rb"[\x48\x49][\xb8-\xbf](.{6})\0\0", re.S)

_address = attrgetter("address")


@dataclass(frozen=True)
class Layout:
    """Where one build keeps things, as `calibrate` found it."""

    #: By tier, the way to the cell of the code.
    code: Mapping[str, Chain]
    #: The way to the function, and on to its name.
    name: Chain
    #: The offset in a function of the pointer back to its script.
    back: int
    file: Chain
    #: The offsets in a script of two 32-bit numbers.
    line: int
    column: int
    #: The number that the first column has.
    first_column: int
    #: The bits in a string's flags that went with each of these.
    inline: int
    narrow: int
    architecture: str


def _name(memory: Memory, layout: Layout, script: int) -> str | None:
    if memory.follow(script, layout.name[0], layout.back) != script:
        return _TOP_LEVEL
    atom = memory.follow(script, *layout.name)
    if not atom:
        return ANONYMOUS
    flags = heap.flags_of(memory, atom)
    inline = flags & layout.inline
    narrow = flags & layout.narrow
    if inline not in (0, layout.inline) or narrow not in (0, layout.narrow):
        return None  # No landmark had this form.
    text = heap.text_of(memory, atom, heap.Form(bool(inline), bool(narrow)))
    return ANONYMOUS if text == "" else text


def _function(memory: Memory, layout: Layout, script: int) -> Function | None:
    name = _name(memory, layout, script)
    *to_holder, offset = layout.file
    holder = memory.follow(script, *to_holder)
    file = heap.c_string(memory, memory.number(holder + offset))
    if not name or not file:
        return None
    line = memory.number(script + layout.line, 4)
    column = memory.number(script + layout.column, 4) + 1 - layout.first_column
    return Function(name, file, line, column)


def _code_of(memory: Memory, layout: Layout, script: int) -> dict[str, int]:
    """Returns the address of a script's code in each tier, where that points back to its cell."""
    addresses = {}
    for tier, chain in layout.code.items():
        cell = memory.follow(script, *chain)
        address = memory.follow(cell, 0)
        if address and memory.follow(address, -8) == cell:
            addresses[tier] = address
    return addresses


def _names_by_address(memory: Memory, layout: Layout, blobs: Sequence[Blob]) -> dict[int, str]:
    """Returns record names for the code of scripts. Code that two functions claim gets none."""
    claims: dict[int, set[str]] = defaultdict(set)
    entries = [blob for blob in blobs if tier_of(blob.name).removesuffix("IC") in layout.code]
    for script, entry in heap.holders(memory, entries):
        addresses = _code_of(memory, layout, script)
        if entry not in addresses.values():
            continue
        if function := _function(memory, layout, script):
            for tier, address in addresses.items():
                claims[address].add(record_name(tier, function))
    return {address: names.pop() for address, names in claims.items() if len(names) == 1}


def _owner(stub: Blob, optimised: Sequence[Blob], architecture: str) -> Function | None:
    """Returns the function of one of Ion's inline caches, which ends by jumping back into it."""
    owners = set()
    code = sites.decode(stub, architecture)
    for position in range(code.length):
        op = code.op(position)
        if op.kind != ops.JUMP:
            continue
        target = (stub.address + code.offset(position) + op.value) % (1 << 64)
        index = bisect_right(optimised, target, key=_address) - 1
        if index >= 0 and target < optimised[index].end:
            owners.add(function_of(optimised[index].name))
    return owners.pop() if len(owners) == 1 else None


def _is_interpreter(blob: Blob) -> bool:
    """Tells the Baseline interpreter by its table, which has an entry for each bytecode."""
    words = np.frombuffer(blob.code, "<u8", len(blob.code) // 8)
    points_inside = (words >= blob.address) & (words < blob.end)
    return bool(points_inside.sum() >= _BYTECODES)


def named(memory: Memory, layout: Layout, blobs: Sequence[Blob]) -> list[Blob]:
    """Returns the same code objects, which are live now, with every name that can be proved.

    Baseline's inline caches get none: all scripts share them.
    """
    names = _names_by_address(memory, layout, blobs)
    renamed = [blob._replace(name=names.get(blob.address, blob.name)) for blob in blobs]
    optimised = [blob for blob in renamed if tier_of(blob.name) == "Ion"]
    optimised.sort(key=_address)
    for number, blob in enumerate(renamed):
        tier = tier_of(blob.name)
        if tier == "IonIC":
            if owner := _owner(blob, optimised, layout.architecture):
                renamed[number] = blob._replace(name=record_name(tier, owner))
        elif tier == "Trampoline" and _is_interpreter(blob):
            renamed[number] = blob._replace(name="BaselineInterpreter")
    return renamed


def _refers_to(memory: Memory, layout: Layout, blob: Blob, name: str) -> bool:
    """Tells whether code holds the address of a function of that name, or of its script."""
    cells = {int.from_bytes(low_bytes, "little") for low_bytes in _POINTER.findall(blob.code)}
    # Code reaches a young object through a table.
    cells |= {memory.follow(cell, 0) for cell in cells}
    scripts = cells | {memory.follow(cell, layout.back) for cell in cells}
    return any(_name(memory, layout, script) == name for script in scripts if script)


def referrers(memory: Memory, layout: Layout, blobs: Sequence[Blob], name: str) -> set[Function]:
    """Returns the functions whose Ion code checks for a function of that name, as a caller's does.

    `blobs` are live and named.
    """
    functions = set()
    for blob in blobs:
        if tier_of(blob.name) != "Ion":
            continue
        function = function_of(blob.name)
        if function and function.name != name and _refers_to(memory, layout, blob, name):
            functions.add(function)
    return functions
