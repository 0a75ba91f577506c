"""Writes a results folder. Rows are only ever appended, and are on disk when a call returns."""

import json
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

from jitstats.store import cells, checksum, files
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
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ResultsError(
            f"{folder} is occupied, and is never overwritten. Choose another --out{advice}."
        )


def _lines(rows: Sequence[Record]) -> bytes:
    return "".join(row.model_dump_json() + "\n" for row in rows).encode()


def _append(file: Path, rows: Sequence[Record]) -> None:
    with file.open("ab", buffering=0) as stream:
        before = stream.tell()
        data = memoryview(_lines(rows))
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


@dataclass(frozen=True)
class _Growing(Results):
    """These keep each round's rows and cells apart, so that adding a round does not go through all the earlier ones."""

    by_round: dict[int, Results] = field(default_factory=dict)

    @property
    def last_round(self) -> int:
        return max((number for number, own in self.by_round.items() if own.sample_rows), default=0)

    def of_round(self, number: int) -> Results:
        return self.by_round.get(number) or Results(self.folder, self.manifest, [], [])

    @cached_property
    def _paired(self) -> list[cells.PairedCell]:
        return [cell for own in self.by_round.values() for cell in own._paired]


class Store:
    def __init__(self, results: Results) -> None:
        self._launches: dict[str, Launch] = {}
        self._samples: list[Sample] = []
        self._by_round: dict[int, Results] = {}
        self.results = results
        self._take(results.manifest, results.launch_rows, results.sample_rows)
        self.results.warnings.extend(results.warnings)

    def _take(
        self, manifest: Manifest, launches: Sequence[Launch] = (), samples: Sequence[Sample] = ()
    ) -> None:
        """Replaces `results` with ones that have this manifest, and these rows too."""
        folder = self.results.folder
        self._launches |= {row.id: row for row in launches}
        self._samples += samples
        before, now = self.results.manifest.core, manifest.core
        if (before.state, before.level) != (now.state, now.level):  # Other samples may count now.
            self._by_round = {
                number: own.seen_as(manifest) for number, own in self._by_round.items()
            }
        added: dict[int, tuple[list[Launch], list[Sample]]] = defaultdict(lambda: ([], []))
        for launch in launches:
            added[launch.round][0].append(launch)
        for sample in samples:
            added[sample.round][1].append(sample)
        for number, (own_launches, own_samples) in added.items():
            earlier = self._by_round.get(number) or Results(folder, manifest, [], [])
            latest = {row.id: row for row in [*earlier.launch_rows, *own_launches]}
            self._by_round[number] = Results(
                folder, manifest, [*latest.values()], [*earlier.sample_rows, *own_samples]
            )
        rows = [*self._launches.values()], [*self._samples]
        self.results = _Growing(folder, manifest, *rows, by_round=dict(self._by_round))

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Self:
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
            raise ResultsError(
                f"cannot create {folder}: {error.strerror}. Choose another --out."
            ) from None
        store = cls(Results(folder, manifest, [], []))
        store.update()
        return store

    @classmethod
    def reopen(cls, folder: Path) -> Self:
        """Goes on in a folder, and removes the drafts that a killed run left in it."""
        results = read_folder(folder)
        for draft in folder.rglob(f"*{files.DRAFT}"):
            if draft.is_file() and draft.with_suffix("").suffix in (
                ".json",
                ".jsonl",
                ".jitdump",
                ".html",
                ".md",
            ):
                draft.unlink()
        for name in (LAUNCHES, SAMPLES):
            _end_at_whole_line(folder / name)
        return cls(results)

    def _write_manifest(self, manifest: Manifest) -> None:
        text = manifest.model_dump_json(indent=1) + "\n"
        files.write_whole(self.results.folder / MANIFEST, text.encode())

    def update(self, **changes: object) -> None:
        """Replaces fields of the manifest. Once that says why the study ended, it has a checksum."""
        manifest = self.results.manifest.model_copy(update={**changes, "checksum": None})
        if manifest.stopped is not None:
            manifest.checksum = checksum.of(
                self.results.folder, json.loads(manifest.model_dump_json())
            )
        self._take(manifest)
        self._write_manifest(manifest)

    def add(self, launches: Sequence[Launch], samples: Sequence[Sample] = ()) -> None:
        """Adds one cell, or the end of a launch. The launches go first, so no sample is ever without its evidence."""
        manifest = self.results.manifest
        if (
            manifest.checksum
        ):  # A kill from here on leaves an unfinished folder, and not a damaged one.
            self._write_manifest(manifest.model_copy(update={"stopped": None, "checksum": None}))
        _append(self.results.folder / LAUNCHES, launches)
        _append(self.results.folder / SAMPLES, samples)
        self._take(manifest, launches, samples)
        if manifest.checksum:
            self.update()
