"""Sets aside the findings that are meant: by a switch, by --allow-lost, or by a waiver."""

from collections.abc import Sequence

from jitstats.kinds.guards.document import GuardDifference, Guards, Unreached
from jitstats.kinds.guards.findings import worst_first
from jitstats.store.format import Limits


def switched_off(document: Guards, guard_class: str, because: str) -> Guards:
    """Sets the findings of a class aside for good, since the user took its mitigation away."""
    lost = []
    allowed = list(document["allowed"])
    for row in document["lost"]:
        if row["class"] == guard_class:
            allowed.append({**row, "because": because})
        else:
            lost.append(row)
    return {**document, "lost": lost, "allowed": allowed}


def _is_allowed(row: GuardDifference, allow_lost: Sequence[str]) -> bool:
    for text in allow_lost:
        guard_class, _, tier = text.partition(":")
        if guard_class in ("all", row["class"]) and tier in ("", row["tier"]):
            return True
    return False


def _without_limits(document: Guards) -> Guards:
    """Returns the document as it was before any limits set findings aside."""
    lost = list(document["lost"])
    allowed = []
    for row in document["allowed"]:
        restored = row.copy()
        if restored.pop("by_limits", False):
            del restored["because"]
            lost.append(restored)
        else:
            allowed.append(row)
    unknown = list(document["unknown"])
    for probe in document["allowed_unknown"]:
        unknown.append(probe.copy())
        del unknown[-1]["because"]
    return {**document, "lost": worst_first(lost), "allowed": allowed, "unknown": unknown}


def as_allowed(document: Guards, limits: Limits) -> Guards:
    """Sets aside what these limits accept, in place of what any others did."""
    document = _without_limits(document)
    reasons = {waiver.finding: waiver.reason for waiver in limits.waivers or []}
    lost = []
    allowed = list(document["allowed"])
    for row in document["lost"]:
        if reason := reasons.get(row["finding"] or ""):
            allowed.append({**row, "because": reason, "by_limits": True})
        elif _is_allowed(row, limits.allow_lost):
            allowed.append({**row, "because": "allowed by --allow-lost", "by_limits": True})
        else:
            lost.append(row)
    unknown = []
    allowed_unknown: list[Unreached] = []
    for probe in document["unknown"]:
        if reason := reasons.get(probe["finding"]):
            allowed_unknown.append({**probe, "because": reason})
        else:
            unknown.append(probe)
    names = {row["finding"] for row in allowed} | {probe["finding"] for probe in allowed_unknown}
    return {
        **document,
        "lost": lost,
        "allowed": allowed,
        "unknown": unknown,
        "allowed_unknown": allowed_unknown,
        "unused_waivers": [name for name in reasons if name not in names],
    }
