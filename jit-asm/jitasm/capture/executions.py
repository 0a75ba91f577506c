"""What was executed in a process, as it is stored beside its jitdump.

Earlier releases stored windows of addresses. Those still open, but do not say which path a cmov's result took.
"""

import hashlib
from collections import defaultdict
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
    #: The offset, the bytes and the executions of each straight run of code. Only exact counts have them.
    blocks: list[tuple[int, PositiveInt, PositiveInt]] = Field(default_factory=list)


class Work(BaseModel):
    """Whole iterations, of which every instruction was counted."""

    method: Literal["valgrind"] = "valgrind"
    #: For each benchmark of the subtest.
    iterations: list[int]
    warm_up_iterations: list[int]
    #: Of the instructions, those in no function that a native run of the same work left in another tier.
    same_tier_pct: float | None


class Counted(BaseModel):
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

    @model_validator(mode="after")
    def _has_its_windows(self) -> Self:
        for each in self.objects.values():
            used = [*(row[0] for row in each.instructions), *(row[1] for row in each.fences)]
            if max([*used, *(row[1] for row in each.selects)], default=0) >= len(self.sizes):
                raise ValueError("a window is missing")
        room = list(self.sizes)
        for window, count in (row for each in self.objects.values() for row in each.instructions):
            room[window] -= count
        if min(room) < 0:
            raise ValueError("a window holds more instructions than its size")
        return self


class Window(BaseModel):
    #: CLOCK_MONOTONIC nanoseconds, as in the jitdump beside it.
    time: int
    #: How often each address was executed.
    counts: dict[int, int]


_WINDOWS = TypeAdapter(list[Window])


def beside(jitdump: Path) -> Path:
    plain = jitdump.with_suffix("") if jitdump.suffix in (".xz", ".gz") else jitdump
    return plain.with_suffix(".trace.json")


def digest(blobs: Iterable[Blob]) -> str:
    found = hashlib.sha256()
    for blob in blobs:
        found.update(b"%x %x " % (blob.address, len(blob.code)) + blob.code)
    return found.hexdigest()


def save(file: Path, windows: list[Window]) -> None:
    file.write_bytes(_WINDOWS.dump_json(windows))


def _damaged(file: Path) -> CaptureError:
    return CaptureError(
        f"{file} is damaged. Delete it to read the jitdump beside it without weights."
    )


def load(file: Path) -> list[Window]:
    try:
        return _WINDOWS.validate_json(file.read_bytes())
    except ValidationError:
        raise _damaged(file) from None


def read(file: Path) -> Counted | list[Window]:
    try:
        return TypeAdapter(Counted | list[Window]).validate_json(file.read_bytes())
    except ValidationError:
        raise _damaged(file) from None


@dataclass(frozen=True)
class Hits:
    #: The instructions in each window.
    sizes: NDArray[np.int64]
    #: By the number of a blob in its file: (offset, window, count).
    by_blob: dict[int, list[tuple[int, int, int]]]


def owners(
    addresses: NDArray[np.uint64], times: NDArray[np.uint64], blobs: Iterable[Blob]
) -> NDArray[np.int64]:
    """Addresses are used again after a GC, so each goes to the newest object that was there by its time, or to -1.

    `addresses` is sorted.
    """
    owner, since = np.full(len(addresses), -1), np.zeros(len(addresses), np.uint64)
    for number, blob in enumerate(blobs):
        inside = slice(
            *addresses.searchsorted(
                np.array([blob.address, blob.address + len(blob.code)], np.uint64)
            )
        )
        newer = (since[inside] <= blob.timestamp) & (blob.timestamp <= times[inside])
        owner[inside][newer], since[inside][newer] = number, blob.timestamp
    return owner


def attribute(windows: list[Window], blobs: Iterable[Blob]) -> Hits:
    rows = sorted(
        (address, number, count)
        for number, w in enumerate(windows)
        for address, count in w.counts.items()
    )
    addresses = np.array([row[0] for row in rows], np.uint64)
    times = np.array([windows[row[1]].time for row in rows], np.uint64)
    known = list(blobs)
    by_blob = defaultdict(list)
    for (address, window, count), number in zip(
        rows, owners(addresses, times, known).tolist(), strict=True
    ):
        if number >= 0:
            by_blob[number].append((address - known[number].address, window, count))
    return Hits(
        np.array([sum(window.counts.values()) for window in windows], np.int64), dict(by_blob)
    )
