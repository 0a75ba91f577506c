"""Reads ChampSim traces into numpy arrays that describe each record, and removes chosen guards."""

import csv
import gzip
import lzma
import os
import zlib
from dataclasses import dataclass, replace
from io import BufferedIOBase
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jitasm import CaptureError
from jitasm.decode.record_names import function_of
from jitasm.execution.after_load import hold_back_results
from jitasm.execution.champsim import RECORD

_Mask = NDArray[np.bool_]
_Indexes = NDArray[np.intp]
_Row = dict[str, str]

#: The row of a record that has none. Each column ends with an empty value, which this selects.
_NO_ROW = -1
_READ_ERRORS = (OSError, EOFError, ValueError, KeyError, TypeError, lzma.LZMAError, zlib.error)


def _open_to_read(file: Path) -> BufferedIOBase:
    """Opens a trace. As in ChampSim, the file's name gives the compression."""
    if file.suffix == ".xz":
        return lzma.open(file, "rb")
    if file.suffix == ".gz":
        return gzip.open(file, "rb")
    return file.open("rb")


def _open_to_write(file: Path) -> BufferedIOBase:
    """Creates a trace. Slower levels of compression would take longer than a simulation."""
    if file.suffix == ".xz":
        return lzma.open(file, "wb", preset=0)
    if file.suffix == ".gz":
        return gzip.open(file, "wb", compresslevel=1)
    return file.open("wb")


def map_of(file: Path) -> Path:
    """Returns the path of the file that says what lies at a trace's addresses."""
    return file.with_suffix(".map.csv")


@dataclass(frozen=True)
class Trace:
    """The records of a trace, and what each one is. Every array has one entry for each record."""

    #: ChampSim's own 64 bytes, with the fields address, is_branch, taken, writes, reads, written
    #: and read.
    records: NDArray[np.void]
    #: The class and the idiom of a cmov or a fence. Both are empty for any other instruction.
    kind: NDArray[np.object_]
    idiom: NDArray[np.object_]
    #: Empty in the engine's own code.
    tier: NDArray[np.object_]
    #: Empty in the engine's own code, and in code that has no name.
    function: NDArray[np.object_]
    #: The instructions from a cmov to the first load that depends on it, or 0 if there is none.
    load_distance: NDArray[np.int64]
    #: "nop" or "mov" where that is proved to compute the same as the cmov, and otherwise empty.
    without_cmov: NDArray[np.object_]
    #: For the other instructions of a sequence, the address of its cmov. Otherwise 0.
    serves: NDArray[np.uint64]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, which: _Mask | slice) -> "Trace":
        return Trace(**{name: values[which] for name, values in vars(self).items()})

    @property
    def is_cmov(self) -> _Mask:
        """Marks every cmov of JIT code, whether or not it is a guard."""
        return np.asarray((self.kind != "") & (self.kind != "lfence"))

    def without_cmovs(self, chosen: _Mask) -> "Trace":
        """Returns the trace of a core that drops the chosen cmovs.

        A dropped cmov still takes its slot, and waits for nothing.
        """
        records = self.records.copy()
        chosen = chosen & (self.kind != "lfence")
        becomes_nop = chosen & (self.without_cmov == "nop")
        for field in ("writes", "reads", "read"):
            records[field][becomes_nop] = 0
        # A cmov reads its target, its source and the flags, in that order. A mov reads the source.
        becomes_mov = chosen & (self.without_cmov == "mov")
        reads = records["reads"]
        reads[becomes_mov, 0] = reads[becomes_mov, 1]
        reads[becomes_mov, 1:] = 0
        return replace(self, records=records)

    def with_checks_after_loads(self, chosen: _Mask) -> "Trace":
        """Returns the trace of a core that runs the chosen guards' checks beside their loads.

        The loads do not wait for the cmov. The instructions that use their results wait for the
        check instead.
        """
        is_replaceable = chosen & (self.without_cmov != "")
        targets = np.where(is_replaceable, self.records["writes"][:, 0], 0)
        changed = self.without_cmovs(chosen)
        hold_back_results(changed.records, targets)
        return changed

    def without_sequences(self, chosen: _Mask) -> "Trace":
        """Returns the trace of code that lacks the chosen sequences. It has fewer records."""
        is_replaceable = chosen & (self.without_cmov != "")
        sites = np.unique(self.records["address"][is_replaceable])
        becomes_nop = chosen & (self.without_cmov == "nop")
        is_gone = becomes_nop | np.isin(self.serves, sites)
        return self.without_cmovs(chosen)[~is_gone]

    def write(self, file: str | PathLike[str]) -> None:
        """Writes the records for ChampSim, compressed if the name ends in .xz or .gz."""
        with _open_to_write(Path(file)) as stream:
            stream.write(self.records.tobytes())


