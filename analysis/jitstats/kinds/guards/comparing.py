"""Makes the document of `guards`, with what one build has lost or gained against another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, cast

from jitstats.kinds.guards.document import (
    Code,
    Count,
    GuardDifference,
    Guards,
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
_NO_CHECKS: Count = {"checks": 0, "guarded": 0}

_Change = Literal["lost", "gained", "removed"]
#: The counts in the parent and in the patched build, by operation.
_CountPairs = dict[str, tuple[Count, Count]]


class _ProbePair(NamedTuple):
    """An operation's code in one tier of both builds."""

    operation: str
    tier: str
    before: Code | None
    after: Code | None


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


def _count(code: Code, guard_class: str) -> Count:
    return code["classes"].get(guard_class, _NO_CHECKS)


def _unguarded(count: Count) -> int:
    return max((count["checks"] or 0) - count["guarded"], 0)


def has_guards(code: Code) -> bool:
    return any(count["guarded"] for count in code["classes"].values())


def _change(before: Code, after: Code, guard_class: str) -> _Change | None:
    """Says what became of the guards of one class, if their number changed.

    Fewer guards are a loss, unless as many branches went too and no check is left bare. Dropping a
    guard leaves its branch, and a patch that proves a check needless takes both away.
    """
    old, new = _count(before, guard_class), _count(after, guard_class)
    fewer_guards = old["guarded"] - new["guarded"]
    if fewer_guards == 0:
        return None
    if fewer_guards < 0:
        return "gained"
    fewer_branches = before["branches"] - after["branches"]
    went_with_their_checks = old["checks"] and fewer_branches >= fewer_guards
    if went_with_their_checks and _unguarded(new) <= _unguarded(old):
        return "removed"
    return "lost"


def _difference(guard_class: str, tier: str, pairs: _CountPairs) -> GuardDifference:
    """Sums the guards of some operations in both builds.

    Some checks are seen only by their guard, so both shares are of the larger number of checks.
    """
    before = 0
    after = 0
    checks = 0
    for old, new in pairs.values():
        before += old["guarded"]
        after += new["guarded"]
        checks += max(old["checks"] or old["guarded"], new["checks"] or new["guarded"])
    return {
        "class": guard_class,
        "tier": tier,
        "before": before,
        "after": after,
        "before_pct": 100 * before / checks,
        "after_pct": 100 * after / checks,
        "operations": list(pairs),
    }


def _side_by_side(before: Probed, after: Probed) -> Iterator[_ProbePair]:
    """Yields each tier of each operation that both builds have."""
    for operation in before["operations"] | after["operations"]:
        if operation in before["absent"] or operation in after["absent"]:
            continue
        old = before["operations"].get(operation, {})
        new = after["operations"].get(operation, {})
        for tier in old | new:
            yield _ProbePair(operation, tier, old.get(tier), new.get(tier))


def _differences(parent: Probed, patched: Probed) -> dict[_Change, list[GuardDifference]]:
    """Returns the differences of each sort. Those in the most operations come first."""
    changed: dict[tuple[_Change, str, str], _CountPairs] = defaultdict(dict)
    for operation, tier, before, after in _side_by_side(parent, patched):
        if not before or not after:
            continue
        for guard_class in before["classes"] | after["classes"]:
            if change := _change(before, after, guard_class):
                counts = _count(before, guard_class), _count(after, guard_class)
                changed[change, guard_class, tier][operation] = counts
    widest_first = sorted(changed.items(), key=lambda item: len(item[1]), reverse=True)
    differences: dict[_Change, list[GuardDifference]] = defaultdict(list)
    for (change, guard_class, tier), pairs in widest_first:
        differences[change].append(_difference(guard_class, tier, pairs))
    return differences


def unknown(parent: Probed, patched: Probed) -> list[Unreached]:
    """Returns the pairs of an operation and a tier that may have lost a guard unseen.

    An operation that neither build compiles in a tier has no code there, provided that the tier
    works.
    """
    pairs = list(_side_by_side(parent, patched))
    probes = Counter(pair.tier for pair in pairs)
    reached = Counter(pair.tier for pair in pairs if pair.before and pair.after)
    unreached: list[Unreached] = []
    for operation, tier, before, after in pairs:
        tier_works = reached[tier] >= _MOST_PROBES * probes[tier]
        if after and not before:
            unreached.append({"operation": operation, "tier": tier, "build": "parent"})
        elif before and not after and has_guards(before):
            unreached.append({"operation": operation, "tier": tier, "build": "patched"})
        elif not before and not after and not tier_works:
            unreached.append({"operation": operation, "tier": tier, "build": "both"})
    return unreached


