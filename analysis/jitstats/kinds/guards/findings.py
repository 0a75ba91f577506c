"""Joins the differences that have one cause into a finding, and gives it a name and listings.

A finding is stored as its rows: one for each tier, all with its name.
"""

import hashlib
import re
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple, Protocol

from jitstats.kinds.guards import differences
from jitstats.kinds.guards.differences import Difference
from jitstats.kinds.guards.document import Flaw, GuardDifference

#: A row has the listings of this many of its operations.
_MOST_LISTED = 3
_DIGEST_LENGTH = 6


class ChangedCode(Protocol):
    """The machine code behind a difference. A form is a check's instructions, without operands."""

    def lost_forms(self) -> set[str]: ...

    def unguarded_forms(self) -> set[str]: ...

    def flaw(self) -> Flaw | None: ...

    def listings(self, *, of_unguarded: bool) -> tuple[str, str]: ...


#: Gives the code of an operation, a tier and a class.
CodeReader = Callable[[str, str, str], ChangedCode]


class _Inspected(NamedTuple):
    difference: Difference
    code: ChangedCode | None

    @property
    def has_more_unguarded(self) -> bool:
        return self.difference.sort in ("unguarded", "new")

    def signs(self) -> set[Hashable]:
        """Returns what it may share with another difference of the same cause."""
        sort = self.difference.sort
        signs: set[Hashable] = {(sort, "operation", self.difference.operation)}
        if not self.code:
            signs.add(sort)
        else:
            if sort != "new":
                signs |= {(sort, "lost", form) for form in self.code.lost_forms()}
            if self.has_more_unguarded:
                signs |= self.code.unguarded_forms()
        return {(self.difference.guard_class, sign) for sign in signs}


def _by_cause(inspected: Sequence[_Inspected]) -> list[list[_Inspected]]:
    """Returns the connected components, where two differences are joined by a shared sign."""
    groups: list[tuple[set[Hashable], list[int]]] = []
    for number, member in enumerate(inspected):
        signs = member.signs()
        numbers = [number]
        apart = []
        for other_signs, other_numbers in groups:
            if signs & other_signs:
                signs |= other_signs
                numbers += other_numbers
            else:
                apart.append((other_signs, other_numbers))
        groups = [*apart, (signs, numbers)]
    in_order = sorted(sorted(numbers) for _, numbers in groups)
    return [[inspected[number] for number in numbers] for numbers in in_order]


def name_of(topic: str, subject: str, facts: Iterable[object]) -> str:
    """Returns a name that a waiver can give. It changes with the facts, whatever their order."""
    words = "-".join(re.findall(r"[a-z0-9]+", subject.lower().replace("'", "")))
    digest = hashlib.sha256("\n".join(sorted(map(repr, facts))).encode()).hexdigest()
    return f"{topic}:{words}:{digest[:_DIGEST_LENGTH]}"


def _extent(difference: Difference) -> tuple[str, str, int, int]:
    """Returns all that a waiver accepts of a difference, so that it accepts no further loss."""
    guards = difference.after["guarded"] - difference.before["guarded"]
    unguarded = differences.unguarded(difference.after) - differences.unguarded(difference.before)
    return difference.operation, difference.tier, guards, unguarded


def _row(name: str, members: Sequence[_Inspected]) -> GuardDifference:
    row = differences.row_of([member.difference for member in members])
    row["finding"] = name
    for member in members[:_MOST_LISTED]:
        if member.code:
            before, after = member.code.listings(of_unguarded=member.has_more_unguarded)
            operation = member.difference.operation
            row["evidence"].append({"operation": operation, "before": before, "after": after})
    if members[0].code and members[0].has_more_unguarded:
        row["flaw"] = members[0].code.flaw()
    return row


def _rows_of_finding(members: Sequence[_Inspected]) -> list[GuardDifference]:
    worst_first = sorted(members, key=lambda member: member.difference.rank())
    worst = worst_first[0].difference
    extents = [_extent(member.difference) for member in members]
    name = name_of(worst.guard_class, worst.operation, extents)
    by_tier: dict[str, list[_Inspected]] = {}
    for member in worst_first:
        by_tier.setdefault(member.difference.tier, []).append(member)
    return [_row(name, of_tier) for of_tier in by_tier.values()]


def by_name(rows: Iterable[GuardDifference]) -> dict[str, list[GuardDifference]]:
    """Returns the rows of each finding, with the worst finding first. So is its worst row."""
    findings: dict[str, list[GuardDifference]] = {}
    for row in rows:
        findings.setdefault(row["finding"] or "", []).append(row)

    def rank(name: str) -> tuple[int, bool, int, str]:
        worst = findings[name][0]
        operations = sum(len(row["operations"]) for row in findings[name])
        sort = differences.SORTS.index(worst["change"])
        return sort, not worst["left_without_guard"], -operations, name

    return {name: findings[name] for name in sorted(findings, key=rank)}


def worst_first(rows: Iterable[GuardDifference]) -> list[GuardDifference]:
    return [row for finding in by_name(rows).values() for row in finding]


def rows_of(losses: Sequence[Difference], read: CodeReader | None) -> list[GuardDifference]:
    """Returns the rows of all findings. Without the code, those of one class and sort are one."""
    inspected = []
    for loss in losses:
        code = read(loss.operation, loss.tier, loss.guard_class) if read else None
        inspected.append(_Inspected(loss, code))
    return worst_first(row for cause in _by_cause(inspected) for row in _rows_of_finding(cause))
