"""Switches the code of one process between variants, and never writes over bytes that it has not just read."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of
from jitasm.decode.tiers import tier_of
from jitasm.live.memory import Memory
from jitasm.patching.flow import Flow
from jitasm.patching.replacements import Edit, Object, Removal, Replaceable, compacted
from jitasm.patching.selection import CMOV, FENCE, Guard, Selection

#: The collector rewrites the pointers in live code. Another object in the same place differs in much more.
_MOVED_POINTERS = 0.1

_Variant = tuple[Selection, str] | None


def _edits(site: Replaceable, view: str) -> tuple[Edit, ...]:
    if view == FENCE:
        return site.fence
    return site.removal.cmov if view == CMOV else site.removal.sequence


@dataclass
class _Held:
    blob: Blob
    #: The word before the code, which points to its cell. Wasm has none, and lasts as long as its module.
    header: bytes
    flow: Flow
    sites: list[tuple[Guard, Replaceable]]
    #: The offset of every byte that any variant changes, and what they should hold now.
    offsets: NDArray[np.intp]
    expected: NDArray[np.uint8]
    images: dict[_Variant, NDArray[np.uint8]] = field(default_factory=dict)

    def _patched(self, selection: Selection, view: str) -> bytearray:
        edits = [
            edit
            for guard, site in self.sites
            if selection.matches(guard)
            for edit in _edits(site, view)
        ]
        # Hardware would still decode a move that it drops. Wasm knows an access that may trap by its first byte.
        may_prefix = view != CMOV and tier_of(self.blob.name) != "Wasm"
        return compacted(self.blob.code, edits, self.flow, may_prefix=may_prefix)

    def image(self, variant: _Variant) -> NDArray[np.uint8]:
        if variant not in self.images:
            code = self._patched(*variant) if variant else self.blob.code
            self.images[variant] = np.frombuffer(code, np.uint8)[self.offsets]
        return self.images[variant]

    def left_patches_in(self, blob: Blob) -> bool:
        if len(blob.code) != len(self.blob.code) or np.array_equal(self.expected, self.image(None)):
            return False
        return np.array_equal(np.frombuffer(blob.code, np.uint8)[self.offsets], self.expected)


class Patcher:
    """The process has to be stopped, outside its JIT code, for `apply`."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._held: dict[int, _Held] = {}
        self._lost: dict[int, _Held] = {}

    def __contains__(self, address: int) -> bool:
        return address in self._held

    def add(self, blobs: Iterable[Blob]) -> None:
        """Live code objects. Those that it has patched are passed over, or its NOPs would pass for the engine's."""
        for blob in blobs:
            lost = self._lost.get(blob.address)
            if blob.address not in self._held and not (lost and lost.left_patches_in(blob)):
                self._held[blob.address] = self._hold(blob)

    def _hold(self, blob: Blob) -> _Held:
        decoded, tier, function = Object(blob), tier_of(blob.name), function_of(blob.name)
        sites = [
            (Guard(each.removal.kind, each.idiom, tier, function, each.removal.load_distance), each)
            for each in decoded.replaceable()
        ]
        edits = [edit for _, each in sites for edit in each.removal.sequence]
        touched = {at for edit in edits for at in range(edit.offset, edit.offset + len(edit.old))}
        offsets = np.array(sorted(touched), np.intp)
        header = b"" if tier == "Wasm" else self._memory.read(blob.address - 8, 8)
        return _Held(
            blob, header, decoded.flow, sites, offsets, np.frombuffer(blob.code, np.uint8)[offsets]
        )

    def lacks_guards(self, address: int) -> bool:
        return address in self._held and not self._held[address].sites

    def guards(self) -> Iterator[tuple[Guard, Replaceable]]:
        return (site for held in self._held.values() for site in held.sites)

    def sites(self) -> Iterator[tuple[Function | None, Removal]]:
        return ((guard.function, site.removal) for guard, site in self.guards())

    def _read(self, held: _Held) -> NDArray[np.uint8] | None:
        """Its code, if that is still the same object and holds what was last written."""
        before = len(held.header)
        data = self._memory.read(held.blob.address - before, before + len(held.blob.code))
        if len(data) != before + len(held.blob.code) or data[:before] != held.header:
            return None
        code = np.frombuffer(data, np.uint8)[before:]
        differs = code != np.frombuffer(held.blob.code, np.uint8)
        differs[held.offsets] = False
        same = (
            np.array_equal(code[held.offsets], held.expected) and differs.mean() <= _MOVED_POINTERS
        )
        live = not before or self._memory.follow(held.blob.address, -8, 0) == held.blob.address
        return code if same and live else None

    def verify(self, addresses: Iterable[int]) -> set[int]:
        """Of these objects, lets go of those that were discarded or replaced, and returns them."""
        lost = {
            address
            for address in addresses
            if address in self._held and self._read(self._held[address]) is None
        }
        for address in lost:
            self._lost[address] = self._held.pop(address)
        return lost

    def apply(self, selection: Selection | None, view: str = CMOV) -> None:
        """With no selection it puts the engine's own bytes back.

        Every object with a site is written, changed or not, so that all variants disturb the caches alike.
        """
        for address, held in [each for each in self._held.items() if len(each[1].offsets)]:
            if (now := self._read(held)) is None:
                self._lost[address] = self._held.pop(address)
            else:
                code = now.copy()
                code[held.offsets] = held.expected = held.image(
                    (selection, view) if selection else None
                )
                first, last = held.offsets[[0, -1]].tolist()
                self._memory.write(address + first, code[first : last + 1].tobytes())
