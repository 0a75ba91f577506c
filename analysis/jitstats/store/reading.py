"""Reads a results folder's files, and says exactly what is wrong with a damaged one."""

import json
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from jitstats.store import migration
from jitstats.store.format import FORMAT, MANIFEST, Damaged, Manifest, Record, ResultsError
from jitstats.warnings import Notice, folders

Row = TypeVar("Row", bound=Record)


def first_problem(error: ValidationError) -> str:
    """Returns the first of pydantic's complaints, after the path of the key that it is about."""
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    return f"{where}: {problem['msg']}" if where else problem["msg"]


def _why_no_manifest(folder: Path) -> str:
    if folder.is_dir():
        return f"has no {MANIFEST}"
    return "is a file" if folder.exists() else "does not exist"


def read_manifest(folder: Path) -> Manifest:
    """Reads a manifest of this format or an earlier one. It raises ResultsError for any other."""
    file = folder / MANIFEST
    if not file.is_file():
        raise ResultsError(
            f"{folder} {_why_no_manifest(folder)}. "
            "Give the results folder that a study printed at its end."
        )
    try:
        data = json.loads(file.read_bytes())
        version = data.get("format") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ResultsError(
                f"{folder} has format {version}; this jitcost reads up to {FORMAT}. "
                "Upgrade jitcost."
            )
        return migration.manifest(Manifest.model_validate(data))
    except ValidationError as error:
        raise Damaged(f"{file} is damaged ({first_problem(error)})") from None
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        raise Damaged(f"{file} is damaged ({error})") from None


def read_rows(file: Path, row_type: type[Row], warnings: list[Notice]) -> Iterator[Row]:
    """Yields a row for each line of a file.

    A cut last line, which a kill or a full disk leaves, is reported in `warnings`. Any other damage
    raises Damaged.
    """
    if not file.is_file():
        raise Damaged(f"{file} is missing", "copy the whole results folder")
    with file.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                yield row_type.model_validate_json(line.removeprefix(BOM_UTF8))
            except ValidationError as error:
                is_cut = error.errors()[0]["type"] == "json_invalid"
                is_last = not lines.read().strip()
                if not (is_cut and is_last):
                    problem = first_problem(error)
                    raise Damaged(f"{file}, line {number} is damaged ({problem})") from None
                warnings.append(folders.CUT_LINE(file=file.name))
