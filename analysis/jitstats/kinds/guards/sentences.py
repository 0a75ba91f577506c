"""The document of `guards` in words."""

from collections.abc import Iterable, Sequence

from jitstats.kinds.guards.comparing import has_guards
from jitstats.kinds.guards.differences import sum_of_checks
from jitstats.kinds.guards.document import (
    MAIN_TIERS,
    ChangeSort,
    Flaw,
    GuardDifference,
    Guards,
    Unreached,
)
from jitstats.kinds.guards.findings import by_name
from jitstats.render.numbers import counted
from jitstats.render.sections import Caution
from jitstats.render.text import with_capital

#: A sentence names this many differences, and a row this many operations.
_MOST_NAMED = 3
_BUILDS = {"parent": "the parent", "patched": "the patched build", "both": "either build"}
_CHANGES: dict[ChangeSort, str] = {
    "unguarded": "a check lost its guard",
    "new": "the patched build has more checks without a guard",
    "gone": "a guard was removed, and its check may still be there",
    "ineffective": "an ineffective cmov was removed",
    "share": "far fewer of the workload's checks are guarded",
    "removed": "removed with their checks",
    "gained": "gained",
}
_FLAWS: dict[Flaw, str] = {
    "unzeroed": "there is a cmov, but its source register is not zeroed",
    "trap": "there is a cmov, but it executes only on the path to the trap",
}


def first_few(names: Iterable[str]) -> str:
    distinct = list(dict.fromkeys(names))
    text = "; ".join(distinct[:_MOST_NAMED])
    if len(distinct) > _MOST_NAMED:
        text += f"; and {len(distinct) - _MOST_NAMED} more"
    return text


def what_happened(row: GuardDifference) -> str:
    change = _CHANGES[row["change"]]
    return f"{change}: {_FLAWS[row['flaw']]}" if row["flaw"] else change


def _of_checks(guarded: int, checks: int | None) -> str:
    return f"{guarded:,}" if checks is None else f"{guarded:,} of {checks:,}"


def counts(rows: Sequence[GuardDifference]) -> str:
    """Says how many of the checks have a guard in each build, such as "1 of 1 → 0 of 3"."""
    checks_before = sum_of_checks([row["checks_before"] for row in rows])
    checks_after = sum_of_checks([row["checks_after"] for row in rows])
    before = _of_checks(sum(row["before"] for row in rows), checks_before)
    after = _of_checks(sum(row["after"] for row in rows), checks_after)
    return f"{before} → {after}"


def operations_of(rows: Sequence[GuardDifference]) -> list[str]:
    return list(dict.fromkeys(operation for row in rows for operation in row["operations"]))


def tiers_of(rows: Sequence[GuardDifference]) -> str:
    return ", ".join(dict.fromkeys(row["tier"] for row in rows))


def losses(document: Guards) -> str:
    """Says which guards were lost or are missing from new checks, as a clause."""
    are_new = {row["change"] == "new" for row in document["lost"]}
    if are_new == {True}:
        problem = "new checks have no guard"
    elif are_new == {False}:
        problem = "guards were lost"
    else:
        problem = "guards were lost, and new checks are unguarded"
    findings = list(by_name(document["lost"]).values())
    if len(findings) > 1:
        classes = " and ".join(dict.fromkeys(row["class"] for row in document["lost"]))
        return f"{problem} ({len(findings)} findings about {classes} guards)"
    [rows] = findings
    return f"{problem}: {rows[0]['class']} in {tiers_of(rows)} ({counts(rows)})"


def unreached(probes: Sequence[Unreached]) -> str:
    """Says which probes could not be compared, as a clause."""
    where = " or ".join(dict.fromkeys(_BUILDS[probe["build"]] for probe in probes))
    names = [f"{probe['operation']} in {probe['tier']}" for probe in probes]
    return f"{counted(len(probes), 'probe')} did not compile in {where} ({first_few(names)})"


def alarm(document: Guards) -> str:
    """Says what keeps a comparison from passing, or nothing."""
    if document["lost"]:
        return f"{with_capital(losses(document))}."
    if document["unknown"]:
        return f"It is not known whether guards were lost: {unreached(document['unknown'])}."
    return ""


def has_accepted(document: Guards) -> bool:
    return bool(document["allowed"] or document["allowed_unknown"])


def _answer_of_two_builds(document: Guards) -> str:
    if problem := alarm(document):
        return problem
    if has_accepted(document):
        return f"No guard of {document['arm']} was lost, apart from the accepted findings."
    return f"No guard of {document['arm']} was lost."


def _answer_of_one_build(document: Guards) -> str:
    codes = []
    for operation, by_tier in document["operations"].items():
        if operation not in document["absent"]:
            codes += [code for tier, code in by_tier.items() if tier in MAIN_TIERS]
    guarded = [code for code in codes if code and has_guards(code)]
    sentence = (
        f"With {document['arm']}, {len(guarded)} of {len(codes)} combinations of operation and "
        "tier have a guard."
    )
    if unknown := codes.count(None):
        sentence += f" For {unknown} this is unknown, because the tier did not compile the probe."
    return sentence


def answer(document: Guards) -> str:
    if document["parent"]:
        return _answer_of_two_builds(document)
    return _answer_of_one_build(document)


def _by_class(rows: Sequence[GuardDifference]) -> str:
    changes: dict[str, int] = {}
    for row in rows:
        changes[row["class"]] = changes.get(row["class"], 0) + abs(row["after"] - row["before"])
    return ", ".join(
        counted(number, f"{guard_class} guard") for guard_class, number in changes.items()
    )


def harmless(document: Guards) -> list[str]:
    """Says what changed without being a finding, and which operations one build lacks."""
    sentences = []
    if document["gained"]:
        gained = _by_class(document["gained"])
        sentences.append(f"In jitcost's test functions, the patched build adds {gained}.")
    if document["removed"]:
        removed = _by_class(document["removed"])
        sentences.append(f"The patch removes some checks, and with them {removed}.")
        sentences.append("Those do not count as lost.")
    if parent := document["parent"]:
        dropped = [name for name in document["absent"] if name not in parent["absent"]]
        if dropped:
            sentences.append(f"Operations that only the parent has: {first_few(dropped)}.")
    return [" ".join(sentences)] if sentences else []


def _unused(waived: str, document: Guards) -> str:
    sentence = f"the waiver of {waived} matches no finding."
    stem = waived.rpartition(":")[0] + ":"
    names = [*by_name(document["lost"]), *(probe["finding"] for probe in document["unknown"])]
    for name in names:
        if name.startswith(stem):
            return f"{sentence} The finding may now be {name}; review it again."
    return f"{sentence} Remove it from the file."


def cautions(document: Guards) -> list[Caution]:
    unused = [_unused(name, document) for name in document["unused_waivers"]]
    return [Caution(warning) for warning in [*document["warnings"], *unused]]
