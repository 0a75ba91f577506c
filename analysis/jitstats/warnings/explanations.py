"""Warnings about what `explain` measured."""

from jitstats.warnings import WarningType

NOT_MEASURED = WarningType("subtest_not_measured", "{subtest} was not measured")
FAILED_ATTEMPT = WarningType(
    "failed_attempt", "an attempt failed, and its last measurement is left out: {error}"
)
CONTROL_WON = WarningType(
    "control_won",
    "in {subtest} the control, which changes nothing, won {percent:.1f}%, "
    "as one interval in twenty does by chance",
    advice="if it happens again, the machine is too unsteady",
)
