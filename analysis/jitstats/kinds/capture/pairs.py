"""Executed pairs of a cmov and a dependent load, as plain rows: for a paper's first figure, and for a dataset."""

import json
from collections import Counter
from typing import TypedDict

import pandas as pd

from jitstats.kinds.capture import tables
from jitstats.kinds.capture.stored import CapturedCode
from jitstats.stats.estimator import Bounds


class Pairs(TypedDict):
    """These are of one subtest, per 1,000 executed instructions."""

    workload: str
    subtest: str
    arm: str
    classes: dict[str, float]
    #: Its interval says how much the rate varies within the work.
    per_1000: Bounds


def of_capture(document: tables.Document, workload: str) -> list[Pairs]:
    """Returns the pairs of the arm with the most sites, where every instruction was counted."""
    capture = tables.richest(document)
    if not capture:
        return []
    pairs: list[Pairs] = []
    for subtest, part in capture["by_subtest"].items():
        exact = part.get("exact")
        if not exact or "cmov_load_by_class" not in exact:
            continue
        counts = exact["cmov_load_by_class"]
        pairs.append(
            {
                "workload": workload,
                "subtest": subtest,
                "arm": tables.label(capture),
                "classes": {name: 1000 * counts[name] / exact["instructions"] for name in counts},
                "per_1000": part["dynamic"]["per_1000"]["cmov_load"],
            }
        )
    return pairs


def rates(code: CapturedCode) -> pd.DataFrame:
    """Returns the executions by arm, subtest, tier, class and distance to the load, along the paths that were taken.

    It is empty unless every instruction was counted. A cmov that fed no load has no distance.
    """
    instructions = {
        (capture["arm"] or capture.get("file"), name): part["exact"]["instructions"]
        for capture in code.document["captures"]
        for name, part in capture["by_subtest"].items()
        if part.get("exact")
    }
    counts: Counter[tuple[str, str, str, str, int | None]] = Counter()
    for site in code.sites[code.sites["executions"] > 0].to_dict("records") if instructions else ():
        key = (
            site["file"] if pd.isna(site["arm"]) else site["arm"],
            site["subtest"],
            site["tier"],
            site["class"],
        )
        taken = {
            int(distance): count for distance, count in json.loads(site["load_distances"]).items()
        }
        for distance, count in [
            *taken.items(),
            (None, int(site["executions"]) - sum(taken.values())),
        ]:
            counts[*key, distance] += count
    rows = [
        (*key, count, instructions[key[:2]])
        for key, count in counts.items()
        if count and key[:2] in instructions
    ]
    columns = ["arm", "subtest", "tier", "class", "load_distance", "executions", "instructions"]
    table = (
        pd.DataFrame(rows, columns=columns)
        .astype({"load_distance": "Int64"})
        .sort_values(columns[:5])
    )
    return table.assign(per_1000=1000 * table["executions"] / table["instructions"]).reset_index(
        drop=True
    )
