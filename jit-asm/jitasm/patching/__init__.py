"""Changes the guards in the live x86-64 code of a process that the caller started, to time it."""

from jitasm.patching.selection import Guard, parse_selection

__all__ = ["Guard", "parse_selection"]
