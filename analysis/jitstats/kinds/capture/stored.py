"""Reads a capture's summary and its table of sites from a results folder."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import pandas as pd

from jitstats.kinds.capture import tables
from jitstats.store import files
from jitstats.store.format import (
    CAPTURE_SUMMARY,
    CAPTURES,
    MANIFEST,
    SITES,
    Launch,
    Manifest,
    ResultsError,
    Sample,
)
from jitstats.store.results import Results, read_folder

_SITE_COLUMNS = [
    "arm",
    "subtest",
    "tier",
    "function",
    "address",
    "class",
    "idiom",
    "guarded",
    "first_use",
    "distance",
    "role",
    "load_distance",
    "executions",
    "per_1000",
    "bytes",
    "listing",
    "file",
    "then_load_per_1000",
]


class CapturedCode(NamedTuple):
    """A finished capture."""

    document: dict[str, Any]
    sites: pd.DataFrame


def _not_a_number(word: str) -> NoReturn:
    raise ValueError(f"it holds {word}")


def read_captures(folder: Path) -> dict[str, Any] | None:
    file = folder / CAPTURES / CAPTURE_SUMMARY
    if not file.parent.is_dir():
        return None
    try:
        document: dict[str, Any] = json.loads(file.read_bytes(), parse_constant=_not_a_number)
        # Its types are jitasm's, which this library may not import. So it is sound if all of it can be shown.
        tables.answer(document), tables.tables(document), tables.remarks(document)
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


def require_sound_capture(
    folder: Path,
    manifest: Manifest,
    launches: Sequence[Launch],
    samples: Sequence[Sample],
    document: Mapping[str, Any],
) -> None:
    """Holds the summary of a capture to its digest, and each of its arms to a launch that was verified."""

    def damaged(problem: str) -> ResultsError:
        return ResultsError(
            f"{CAPTURE_SUMMARY} in {folder} {problem}. Restore it from a copy, or run asm again."
        )

    for name, sha256 in manifest.files.items():
        files.attached(folder, name, sha256)
    of_arms = [capture for capture in document["captures"] if capture["arm"]]
    if len({capture["arm"] for capture in of_arms}) < len(of_arms):
        raise damaged("has an arm twice")
    verified, cells = (
        {row.arm for row in launches if row.verified},
        {(row.arm, row.subtest) for row in samples},
    )
    for capture in of_arms:
        arm, observed = capture["arm"], capture["observed"]
        in_force = all(
            value in (None, observed.get(key)) for key, value in capture["wanted"].items()
        )
        sound = capture["verified"] and in_force
        if (
            manifest.holds_only_code
        ):  # In formats 1 and 2, one that joined a study kept no launches of its own.
            sound = sound and arm in verified
        if manifest.files:
            sound = sound and all((arm, subtest) in cells for subtest in capture["by_subtest"])
        if not sound:
            raise damaged(f"has code of {arm} from a launch that was not verified")


def _outer_folder(results: Results) -> Path:
    """Returns the folder that has captures/. A capture that joined a study has its rows in there."""
    if (results.folder / CAPTURE_SUMMARY).exists():
        return results.folder.absolute().parent
    return results.folder


def captures_of(results: Results) -> dict[str, Any] | None:
    """Returns what `asm --json` printed, if it finished a capture into this folder."""
    joined = results.folder / CAPTURES
    rows = read_folder(joined) if (joined / MANIFEST).exists() else results
    manifest = rows.manifest
    if manifest.holds_only_code and manifest.format >= 3 and not manifest.files:
        return None
    document = read_captures(_outer_folder(results))
    if document:
        require_sound_capture(rows.folder, manifest, rows.launch_rows, rows.verified_rows, document)
    return document


def sites_of(results: Results, document: Mapping[str, Any] | None) -> pd.DataFrame:
    """Returns one row for each site of the captures that `document` describes."""
    if not document:
        return pd.DataFrame(columns=_SITE_COLUMNS)
    file = _outer_folder(results) / CAPTURES / SITES
    try:
        sites = pd.read_parquet(file)
    except (OSError, ValueError) as error:
        raise ResultsError(
            f"{file} is missing or damaged ({error}). Restore it from a copy."
        ) from None
    return sites if "file" in sites else sites.assign(file=None)


def code_of(results: Results) -> CapturedCode | None:
    """Reads the finished capture in a folder, if it has one."""
    document = captures_of(results)
    return CapturedCode(document, sites_of(results, document)) if document else None
