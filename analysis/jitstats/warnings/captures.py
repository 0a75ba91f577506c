"""Warnings about captured machine code. Its counts are true of the code that was read."""

from jitstats.warnings import WarningType

UNREAD_BYTES = WarningType(
    "unread_bytes", "those bytes may be wasm that was not read, and nothing here describes them"
)
CUT_DUMP = WarningType("cut_dump", "{problem}. What came before it is counted")
TIERS_UNCHECKED = WarningType(
    "tiers_unchecked",
    "the check of its tiers against a native run is unavailable: no code has a name",
)
#: Formats 2 and 3 kept such a trace.
UNLIKE_TRACE = WarningType(
    "unlike_trace",
    "the trace is only the beginning of the work, and unlike it: {differences}",
    advice="use simulate, which traces regions that stand for all of it",
)
