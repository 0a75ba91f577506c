"""Says which guards a what-if changes, and what it puts in their place."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from jitasm.classify import sites
from jitasm.classify.rules import MASK
from jitasm.decode.record_names import Function
from jitasm.patching.replacements import LFENCE

#: The view without the move, which hardware could drop.
CMOV = "cmov"
#: The view without the whole sequence, which a compiler could drop.
SEQUENCE = "sequence"
#: The view with an lfence in place of the sequence.
FENCE = "fence"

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
_SELECTOR_WITH_VALUE = r"(?:tier|idiom|window|function)\s*:"
_BARE_SELECTOR = rf"(?:all|adjacent|{'|'.join(_CLASSES)})\s*(?:[+,]|$)"
#: A function's name can hold a comma or a plus, so these separate only where a selector follows.
_BETWEEN_SELECTORS = re.compile(rf"[+,](?=\s*(?:{_SELECTOR_WITH_VALUE}|{_BARE_SELECTOR}))", re.I)
_FENCE_SUFFIX = re.compile(rf"=\s*{LFENCE}\s*$", re.I)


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
    """The guards that a what-if takes. A guard has to meet every condition that is set."""

    name: str
    kind: str | None = None
    #: A detector sees a move whose result reaches a load's address within so many instructions.
    window: int | None = None
    function: str | None = None
    #: Of the functions of that name, only this one.
    only: Function | None = None
    #: The classes that count beside `kind`.
    more_kinds: tuple[str, ...] = ()
    tiers: tuple[str, ...] = ()
    idioms: tuple[str, ...] = ()
    #: Whether an lfence is to take the place of each sequence.
    fenced: bool = False

    def _matches_form(self, guard: Guard) -> bool:
        if self.kind and guard.kind not in (self.kind, *self.more_kinds):
            return False
        if self.fenced and guard.kind == LFENCE:
            return False
        if self.idioms and guard.idiom not in self.idioms:
            return False
        if self.window:
            return guard.load_distance is not None and guard.load_distance <= self.window
        return True

    def _matches_place(self, guard: Guard) -> bool:
        if self.tiers and guard.tier not in self.tiers:
            return False
        if self.only is not None and guard.function != self.only:
            return False
        if self.function:
            return guard.function is not None and guard.function.name == self.function
        return True

    def matches(self, guard: Guard) -> bool:
        """Tells whether the what-if takes a guard."""
        return self._matches_form(guard) and self._matches_place(guard)


def _one_of(what: str, given: str, known: Mapping[str, str]) -> str:
    """Returns the short name of a tier or an idiom, which may be given by either of its names."""
    for short, long in known.items():
        if given.casefold() in (short.casefold(), long.casefold()):
            return short
    raise ValueError(f'names the unknown {what} "{given}". Give one of: {", ".join(known)}.')


def _with_word(selection: Selection, word: str) -> Selection | None:
    """Adds a selector that is one word. Returns None if there is no such selector."""
    if word == "all":
        return replace(selection, name=word)
    if word == "adjacent":
        return replace(selection, name=word, window=1)
    if word not in _CLASSES:
        return None
    if selection.kind:
        return replace(selection, name=word, more_kinds=(*selection.more_kinds, word))
    return replace(selection, name=word, kind=word)


def _with_value(selection: Selection, word: str, value: str) -> Selection | None:
    """Adds a selector of the form WORD:VALUE. Returns None if there is no such selector."""
    if word == "tier":
        tier = _one_of("tier", value, {name: name for name in _TIERS})
        return replace(selection, name=f"tier:{tier}", tiers=(*selection.tiers, tier))
    if word == "idiom":
        idiom = _one_of("idiom", value, _IDIOMS)
        return replace(selection, name=f"idiom:{idiom}", idioms=(*selection.idioms, _IDIOMS[idiom]))
    if word == "function" and value:
        return replace(selection, name=f"function:{value}", function=value)
    if word == "window" and re.fullmatch(r"[0-9]{1,4}", value):
        window = int(value)
        if 1 <= window <= sites.HORIZON:
            return replace(selection, name=f"window:{window}", window=window)
    return None


def _narrowed(selection: Selection, selector: str) -> Selection:
    """Returns the selection with one more selector, whose usual spelling becomes its name."""
    word, colon, value = selector.partition(":")
    word = word.strip().lower()
    repeats_function = word == "function" and selection.function
    repeats_window = word in ("window", "adjacent") and selection.window
    if repeats_function or repeats_window:
        raise ValueError("names two functions or two windows. Use a separate --what-if for each.")
    if colon:
        narrowed = _with_value(selection, word, value.strip())
    else:
        narrowed = _with_word(selection, word)
    if narrowed is None:
        raise ValueError(
            f"does not select any guards. Give all, {', '.join(_CLASSES)}, tier:NAME, idiom:NAME, "
            f"adjacent, window:N with N from 1 to {sites.HORIZON}, or function:NAME. "
            "Join several with +, and end with =lfence to replace the guards with a fence."
        )
    return narrowed


def _combined(selectors: Iterable[str], *, fenced: bool) -> Selection:
    selection = Selection("", fenced=fenced)
    names = []
    for selector in selectors:
        selection = _narrowed(selection, selector)
        if selection.name not in names:
            names.append(selection.name)
    name = "+".join(names)
    if fenced:
        if LFENCE in (selection.kind, *selection.more_kinds):
            raise ValueError(
                "would replace an lfence with an lfence. To remove the fences, give lfence alone."
            )
        name += f"={LFENCE}"
    return replace(selection, name=name)


def parse_selection(text: str) -> Selection:
    """Reads the value of --what-if. Raises ValueError, with a message for the user."""
    selectors, fences = _FENCE_SUFFIX.subn("", text)
    try:
        return _combined(_BETWEEN_SELECTORS.split(selectors), fenced=fences > 0)
    except ValueError as error:
        raise ValueError(f'"{text}" {error}') from None