def with_warnings(document: Guards, notices: Iterable[Notice]) -> Guards:
    """Adds warnings. One that is only about times leaves a comparison of code fit."""
    of_code = []
    for notice in [*notices, *of_document(document)]:
        is_unfit = notice.unfit and notice.type.bears_on_code
        of_code.append(notice.model_copy(update={"unfit": is_unfit}))
    return {**document, **listed(of_code)}


def describe(arm: str, probed: Probed, parent: Probed | None = None) -> Guards:
    """Returns the document of one build's probes, compared with its parent's if it has one."""
    differences = _differences(parent, probed) if parent else {}
    document: Guards = {
        "format": FORMAT,
        "arm": arm,
        **_build(probed),
        "parent": _build(parent) if parent else None,
        "out": None,
        "lost": differences.get("lost", []),
        "gained": differences.get("gained", []),
        "removed": differences.get("removed", []),
        "allowed": [],
        "unknown": unknown(parent, probed) if parent else [],
        "warnings": [],
        "warning_details": [],
    }
    return with_warnings(document, [builds.SEEN_OFF(name=name) for name in probed["seen_off"]])


def _fallen_shares(workload: str, parent: Tiers, patched: Tiers) -> Iterator[GuardDifference]:
    """Yields each class and tier in which a far smaller share of a workload's checks is guarded."""
    for tier, classes in parent.items():
        for guard_class, before in classes.items():
            after = patched.get(tier, {}).get(guard_class, _NO_CHECKS)
            old_checks = before["checks"] or 0
            new_checks = after["checks"] or 0
            if min(old_checks, new_checks) < _FEWEST_CHECKS:
                continue
            difference = _difference(guard_class, tier, {workload: (before, after)})
            difference["before_pct"] = 100 * before["guarded"] / old_checks
            difference["after_pct"] = 100 * after["guarded"] / new_checks
            if difference["before_pct"] - difference["after_pct"] > _FALL_POINTS:
                yield difference


def with_workload(document: Guards, shares: Shares, parent_shares: Shares | None) -> Guards:
    """Adds a workload's shares. One that has fallen far is a loss too, if no probe has shown it."""
    document = {**document, "tiers": shares["tiers"], "workload": shares}
    parent = document["parent"]
    if not parent or not parent_shares:
        return document
    document["parent"] = {**parent, "tiers": parent_shares["tiers"], "workload": parent_shares}
    lost = list(document["lost"])
    known = {(loss["class"], loss["tier"]) for loss in [*lost, *document["allowed"]]}
    for loss in _fallen_shares(shares["name"], parent_shares["tiers"], shares["tiers"]):
        if (loss["class"], loss["tier"]) not in known:
            lost.append(loss)
    return {**document, "lost": lost}


def _is_of(loss: GuardDifference, guard_class: str | None, tier: str | None) -> bool:
    return guard_class in (None, loss["class"]) and tier in (None, loss["tier"])


def allowing(
    document: Guards, meant: Sequence[tuple[str | None, str | None]], because: str
) -> Guards:
    """Sets the losses aside that are of one of those classes and tiers. None stands for any."""
    lost = []
    allowed = list(document["allowed"])
    for loss in document["lost"]:
        if any(_is_of(loss, guard_class, tier) for guard_class, tier in meant):
            allowed.append({**loss, "because": because})
        else:
            lost.append(loss)
    return {**document, "lost": lost, "allowed": allowed}


def as_allowed(document: Guards, allow_lost: Sequence[str]) -> Guards:
    """Sets the losses aside that those values of --allow-lost name."""
    meant = []
    for text in allow_lost:
        guard_class, _, tier = text.partition(":")
        meant.append((None if guard_class == "all" else guard_class, tier or None))
    return allowing(document, meant, "--allow-lost says so")
