"""Reads a results folder's files, and says exactly what is wrong with a damaged one."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from pydantic import ValidationError

from jitstats import _migration, capture_tables
from jitstats.format import CAPTURE_SUMMARY, CAPTURES, FORMAT, MANIFEST, Damaged, Manifest, Record, ResultsError
from jitstats.warnings import Notice, folders

Row = TypeVar("Row", bound=Record)


def first_problem(error: ValidationError) -> str:
    problem = error.errors()[0]
    where = ".".join(map(str, problem["loc"]))
    return f"{where}: {problem['msg']}" if where else problem["msg"]


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    if not file.is_file():
        problem = f"has no {MANIFEST}" if folder.is_dir() else "is a file" if folder.exists() else "does not exist"
        raise ResultsError(f"{folder} {problem}. Give the results folder that a study printed at its end.")
    try:
        data = json.loads(file.read_bytes())
        version = data.get("format") if isinstance(data, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ResultsError(f"{folder} has format {version}; this jitcost reads up to {FORMAT}. Upgrade jitcost.")
        return _migration.manifest(Manifest.model_validate(data))
    except (ValueError, LookupError, TypeError, RecursionError) as error:
        problem = first_problem(error) if isinstance(error, ValidationError) else str(error)
        raise Damaged(f"{file} is damaged ({problem})") from None


def _not_a_number(word: str) -> NoReturn:
    raise ValueError(f"it holds {word}")


def read_captures(folder: Path) -> dict[str, Any] | None:
    file = folder / CAPTURES / CAPTURE_SUMMARY
    if not file.parent.is_dir():
        return None
    try:
        document: dict[str, Any] = json.loads(file.read_bytes(), parse_constant=_not_a_number)
        # Its types are jitasm's, which this library may not import. So it is sound if all of it can be shown.
        capture_tables.answer(document), capture_tables.tables(document), capture_tables.remarks(document)
        for capture in document["captures"]:
            evidence = {"verified", "wanted", "observed"} if capture["arm"] else set()
            needed = {"hottest", "by_subtest", "detectors"} | evidence
            if lacking := needed - capture.keys():
                raise KeyError(lacking.pop())
    except (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        problem = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ResultsError(
            f"{file} is missing or damaged ({problem}). Restore it, or move {CAPTURES}/ out of the folder."
        ) from None
    return document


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
                if error.errors()[0]["type"] != "json_invalid" or any(rest.strip() for rest in lines):
                    raise Damaged(f"{file}, line {number} is damaged ({first_problem(error)})") from None
                warnings.append(folders.CUT_LINE(file=file.name))
