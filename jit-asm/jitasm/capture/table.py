"""Writes the sites table to CSV and Parquet as the sites come, with one row for each."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from jitasm.capture.tally import shape_of
from jitasm.capture.weights import Weighed
from jitasm.classify.sites import Site
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import printable

SCHEMA = pa.schema(
    {
        "arm": pa.string(),
        "subtest": pa.string(),
        "tier": pa.string(),
        "function": pa.string(),
        "address": pa.string(),
        "class": pa.string(),
        "idiom": pa.string(),
        "guarded": pa.bool_(),
        "first_use": pa.string(),
        "distance": pa.int32(),
        "role": pa.string(),
        "load_distance": pa.int32(),
        "executions": pa.int64(),
        "per_1000": pa.float64(),
        "bytes": pa.string(),
        "listing": pa.string(),
        "file": pa.string(),
        "load_distances": pa.string(),
        "then_load_per_1000": pa.float64(),
    }
)
#: The columns whose text comes from users and their scripts.
_FOREIGN_TEXT = ("arm", "subtest", "function", "file")
_FORMULA_STARTS = ("=", "+", "-", "@")
_BATCH_ROWS = 20_000


class Origin(NamedTuple):
    """Where a code object comes from."""

    arm: str | None
    subtest: str
    tier: str
    #: Only code of no arm has one.
    file: str | None


def inert(text: str | None) -> str | None:
    """Returns text that no spreadsheet runs as a formula, and that has no control character."""
    if not text:
        return text
    if text.lstrip().startswith(_FORMULA_STARTS):
        text = f"'{text}"
    return printable(text)


def _loads_within(load_distances: Mapping[int, int], window: int) -> int:
    return sum(count for distance, count in load_distances.items() if distance <= window)


class SitesTable:
    def __init__(self, folder: Path) -> None:
        self._rows: list[tuple[Any, ...]] = []
        self._csv = pyarrow.csv.CSVWriter(str(folder / "sites.csv"), SCHEMA)
        self._parquet = pyarrow.parquet.ParquetWriter(
            folder / "sites.parquet", SCHEMA, compression="zstd"
        )

    def add(
        self,
        origin: Origin,
        blob: Blob,
        sites: Sequence[Site],
        weighed: Weighed,
        instructions: int,
        window: int,
    ) -> None:
        """Adds the sites of one code object.

        `instructions` were counted in its process. If none were, executions are unknown and not 0.
        """
        for site in sites:
            shape = shape_of(site)
            executions = per_1000 = distances_json = then_load_per_1000 = None
            if instructions:
                executions = weighed.executed[site.offset]
                per_1000 = 1000 * executions / instructions
                distances: Mapping[int, int] = weighed.load_distances.get(site.offset, {})
                distances_json = json.dumps(distances, sort_keys=True)
                then_load = _loads_within(distances, window) if shape.is_move else 0
                then_load_per_1000 = 1000 * then_load / instructions
            row = (
                origin.arm,
                origin.subtest,
                origin.tier,
                blob.name,
                hex(blob.address + site.offset),
                *shape,
                executions,
                per_1000,
                site.code.hex(" "),
                site.listing(),
                origin.file,
                distances_json,
                then_load_per_1000,
            )
            self._rows.append(row)
        if len(self._rows) >= _BATCH_ROWS:
            self._flush()

    def _flush(self) -> None:
        if not self._rows:
            return
        transposed = zip(*self._rows, strict=True)
        columns = dict(zip(SCHEMA.names, transposed, strict=True))
        table = pa.table(columns, SCHEMA)
        self._parquet.write_table(table)
        for name in _FOREIGN_TEXT:
            if any(inert(text) != text for text in set(columns[name])):
                safe = pa.array(map(inert, columns[name]), pa.string())
                table = table.set_column(SCHEMA.get_field_index(name), name, safe)
        self._csv.write_table(table)
        self._rows = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._flush()
        self._csv.close()
        self._parquet.close()
