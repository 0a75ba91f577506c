"""An explanation's tables with one number in each cell, for a spreadsheet or for pandas."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jitstats.kinds.explanation.document import Document
from jitstats.render.spreadsheets import flat_frame

_LISTS = ("functions", "rest", "runtime", "loads", "what_if", "by_tier")


def frames(document: Document) -> dict[str, pd.DataFrame]:
    """Returns a table of the subtests, and one for each list in them. The mean over subtests has the name "total"."""
    wholes: list[Mapping[str, Any]] = [*document["subtests"]]
    if total := document["total"]:
        wholes.append({"name": "total", **total})
    found = {"subtests": flat_frame(wholes)}
    for key in _LISTS:
        found[key] = flat_frame(
            {"subtest": whole["name"], **row} for whole in wholes for row in whole.get(key) or ()
        )
    found["guarded_lines"] = flat_frame(
        {"subtest": subtest["name"], "function": each["key"], **line}
        for subtest in document["subtests"]
        for each in subtest["functions"]
        for line in each.get("guarded_lines") or ()
    )
    return {name: frame for name, frame in found.items() if not frame.empty}
