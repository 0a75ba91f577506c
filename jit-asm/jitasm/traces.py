"""ChampSim traces as numpy arrays, with what each record's instruction is, and without the guards that one names."""

import csv
import gzip
import lzma
import zlib
from dataclasses import dataclass, replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import IO, Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from jitasm import CaptureError
from jitasm.decode.record_names import function_of
from jitasm.execution.champsim import RECORD

_Mask = NDArray[np.bool_]
_Row = dict[str, str]


def _open(file: Path, mode: Literal["rb", "wb"]) -> IO[bytes]:
    """ChampSim tells the compression from the name. Slower levels would take longer than a simulation."""
    writers = {".xz": partial(lzma.open, preset=0), ".gz": partial(gzip.open, compresslevel=1)}
    openers = writers if mode == "wb" else {".xz": lzma.open, ".gz": gzip.open}
    return cast(IO[bytes], cast(Any, openers).get(file.suffix, open)(file, mode))


def map_of(file: Path) -> Path:
    return file.with_suffix(".map.csv")


@dataclass(frozen=True)
class Trace:
    """Every array has one entry for each record."""

    #: These are ChampSim's own 64 bytes, with the fields address, is_branch, taken, writes, reads, written and read.
    records: NDArray[np.void]
    #: These are the class and the idiom of a cmov or a fence, and are empty for any other instruction.
    kind: NDArray[np.object_]
    idiom: NDArray[np.object_]
    #: These two are empty in the engine's own code. The second is also where the code has no name.
    tier: NDArray[np.object_]
    function: NDArray[np.object_]
    #: This counts the instructions from a cmov to the first load that depends on it. It is 0 where there is none.
    load_distance: NDArray[np.int64]
    #: This is "nop" or "mov" where that is proved to compute the same as the cmov, and else empty.
    without_cmov: NDArray[np.object_]
    #: For the other instructions of a sequence, this is the address of its cmov, and else 0.
    serves: NDArray[np.uint64]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, which: _Mask | slice) -> "Trace":
        return Trace(**{name: values[which] for name, values in vars(self).items()})

    def without_cmovs(self, chosen: _Mask) -> "Trace":
        """Returns the trace of a core that drops those cmovs. Each still takes its slot, and waits for nothing."""
        records = self.records.copy()
        chosen = chosen & (self.kind != "lfence")
        nop, mov = chosen & (self.without_cmov == "nop"), chosen & (self.without_cmov == "mov")
        for field in ("writes", "reads", "read"):
            records[field][nop] = 0
        # A cmov reads its target, its source and the flags, in that order.
        records["reads"][mov] = records["reads"][mov][:, [1, 0, 0, 0]] * np.array(
            [1, 0, 0, 0], np.uint8
        )
        return replace(self, records=records)

    def without_sequences(self, chosen: _Mask) -> "Trace":
        """Returns the trace of code that lacks those sequences. It has fewer records."""
        sites = np.unique(self.records["address"][chosen & (self.without_cmov != "")])
        is_gone = (chosen & (self.without_cmov == "nop")) | np.isin(self.serves, sites)
        return self.without_cmovs(chosen)[~is_gone]

    def write(self, file: str | PathLike[str]) -> None:
        """Writes the records for ChampSim, compressed if the name ends in .xz or .gz."""
        with _open(Path(file), "wb") as stream:
            stream.write(self.records.tobytes())


def _locate(
    addresses: NDArray[np.uint64], start: int, rows: list[_Row]
) -> tuple[NDArray[np.intp], ...]:
    """Returns, for each record, the row of its code object, of its site, and of the site that it serves, or -1."""
    order = addresses.argsort(kind="stable")
    ordered, found = addresses[order], [np.full(len(addresses), -1) for _ in range(3)]
    in_object, in_site, serving = found

    def between(first: int, end: int, row: _Row) -> NDArray[np.intp]:
        own = order[slice(*ordered.searchsorted(np.array([first, end], np.uint64)))]
        return own[own + start >= int(row["first_record"])]

    for number, row in enumerate(
        rows
    ):  # Of objects that share addresses, the later replaces the earlier.
        own = between(int(row["start"], 16), int(row["end"], 16), row)
        if row["class"]:
            in_site[own] = number
        else:
            in_object[own], in_site[own], serving[own] = number, -1, -1
        for address in (int(each, 16) for each in row.get("served_by", "").split()):
            serving[between(address, address + 1, row)] = number
    return tuple(found)


def read_trace(file: str | PathLike[str], start: int = 0, count: int | None = None) -> Trace:
    """Reads `count` records from number `start` on, or all. It takes about 150 bytes of memory for each.

    It needs the file NAME.map.csv that jitcost writes beside NAME.xz, and raises CaptureError.
    """
    path = Path(file)
    try:
        with map_of(path).open(encoding="utf-8", newline="") as text:
            rows = list(csv.DictReader(text))
        with _open(path, "rb") as stream:
            stream.seek(start * RECORD.itemsize)
            records = np.frombuffer(
                stream.read(-1 if count is None else count * RECORD.itemsize), RECORD
            )
        in_object, in_site, serving = _locate(records["address"], start, rows)
        distances = np.array([*(int(row.get("load_distance") or 0) for row in rows), 0])
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        TypeError,
        lzma.LZMAError,
        zlib.error,
    ) as error:
        raise CaptureError(
            f"{path} and its {map_of(path).name} cannot be read: {error}. Copy both again."
        ) from None

    def column(name: str, rows_of_records: NDArray[np.intp]) -> NDArray[np.object_]:
        return np.array([*(row.get(name, "") for row in rows), ""], object)[rows_of_records]

    for row in rows:
        row["function"] = named.name if (named := function_of(row["function"])) else ""
    return Trace(
        records=records,
        kind=column("class", in_site),
        idiom=column("idiom", in_site),
        tier=column("tier", in_object),
        function=column("function", in_object),
        load_distance=distances[in_site],
        without_cmov=column("without_cmov", in_site),
        serves=np.array([*(int(row["start"], 16) for row in rows), 0], np.uint64)[serving],
    )
