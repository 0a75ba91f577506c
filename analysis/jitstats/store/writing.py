"""Writes a results folder. Rows are only ever appended, and are on disk when a call returns."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from jitstats.store import checksum, files
from jitstats.store.cells import PairedCell
from jitstats.store.format import (
    LAUNCHES,
    MANIFEST,
    SAMPLES,
    Launch,
    Manifest,
    Record,
    ResultsError,
    Sample,
)
from jitstats.store.results import Results, read_folder


def require_unoccupied(folder: Path, advice: str = "") -> None:
    """Raises ResultsError unless the folder is empty or does not exist."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ResultsError(
            f"{folder} is not empty, and jitcost never overwrites results. "
            f"Choose another --out{advice}."
        )


def _append(file: Path, rows: Sequence[Record]) -> None:
    """Appends all of the rows, or none of them if the disk is full."""
    lines = "".join(row.model_dump_json() + "\n" for row in rows)
    with file.open("ab", buffering=0) as stream:
        size_before = stream.tell()
        unwritten = memoryview(lines.encode())
        try:
            while unwritten:
                written = stream.write(unwritten)
                unwritten = unwritten[written:]
            os.fsync(stream.fileno())
        except OSError as error:
            stream.truncate(size_before)
            raise OSError(error.errno, error.strerror, str(file)) from None


def _end_at_whole_line(file: Path) -> None:
    """Removes a last line that is cut, and ends a whole one with a line break."""
    data = file.read_bytes().rstrip()
    start_of_last_line = data.rfind(b"\n") + 1
    try:
        json.loads(data[start_of_last_line:])
    except ValueError:
        os.truncate(file, start_of_last_line)
    else:
        os.truncate(file, len(data))
        with file.open("ab") as stream:
            stream.write(b"\n")


def _remove_drafts(folder: Path) -> None:
    for draft in folder.rglob(f"*{files.DRAFT}"):
        draft.unlink(missing_ok=True)


@dataclass(frozen=True, eq=False)
class _GrowingResults(Results):
    """Results that keep each round apart, so that a new round does not go through all the rest."""

    by_round: dict[int, Results] = field(default_factory=dict)

    @property
    def last_round(self) -> int:
        measured = [number for number, rows in self.by_round.items() if rows.sample_rows]
        return max(measured, default=0)

    def of_round(self, number: int) -> Results:
        return self.by_round.get(number) or Results(self.folder, self.manifest, [], [])

    @cached_property
    def paired_cells(self) -> list[PairedCell]:
        return [cell for rows in self.by_round.values() for cell in rows.paired_cells]


class Store:
    """A results folder that is being written. `results` always holds what is on disk."""

    def __init__(self, results: Results) -> None:
        self._launches: dict[str, Launch] = {}
        self._samples: list[Sample] = []
        self._by_round: dict[int, Results] = {}
        self.results = results
        self._take(results.manifest, results.launch_rows, results.sample_rows)
        self.results.warnings.extend(results.warnings)

    def _add_to_rounds(
        self, manifest: Manifest, launches: Sequence[Launch], samples: Sequence[Sample]
    ) -> None:
        folder = self.results.folder
        new_launches = defaultdict(list)
        for launch in launches:
            new_launches[launch.round].append(launch)
        new_samples = defaultdict(list)
        for sample in samples:
            new_samples[sample.round].append(sample)
        for number in dict.fromkeys([*new_launches, *new_samples]):
            earlier = self._by_round.get(number) or Results(folder, manifest, [], [])
            latest = {row.id: row for row in [*earlier.launch_rows, *new_launches[number]]}
            all_samples = [*earlier.sample_rows, *new_samples[number]]
            self._by_round[number] = Results(folder, manifest, list(latest.values()), all_samples)

    def _take(
        self, manifest: Manifest, launches: Sequence[Launch] = (), samples: Sequence[Sample] = ()
    ) -> None:
        """Replaces `results` with ones that have this manifest, and these rows too."""
        self._launches |= {launch.id: launch for launch in launches}
        self._samples += samples
        old_core = self.results.manifest.core
        if (old_core.state, old_core.level) != (manifest.core.state, manifest.core.level):
            # Other samples may count now.
            for number, rows in self._by_round.items():
                self._by_round[number] = rows.seen_as(manifest)
        self._add_to_rounds(manifest, launches, samples)
        self.results = _GrowingResults(
            self.results.folder,
            manifest,
            list(self._launches.values()),
            list(self._samples),
            by_round=dict(self._by_round),
        )

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Self:
        """Starts a study in a folder that is empty or does not exist."""
        require_unoccupied(folder)
        return cls.begin(folder, manifest)

    @classmethod
    def begin(cls, folder: Path, manifest: Manifest) -> Self:
        """Starts the rows in a folder that may hold other files already."""
        try:
            folder.mkdir(parents=True, exist_ok=True)
            for name in (LAUNCHES, SAMPLES):
                (folder / name).touch(exist_ok=False)
        except OSError as error:
            message = f"cannot create {folder}: {error.strerror}. Choose another --out."
            raise ResultsError(message) from None
        store = cls(Results(folder, manifest, [], []))
        store.update()
        return store

    @classmethod
    def reopen(cls, folder: Path) -> Self:
        """Goes on in a folder, and removes the drafts that a killed run left in it."""
        results = read_folder(folder)
        _remove_drafts(folder)
        for name in (LAUNCHES, SAMPLES):
            _end_at_whole_line(folder / name)
        return cls(results)

    def _write_manifest(self, manifest: Manifest) -> None:
        text = manifest.model_dump_json(indent=1) + "\n"
        files.write_whole(self.results.folder / MANIFEST, text.encode())

    def update(self, **changes: object) -> None:
        """Replaces fields of the manifest. Once it says why the study ended, it has a checksum."""
        manifest = self.results.manifest.model_copy(update={**changes, "checksum": None})
        if manifest.stopped is not None:
            as_written = json.loads(manifest.model_dump_json())
            manifest.checksum = checksum.of(self.results.folder, as_written)
        self._take(manifest)
        self._write_manifest(manifest)

    def add(self, launches: Sequence[Launch], samples: Sequence[Sample] = ()) -> None:
        """Adds one cell, or the end of a launch.

        The launches go first, so no sample is ever without its evidence.
        """
        manifest = self.results.manifest
        if manifest.checksum:
            # A kill from here on leaves an unfinished folder, and not a damaged one.
            self._write_manifest(manifest.model_copy(update={"stopped": None, "checksum": None}))
        _append(self.results.folder / LAUNCHES, launches)
        _append(self.results.folder / SAMPLES, samples)
        self._take(manifest, launches, samples)
        if manifest.checksum:
            self.update()
