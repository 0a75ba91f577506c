"""Warnings about the regions that `simulate` traced. Each says which figures it takes away."""

from jitstats.warnings import WarningType

_MORE_REGIONS = "try more --regions"

UNLIKE_THE_WORK = WarningType(
    "regions_unlike_the_work",
    "the regions of {subtest} are unlike its work ({differences}), "
    "so it has no loss and no speed-up",
    advice=_MORE_REGIONS,
)
FEW_REGIONS_LOST = WarningType(
    "few_regions_lost",
    "in {subtest}, regions for {share:.1%} of the work were not found in every arm, "
    "and are left out",
)
MANY_REGIONS_LOST = WarningType(
    "many_regions_lost",
    "in {subtest}, regions for {share:.1%} of the work were not found in every arm, "
    "so it has no loss and no speed-up",
    advice="check that its work is fixed",
)
OTHER_WORK = WarningType(
    "regions_of_other_work",
    "in {subtest}, only {percent:.0f}% of the regions' work lies in the same functions in {arm} "
    "as in {lead}, so it has no loss",
    advice="the arms inline or collect differently, or the work is not fixed",
)
OTHER_GROWTH = WarningType(
    "regions_grow_otherwise",
    "in {subtest}, {arm} executes {exact:.1f}% more instructions than the baseline, "
    "and {traced:.1f}% more in the regions, so it has no loss",
    advice=_MORE_REGIONS,
)
UNFINISHED = WarningType(
    "simulations_unfinished",
    "some simulations are unfinished",
    advice="go on with simulate --resume",
)
OF_THE_CAPTURE = WarningType("of_the_capture", "{text}")
