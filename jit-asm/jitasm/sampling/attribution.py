"""Says in which code object a sample lies, and which function has to answer for it."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import Function, function_of
from jitasm.decode.tiers import tier_of
from jitasm.sampling.samplers import Sample

_V8_CACHE = re.compile(r"Builtin:\w*IC")
#: The tiers that call Baseline's inline caches.
_BASELINE = ("Baseline", "BaselineInterpreter")
_CALL = 0xE8
#: Many stubs lie in one code object, and none is longer than this.
_STUB_BYTES = 4096


class Place(NamedTuple):
    blob: Blob
    #: The function whose code it is, or that called it if it is a shared inline cache or stub.
    function: Function | None


def _end(blob: Blob) -> int:
    return blob.address + len(blob.code)


class CodeMap:
    def __init__(self, blobs: Iterable[Blob], earlier: Iterable[Blob] = ()) -> None:
        """Of objects that overlap, the last counts. `earlier` is the code from before the samples were taken.

        What was freed meanwhile keeps its samples. Where other code took its place, neither gets them.
        """
        self._starts: list[int] = []
        self._places: list[Place] = []
        for blob in blobs:
            self._put(self._overlapping(blob), blob)
        for blob in CodeMap(earlier).blobs() if earlier else ():
            there = self._overlapping(blob)
            if not (rivals := self._places[there]):
                self._put(there, blob)
            elif (rivals[0].blob.address, _end(rivals[0].blob)) != (blob.address, _end(blob)):
                del self._starts[there], self._places[there]
            elif not rivals[
                0
            ].function:  # Code that was invalidated is still there, but no script leads to it.
                self._put(there, blob)
            elif function_of(blob.name) not in (None, rivals[0].function):
                del self._starts[there], self._places[there]

    def _overlapping(self, blob: Blob) -> slice:
        first = bisect_right(self._starts, blob.address)
        first -= bool(first) and _end(self._places[first - 1].blob) > blob.address
        return slice(first, max(first, bisect_left(self._starts, _end(blob))))

    def _put(self, where: slice, blob: Blob) -> None:
        self._starts[where], self._places[where] = (
            [blob.address],
            [Place(blob, function_of(blob.name))],
        )

    def blobs(self) -> list[Blob]:
        return [place.blob for place in self._places]

    def at(self, address: int) -> Place | None:
        index = bisect_right(self._starts, address) - 1
        return (
            self._places[index] if index >= 0 and address < _end(self._places[index].blob) else None
        )

    def _returns(self, words: bytes) -> Iterator[tuple[int, Place]]:
        """The words that could be return addresses. One at an object's very start is a callee's entry point."""
        for word in memoryview(words[: len(words) & -8]).cast("Q"):
            if (place := self.at(word)) and word != place.blob.address:
                yield word, place

    def _caller_of_cache(self, sample: Sample) -> Place | None:
        return next(
            (
                place
                for _, place in self._returns(sample.stack)
                if tier_of(place.blob.name) in _BASELINE
            ),
            None,
        )

    def _caller_of_stub(self, sample: Sample, stub: Blob) -> Place | None:
        """A stub may hold its return address in a register, and the stack holds old ones, so the call is checked."""
        calls = []
        for word, place in self._returns(sample.stack[:8] + sample.registers + sample.stack[8:]):
            call = place.blob.code[
                max(word - place.blob.address - 5, 0) : word - place.blob.address
            ]
            target = word + int.from_bytes(call[1:], "little", signed=True)
            if (
                call[0] == _CALL
                and max(stub.address, sample.address - _STUB_BYTES) <= target <= sample.address
            ):
                calls.append((target, place))
        return max(calls, key=itemgetter(0))[1] if calls else None

    def place_of(self, sample: Sample) -> Place | None:
        if not (place := self.at(sample.address)):
            return None
        caller: Place | None = place
        if _V8_CACHE.match(place.blob.name):
            caller = next((found for _, found in self._returns(sample.stack[:16])), None)
        elif tier_of(place.blob.name) == "Trampoline":
            caller = self._caller_of_stub(sample, place.blob)
        if caller and tier_of(caller.blob.name) == "BaselineIC":
            caller = self._caller_of_cache(sample)
        return Place(place.blob, caller.function if caller else None)
