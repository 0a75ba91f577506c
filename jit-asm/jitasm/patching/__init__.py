"""Takes mitigation sequences out of the live x86-64 code of a process that the caller started, to time it without."""

from jitasm.patching.live import Patcher
from jitasm.patching.replacements import LFENCE, Edit, Removal, removals
from jitasm.patching.selection import CMOV, SEQUENCE, Selection, parse_selection

__all__ = ["CMOV", "LFENCE", "SEQUENCE", "Edit", "Patcher", "Removal", "Selection", "parse_selection", "removals"]
