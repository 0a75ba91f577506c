"""Brings a capture's summary of an earlier release up to date. The file stays as it is."""

from typing import Any

import pandas as pd

from jitasm.capture.statistics import coverage
from jitstats.kinds.capture import hot_sites
from jitstats.kinds.capture.document import Document

_FIRST_PRESENT_FORMAT = 4
_Json = dict[str, Any]


def _migrate_counts(counts: _Json, architecture: str) -> None:
    """Gives ARM64's barrier its own key. It used to be counted under x86's."""
    if "csdb" in counts:
        return
    counts["csdb"] = 0
    if architecture == "arm64":
        counts["csdb"] = counts["lfence"]
        counts["lfence"] = 0


def _migrate_exact(exact: _Json) -> None:
    exact.setdefault("growth_pct", None)
    for rates in (exact, *exact["by_tier"].values()):
        rates.setdefault("cmov_load_by_class", None)
    for function in exact["functions"]:
        function.setdefault("column", 0)


def _migrate_part(part: _Json, architecture: str) -> None:
    for counts in (part, part["workload"], part["shared"]):
        _migrate_counts(counts, architecture)
    part.setdefault("wasm", None)
    part.setdefault("exact", None)
    if part["exact"]:
        _migrate_exact(part["exact"])
    if part["dynamic"]:
        # Before there were exact counts, all windows were stepped.
        part["dynamic"].setdefault("weighted_by", "time")


def _add_executed_csdb(part: _Json) -> None:
    """Adds the executions of ARM64's barrier, from when only x86-64 code could be followed."""
    if exact := part["exact"]:
        for rates in (exact, *exact["by_tier"].values()):
            rates["counts"].setdefault("csdb", 0)
            rates["per_1000"].setdefault("csdb", 0.0)
    if dynamic := part["dynamic"]:
        for rates in (dynamic, *dynamic["by_tier"].values()):
            if rates["per_1000"]:
                rates["per_1000"].setdefault("csdb", {"estimate": 0.0, "low": None, "high": None})


def _migrate_capture(capture: _Json) -> None:
    architecture = capture["architecture"]
    for part in (capture, *capture["by_subtest"].values()):
        _migrate_part(part, architecture)
    for counts in capture["by_tier"].values():
        _migrate_counts(counts, architecture)


def migrate(summary: _Json) -> None:
    """Brings a summary up to date in place, before it is validated.

    A summary of the wrong shape raises KeyError, TypeError or AttributeError.
    """
    for capture in summary["captures"]:
        if summary["format"] < _FIRST_PRESENT_FORMAT:
            _migrate_capture(capture)
        for part in (capture, *capture["by_subtest"].values()):
            _add_executed_csdb(part)


def has_merged_coverage(document: Document) -> bool:
    """Tells whether its coverage took the copies of a function for one, as it used to."""
    is_weighted = any(capture["dynamic"] for capture in document["captures"])
    return is_weighted and document["format"] < _FIRST_PRESENT_FORMAT


def recount_coverage(document: Document, sites: pd.DataFrame) -> None:
    """Replaces each subtest's coverage with that by address."""
    for capture in document["captures"]:
        hot = hot_sites.by_subtest(sites, capture)
        for name, subtest in capture["by_subtest"].items():
            subtest["coverage"] = coverage(hot.get(name, []))
