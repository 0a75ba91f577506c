"""The document of `guards`: which checks carry their guard, and what one build has lost or gained against another."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict, cast

from jitstats.store.format import FORMAT
from jitstats.warnings import Notice, WarningDetail, builds, listed, of_document

#: In a workload, a class has lost guards if it has so many checks in a tier and their share falls by so many points.
_FEWEST_CHECKS, _FALL_POINTS = 100, 10
#: A tier is known to work in both builds if this share of its probes reach it in both.
_MOST_PROBES = 0.75


class Count(TypedDict):
    #: This is None for a class whose checks cannot be seen without their guard.
    checks: int | None
    guarded: int
    #: The rest are for a workload. These are the guards whose result reaches the address of a load.
    guarded_loads: NotRequired[int]
    executed_checks: NotRequired[int | None]
    executed_guarded: NotRequired[int]
    executed_guarded_loads: NotRequired[int]


Tiers = dict[str, dict[str, Count]]
#: This is an operation's code in one tier.
Code = TypedDict("Code", {"branches": int, "classes": dict[str, Count]})


class Probed(TypedDict):
    engine: dict[str, str]
    #: By operation and tier. None is a tier that the probe did not reach.
    operations: dict[str, dict[str, Code | None]]
    #: These mitigations were asked for, and the build's options or its canary show them to be off.
    seen_off: list[str]
    #: The build is known not to have these operations, as Firefox 157 has no asm.js.
    absent: list[str]


Shares = TypedDict(
    "Shares", {"name": str, "tiers": Tiers, "loads": int, "executed_loads": int | None}
)
Difference = TypedDict(
    "Difference",
    {
        "class": str,
        "tier": str,
        "before": int,
        "after": int,
        "before_pct": float,
        "after_pct": float,
        "operations": list[str],
        "because": NotRequired[str],
    },
)
_Unknown = TypedDict(
    "_Unknown", {"operation": str, "tier": str, "build": Literal["parent", "patched", "both"]}
)


class Build(Probed):
    #: These are the workload's if there is one, and else the sums over the probes.
    tiers: Tiers
    workload: Shares | None


class Guards(Build):
    format: int
    arm: str
    parent: Build | None
    lost: list[Difference]
    gained: list[Difference]
    #: These guards went together with the checks that they followed.
    removed: list[Difference]
    #: These losses are meant.
    allowed: list[Difference]
    #: These may have lost a guard unseen, because their probe did not reach its tier in that build.
    unknown: list[_Unknown]
    warnings: list[str]
    warning_details: list[WarningDetail]
    #: This is the results folder with the workload's code.
    out: str | None


def add_up(counts: Iterable[tuple[str, Count]]) -> dict[str, Count]:
    """Sums counts by their class."""
    sums: dict[str, dict[str, Any]] = defaultdict(dict)
    for kind, count in counts:
        for key, value in cast(Mapping[str, int | None], count).items():
            sums[kind][key] = None if value is None else sums[kind].get(key, 0) + value
    return cast(dict[str, Count], dict(sorted(sums.items())))


def _build(probed: Probed) -> Build:
    counts: dict[str, list[tuple[str, Count]]] = defaultdict(list)
    for tiers in probed["operations"].values():
        for tier, code in tiers.items():
            counts[tier] += code["classes"].items() if code else []
    return {
        **probed,
        "tiers": {tier: add_up(own) for tier, own in counts.items() if own},
        "workload": None,
    }


def _count(code: Code, kind: str) -> Count:
    return code["classes"].get(kind, {"checks": 0, "guarded": 0})


def _unguarded(count: Count) -> int:
    return max((count["checks"] or 0) - count["guarded"], 0)


def _outcome(before: Code, after: Code, kind: str) -> str | None:
    """Fewer guards are a loss, unless as many branches went too and no check is left bare.

    Dropping a guard leaves its branch, and a patch that proves a check needless takes both away.
    """
    old, new = _count(before, kind), _count(after, kind)
    fewer = old["guarded"] - new["guarded"]
    if fewer <= 0:
        return "gained" if fewer else None
    with_their_checks = old["checks"] and before["branches"] - after["branches"] >= fewer
    return "removed" if with_their_checks and _unguarded(new) <= _unguarded(old) else "lost"


def _difference(kind: str, tier: str, pairs: Mapping[str, tuple[Count, Count]]) -> Difference:
    """Some checks are seen only by their guard, so both shares are of the larger number of checks."""
    before, after = (sum(pair[side]["guarded"] for pair in pairs.values()) for side in (0, 1))
    checks = sum(
        max(count["checks"] or count["guarded"] for count in pair) for pair in pairs.values()
    )
    return {
        "class": kind,
        "tier": tier,
        "before": before,
        "after": after,
        "before_pct": 100 * before / checks,
        "after_pct": 100 * after / checks,
        "operations": list(pairs),
    }


def _side_by_side(
    before: Probed, after: Probed
) -> Iterator[tuple[str, str, Code | None, Code | None]]:
    """Yields each operation that both builds have, and each of its tiers, with its code in both."""
    for name in before["operations"] | after["operations"]:
        if name in before["absent"] or name in after["absent"]:
            continue
        old = before["operations"].get(name, {})
        new = after["operations"].get(name, {})
        for tier in old | new:
            yield name, tier, old.get(tier), new.get(tier)


def unknown(before: Probed, after: Probed) -> list[_Unknown]:
    """Returns the pairs of an operation and a tier that may have lost a guard unseen.

    An operation that neither build compiles in a tier has no code there, provided that the tier works.
    """
    pairs = list(_side_by_side(before, after))
    probes = Counter(tier for _, tier, _, _ in pairs)
    reached = Counter(tier for _, tier, old, new in pairs if old and new)
    found: list[_Unknown] = []
    for name, tier, old, new in pairs:
        if new and not old:
            found.append({"operation": name, "tier": tier, "build": "parent"})
        elif old and not new and any(count["guarded"] for count in old["classes"].values()):
            found.append({"operation": name, "tier": tier, "build": "patched"})
        elif not (old or new) and reached[tier] < _MOST_PROBES * probes[tier]:
            found.append({"operation": name, "tier": tier, "build": "both"})
    return found


def with_warnings(document: Guards, notices: Iterable[Notice]) -> Guards:
    """Adds warnings. One that is only about times leaves a comparison of code fit."""
    of_code = [
        notice.model_copy(update={"unfit": notice.unfit and notice.type.bears_on_code})
        for notice in [*notices, *of_document(document)]
    ]
    return {**document, **listed(of_code)}


def describe(arm: str, probed: Probed, parent: Probed | None = None) -> Guards:
    document: Guards = {
        "format": FORMAT,
        "arm": arm,
        **_build(probed),
        "parent": _build(parent) if parent else None,
        "out": None,
        "lost": [],
        "gained": [],
        "removed": [],
        "allowed": [],
        "unknown": unknown(parent, probed) if parent else [],
        "warnings": [],
        "warning_details": [],
    }
    moved: dict[tuple[str, str, str], dict[str, tuple[Count, Count]]] = defaultdict(dict)
    for name, tier, before, after in _side_by_side(parent, probed) if parent else ():
        if not (before and after):
            continue
        for kind in before["classes"] | after["classes"]:
            if outcome := _outcome(before, after, kind):
                moved[outcome, kind, tier][name] = _count(before, kind), _count(after, kind)
    lists = {"lost": document["lost"], "gained": document["gained"], "removed": document["removed"]}
    for (outcome, kind, tier), pairs in sorted(moved.items(), key=lambda item: -len(item[1])):
        lists[outcome].append(_difference(kind, tier, pairs))
    return with_warnings(document, [builds.SEEN_OFF(name=name) for name in probed["seen_off"]])


def with_workload(document: Guards, own: Shares, parents: Shares | None) -> Guards:
    """Adds a workload's shares. One that has fallen far is a loss too, where no probe has shown it."""
    document = {**document, "tiers": own["tiers"], "workload": own, "lost": list(document["lost"])}
    if not (document["parent"] and parents):
        return document
    document["parent"] = {**document["parent"], "tiers": parents["tiers"], "workload": parents}
    known = {(each["class"], each["tier"]) for each in [*document["lost"], *document["allowed"]]}
    for tier, classes in parents["tiers"].items():
        for kind, before in classes.items():
            after = own["tiers"].get(tier, {}).get(kind, {"checks": 0, "guarded": 0})
            old_checks, new_checks = before["checks"] or 0, after["checks"] or 0
            if (kind, tier) in known or min(old_checks, new_checks) < _FEWEST_CHECKS:
                continue
            found = _difference(kind, tier, {own["name"]: (before, after)})
            found["before_pct"] = 100 * before["guarded"] / old_checks
            found["after_pct"] = 100 * after["guarded"] / new_checks
            if found["before_pct"] - found["after_pct"] > _FALL_POINTS:
                document["lost"].append(found)
    return document


def allowing(
    document: Guards, meant: Sequence[tuple[str | None, str | None]], because: str
) -> Guards:
    """Sets the losses aside that are of one of those classes and tiers. None stands for any."""
    lost, allowed = [], list(document["allowed"])
    for each in document["lost"]:
        if any(
            kind in (None, each["class"]) and tier in (None, each["tier"]) for kind, tier in meant
        ):
            allowed.append({**each, "because": because})
        else:
            lost.append(each)
    return {**document, "lost": lost, "allowed": allowed}


def as_allowed(document: Guards, allow_lost: Sequence[str]) -> Guards:
    """Sets the losses aside that those values of --allow-lost name."""
    meant = []
    for text in allow_lost:
        kind, _, tier = text.partition(":")
        meant.append((None if kind == "all" else kind, tier or None))
    return allowing(document, meant, "--allow-lost says so")
