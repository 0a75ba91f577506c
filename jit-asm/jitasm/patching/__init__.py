"""Changes the mitigation sequences in the live x86-64 code of a process that the caller started, to time it so."""

from jitasm.patching.live import Patcher
from jitasm.patching.replacements import LFENCE, Edit, Removal, removals
from jitasm.patching.selection import CMOV, FENCE, SEQUENCE, Guard, Selection, parse_selection

__all__ = [
    "CMOV",
    "FENCE",
    "LFENCE",
    "SEQUENCE",
    "Edit",
    "Guard",
    "Patcher",
    "Removal",
    "Selection",
    "parse_selection",
    "removals",
]
