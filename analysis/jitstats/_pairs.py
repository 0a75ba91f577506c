"""Executed pairs of a cmov and a dependent load, as plain rows: for a paper's first figure, and for a dataset."""

import json
from collections import Counter
from typing import TYPE_CHECKING, TypedDict

import pandas as pd

from jitstats import capture_tables
from jitstats.documents import Bounds

if TYPE_CHECKING:
    from jitstats.results import Results


class Pairs(TypedDict):
    """These are of one subtest, per 1,000 executed instructions."""

    workload: str
    subtest: str
    arm: str
    classes: dict[str, float]
    #: Its interval says how much the rate varies within the work.
    per_1000: Bounds


def of_capture(results: "Results") -> list[Pairs]:
    """Returns those of the arm with the most sites, where every instruction was counted."""
    capture, found = results.captures and capture_tables.richest(results.captures), list[Pairs]()
    for name, part in capture["by_subtest"].items() if capture else ():
        if capture and (exact := part.get("exact")) and "cmov_load_by_class" in exact:
            found.append(
                {
                    "workload": results.manifest.workload.name,
                    "subtest": name,
                    "arm": capture_tables.label(capture),
                    "classes": {
                        kind: 1000 * n / exact["instructions"] for kind, n in exact["cmov_load_by_class"].items()
                    },
                    "per_1000": part["dynamic"]["per_1000"]["cmov_load"],
                }
            )
    return found


def rates(results: "Results") -> pd.DataFrame:
    """Returns the executions by arm, subtest, tier, class and distance to the load, along the paths that were taken.

    It is empty unless every instruction was counted. A cmov that fed no load has no distance.
    """
    instructions = {
        (capture["arm"] or capture.get("file"), name): part["exact"]["instructions"]
        for capture in (results.captures or {}).get("captures", [])
        for name, part in capture["by_subtest"].items()
        if part.get("exact")
    }
    counts: Counter[tuple[str, str, str, str, int | None]] = Counter()
    for site in results.sites[results.sites["executions"] > 0].to_dict("records") if instructions else ():
        key = site["file"] if pd.isna(site["arm"]) else site["arm"], site["subtest"], site["tier"], site["class"]
        taken = {int(distance): count for distance, count in json.loads(site["load_distances"]).items()}
        for distance, count in [*taken.items(), (None, int(site["executions"]) - sum(taken.values()))]:
            counts[*key, distance] += count
    rows = [(*key, count, instructions[key[:2]]) for key, count in counts.items() if count and key[:2] in instructions]
    columns = ["arm", "subtest", "tier", "class", "load_distance", "executions", "instructions"]
    table = pd.DataFrame(rows, columns=columns).astype({"load_distance": "Int64"}).sort_values(columns[:5])
    return table.assign(per_1000=1000 * table["executions"] / table["instructions"]).reset_index(drop=True)
