"""Reads what the probes of `guards` found from a manifest of any format."""

import copy
from typing import cast

from jitstats.kinds.guards.document import Guards, unknown, with_warnings
from jitstats.store import old_warnings
from jitstats.store.format import Manifest
from jitstats.warnings import listed

_FIRST_PRESENT_FORMAT = 4


def _migrated(stored: Guards) -> Guards:
    """Adds what format 3 did not say: the probes that the parent missed, and a lack of asm.js."""
    guards = copy.deepcopy(stored)
    for build in filter(None, (guards, guards["parent"])):
        unreached = [name for name, tiers in build["operations"].items() if not any(tiers.values())]
        build["absent"] = [name for name in unreached if name.startswith("asm.js")]
    if guards["parent"]:
        guards["unknown"] = unknown(guards["parent"], guards)
    notices = map(old_warnings.notice, guards["warnings"])
    guards["warning_details"] = listed(notices)["warning_details"]
    return with_warnings(guards, [])


def guards_of(manifest: Manifest) -> Guards | None:
    if not manifest.guards:
        return None
    guards = cast(Guards, manifest.guards)
    return guards if manifest.format >= _FIRST_PRESENT_FORMAT else _migrated(guards)
