"""The checks of a stored capture that its types cannot make."""

from collections.abc import Set

from jitasm.capture.documents import CodeSummary, Description
from jitstats.kinds.capture.document import Document, OfArm
from jitstats.store import files
from jitstats.store.format import CAPTURE_SUMMARY, ResultsError
from jitstats.store.results import Results


def _classes_listed(part: CodeSummary) -> list[Set[str]]:
    """Returns the keys of each of a part's tables that have an entry for every class."""
    listed: list[Set[str]] = []
    for counts in (part, part["workload"], part["shared"], part["wasm"]):
        if counts:
            listed.append(counts["classes"].keys())
    if dynamic := part["dynamic"]:
        for rates in (dynamic, *dynamic["by_tier"].values()):
            if rates["per_1000"]:
                listed.append(rates["per_1000"]["classes"].keys())
    if exact := part["exact"]:
        for counted in (exact, *exact["by_tier"].values()):
            listed.append(counted["counts"]["classes"].keys())
    return listed


def _require_executed_instructions(part: CodeSummary) -> None:
    """Raises ValueError unless the numbers are there that rates are divided by."""
    totals = []
    if dynamic := part["dynamic"]:
        if "native" not in dynamic["by_tier"]:
            raise ValueError("it lacks the instructions of native code")
        totals.append(dynamic["instructions"])
    if exact := part["exact"]:
        totals += [rates["instructions"] for rates in (exact, *exact["by_tier"].values())]
    if not all(totals):
        raise ValueError("it has rates of no instructions")


def _require_consistent_capture(capture: Description, classes: Set[str]) -> None:
    listed: list[Set[str]] = [counts["classes"].keys() for counts in capture["by_tier"].values()]
    for part in (capture, *capture["by_subtest"].values()):
        listed += _classes_listed(part)
        if capture["exact"] and not part["exact"]:
            raise ValueError("it lacks the exact counts of a subtest")
    if any(names != classes for names in listed):
        raise ValueError("its tables have different classes")
    _require_executed_instructions(capture)
    for distances in (capture["distances"]["static"], capture["distances"]["dynamic"]):
        if distances and not all(distance.isdecimal() for distance in distances["at"]):
            raise ValueError("it has a distance that is not a number")


def require_consistent(document: Document) -> None:
    """Raises ValueError if the parts of a summary do not fit together."""
    captures = document["captures"]
    if not captures:
        raise ValueError("it has no capture")
    for capture in captures:
        _require_consistent_capture(capture, captures[0]["classes"].keys())


def _is_verified(capture: OfArm, rows: Results) -> bool:
    if not capture["verified"]:
        return False
    for key, wanted in capture["wanted"].items():
        if wanted is not None and wanted != capture["observed"].get(key):
            return False
    arm = capture["arm"]
    # In formats 1 and 2, a capture that joined a study kept no launches of its own.
    if rows.manifest.holds_only_code:
        launches = [launch for launch in rows.launch_rows if launch.arm == arm]
        if not any(launch.verified for launch in launches):
            return False
    if rows.manifest.files:
        subtests = {sample.subtest for sample in rows.verified_rows if sample.arm == arm}
        return capture["by_subtest"].keys() <= subtests
    return True


def require_verified(document: Document, rows: Results) -> None:
    """Holds a summary to its digest, and each of its arms to a launch that was verified."""

    def damaged(problem: str) -> ResultsError:
        return ResultsError(
            f"{CAPTURE_SUMMARY} in {rows.folder} {problem}. "
            "Restore it from a copy, or run asm again."
        )

    for name, sha256 in rows.manifest.files.items():
        files.attached(rows.folder, name, sha256)
    of_arms = [capture for capture in document["captures"] if "verified" in capture]
    if len({capture["arm"] for capture in of_arms}) < len(of_arms):
        raise damaged("has an arm twice")
    for capture in of_arms:
        if not _is_verified(capture, rows):
            raise damaged(f"has code of {capture['arm']} from a launch that was not verified")
