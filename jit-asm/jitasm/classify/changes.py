"""Finds and lists the places at which the checks of one class differ between two builds.

Registers and addresses differ between builds, so instructions are compared without them.
"""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import cached_property
from typing import NamedTuple

from jitasm.classify.checks import Check, Flaw, find_checks
from jitasm.decode import assembly, dataflow, ops
from jitasm.decode.ops import Code

#: A listing, and the context by which a place is found again, reach so far to each side.
_REACH = 6
#: So many instructions may go with a guard, its cmov included.
_LONGEST_GUARD = 4
_NUMBER = re.compile(r"#?-?\b(0x[0-9a-f]+|\d+)\b|\b(L|pool)[0-9a-f]+\b|\boutside\b")
_REGISTER = re.compile(r"\b(r\d+[dwb]?|[re][a-d]x|[re][sd]i|[re]bp|[a-d]l|[wx]\d+|xmm\d+)\b")
_SIZE = re.compile(r"\w+ ptr ")
_NOTES: dict[Flaw | None, str] = {
    None: "unguarded",
    "unzeroed": "selects a register that was not zeroed",
    "trap": "runs only on the way to the trap",
}
_NO_CODE = f"{assembly.COMMENT} no such code"


def _pattern(code: Code, position: int) -> str:
    """Returns an instruction without its registers, numbers and sizes."""
    text = _SIZE.sub("", code.text(position))
    return _NUMBER.sub("N", _REGISTER.sub("R", text))


class _Place(NamedTuple):
    code: Code
    position: int
    #: None for a place that only looks like the surroundings of a check in the other build.
    check: Check | None

    def window(self) -> range:
        return range(max(self.position - _REACH, 0), min(self.position + _REACH, self.code.length))

    def context(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Returns the instructions before it, and those from it on."""
        window = self.window()
        patterns = tuple(_pattern(self.code, position) for position in window)
        split = self.position - window.start
        return patterns[:split], patterns[split:]

    def form(self) -> str:
        """Returns the instructions from the comparison on, which one line of a compiler emits."""
        start = None
        if self.code.op(self.position).kind in (ops.BRANCH, ops.SELECT, ops.AND):
            start, _ = dataflow.flags_source(self.code, self.position)
        if self.check and self.check.flaw:
            return self.check.flaw
        positions = range(self.position if start is None else start, self.position + 1)
        return "; ".join(_pattern(self.code, position) for position in positions)

    def note(self) -> str:
        if not self.check:
            return "the most similar place"
        return "guard" if self.check.guarded else _NOTES[self.check.flaw]

    def listing(self) -> str:
        lines = []
        for position in self.window():
            line = self.code.text(position)
            if position == self.position:
                line += f"  {assembly.COMMENT} {self.note()}"
            lines.append(line)
        return "\n".join(lines)


def _places(codes: Sequence[Code], kind: str) -> list[_Place]:
    places = []
    for code in codes:
        checks = sorted(check for check in find_checks(code) if check.kind == kind)
        places += [_Place(code, check.position, check) for check in checks]
    return places


def _surplus(places: Sequence[_Place], others: Sequence[_Place]) -> list[_Place]:
    """Returns the places of each form that the others have less often.

    Those whose surroundings the others lack come first, since they are the ones that changed.
    """
    more = Counter(map(_Place.form, places)) - Counter(map(_Place.form, others))
    candidates = [place for place in places if place.form() in more]
    changed = Counter(map(_Place.context, candidates)) - Counter(map(_Place.context, others))
    return sorted(candidates, key=lambda place: place.context() not in changed)


def _likest(place: _Place, candidates: Sequence[_Place]) -> _Place | None:
    def likeness(candidate: _Place) -> float:
        sides = zip(candidate.context(), place.context(), strict=True)
        return sum(SequenceMatcher(a=theirs, b=ours).ratio() for theirs, ours in sides)

    return max(candidates, key=likeness, default=None)


def _after_same_instruction(place: _Place, codes: Sequence[Code]) -> list[_Place]:
    """Returns the places in other code that follow one of the instructions just before `place`."""
    earlier = range(max(place.position - _LONGEST_GUARD, 0), place.position)
    patterns = {_pattern(place.code, position) for position in earlier}
    return [
        _Place(code, position + 1, None)
        for code in codes
        for position in range(code.length - 1)
        if _pattern(code, position) in patterns
    ]


def _at_same_instruction(place: _Place, codes: Sequence[Code]) -> list[_Place]:
    pattern = _pattern(place.code, place.position)
    return [
        _Place(code, position, None)
        for code in codes
        for position in range(code.length)
        if _pattern(code, position) == pattern
    ]


def _listing(place: _Place | None) -> str:
    return place.listing() if place else _NO_CODE


class ChangedChecks:
    """The checks of one class in the code of one operation, before and after a patch."""

    def __init__(self, before: Sequence[Code], after: Sequence[Code], kind: str) -> None:
        self._before = before
        self._after = after
        self._old = _places(before, kind)
        self._new = _places(after, kind)

    @staticmethod
    def _with_guard(places: Sequence[_Place], *, guarded: bool) -> list[_Place]:
        return [place for place in places if place.check and place.check.guarded == guarded]

    @cached_property
    def _lost(self) -> list[_Place]:
        """The parent's guards that are gone, or else its cmovs without effect that are."""
        old = self._with_guard(self._old, guarded=True)
        if lost := _surplus(old, self._with_guard(self._new, guarded=True)):
            return lost
        flawed = [place for place in self._old if place.check and place.check.flaw]
        return _surplus(flawed, self._new)

    @cached_property
    def _unguarded(self) -> list[_Place]:
        """The checks without a guard that the parent does not have."""
        new = self._with_guard(self._new, guarded=False)
        return _surplus(new, self._with_guard(self._old, guarded=False))

    def lost_forms(self) -> set[str]:
        return {place.form() for place in self._lost}

    def unguarded_forms(self) -> set[str]:
        return {place.form() for place in self._unguarded}

    def flaw(self) -> Flaw | None:
        """Says why the cmov of a check that is newly unguarded protects nothing, if it has one."""
        flaws = [place.check.flaw for place in self._unguarded if place.check]
        return flaws[0] if flaws else None

    def listings(self, *, of_unguarded: bool) -> tuple[str, str]:
        """Lists a place before and after: a check that is newly unguarded, or else a lost guard."""
        if of_unguarded and self._unguarded:
            after = self._unguarded[0]
            candidates = (
                self._lost
                or _at_same_instruction(after, self._before)
                or _after_same_instruction(after, self._before)
            )
            return _listing(_likest(after, candidates)), after.listing()
        if not self._lost:
            return _NO_CODE, _NO_CODE
        before = self._lost[0]
        unchanged = set(map(_Place.context, _after_same_instruction(before, self._before)))
        candidates = _after_same_instruction(before, self._after)
        changed = [place for place in candidates if place.context() not in unchanged]
        return before.listing(), _listing(_likest(before, changed or candidates))
