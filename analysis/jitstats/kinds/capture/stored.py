"""Reads a capture's summary and its table of sites from a results folder."""

import json
from pathlib import Path
from typing import NamedTuple, NoReturn

import pandas as pd
from pydantic import TypeAdapter

from jitstats.kinds.capture import integrity, migration
from jitstats.kinds.capture.document import Document
from jitstats.kinds.common.validation import validated
from jitstats.store.format import CAPTURE_SUMMARY, CAPTURES, MANIFEST, SITES, ResultsError
from jitstats.store.results import Results, read_folder

_DOCUMENT = TypeAdapter(Document)
#: From this format on, the manifest of a finished capture holds the digests of its files.
_FIRST_FORMAT_WITH_DIGESTS = 3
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

    document: Document
    sites: pd.DataFrame


def _refuse_constant(word: str) -> NoReturn:
    """Refuses NaN and Infinity, which Python's JSON parser would accept."""
    raise ValueError(f"it holds {word}")


def _damaged(file: Path, problem: str) -> ResultsError:
    return ResultsError(
        f"{file} is missing or damaged ({problem}). "
        f"Restore it, or move {CAPTURES}/ out of the folder."
    )


def _read_summary(file: Path) -> Document:
    try:
        stored = json.loads(file.read_bytes(), parse_constant=_refuse_constant)
        migration.migrate(stored)
        document = validated(stored, _DOCUMENT)
        integrity.require_consistent(document)
    except KeyError as error:
        raise _damaged(file, f"it lacks {error}") from None
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise _damaged(file, str(error)) from None
    return document


def _captures_folder(results: Results) -> Path:
    """Returns the folder captures/. A capture that joined a study has its own rows in there."""
    if (results.folder / CAPTURE_SUMMARY).exists():
        return results.folder.absolute().parent / CAPTURES
    return results.folder / CAPTURES


def captures_of(results: Results) -> Document | None:
    """Returns what `asm --json` printed, if it finished a capture into this folder."""
    joined = results.folder / CAPTURES
    rows = read_folder(joined) if (joined / MANIFEST).exists() else results
    manifest = rows.manifest
    needs_digests = manifest.holds_only_code and manifest.format >= _FIRST_FORMAT_WITH_DIGESTS
    if needs_digests and not manifest.files:
        return None
    folder = _captures_folder(results)
    if not folder.is_dir():
        return None
    document = _read_summary(folder / CAPTURE_SUMMARY)
    integrity.require_verified(document, rows)
    if migration.has_merged_coverage(document):
        migration.recount_coverage(document, sites_of(results, document))
    return document


def sites_of(results: Results, document: Document | None) -> pd.DataFrame:
    """Returns one row for each site of the captures that `document` describes."""
    if not document:
        return pd.DataFrame(columns=_SITE_COLUMNS)
    file = _captures_folder(results) / SITES
    try:
        sites = pd.read_parquet(file)
    except (OSError, ValueError) as error:
        raise ResultsError(
            f"{file} is missing or damaged ({error}). Restore it from a copy."
        ) from None
    if "file" not in sites:
        return sites.assign(file=None)
    return sites


def code_of(results: Results) -> CapturedCode | None:
    """Reads the finished capture in a folder, if it has one."""
    if results.manifest.pool:  # Its folder is only where its report goes.
        return None
    document = captures_of(results)
    if not document:
        return None
    return CapturedCode(document, sites_of(results, document))
