"""What was executed in a process, as it is stored beside its jitdump.

Earlier releases stored windows of addresses. Those still open, but do not say which path a cmov's
result took.
"""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BaseModel,
    Field,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from jitasm import CaptureError
from jitasm.decode.jitdump import Blob

#: The owner of an address that lies in no code object.
NO_OWNER = -1
#: The tool that counted.
Method = Literal["valgrind", "qemu"]


class Reach(NamedTuple):
    """Where the result of a cmov went. The fields are those of a site."""

    first_use: str | None = None
    distance: int | None = None
    role: str | None = None
    load_distance: int | None = None


class Object(BaseModel):
    """What ran in one code object."""

    #: Window and count.
    instructions: list[tuple[NonNegativeInt, PositiveInt]] = Field(default_factory=list)
    #: Offset, window and count.
    fences: list[tuple[int, NonNegativeInt, PositiveInt]] = Field(default_factory=list)
    selects: list[tuple[int, NonNegativeInt, PositiveInt, Reach]] = Field(default_factory=list)
    #: The offset, the bytes and the executions of each basic block. Only exact counts have them.
    blocks: list[tuple[int, PositiveInt, PositiveInt]] = Field(default_factory=list)

    def windows(self) -> set[int]:
        """Returns the numbers of the windows in which any of it ran."""
        windows = {window for window, _ in self.instructions}
        windows.update(window for _, window, _ in self.fences)
        windows.update(window for _, window, _, _ in self.selects)
        return windows


class Work(BaseModel):
    """Whole iterations, of which every instruction was counted."""

    method: Method = "valgrind"
    #: For each benchmark of the subtest.
    iterations: list[int]
    warm_up_iterations: list[int]
    #: The instructions in no function that a native run of the same work left in another tier.
    same_tier_pct: float | None


class GadgetCounts(BaseModel):
    """The guards of one class in sampled regions. All counts but `seen` are weighted."""

    seen: int = 0
    #: By the size of a window, the windows that held each number of guards from 1 on.
    in_flight: dict[int, Counter[int]] = Field(default_factory=dict)
    #: The guards with each number of dependent loads.
    loads: Counter[int] = Field(default_factory=Counter)
    condition_from_load: int = 0
    condition_missed_l1: int = 0
    #: The guards whose object or element is known, and by the size of a window, those that repeat.
    subject_known: int = 0
    repeated: Counter[int] = Field(default_factory=Counter)
    #: By the entries of a table, and then by its ways.
    table_hits: dict[int, Counter[int]] = Field(default_factory=dict)


class SampledGadgets(BaseModel):
    """What the sampled regions of one process held."""

    regions: PositiveInt
    instructions: PositiveInt
    weighted_instructions: PositiveInt
    by_class: dict[str, GadgetCounts]


class Counted(BaseModel):
    """What ran in one process, by code object and by window."""

    #: The instructions in each window.
    sizes: list[PositiveInt] = Field(min_length=1)
    #: How far each cmov was followed.
    horizon: int
    #: By the number of a blob in its file.
    objects: dict[int, Object]
    #: None where the windows began at moments in time, and so favour slow code.
    work: Work | None = None
    #: The `digest` of the blobs that the numbers refer to.
    code_sha256: str | None = None
    #: The executed instructions that read memory, in any code. Only exact counts have them.
    loads: int | None = None
    gadgets: SampledGadgets | None = None

    @model_validator(mode="after")
    def _has_its_windows(self) -> Self:
        room = list(self.sizes)
        for code_object in self.objects.values():
            if max(code_object.windows(), default=0) >= len(self.sizes):
                raise ValueError("a window is missing")
            for window, count in code_object.instructions:
                room[window] -= count
        if min(room) < 0:
            raise ValueError("a window holds more instructions than its size")
        return self


class Window(BaseModel):
    """A stretch of stepped instructions, as earlier releases stored it."""

    #: CLOCK_MONOTONIC nanoseconds, as in the jitdump beside it.
    time: int
    #: How often each address was executed.
    counts: dict[int, int]


def beside(jitdump: Path) -> Path:
    """Returns the path of the counts that belong to a jitdump."""
    plain = jitdump.with_suffix("") if jitdump.suffix in (".xz", ".gz") else jitdump
    return plain.with_suffix(".trace.json")


def digest(blobs: Iterable[Blob]) -> str:
    """Returns the SHA-256 of the objects' addresses and code."""
    sha256 = hashlib.sha256()
    for blob in blobs:
        sha256.update(b"%x %x " % (blob.address, len(blob.code)) + blob.code)
    return sha256.hexdigest()


def read(file: Path) -> Counted | list[Window]:
    """Reads stored counts, of this release or an earlier one. Raises CaptureError."""
    try:
        return TypeAdapter(Counted | list[Window]).validate_json(file.read_bytes())
    except ValidationError:
        raise CaptureError(
            f"{file} is damaged. Delete it to read the jitdump next to it without execution counts."
        ) from None


@dataclass(frozen=True)
class Hits:
    """Windows of addresses, sorted into code objects."""

    #: The instructions in each window.
    sizes: list[int]
    #: By the number of a blob in its file: (offset, window, count).
    by_blob: dict[int, list[tuple[int, int, int]]]


def owners(
    addresses: NDArray[np.uint64], times: NDArray[np.uint64], blobs: Iterable[Blob]
) -> NDArray[np.int64]:
    """Returns the number of the object that held each of the sorted `addresses`, or NO_OWNER.

    Addresses are used again after a garbage collection, so each goes to the newest object that was
    there by its time.
    """
    owner = np.full(len(addresses), NO_OWNER)
    owned_since = np.zeros(len(addresses), np.uint64)
    for number, blob in enumerate(blobs):
        first, end = addresses.searchsorted(np.array([blob.address, blob.end], np.uint64))
        inside = slice(first, end)
        is_newer = (owned_since[inside] <= blob.timestamp) & (blob.timestamp <= times[inside])
        owner[inside][is_newer] = number
        owned_since[inside][is_newer] = blob.timestamp
    return owner


def attribute(windows: list[Window], blobs: Iterable[Blob]) -> Hits:
    """Gives each executed address to the code object that held it."""
    rows = []
    for number, window in enumerate(windows):
        rows += [(address, number, count) for address, count in window.counts.items()]
    rows.sort()
    addresses = np.array([address for address, _, _ in rows], np.uint64)
    times = np.array([windows[number].time for _, number, _ in rows], np.uint64)
    objects = list(blobs)
    row_owners = owners(addresses, times, objects).tolist()
    by_blob = defaultdict(list)
    for (address, number, count), owner in zip(rows, row_owners, strict=True):
        if owner != NO_OWNER:
            by_blob[owner].append((address - objects[owner].address, number, count))
    sizes = [sum(window.counts.values()) for window in windows]
    return Hits(sizes, dict(by_blob))
