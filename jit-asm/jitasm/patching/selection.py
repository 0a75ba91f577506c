"""Which sites an experiment takes out, and how much of each."""

import re
from dataclasses import dataclass

from jitasm import sites
from jitasm.naming import Function
from jitasm.patching.replacements import LFENCE, Removal

__all__ = ["CMOV", "SEQUENCE", "Selection", "parse_selection"]

#: The two views: the move alone, which hardware could drop, and the whole sequence, which a compiler could.
CMOV, SEQUENCE = "cmov", "sequence"

_CLASSES = ("index", "object", "string", LFENCE)


@dataclass(frozen=True)
class Selection:
    name: str
    kind: str | None = None
    #: A detector sees a move whose result reaches the address of a load within this many instructions.
    window: int | None = None
    function: str | None = None
    #: Of the functions of that name, only this one.
    only: Function | None = None

    def takes(self, removal: Removal, function: Function | None) -> bool:
        if self.window:
            return removal.load_distance is not None and removal.load_distance <= self.window
        if self.function:
            return function is not None and function.name == self.function and self.only in (None, function)
        return self.kind in (None, removal.kind)


def parse_selection(text: str) -> Selection:
    """Raises ValueError, with a message for the user."""
    word, colon, rest = (part.strip() for part in text.partition(":"))
    word = word.lower()
    if not colon and word in ("all", "adjacent", *_CLASSES):
        return Selection(word, word if word in _CLASSES else None, 1 if word == "adjacent" else None)
    if word == "function" and rest:
        return Selection(f"function:{rest}", function=rest)
    if word == "window" and re.fullmatch(r"[0-9]{1,4}", rest) and 1 <= int(rest) <= sites.HORIZON:
        return Selection(f"window:{int(rest)}", window=int(rest))
    raise ValueError(
        f'"{text}" names no sequences. Give all, {", ".join(_CLASSES)}, adjacent, '
        f"window:N with N from 1 to {sites.HORIZON}, or function:NAME."
    )
