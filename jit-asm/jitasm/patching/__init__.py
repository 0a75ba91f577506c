"""Changes the mitigation sequences in the live x86-64 code of a process that the caller started, to time it so."""

from jitasm.patching.selection import Guard, parse_selection

__all__ = ["Guard", "parse_selection"]
