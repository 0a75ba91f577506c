"""Says in which code object a sample lies, and which function has to answer for it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of
from jitasm.decode.tiers import tier_of
from jitasm.sampling.samplers import WORD, ProfilerSample, words_in

_V8_CACHE = re.compile(r"Builtin:\w*IC")
#: The tiers that call Baseline's inline caches.
_BASELINE = ("Baseline", "BaselineInterpreter")
#: A direct call is this opcode, and a distance of 32 bits.
_CALL = 0xE8
_CALL_BYTES = 5
#: Many stubs lie in one code object, and none is longer than this.
_STUB_BYTES = 4096


class Place(NamedTuple):
    blob: Blob
    #: The function whose code it is, or that called it if it is a shared inline cache or stub.
    function: Function | None


def _call_target(blob: Blob, return_address: int) -> int | None:
    """Returns where the direct call before a return address leads, if one stands there."""
    offset = return_address - blob.address
    call = blob.code[max(offset - _CALL_BYTES, 0) : offset]
    if call[0] != _CALL:
        return None
    return return_address + int.from_bytes(call[1:], "little", signed=True)


class CodeMap:
    """Finds code objects by address."""

    def __init__(self, blobs: Iterable[Blob], earlier: Iterable[Blob] = ()) -> None:
        """Takes the code from after the samples were taken, and the `earlier` code from before.

        Of objects that overlap, the last counts. What was freed meanwhile keeps its samples. Where
        other code took its place, neither gets them.
        """
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._places: list[Place] = []
        for blob in blobs:
            self._put(self._overlapping(blob), blob)
        if earlier:
            for blob in CodeMap(earlier).blobs():
                self._add_earlier(blob)

    def _add_earlier(self, blob: Blob) -> None:
        overlapping = self._overlapping(blob)
        rivals = self._places[overlapping]
        if not rivals:
            self._put(overlapping, blob)
            return
        rival = rivals[0]
        if rival.blob.address != blob.address or rival.blob.end != blob.end:
            self._remove(overlapping)
        elif not rival.function:
            # Code that was invalidated is still there, but no script leads to it.
            self._put(overlapping, blob)
        elif function_of(blob.name) not in (None, rival.function):
            self._remove(overlapping)

    def _overlapping(self, blob: Blob) -> slice:
        first = bisect_right(self._starts, blob.address)
        if first and self._ends[first - 1] > blob.address:
            first -= 1
        end = bisect_left(self._starts, blob.end)
        return slice(first, max(first, end))

    def _put(self, replaced: slice, blob: Blob) -> None:
        self._starts[replaced] = [blob.address]
        self._ends[replaced] = [blob.end]
        self._places[replaced] = [Place(blob, function_of(blob.name))]

    def _remove(self, removed: slice) -> None:
        del self._starts[removed]
        del self._ends[removed]
        del self._places[removed]

    def blobs(self) -> list[Blob]:
        return [place.blob for place in self._places]

    def at(self, address: int) -> Place | None:
        index = bisect_right(self._starts, address) - 1
        if index >= 0 and address < self._ends[index]:
            return self._places[index]
        return None

    def _return_addresses(self, data: bytes) -> Iterator[tuple[int, Place]]:
        """Yields the words that could be return addresses, each with its place.

        One at an object's very start is a callee's entry point.
        """
        for word in words_in(data):
            place = self.at(word)
            if place and word != place.blob.address:
                yield word, place

    def _caller_of_v8_cache(self, sample: ProfilerSample) -> Place | None:
        for _, place in self._return_addresses(sample.stack[: 2 * WORD]):
            return place
        return None

    def _caller_of_baseline_cache(self, sample: ProfilerSample) -> Place | None:
        for _, place in self._return_addresses(sample.stack):
            if tier_of(place.blob.name) in _BASELINE:
                return place
        return None

    def _caller_of_stub(self, sample: ProfilerSample, stub: Blob) -> Place | None:
        """Returns the place whose call leads nearest before the sample.

        A stub may hold its return address in a register, and the stack holds old ones, so the call
        is checked.
        """
        likeliest_first = sample.stack[:WORD] + sample.registers + sample.stack[WORD:]
        earliest_entry = max(stub.address, sample.address - _STUB_BYTES)
        calls = []
        for return_address, place in self._return_addresses(likeliest_first):
            target = _call_target(place.blob, return_address)
            if target is not None and earliest_entry <= target <= sample.address:
                calls.append((target, place))
        if not calls:
            return None
        _, caller = max(calls, key=itemgetter(0))
        return caller

    def place_of(self, sample: ProfilerSample) -> Place | None:
        """Returns a sample's code object, with the function that has to answer for it."""
        place = self.at(sample.address)
        if not place:
            return None
        caller: Place | None = place
        if _V8_CACHE.match(place.blob.name):
            caller = self._caller_of_v8_cache(sample)
        elif tier_of(place.blob.name) == "Trampoline":
            caller = self._caller_of_stub(sample, place.blob)
        if caller and tier_of(caller.blob.name) == "BaselineIC":
            caller = self._caller_of_baseline_cache(sample)
        return Place(place.blob, caller.function if caller else None)
