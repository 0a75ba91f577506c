"""Writes tables of data so that a spreadsheet runs nothing in them."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd

from jitstats.render.text import one_line, printable


def _inert(text: object, clean: Callable[[str], str] = one_line) -> object:
    """A spreadsheet runs a cell that starts like a formula, and a terminal obeys a control character."""
    if not isinstance(text, str):
        return text
    return clean(f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text)


def as_csv(table: pd.DataFrame) -> bytes:
    text = table.select_dtypes(exclude=["number", "bool"]).map(_inert)
    if "listing" in text:  # It is assembly, with one instruction on each line.
        text["listing"] = table["listing"].map(partial(_inert, clean=printable))
    return table.assign(**text).to_csv(index=False, lineterminator="\n").encode()


def flat_frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Spreads each interval, and any other mapping, over columns of its own. Lists and empty columns are left out."""
    flat = [
        {key: value for key, value in row.items() if not isinstance(value, list)} for row in rows
    ]
    return pd.json_normalize(flat, sep="_").dropna(axis="columns", how="all")
