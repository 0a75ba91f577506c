"""Writes a results folder. Rows are only ever appended, and are on disk when a call returns."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from jitstats._growing import Growing, Rows
from jitstats.format import (
    CAPTURES,
    FORMAT,
    LAUNCHES,
    MANIFEST,
    SAMPLES,
    Launch,
    Manifest,
    Record,
    ResultsError,
    Sample,
)
from jitstats.results import Results, load


def require_unoccupied(folder: Path, advice: str = "") -> None:
    """The draft that a killed capture leaves does not count: the next capture starts it afresh."""
    if folder.exists() and (not folder.is_dir() or any(file.name != f"{CAPTURES}.new" for file in folder.iterdir())):
        raise ResultsError(f"{folder} is occupied, and is never overwritten. Choose another --out{advice}.")


def _append(file: Path, rows: Sequence[Record]) -> None:
    with file.open("ab", buffering=0) as stream:
        before = stream.tell()
        data = memoryview("".join(row.model_dump_json() + "\n" for row in rows).encode())
        try:
            while data:
                data = data[stream.write(data) :]
            os.fsync(stream.fileno())
        except OSError as error:
            stream.truncate(before)
            raise OSError(error.errno, error.strerror, str(file)) from None


def _end_at_whole_line(file: Path) -> None:
    data = file.read_bytes().rstrip()
    start = data.rfind(b"\n") + 1
    try:
        json.loads(data[start:])
    except ValueError:
        os.truncate(file, start)
    else:
        os.truncate(file, len(data))
        with file.open("ab") as stream:
            stream.write(b"\n")


class Store:
    def __init__(self, results: Results) -> None:
        self._rows = Rows()
        self._rows.add(results.launch_rows, results.sample_rows)
        self.results = self._latest(results.folder, results.manifest, results.warnings)

    def _latest(self, folder: Path, manifest: Manifest, warnings: Sequence[str] = ()) -> Results:
        rows = self._rows
        return Growing(folder, manifest, [*rows.launches.values()], [*rows.samples], list(warnings), rows)

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Self:
        require_unoccupied(folder)
        return cls.begin(folder, manifest)

    @classmethod
    def begin(cls, folder: Path, manifest: Manifest) -> Self:
        """In a folder that may hold captures already."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name in (LAUNCHES, SAMPLES):
                (folder / name).touch(exist_ok=False)
        except OSError as error:
            raise ResultsError(f"cannot create {folder}: {error.strerror}. Choose another --out.") from None
        store = cls(Results(folder, manifest, [], []))
        store.update()
        return store

    @classmethod
    def reopen(cls, folder: Path) -> Self:
        results = load(folder)
        for name in (LAUNCHES, SAMPLES):
            _end_at_whole_line(folder / name)
        store = cls(results)
        store.update(format=FORMAT)
        return store

    def update(self, **changes: object) -> None:
        """Replace fields of the manifest. A reader sees the old file or the new one."""
        old = self.results
        self.results = self._latest(old.folder, old.manifest.model_copy(update=changes))
        draft = old.folder / f"{MANIFEST}.new"
        try:
            with draft.open("w", encoding="utf-8") as stream:
                stream.write(self.results.manifest.model_dump_json(indent=1) + "\n")
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(old.folder / MANIFEST)
        finally:
            draft.unlink(missing_ok=True)

    def add(self, launches: Sequence[Launch], samples: Sequence[Sample] = ()) -> None:
        """One cell, or the end of a launch. The launches go first, so no sample is ever without its evidence."""
        old = self.results
        _append(old.folder / LAUNCHES, launches)
        _append(old.folder / SAMPLES, samples)
        self._rows.add(launches, samples)
        self.results = self._latest(old.folder, old.manifest)
