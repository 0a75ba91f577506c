"""The sites table: one row for each site, written as it comes to CSV and Parquet."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from jitasm.capture.tally import shape_of
from jitasm.classify.sites import WINDOW, Site
from jitasm.decode.jitdump import Blob
from jitasm.decode.record_names import printable

SCHEMA = pa.schema(
    {
        **dict.fromkeys(
            ("arm", "subtest", "tier", "function", "address", "class", "idiom"), pa.string()
        ),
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
_FOREIGN_TEXT = ("arm", "subtest", "function", "file")
_BATCH = 20_000


def inert(text: str | None) -> str | None:
    """A spreadsheet runs a cell that starts like a formula, and a terminal obeys a control character."""
    return text and printable(
        f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
    )


class SitesTable:
    def __init__(self, folder: Path) -> None:
        self._rows: list[tuple[Any, ...]] = []
        self._csv = pyarrow.csv.CSVWriter(str(folder / "sites.csv"), SCHEMA)
        self._parquet = pyarrow.parquet.ParquetWriter(folder / "sites.parquet", SCHEMA)

    def add(
        self,
        arm: str | None,
        subtest: str,
        tier: str,
        blob: Blob,
        sites: Sequence[Site],
        executed: Mapping[int, int],
        sampled: int,
        file: str | None = None,
        load_distances: Mapping[int, Mapping[int, int]] | None = None,
        window: int = WINDOW,
    ) -> None:
        """Where no instructions were `sampled`, executions are unknown and not 0. Code of no arm has a `file`."""
        for site in sites:
            count, shape = executed.get(site.offset, 0), shape_of(site)
            weight = (count, 1000 * count / sampled) if sampled else (None, None)
            where = arm, subtest, tier, blob.name, hex(blob.address + site.offset)
            distances = (load_distances or {}).get(site.offset, {})
            near = sum(
                times
                for distance, times in distances.items()
                if distance <= window and shape.is_move
            )
            taken = (
                (json.dumps(distances, sort_keys=True), 1000 * near / sampled)
                if sampled
                else (None, None)
            )
            self._rows.append(
                (*where, *shape, *weight, site.code.hex(" "), site.listing(), file, *taken)
            )
        if len(self._rows) >= _BATCH:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            columns = dict(zip(SCHEMA.names, zip(*self._rows, strict=True), strict=True))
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