class _MapRows(NamedTuple):
    """For each record, the rows of the map that describe it."""

    code_object: _Indexes
    site: _Indexes
    served_site: _Indexes


def _locate(addresses: NDArray[np.uint64], start: int, rows: list[_Row]) -> _MapRows:
    """Finds each record's rows. The first of the `addresses` is that of record number `start`."""
    order = addresses.argsort(kind="stable")
    ordered = addresses[order]
    code_object = np.full(len(addresses), _NO_ROW)
    site = np.full(len(addresses), _NO_ROW)
    served_site = np.full(len(addresses), _NO_ROW)

    def records_between(begin: int, end: int, row: _Row) -> _Indexes:
        low, high = ordered.searchsorted(np.array([begin, end], np.uint64))
        records = order[low:high]
        return records[records + start >= int(row["first_record"])]

    # Of objects that share addresses, the later replaces the earlier.
    for number, row in enumerate(rows):
        records = records_between(int(row["start"], 16), int(row["end"], 16), row)
        if row["class"]:
            site[records] = number
        else:
            code_object[records] = number
            site[records] = _NO_ROW
            served_site[records] = _NO_ROW
        for word in row.get("served_by", "").split():
            address = int(word, 16)
            served_site[records_between(address, address + 1, row)] = number
    return _MapRows(code_object, site, served_site)


def _read_records(file: Path, start: int, count: int | None) -> NDArray[np.void]:
    size = -1 if count is None else count * RECORD.itemsize
    with _open_to_read(file) as stream:
        stream.seek(start * RECORD.itemsize)
        return np.frombuffer(stream.read(size), RECORD)


def length_of(file: Path) -> int:
    """Returns the number of records in a trace. Raises CaptureError."""
    try:
        with _open_to_read(file) as stream:
            return stream.seek(0, os.SEEK_END) // RECORD.itemsize
    except _READ_ERRORS as error:
        raise CaptureError(f"{file} cannot be read: {error}. Copy it again.") from None


def read_trace(file: str | PathLike[str], start: int = 0, count: int | None = None) -> Trace:
    """Reads `count` records from number `start` on, or all. Each takes about 150 bytes of memory.

    It needs the file NAME.map.csv that jitcost writes beside NAME.xz, and raises CaptureError.
    """
    path = Path(file)
    try:
        with map_of(path).open(encoding="utf-8", newline="") as text:
            rows = list(csv.DictReader(text))
        records = _read_records(path, start, count)
        located = _locate(records["address"], start, rows)
        distances = [int(row.get("load_distance") or 0) for row in rows]
    except _READ_ERRORS as error:
        raise CaptureError(
            f"{path} and its {map_of(path).name} cannot be read: {error}. Copy both again."
        ) from None

    def column(name: str, row_numbers: _Indexes) -> NDArray[np.object_]:
        values = [row.get(name, "") for row in rows]
        return np.array([*values, ""], object)[row_numbers]

    for row in rows:
        function = function_of(row["function"])
        row["function"] = function.name if function else ""
    addresses = [int(row["start"], 16) for row in rows]
    return Trace(
        records=records,
        kind=column("class", located.site),
        idiom=column("idiom", located.site),
        tier=column("tier", located.code_object),
        function=column("function", located.code_object),
        load_distance=np.array([*distances, 0])[located.site],
        without_cmov=column("without_cmov", located.site),
        serves=np.array([*addresses, 0], np.uint64)[located.served_site],
    )
