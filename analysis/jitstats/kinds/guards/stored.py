"""Reads what the probes of `guards` found from a manifest of any format."""

import copy

from pydantic import TypeAdapter

from jitstats.kinds.common.validation import validated
from jitstats.kinds.guards.comparing import unknown, with_warnings
from jitstats.kinds.guards.document import Guards, ProbedBuild
from jitstats.store import old_warnings
from jitstats.store.format import MANIFEST, Damaged, Facts, Manifest
from jitstats.warnings import listed

_FIRST_PRESENT_FORMAT = 4
_GUARDS = TypeAdapter(Guards)


def _validated(stored: Facts) -> Guards:
    try:
        return validated(stored, _GUARDS)
    except ValueError as error:
        raise Damaged(f"the guards in {MANIFEST} are damaged ({error})") from None


def _absent_operations(build: ProbedBuild) -> list[str]:
    """Returns the operations of asm.js that reached no tier, which means that a build lacks it."""
    unreached = [name for name, codes in build["operations"].items() if not any(codes.values())]
    return [name for name in unreached if name.startswith("asm.js")]


def _migrated(stored: Facts) -> Guards:
    """Adds what format 3 did not say: the probes that the parent missed, and a lack of asm.js."""
    # The new keys are empty at first, so that they are worked out from a validated document.
    padded = copy.deepcopy(stored)
    padded.update(absent=[], unknown=[], warning_details=[])
    if isinstance(parent := padded.get("parent"), dict):
        parent["absent"] = []
    guards = _validated(padded)

    guards["absent"] = _absent_operations(guards)
    if guards["parent"]:
        guards["parent"]["absent"] = _absent_operations(guards["parent"])
        guards["unknown"] = unknown(guards["parent"], guards)
    notices = [old_warnings.notice(sentence) for sentence in guards["warnings"]]
    guards["warning_details"] = listed(notices)["warning_details"]
    return with_warnings(guards, [])


def read_guards(stored: Facts, of_format: int) -> Guards:
    """Returns a stored document in the present format. It raises Damaged if it is malformed."""
    if of_format < _FIRST_PRESENT_FORMAT:
        return _migrated(stored)
    return _validated(stored)


def guards_of(manifest: Manifest) -> Guards | None:
    if not manifest.guards:
        return None
    return read_guards(manifest.guards, manifest.format)
