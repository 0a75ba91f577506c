"""Writes tables of data so that a spreadsheet runs nothing in them."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from jitstats.render.text import one_line, printable

_FORMULA_STARTS = ("=", "+", "-", "@")


def _inert(text: object, clean: Callable[[str], str] = one_line) -> object:
    """Returns a cell that a spreadsheet does not run as a formula, without control characters."""
    if not isinstance(text, str):
        return text
    if text.lstrip().startswith(_FORMULA_STARTS):
        return clean(f"'{text}")
    return clean(text)


def as_csv(table: pd.DataFrame) -> bytes:
    text = table.select_dtypes(exclude=["number", "bool"]).map(_inert)
    if "listing" in text:  # It is assembly, with one instruction on each line.
        text["listing"] = table["listing"].map(partial(_inert, clean=printable))
    return table.assign(**text).to_csv(index=False, lineterminator="\n").encode()


def _without_lists(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in row.items() if not isinstance(value, list)}


def flat_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Spreads each interval, and any other mapping, over columns of its own.

    Lists and empty columns are left out.
    """
    frame = pd.json_normalize([_without_lists(row) for row in rows], sep="_")
    return frame.dropna(axis="columns", how="all")
