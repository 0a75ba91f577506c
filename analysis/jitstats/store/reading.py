"""Reads a results folder's files, and says exactly what is wrong with a damaged one."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from jitstats.store import migration
from jitstats.store.format import (
    FORMAT,
    MANIFEST,
    Damaged,
    Manifest,
    Record,
    ResultsError,
)
from jitstats.warnings import Notice, folders

Row = TypeVar("Row", bound=Record)


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    return f"{where}: {problem['msg']}" if where else problem["msg"]


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    if not file.is_file():
        problem = (
            f"has no {MANIFEST}"
            if folder.is_dir()
            else "is a file"
            if folder.exists()
            else "does not exist"
        )
        raise ResultsError(
            f"{folder} {problem}. Give the results folder that a study printed at its end."
        )
    try:
        data = json.loads(file.read_bytes())
        version = data.get("format") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ResultsError(
                f"{folder} has format {version}; this jitcost reads up to {FORMAT}. Upgrade jitcost."
            )
        return migration.manifest(Manifest.model_validate(data))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else str(error)
        raise Damaged(f"{file} is damaged ({problem})") from None


def read_rows(file: Path, kind: type[Row], warnings: list[Notice]) -> Iterator[Row]:
    """A cut last line, which a kill or a full disk leaves, is reported in `warnings`. Other damage is an error."""
    if not file.is_file():
        raise Damaged(f"{file} is missing", "copy the whole results folder")
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    yield kind.model_validate_json(line.removeprefix(b"\xef\xbb\xbf"))
            except ValidationError as error:
                if error.errors()[0]["type"] != "json_invalid" or any(
                    rest.strip() for rest in lines
                ):
                    raise Damaged(
                        f"{file}, line {number} is damaged ({first_problem(error)})"
                    ) from None
                warnings.append(folders.CUT_LINE(file=file.name))
