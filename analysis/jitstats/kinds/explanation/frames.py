"""An explanation's tables with one number in each cell, for a spreadsheet or for pandas."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jitstats.kinds.explanation.document import ExplanationDocument
from jitstats.render.spreadsheets import flat_frame

#: The lists in a subtest that each make a table.
_LISTS = ("functions", "rest", "runtime", "loads", "what_if", "by_tier")


def _guarded_lines(document: ExplanationDocument) -> list[dict[str, object]]:
    rows = []
    for subtest in document["subtests"]:
        for function in subtest["functions"]:
            for line in function["guarded_lines"] or []:
                rows.append({"subtest": subtest["name"], "function": function["key"], **line})
    return rows


def frames(document: ExplanationDocument) -> dict[str, pd.DataFrame]:
    """Returns a table of the subtests, and one for each list in them.

    The mean over the subtests has the name "total".
    """
    subtests: list[Mapping[str, Any]] = list(document["subtests"])
    if total := document["total"]:
        subtests.append({"name": "total", **total})
    tables = {"subtests": flat_frame(subtests)}
    for key in _LISTS:
        rows = []
        for subtest in subtests:
            for row in subtest.get(key) or []:
                rows.append({"subtest": subtest["name"], **row})
        tables[key] = flat_frame(rows)
    tables["guarded_lines"] = flat_frame(_guarded_lines(document))
    return {name: table for name, table in tables.items() if not table.empty}
