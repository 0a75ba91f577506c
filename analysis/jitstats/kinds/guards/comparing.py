"""Makes the document of `guards`, with what one build has lost or gained against another."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Literal, cast

from jitstats.kinds.guards import differences, findings
from jitstats.kinds.guards.differences import NO_CHECKS, Difference
from jitstats.kinds.guards.document import (
    Count,
    GuardDifference,
    Guards,
    Listings,
    OperationCode,
    Probed,
    ProbedBuild,
    Shares,
    Tiers,
    Unreached,
)
from jitstats.store.format import FORMAT
from jitstats.warnings import Notice, builds, listed, of_document

#: In a workload, a class has lost guards if it has so many checks in a tier...
_FEWEST_CHECKS = 100
#: ...and the share of them that is guarded falls by more than so many points.
_FALL_POINTS = 10
#: A tier is known to work in both builds if this share of its probes reach it in both.
_MOST_PROBES = 0.75

_Build = Literal["parent", "patched", "both"]


def add_up(counts: Iterable[tuple[str, Count]]) -> dict[str, Count]:
    """Sums counts by their class."""
    sums: dict[str, dict[str, int | None]] = defaultdict(dict)
    for guard_class, count in counts:
        total = sums[guard_class]
        for key, value in cast(Mapping[str, int | None], count).items():
            if value is None:
                total[key] = None
            else:
                total[key] = (total.get(key) or 0) + value
    return {guard_class: cast(Count, sums[guard_class]) for guard_class in sorted(sums)}


def _build(probed: Probed) -> ProbedBuild:
    by_tier: dict[str, list[tuple[str, Count]]] = {}
    for codes in probed["operations"].values():
        for tier, code in codes.items():
            counts = by_tier.setdefault(tier, [])
            if code:
                counts += code["classes"].items()
    tiers = {tier: add_up(counts) for tier, counts in by_tier.items() if counts}
    return {**probed, "tiers": tiers, "workload": None}


def has_guards(code: OperationCode) -> bool:
    return any(count["guarded"] for count in code["classes"].values())


def unknown(parent: Probed, patched: Probed) -> list[Unreached]:
    """Returns the pairs of an operation and a tier that may have lost a guard unseen.

    An operation that neither build compiles in a tier has no code there, provided that the tier
    works.
    """
    pairs = list(differences.side_by_side(parent, patched))
    probes = Counter(pair.tier for pair in pairs)
    reached = Counter(pair.tier for pair in pairs if pair.before and pair.after)
    missed: dict[_Build, list[tuple[str, str]]] = defaultdict(list)
    for operation, tier, before, after in pairs:
        tier_works = reached[tier] >= _MOST_PROBES * probes[tier]
        if after and not before:
            missed["parent"].append((operation, tier))
        elif before and not after and has_guards(before):
            missed["patched"].append((operation, tier))
        elif not before and not after and not tier_works:
            missed["both"].append((operation, tier))
    unreached: list[Unreached] = []
    for build, places in missed.items():
        name = findings.name_of("unknown", build, places)
        for operation, tier in places:
            unreached.append(
                {"operation": operation, "tier": tier, "build": build, "finding": name}
            )
    return unreached


def with_warnings(document: Guards, notices: Iterable[Notice]) -> Guards:
    """Adds warnings. One that is only about times leaves a comparison of code fit."""
    of_code = []
    for notice in [*notices, *of_document(document)]:
        is_unfit = notice.unfit and notice.type.bears_on_code
        of_code.append(notice.model_copy(update={"unfit": is_unfit}))
    return {**document, **listed(of_code)}


def _harmless(changes: list[Difference], sort: str) -> list[GuardDifference]:
    """Returns a row for each class and tier. Those in the most operations come first."""
    groups = differences.by_class_and_tier([change for change in changes if change.sort == sort])
    return [differences.row_of(group) for group in sorted(groups, key=len, reverse=True)]


def describe(
    arm: str,
    probed: Probed,
    parent: Probed | None = None,
    read: findings.CodeReader | None = None,
) -> Guards:
    """Returns the document of one build's probes, compared with its parent's if it has one."""
    changes = differences.between(parent, probed) if parent else []
    losses = [change for change in changes if change.sort not in ("gained", "removed")]
    document: Guards = {
        "format": FORMAT,
        "arm": arm,
        **_build(probed),
        "parent": _build(parent) if parent else None,
        "out": None,
        "lost": findings.rows_of(losses, read),
        "gained": _harmless(changes, "gained"),
        "removed": _harmless(changes, "removed"),
        "allowed": [],
        "unknown": unknown(parent, probed) if parent else [],
        "allowed_unknown": [],
        "unused_waivers": [],
        "warnings": [],
        "warning_details": [],
    }
    return with_warnings(document, [builds.SEEN_OFF(name=name) for name in probed["seen_off"]])


def _fallen_shares(workload: str, parent: Tiers, patched: Tiers) -> Iterator[GuardDifference]:
    """Yields each class and tier in which a far smaller share of a workload's checks is guarded."""
    for tier, classes in parent.items():
        for guard_class, before in classes.items():
            after = patched.get(tier, {}).get(guard_class, NO_CHECKS)
            old_checks = before["checks"] or 0
            new_checks = after["checks"] or 0
            if min(old_checks, new_checks) < _FEWEST_CHECKS:
                continue
            fall = 100 * (before["guarded"] / old_checks - after["guarded"] / new_checks)
            if fall > _FALL_POINTS:
                difference = Difference("share", workload, tier, guard_class, before, after)
                row = differences.row_of([difference])
                # The counts of a workload vary from run to run, so they are no part of the name.
                row["finding"] = findings.name_of(guard_class, f"share in {tier}", [workload])
                yield row


def with_workload(
    document: Guards,
    shares: Shares,
    parent_shares: Shares | None,
    listings_of: Callable[[str, str], Listings],
) -> Guards:
    """Adds a workload's shares. One that has fallen far is a loss too, if no probe has shown it.

    `listings_of` takes a tier and a class.
    """
    document = {**document, "tiers": shares["tiers"], "workload": shares}
    parent = document["parent"]
    if not parent or not parent_shares:
        return document
    document["parent"] = {**parent, "tiers": parent_shares["tiers"], "workload": parent_shares}
    lost = [row for row in document["lost"] if row["change"] != "share"]
    known = {(row["class"], row["tier"]) for row in [*lost, *document["allowed"]]}
    for row in _fallen_shares(shares["name"], parent_shares["tiers"], shares["tiers"]):
        if (row["class"], row["tier"]) not in known:
            row["evidence"] = [listings_of(row["tier"], row["class"])]
            lost.append(row)
    return {**document, "lost": findings.worst_first(lost)}
