"""Executed pairs of a cmov and a dependent load, as rows for a figure and for a dataset."""

import json
from collections import Counter
from typing import TypedDict

import pandas as pd

from jitasm.classify.rules import MASK
from jitstats.kinds.capture.document import Document, engine_of, label, richest
from jitstats.kinds.capture.stored import CapturedCode
from jitstats.stats.estimator import Bounds

_KEY_COLUMNS = ["arm", "subtest", "tier", "class", "idiom", "load_distance"]
#: The values of those columns in one row.
_Key = tuple[str, str, str, str, str, int | None]


class Pairs(TypedDict):
    """The pairs that one subtest executes, per 1,000 instructions."""

    workload: str
    subtest: str
    arm: str
    classes: dict[str, float]
    #: The interval says how much the rate varies within the work.
    per_1000: Bounds
    architecture: str


def of_capture(document: Document, workload: str) -> list[Pairs]:
    """Returns the pairs of the arm with the most sites, where every instruction was counted."""
    capture = richest(document)
    if not capture:
        return []
    pairs: list[Pairs] = []
    for name, subtest in capture["by_subtest"].items():
        exact = subtest["exact"]
        if not exact or exact["cmov_load_by_class"] is None:
            continue
        over_windows = subtest["dynamic"]["per_1000"] if subtest["dynamic"] else None
        if not over_windows or not over_windows["cmov_load"]:
            continue
        classes = {
            guard_class: 1000 * count / exact["instructions"]
            for guard_class, count in exact["cmov_load_by_class"].items()
        }
        pairs.append(
            Pairs(
                workload=workload,
                subtest=name,
                arm=label(capture),
                classes=classes,
                per_1000=over_windows["cmov_load"],
                architecture=capture["architecture"],
            )
        )
    return pairs


def _counted_instructions(document: Document) -> dict[tuple[str, str], int]:
    """Returns the instructions that were counted exactly, by arm and subtest."""
    instructions = {}
    for capture in document["captures"]:
        for name, subtest in capture["by_subtest"].items():
            if subtest["exact"]:
                instructions[label(capture), name] = subtest["exact"]["instructions"]
    return instructions


def _executions(sites: pd.DataFrame) -> Counter[_Key]:
    executions: Counter[_Key] = Counter()
    for site in sites[sites["executions"] > 0].to_dict("records"):
        arm = site["file"] if pd.isna(site["arm"]) else site["arm"]
        key = (arm, site["subtest"], site["tier"], site["class"], site["idiom"])
        is_cmov = site["idiom"] != MASK
        by_distance = json.loads(site["load_distances"]) if is_cmov else {}
        for distance, count in by_distance.items():
            executions[*key, int(distance)] += count
        executions[*key, None] += int(site["executions"]) - sum(by_distance.values())
    return executions


def rates(code: CapturedCode, suite: str) -> pd.DataFrame:
    """Returns the executions by arm, subtest, tier, class, idiom and distance to the load.

    Distances are along the paths that were taken. Only a cmov that fed a load has one, so the rows
    within the window add up to `cmov_load`. It is empty unless every instruction was counted.
    """
    instructions = _counted_instructions(code.document)
    rows = []
    if instructions:
        for key, count in _executions(code.sites).items():
            arm_and_subtest = key[:2]
            if count and arm_and_subtest in instructions:
                rows.append((*key, count, instructions[arm_and_subtest]))
    table = pd.DataFrame(rows, columns=[*_KEY_COLUMNS, "executions", "instructions"])
    table = table.astype({"load_distance": "Int64"}).sort_values(_KEY_COLUMNS)
    table["per_1000"] = 1000 * table["executions"] / table["instructions"]
    table["suite"] = suite
    captures = {label(capture): capture for capture in code.document["captures"]}
    table["engine"] = [engine_of(captures[arm]) for arm in table["arm"]]
    table["architecture"] = [captures[arm]["architecture"] for arm in table["arm"]]
    return table.reset_index(drop=True)
