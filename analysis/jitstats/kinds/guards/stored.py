"""Reads what the probes of `guards` found from a manifest of any format."""

import copy
from typing import NotRequired

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from jitstats.kinds.common.validation import validated
from jitstats.kinds.guards import differences, findings
from jitstats.kinds.guards.comparing import describe, with_warnings
from jitstats.kinds.guards.document import GuardDifference, Guards, ProbedBuild
from jitstats.store import old_warnings
from jitstats.store.format import MANIFEST, Damaged, Facts, Manifest
from jitstats.warnings import listed

_FIRST_PRESENT_FORMAT = 4
_GUARDS = TypeAdapter(Guards)

_OldRow = TypedDict(
    "_OldRow", {"class": str, "tier": str, "operations": list[str], "because": NotRequired[str]}
)


class _OldLosses(TypedDict):
    lost: list[_OldRow]
    allowed: list[_OldRow]


_OLD_LOSSES = TypeAdapter(_OldLosses)


def _damaged(error: ValueError) -> Damaged:
    return Damaged(f"the guards in {MANIFEST} are damaged ({error})")


def _validated(stored: Facts) -> Guards:
    try:
        return validated(stored, _GUARDS)
    except ValueError as error:
        raise _damaged(error) from None


def _absent_operations(build: ProbedBuild) -> list[str]:
    """Returns the operations of asm.js that reached no tier, which means that a build lacks it."""
    unreached = [name for name, codes in build["operations"].items() if not any(codes.values())]
    return [name for name in unreached if name.startswith("asm.js")]


def _add_what_format_3_lacks(guards: Guards) -> Guards:
    """Adds a lack of asm.js, and the codes of warnings."""
    guards["absent"] = _absent_operations(guards)
    if guards["parent"]:
        guards["parent"]["absent"] = _absent_operations(guards["parent"])
    notices = [old_warnings.notice(sentence) for sentence in guards["warnings"]]
    guards["warning_details"] = listed(notices)["warning_details"]
    return with_warnings(guards, [])


def _as_findings(
    guards: Guards, parent: ProbedBuild, old_rows: list[_OldRow]
) -> list[GuardDifference]:
    """Returns the same losses as findings, with true counts. Their code was not kept."""
    reasons = {}
    for old_row in old_rows:
        for operation in old_row["operations"]:
            reasons[operation, old_row["tier"], old_row["class"]] = old_row.get("because")
    losses = [
        loss
        for loss in differences.between(parent, guards)
        if (loss.operation, loss.tier, loss.guard_class) in reasons
    ]
    rows = findings.rows_of(losses, None)
    for row in rows:
        if because := reasons[row["operations"][0], row["tier"], row["class"]]:
            row["because"] = because
    return rows


def _migrated(stored: Facts, of_format: int) -> Guards:
    """Works out from the counts what a document from before findings does not say."""
    try:
        old = validated(stored, _OLD_LOSSES)
    except ValueError as error:
        raise _damaged(error) from None
    # The new keys are empty at first, so that they are worked out from a validated document.
    padded = copy.deepcopy(stored)
    padded.update(lost=[], allowed=[], gained=[], removed=[])
    padded.update(unknown=[], allowed_unknown=[], unused_waivers=[])
    if of_format < _FIRST_PRESENT_FORMAT:
        padded.update(absent=[], warning_details=[])
        if isinstance(parent := padded.get("parent"), dict):
            parent["absent"] = []
    guards = _validated(padded)
    if of_format < _FIRST_PRESENT_FORMAT:
        guards = _add_what_format_3_lacks(guards)
    if build := guards["parent"]:
        compared = describe(guards["arm"], guards, build)
        guards["gained"] = compared["gained"]
        guards["removed"] = compared["removed"]
        guards["unknown"] = compared["unknown"]
        guards["lost"] = _as_findings(guards, build, old["lost"])
        guards["allowed"] = _as_findings(guards, build, old["allowed"])
    return guards


def read_guards(stored: Facts, of_format: int) -> Guards:
    """Returns a stored document in the present format. It raises Damaged if it is malformed."""
    if "unused_waivers" not in stored:
        return _migrated(stored, of_format)
    return _validated(stored)


def guards_of(manifest: Manifest) -> Guards | None:
    if not manifest.guards:
        return None
    return read_guards(manifest.guards, manifest.format)
