"""Says what became of the guards of each operation, from the counts of two builds."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args

from jitstats.kinds.guards.document import ChangeSort, Count, GuardDifference, OperationCode, Probed

NO_CHECKS: Count = {"checks": 0, "guarded": 0}
_NO_CODE: OperationCode = {"branches": 0, "classes": {}}
#: The worst comes first.
SORTS: tuple[ChangeSort, ...] = get_args(ChangeSort)


class ProbePair(NamedTuple):
    """An operation's code in one tier of both builds."""

    operation: str
    tier: str
    before: OperationCode | None
    after: OperationCode | None


class Difference(NamedTuple):
    """A change in the checks of one class, in one operation and tier."""

    sort: ChangeSort
    operation: str
    tier: str
    guard_class: str
    before: Count
    after: Count

    @property
    def leaves_no_guard(self) -> bool:
        return self.sort == "unguarded" and not self.after["guarded"]

    def rank(self) -> tuple[int, bool]:
        """Returns a key that sorts the worst first."""
        return SORTS.index(self.sort), not self.leaves_no_guard


def count_of(code: OperationCode | None, guard_class: str) -> Count:
    return (code or _NO_CODE)["classes"].get(guard_class, NO_CHECKS)


def unguarded(count: Count) -> int:
    return max((count["checks"] or 0) - count["guarded"], 0)


def _sort_of(before: OperationCode, after: OperationCode, guard_class: str) -> ChangeSort | None:
    """Says what became of the checks of one class, if anything did.

    Dropping a guard leaves its branch, and a patch that proves a check needless takes both away.
    """
    old = count_of(before, guard_class)
    new = count_of(after, guard_class)
    fewer_guards = old["guarded"] - new["guarded"]
    fewer_branches = before["branches"] - after["branches"]
    more_unguarded = unguarded(new) - unguarded(old)
    more_ineffective = new.get("ineffective", 0) - old.get("ineffective", 0)
    if fewer_guards > 0:
        if more_unguarded > 0:
            return "unguarded"
        return "removed" if old["checks"] and fewer_branches >= fewer_guards else "gone"
    # A branch that both builds have may be recognised only by the cmov that one of them adds.
    only_came_into_view = fewer_branches == 0 and more_unguarded <= more_ineffective
    if more_unguarded > 0 and not only_came_into_view:
        return "new"
    if fewer_guards < 0:
        return "gained"
    if -more_ineffective > max(fewer_branches, 0):
        return "ineffective"
    return None


def side_by_side(before: Probed, after: Probed) -> Iterator[ProbePair]:
    """Yields each tier of each operation that both builds have."""
    for operation in before["operations"] | after["operations"]:
        if operation in before["absent"] or operation in after["absent"]:
            continue
        old = before["operations"].get(operation, {})
        new = after["operations"].get(operation, {})
        for tier in old | new:
            yield ProbePair(operation, tier, old.get(tier), new.get(tier))


def _of_new_operations(parent: Probed, patched: Probed) -> Iterator[Difference]:
    """Yields the checks of operations that only the patched build has, where none has a guard."""
    for operation in parent["absent"]:
        for tier, code in patched["operations"].get(operation, {}).items():
            for guard_class, count in (code or _NO_CODE)["classes"].items():
                if not count["guarded"]:
                    yield Difference("new", operation, tier, guard_class, NO_CHECKS, count)


def between(parent: Probed, patched: Probed) -> list[Difference]:
    """Returns all differences, in the order of the probes."""
    differences = []
    for operation, tier, before, after in side_by_side(parent, patched):
        if not before or not after:
            continue
        # A stub is missing from the parent if the tier that asks for it did not compile there.
        if before == _NO_CODE and None in parent["operations"][operation].values():
            continue
        for guard_class in before["classes"] | after["classes"]:
            if sort := _sort_of(before, after, guard_class):
                counts = count_of(before, guard_class), count_of(after, guard_class)
                differences.append(Difference(sort, operation, tier, guard_class, *counts))
    return [*differences, *_of_new_operations(parent, patched)]


def sum_of_checks(checks: Sequence[int | None]) -> int | None:
    """Adds numbers of checks up. None stands for checks that cannot be seen without a guard."""
    return None if None in checks else sum(filter(None, checks))


def _percent(guarded: int, checks: int | None) -> float | None:
    if not guarded:
        return 0.0
    return 100 * guarded / checks if checks else None


def row_of(differences: Sequence[Difference]) -> GuardDifference:
    """Sums up differences of one class and tier. The row belongs to no finding yet."""
    worst = min(differences, key=Difference.rank)
    before = sum(difference.before["guarded"] for difference in differences)
    after = sum(difference.after["guarded"] for difference in differences)
    checks_before = sum_of_checks([difference.before["checks"] for difference in differences])
    checks_after = sum_of_checks([difference.after["checks"] for difference in differences])
    return {
        "finding": None,
        "change": worst.sort,
        "flaw": None,
        "class": worst.guard_class,
        "tier": worst.tier,
        "before": before,
        "after": after,
        "checks_before": checks_before,
        "checks_after": checks_after,
        "before_pct": _percent(before, checks_before),
        "after_pct": _percent(after, checks_after),
        "operations": [difference.operation for difference in differences],
        "left_without_guard": [
            difference.operation for difference in differences if difference.leaves_no_guard
        ],
        "evidence": [],
    }


def by_class_and_tier(differences: Sequence[Difference]) -> list[list[Difference]]:
    groups: dict[tuple[str, str], list[Difference]] = {}
    for difference in differences:
        groups.setdefault((difference.guard_class, difference.tier), []).append(difference)
    return list(groups.values())
