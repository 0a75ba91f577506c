"""An explanation's tables with one number in each cell, for a spreadsheet or for pandas."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from jitstats.explanation.document import Document

_LISTS = ("functions", "rest", "runtime", "loads", "what_if", "by_tier")


def _frame(rows: Iterable[Mapping[str, Any]]) -> pd.DataFrame:
    """Spreads each interval, and any other mapping, over columns of its own. Lists and empty columns are left out."""
    flat = [{key: value for key, value in row.items() if not isinstance(value, list)} for row in rows]
    return pd.json_normalize(flat, sep="_").dropna(axis="columns", how="all")


def frames(document: Document) -> dict[str, pd.DataFrame]:
    """Returns a table of the subtests, and one for each list in them. The mean over subtests has the name "total"."""
    wholes: list[Mapping[str, Any]] = [*document["subtests"]]
    if total := document["total"]:
        wholes.append({"name": "total", **total})
    found = {"subtests": _frame(wholes)}
    for key in _LISTS:
        found[key] = _frame({"subtest": whole["name"], **row} for whole in wholes for row in whole.get(key) or ())
    found["guarded_lines"] = _frame(
        {"subtest": subtest["name"], "function": each["key"], **line}
        for subtest in document["subtests"]
        for each in subtest["functions"]
        for line in each.get("guarded_lines") or ()
    )
    return {name: frame for name, frame in found.items() if not frame.empty}
