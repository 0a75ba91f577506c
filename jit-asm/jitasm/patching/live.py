"""Switches the code of one process between variants. It writes only over bytes it has just read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import function_of
from jitasm.decode.tiers import tier_of
from jitasm.live.memory import Memory
from jitasm.patching.flow import Flow
from jitasm.patching.replacements import Edit, Replaceable, Replacer, compacted
from jitasm.patching.selection import CMOV, FENCE, Guard, Selection

#: The garbage collector rewrites the pointers in live code, in at most this share of its bytes.
#: Another object in the same place differs in many more.
_MOVED_POINTERS = 0.1
_HEADER_BYTES = 8

_Bytes = NDArray[np.uint8]
#: A selection and a view. None is the engine's own code.
_Variant = tuple[Selection, str] | None


def _as_array(code: bytes | bytearray) -> _Bytes:
    return np.frombuffer(code, np.uint8)


def _edits(site: Replaceable, view: str) -> tuple[Edit, ...]:
    if view == FENCE:
        return site.fence
    if view == CMOV:
        return site.removal.cmov
    return site.removal.sequence


@dataclass
class _Held:
    """A live code object that may be patched."""

    blob: Blob
    #: The word before the code, which points to its cell. Wasm has none, and lasts as long as its
    #: module.
    header: bytes
    flow: Flow
    sites: list[tuple[Guard, Replaceable]]
    #: The offset of every byte that any variant changes, and what those bytes should hold now.
    offsets: NDArray[np.intp]
    expected: _Bytes
    images: dict[_Variant, _Bytes] = field(default_factory=dict)

    def _patched(self, selection: Selection, view: str) -> bytearray:
        edits: list[Edit] = []
        for guard, site in self.sites:
            if selection.matches(guard):
                edits += _edits(site, view)
        # Hardware would still decode a move that it drops. Wasm knows an access that may trap by
        # its first byte.
        may_prefix = view != CMOV and tier_of(self.blob.name) != "Wasm"
        return compacted(self.blob.code, edits, self.flow, may_prefix=may_prefix)

    def image(self, variant: _Variant) -> _Bytes:
        """Returns what a variant has at the offsets that may change."""
        if variant not in self.images:
            code = self._patched(*variant) if variant else self.blob.code
            self.images[variant] = _as_array(code)[self.offsets]
        return self.images[variant]

    def left_patches_in(self, blob: Blob) -> bool:
        """Tells whether a later reading of this address still has the patches of this object."""
        is_patched = not np.array_equal(self.expected, self.image(None))
        if not is_patched or len(blob.code) != len(self.blob.code):
            return False
        return np.array_equal(_as_array(blob.code)[self.offsets], self.expected)


class Patcher:
    """Patches the guards in the live code of one process."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._held: dict[int, _Held] = {}
        self._lost: dict[int, _Held] = {}

    def __contains__(self, address: int) -> bool:
        return address in self._held

    def add(self, blobs: Iterable[Blob]) -> None:
        """Takes hold of live code objects.

        Those that it has patched are passed over, or its NOPs would pass for the engine's.
        """
        for blob in blobs:
            if blob.address in self._held:
                continue
            lost = self._lost.get(blob.address)
            if lost is None or not lost.left_patches_in(blob):
                self._held[blob.address] = self._hold(blob)

    def _hold(self, blob: Blob) -> _Held:
        replacer = Replacer(blob)
        tier = tier_of(blob.name)
        function = function_of(blob.name)
        sites = []
        touched: set[int] = set()
        for site in replacer.replaceable():
            removal = site.removal
            guard = Guard(removal.kind, site.idiom, tier, function, removal.load_distance)
            sites.append((guard, site))
            for edit in removal.sequence:
                touched.update(range(edit.offset, edit.end))
        offsets = np.array(sorted(touched), np.intp)
        header = b""
        if tier != "Wasm":
            header = self._memory.read(blob.address - _HEADER_BYTES, _HEADER_BYTES)
        return _Held(blob, header, replacer.flow, sites, offsets, _as_array(blob.code)[offsets])

    def _let_go(self, address: int) -> None:
        self._lost[address] = self._held.pop(address)

    def lacks_guards(self, address: int) -> bool:
        """Tells whether the object at an address is held, and has no guard."""
        return address in self._held and not self._held[address].sites

    def guards(self) -> Iterator[tuple[Guard, Replaceable]]:
        """Yields the guards of every object that is held."""
        for held in self._held.values():
            yield from held.sites

    def _read(self, held: _Held) -> _Bytes | None:
        """Returns an object's code, if it is still that object and holds what was last written."""
        address = held.blob.address
        size = len(held.header) + len(held.blob.code)
        data = self._memory.read(address - len(held.header), size)
        if len(data) != size or not data.startswith(held.header):
            return None
        code = _as_array(data)[len(held.header) :]
        if not np.array_equal(code[held.offsets], held.expected):
            return None
        differs = code != _as_array(held.blob.code)
        differs[held.offsets] = False
        if differs.mean() > _MOVED_POINTERS:
            return None
        # The cell of live code points back to it.
        if held.header and self._memory.follow(address, -_HEADER_BYTES, 0) != address:
            return None
        return code

    def verify(self, addresses: Iterable[int]) -> set[int]:
        """Lets go of those of the objects that were discarded or replaced, and returns them."""
        lost = set()
        for address in addresses:
            if address in self._held and self._read(self._held[address]) is None:
                self._let_go(address)
                lost.add(address)
        return lost

    def apply(self, selection: Selection | None, view: str = CMOV) -> None:
        """Writes a variant, or with no selection the engine's own bytes.

        The process has to be stopped outside its JIT code. Every object with a site is written,
        changed or not, so that all variants disturb the caches alike.
        """
        variant = (selection, view) if selection else None
        for address, held in list(self._held.items()):
            if not len(held.offsets):
                continue
            present = self._read(held)
            if present is None:
                self._let_go(address)
                continue
            held.expected = held.image(variant)
            code = present.copy()
            code[held.offsets] = held.expected
            first = int(held.offsets[0])
            last = int(held.offsets[-1])
            self._memory.write(address + first, code[first : last + 1].tobytes())
