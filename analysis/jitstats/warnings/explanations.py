"""Warnings about what `explain` measured."""

from jitstats.warnings import WarningType

NOT_MEASURED = WarningType("subtest_not_measured", "{subtest} was not measured")
FAILED_ATTEMPT = WarningType(
    "failed_attempt", "an attempt failed, so its last measurement is left out: {error}"
)
CONTROL_WON = WarningType(
    "control_won",
    "in {subtest}, the control changes nothing but appeared to save {percent:.1f}%, "
    "which happens by chance in about one run in twenty",
    advice="if it happens again, the machine is too noisy",
)
WHAT_IF_CONTROL_OFF = WarningType(
    "what_if_control_off",
    "in {subtest}, the control changes nothing but appeared to save {percent:.1f}%, "
    "which is too much for chance, so the what-ifs are withheld",
    advice="run it again on an idle machine",
)
