"""Which sites an experiment changes, and what it puts in their place."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from jitasm.classify import sites
from jitasm.classify.rules import MASK
from jitasm.decode.record_names import Function
from jitasm.patching.replacements import LFENCE, Removal

#: The views: without the move, which hardware could drop; without the whole sequence, which a compiler could drop;
#: and with an lfence in place of the sequence.
CMOV, SEQUENCE, FENCE = "cmov", "sequence", "fence"

_CLASSES = ("index", "object", "string", LFENCE)
_TIERS = ("Ion", "IonIC", "BaselineIC", "Baseline", "Wasm", "Trampoline", "RegExp")
#: The classifier's idioms, by names that need no quotes on a command line.
_IDIOMS = {
    "index-fused": "index, fused with its bounds check",
    "index-branchless": "index, without a branch",
    "index-clamped": "index, clamped to the limit",
    "index-trap": "index, on the way to a trap",
    "index-and": MASK,
    "object-guard": "object guard",
    "object-list": "object guard, list",
    "string-guard": "string guard",
    "string-flags": "string, several flags",
    "string-rope": "string, rope",
    "value-clamp": "value clamp",
}
#: A function's name can hold a comma or a plus, so these separate selectors only where another one follows.
_BETWEEN_SELECTORS = re.compile(
    rf"[+,](?=\s*(?:(?:tier|idiom|window|function)\s*:|(?:all|adjacent|{'|'.join(_CLASSES)})\s*(?:[+,]|$)))",
    re.I,
)


class Guard(NamedTuple):
    """All that a selection asks about one site or fence."""

    kind: str
    idiom: str
    tier: str
    function: Function | None
    #: The instructions from the move to the first load whose address depends on it.
    load_distance: int | None


@dataclass(frozen=True)
class Selection:
    """A guard has to meet every condition that is set."""

    name: str
    kind: str | None = None
    #: A detector sees a move whose result reaches the address of a load within this many instructions.
    window: int | None = None
    function: str | None = None
    #: Of the functions of that name, only this one.
    only: Function | None = None
    #: These classes count beside `kind`.
    more_kinds: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()
    idioms: tuple[str, ...] = ()
    #: Whether an lfence is to take the place of each sequence.
    fenced: bool = False

    def matches(self, guard: Guard) -> bool:
        if self.kind and guard.kind not in (self.kind, *self.more_kinds):
            return False
        if (self.tiers and guard.tier not in self.tiers) or (
            self.idioms and guard.idiom not in self.idioms
        ):
            return False
        if self.window and (guard.load_distance is None or guard.load_distance > self.window):
            return False
        if self.function and (not guard.function or guard.function.name != self.function):
            return False
        return self.only in (None, guard.function) and not (self.fenced and guard.kind == LFENCE)

    def takes(self, removal: Removal, function: Function | None) -> bool:
        """This is `matches` for a site whose idiom and tier are not known."""
        return self.matches(Guard(removal.kind, "", "", function, removal.load_distance))


def _one_of(what: str, given: str, known: Mapping[str, str]) -> str:
    """Returns the short name of a tier or an idiom, which may be given by either of its names."""
    for short, long in known.items():
        if given.casefold() in (short.casefold(), long.casefold()):
            return short
    raise ValueError(f'names the unknown {what} "{given}". Give one of: {", ".join(known)}.')


def _narrowed(selection: Selection, selector: str) -> Selection:
    """Returns the selection with one more selector, and with that selector's usual spelling as its name."""
    word, colon, rest = (part.strip() for part in selector.partition(":"))
    word = word.lower()
    if not colon and word == "all":
        return replace(selection, name=word)
    if not colon and word in _CLASSES:
        if selection.kind:
            return replace(selection, name=word, more_kinds=(*selection.more_kinds, word))
        return replace(selection, name=word, kind=word)
    if word == "tier" and colon:
        tier = _one_of("tier", rest, {each: each for each in _TIERS})
        return replace(selection, name=f"tier:{tier}", tiers=(*selection.tiers, tier))
    if word == "idiom" and colon:
        idiom = _one_of("idiom", rest, _IDIOMS)
        return replace(selection, name=f"idiom:{idiom}", idioms=(*selection.idioms, _IDIOMS[idiom]))
    if (word == "function" and selection.function) or (
        word in ("window", "adjacent") and selection.window
    ):
        raise ValueError("names two functions or two windows. Give each in a --what-if of its own.")
    if word == "function" and rest:
        return replace(selection, name=f"function:{rest}", function=rest)
    if not colon and word == "adjacent":
        return replace(selection, name=word, window=1)
    if word == "window" and re.fullmatch(r"[0-9]{1,4}", rest) and 1 <= int(rest) <= sites.HORIZON:
        return replace(selection, name=f"window:{int(rest)}", window=int(rest))
    raise ValueError(
        f"names no sequences. Give all, {', '.join(_CLASSES)}, tier:NAME, idiom:NAME, adjacent, window:N with N from "
        f"1 to {sites.HORIZON}, or function:NAME. Join several with +, and end with =lfence to try a fence."
    )


def _combined(selectors: Iterable[str], *, fenced: bool) -> Selection:
    selection, names = Selection("", fenced=fenced), []
    for selector in selectors:
        selection = _narrowed(selection, selector)
        names.append(selection.name)
    if fenced and LFENCE in (selection.kind, *selection.more_kinds):
        raise ValueError(
            "would put an lfence in place of an lfence. Give lfence alone to remove them."
        )
    return replace(
        selection, name="+".join(dict.fromkeys(names)) + (f"={LFENCE}" if fenced else "")
    )


def parse_selection(text: str) -> Selection:
    """Raises ValueError, with a message for the user."""
    selectors, fences = re.subn(rf"=\s*{LFENCE}\s*$", "", text, flags=re.I)
    try:
        return _combined(_BETWEEN_SELECTORS.split(selectors), fenced=bool(fences))
    except ValueError as error:
        raise ValueError(f'"{text}" {error}') from None
